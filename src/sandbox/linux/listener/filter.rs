//! The seccomp filter that creates a listener.

use std::io;
use std::os::fd::{FromRawFd, OwnedFd, RawFd};

use nix::errno::Errno;
use nix::libc::{self, BPF_ABS, BPF_JEQ, BPF_JGE, BPF_JMP, BPF_JSET, BPF_LD, BPF_RET, BPF_W, sock_filter};

use super::target::TargetThread;

#[cfg(target_arch = "x86_64")]
const AUDIT_ARCH: u32 = 0xc000_003e;
#[cfg(target_arch = "aarch64")]
const AUDIT_ARCH: u32 = 0xc000_00b7;
#[cfg(target_arch = "riscv64")]
const AUDIT_ARCH: u32 = 0xc000_00f3;
const X32_SYSCALL_BIT: u32 = 0x4000_0000;

/// Offsets in `struct seccomp_data`.
const NUMBER_OFFSET: u32 = 0;
const ARCH_OFFSET: u32 = 4;
const ARGUMENTS_OFFSET: u32 = 16;

#[derive(Clone, Copy)]
pub struct InterceptRule {
    pub syscall: libc::c_long,
    /// An argument index and a mask. The call is intercepted only if the argument has one of those bits.
    pub required_flags: Option<(u32, u32)>,
}

fn load_word(offset: u32) -> sock_filter {
    sock_filter { code: (BPF_LD | BPF_W | BPF_ABS) as u16, jt: 0, jf: 0, k: offset }
}

fn load_argument(index: u32) -> sock_filter {
    load_word(ARGUMENTS_OFFSET + 8 * index)
}

fn return_action(action: u32) -> sock_filter {
    sock_filter { code: BPF_RET as u16, jt: 0, jf: 0, k: action }
}

/// Prepends to `body` a comparison of the loaded word with `operand`, which skips `body` if it is false.
fn branch_if(comparison: u32, operand: u32, body: &[sock_filter]) -> Vec<sock_filter> {
    let jump = sock_filter { code: (BPF_JMP | comparison) as u16, jt: 0, jf: body.len() as u8, k: operand };
    [&[jump], body].concat()
}

fn compile_filter(rules: &[InterceptRule]) -> Vec<sock_filter> {
    let [allow, notify, unsupported, succeed] = [
        libc::SECCOMP_RET_ALLOW,
        libc::SECCOMP_RET_USER_NOTIF,
        libc::SECCOMP_RET_ERRNO | libc::ENOSYS as u32,
        libc::SECCOMP_RET_ERRNO,
    ]
    .map(return_action);
    // The 32-bit and x32 ABIs have other system call numbers, which would bypass the rules.
    let mut body = [vec![load_word(NUMBER_OFFSET)], branch_if(BPF_JGE, X32_SYSCALL_BIT, &[unsupported])].concat();
    for rule in rules {
        let action = match rule.required_flags {
            None => vec![notify],
            Some((index, mask)) => {
                [vec![load_argument(index)], branch_if(BPF_JSET, mask, &[notify]), vec![allow]].concat()
            }
        };
        body.extend(branch_if(BPF_JEQ, rule.syscall as u32, &action));
    }
    // The memory of a process that is not dumpable cannot be read, so `PR_SET_DUMPABLE` does nothing.
    let set_dumpable = branch_if(BPF_JEQ, libc::PR_SET_DUMPABLE as u32, &[succeed]);
    body.extend(branch_if(BPF_JEQ, libc::SYS_prctl as u32, &[vec![load_argument(0)], set_dumpable].concat()));
    body.push(allow);
    [vec![load_word(ARCH_OFFSET)], branch_if(BPF_JEQ, AUDIT_ARCH, &body), vec![unsupported]].concat()
}

/// Applies `rules` to the calling thread and its descendants, sets `no_new_privs`, and returns the listener.
pub fn install_listener(rules: &[InterceptRule]) -> io::Result<OwnedFd> {
    nix::sys::prctl::set_no_new_privs()?;
    let mut instructions = compile_filter(rules);
    let program = libc::sock_fprog { len: instructions.len() as u16, filter: instructions.as_mut_ptr() };
    // Without the second flag (Linux 5.19), a signal would interrupt a call for as long as a file is being saved.
    let flags = libc::SECCOMP_FILTER_FLAG_NEW_LISTENER | libc::SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV;
    // SAFETY: `program` and its instructions outlive the call.
    let result = unsafe { libc::syscall(libc::SYS_seccomp, libc::SECCOMP_SET_MODE_FILTER, flags, &raw const program) };
    // SAFETY: the call has returned a new descriptor.
    Ok(unsafe { OwnedFd::from_raw_fd(Errno::result(result)? as RawFd) })
}

/// Returns whether this process can serve a listener for its descendants. It cannot on an old kernel, under another
/// listener, or where it may not read their memory.
pub fn is_listener_available() -> bool {
    let ptrace_scope = std::fs::read_to_string("/proc/sys/kernel/yama/ptrace_scope").unwrap_or_default();
    let may_trace = match ptrace_scope.trim() {
        "2" => caps::has_cap(None, caps::CapSet::Effective, caps::Capability::CAP_SYS_PTRACE).unwrap_or(false),
        scope => scope != "3",
    };
    let can_read_memory =
        TargetThread::new(std::process::id()).read_u64(std::ptr::from_ref(&may_trace) as u64 & !7).is_ok();
    // A filter applies only to the thread that installs it.
    may_trace && can_read_memory && std::thread::spawn(|| install_listener(&[]).is_ok()).join().unwrap_or(false)
}
