//! A seccomp filter for the system calls that could bypass the namespaces or Landlock.

use std::collections::BTreeMap;
use std::io;
use std::os::unix::fs::FileTypeExt;

use nix::libc;
use seccompiler::SeccompCmpOp::{self, Eq, MaskedEq, Ne};
use seccompiler::{
    BackendError, BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCondition, SeccompFilter, SeccompRule,
};

use super::landlock;
use crate::sandbox::{InnerSandbox, NetworkAccess, SandboxLevel};

/// An argument index, a comparison operator and an operand.
type ArgumentCondition = (u8, SeccompCmpOp, i32);

const SOCKET_TYPE: SeccompCmpOp = MaskedEq(0xf);

pub fn apply_filter(sandbox: &InnerSandbox, has_broker: bool) -> io::Result<()> {
    // The kernel keyring contains credentials, and io_uring can open sockets without a filtered system call.
    let always_denied = [libc::SYS_keyctl, libc::SYS_add_key, libc::SYS_request_key, libc::SYS_io_uring_setup];
    let mut denied_syscalls: Vec<(i64, Vec<ArgumentCondition>)> = always_denied.map(|syscall| (syscall, vec![])).into();
    let allowed_families = [libc::AF_UNIX, libc::AF_INET, libc::AF_INET6, libc::AF_NETLINK];
    denied_syscalls.push((libc::SYS_socket, allowed_families.map(|family| (0, Ne, family)).into()));
    if sandbox.level == SandboxLevel::Landlock {
        let is_socket = |path: &std::path::PathBuf| path.metadata().is_ok_and(|file| file.file_type().is_socket());
        if !landlock::supports_unix_socket_rules() && !sandbox.write_access.allowed_paths.iter().any(is_socket) {
            denied_syscalls.push((libc::SYS_socket, vec![(0, Eq, libc::AF_UNIX)]));
            denied_syscalls.push((libc::SYS_socketpair, vec![(1, SOCKET_TYPE, libc::SOCK_DGRAM)]));
        }
        if let NetworkAccess::Ports(ports) = &sandbox.network {
            deny_network(&mut denied_syscalls, has_broker || landlock::supports_port_rules() && !ports.is_empty());
        }
    }
    let program = compile_filter(denied_syscalls).map_err(io::Error::other)?;
    seccompiler::apply_filter(&program).map_err(io::Error::other)
}

/// Landlock's port rules cover only plain TCP `connect`, so other protocols and TCP Fast Open are denied here.
fn deny_network(denied_syscalls: &mut Vec<(i64, Vec<ArgumentCondition>)>, allow_tcp: bool) {
    for family in [libc::AF_INET, libc::AF_INET6] {
        let mut deny_socket = |conditions: &[ArgumentCondition]| {
            denied_syscalls.push((libc::SYS_socket, [&[(0, Eq, family)], conditions].concat()))
        };
        if !allow_tcp {
            deny_socket(&[]);
            continue;
        }
        deny_socket(&[(2, Ne, 0), (2, Ne, libc::IPPROTO_TCP)]);
        (libc::SOCK_DGRAM..=0xf).for_each(|kind| deny_socket(&[(1, SOCKET_TYPE, kind)]));
    }
    for (syscall, flags_index) in [(libc::SYS_sendto, 3), (libc::SYS_sendmsg, 2), (libc::SYS_sendmmsg, 3)] {
        denied_syscalls.push((syscall, vec![(flags_index, MaskedEq(libc::MSG_FASTOPEN as u64), libc::MSG_FASTOPEN)]));
    }
}

fn compile_filter(denied_syscalls: Vec<(i64, Vec<ArgumentCondition>)>) -> Result<BpfProgram, BackendError> {
    let mut rules: BTreeMap<i64, Vec<SeccompRule>> = BTreeMap::new();
    for (syscall, conditions) in denied_syscalls {
        let rules = rules.entry(syscall).or_default();
        if !conditions.is_empty() {
            let compile_condition = |(index, op, value): ArgumentCondition| {
                SeccompCondition::new(index, SeccompCmpArgLen::Dword, op, value as u64)
            };
            rules.push(SeccompRule::new(conditions.into_iter().map(compile_condition).collect::<Result<_, _>>()?)?);
        }
    }
    let deny = SeccompAction::Errno(libc::EPERM as u32);
    SeccompFilter::new(rules, SeccompAction::Allow, deny, std::env::consts::ARCH.try_into()?)?.try_into()
}
