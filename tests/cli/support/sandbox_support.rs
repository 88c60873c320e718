//! Simulates kernels with fewer sandbox features. A seccomp filter fails their system calls, as in a container, so the
//! binary has to detect the features itself.

use std::process::Command;

#[derive(Clone, Copy, Debug, PartialEq)]
#[cfg_attr(not(target_os = "linux"), expect(dead_code))]
pub enum SandboxSupport {
    Full,
    NamespacesOnly,
    LandlockOnly,
    None,
    /// As in a container whose runtime has its own seccomp listener.
    WithoutListener,
    LandlockWithoutListener,
    /// As under Docker's default seccomp profile.
    LandlockWithoutPidfdGetfd,
}

/// Selects each sandbox level of this platform in turn.
#[cfg(target_os = "linux")]
pub const EACH_LEVEL: [SandboxSupport; 2] = [SandboxSupport::Full, SandboxSupport::LandlockOnly];
#[cfg(not(target_os = "linux"))]
pub const EACH_LEVEL: [SandboxSupport; 1] = [SandboxSupport::Full];

#[cfg(target_os = "linux")]
impl SandboxSupport {
    pub fn restrict_command(self, command: &mut Command) {
        use std::os::unix::process::CommandExt;

        use nix::libc::{
            ENOSYS, SECCOMP_FILTER_FLAG_NEW_LISTENER as NEW_LISTENER, SYS_landlock_create_ruleset, SYS_pidfd_getfd,
            SYS_seccomp, SYS_unshare,
        };
        use seccompiler::{
            BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter, SeccompRule,
        };

        let denied_syscalls: &[i64] = match self {
            Self::Full => return,
            Self::NamespacesOnly => &[SYS_landlock_create_ruleset],
            Self::LandlockOnly => &[SYS_unshare],
            Self::None => &[SYS_unshare, SYS_landlock_create_ruleset],
            Self::WithoutListener => &[SYS_seccomp],
            Self::LandlockWithoutListener => &[SYS_unshare, SYS_seccomp],
            Self::LandlockWithoutPidfdGetfd => &[SYS_unshare, SYS_pidfd_getfd],
        };
        let has_listener_flag =
            SeccompCondition::new(1, SeccompCmpArgLen::Dword, SeccompCmpOp::MaskedEq(NEW_LISTENER), NEW_LISTENER);
        let listener_rule = SeccompRule::new(vec![has_listener_flag.unwrap()]).unwrap();
        let create_rules = |syscall| if syscall == SYS_seccomp { vec![listener_rule.clone()] } else { vec![] };
        let rules = denied_syscalls.iter().map(|&syscall| (syscall, create_rules(syscall))).collect();
        let arch = std::env::consts::ARCH.try_into().unwrap();
        let filter =
            SeccompFilter::new(rules, SeccompAction::Allow, SeccompAction::Errno(ENOSYS as u32), arch).unwrap();
        let program: BpfProgram = filter.try_into().unwrap();
        // SAFETY: applying a compiled filter makes two system calls and allocates nothing.
        unsafe {
            command.pre_exec(move || seccompiler::apply_filter(&program).map_err(|_| std::io::Error::last_os_error()))
        };
    }
}

#[cfg(not(target_os = "linux"))]
impl SandboxSupport {
    pub fn restrict_command(self, _: &mut Command) {
        assert_eq!(self, Self::Full);
    }
}
