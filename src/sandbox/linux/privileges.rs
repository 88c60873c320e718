//! The user namespace and capabilities of a sandboxed process.

use std::fs;
use std::io::{self, Read};

use caps::{CapSet, Capability, CapsHashSet};
use nix::sched::{CloneFlags, unshare};
use nix::sys::wait::{WaitStatus, waitpid};
use nix::unistd::{ForkResult, fork, getegid, geteuid, getpid};

/// Enters a new user namespace with the same uid and gid.
pub fn enter_user_namespace() -> io::Result<()> {
    let (uid, gid) = (geteuid(), getegid());
    if uid.is_root() && caps::has_cap(None, CapSet::Effective, Capability::CAP_SETUID).unwrap_or(false) {
        return enter_user_namespace_with_all_ids();
    }
    unshare(CloneFlags::CLONE_NEWUSER)?;
    fs::write("/proc/self/setgroups", "deny")?;
    fs::write("/proc/self/uid_map", format!("{uid} {uid} 1"))?;
    fs::write("/proc/self/gid_map", format!("{gid} {gid} 1"))
}

/// Root may work in other users' directories, so all ids are mapped. That requires a child process outside the new
/// namespace.
fn enter_user_namespace_with_all_ids() -> io::Result<()> {
    let (mut sync_reader, sync_writer) = io::pipe()?;
    let parent_pid = getpid();
    // SAFETY: this process has one thread.
    let ForkResult::Parent { child } = (unsafe { fork() })? else {
        drop(sync_writer);
        let _ = sync_reader.read(&mut [0]);
        let write_identity_map = |map: &&str| {
            let to_identity_range = |line: &str| match line.split_whitespace().collect::<Vec<_>>()[..] {
                [first, _, count] => format!("{first} {first} {count}\n"),
                _ => String::new(),
            };
            let current_map = fs::read_to_string(format!("/proc/self/{map}")).unwrap_or_default();
            fs::write(
                format!("/proc/{parent_pid}/{map}"),
                current_map.lines().map(to_identity_range).collect::<String>(),
            )
            .is_ok()
        };
        std::process::exit(i32::from(!["uid_map", "gid_map"].iter().all(write_identity_map)));
    };
    let unshare_result = unshare(CloneFlags::CLONE_NEWUSER);
    drop(sync_writer);
    let is_mapped = matches!(waitpid(child, None)?, WaitStatus::Exited(_, 0));
    unshare_result?;
    if is_mapped { Ok(()) } else { Err(io::Error::other("cannot write uid_map and gid_map of the user namespace")) }
}

/// Drops the capabilities with which a process could undo its mounts. Root keeps only `CAP_DAC_OVERRIDE`, which
/// bypasses neither a read-only mount nor Landlock.
pub fn drop_privileges() -> io::Result<()> {
    let drop_capabilities = || {
        let mut retained = caps::read(None, CapSet::Permitted)?;
        retained.retain(|capability| geteuid().is_root() && *capability == Capability::CAP_DAC_OVERRIDE);
        caps::set(None, CapSet::Inheritable, &CapsHashSet::new())?;
        caps::set(None, CapSet::Effective, &retained)?;
        caps::set(None, CapSet::Permitted, &retained)
    };
    drop_capabilities().map_err(io::Error::other)?;
    // Prevents `exec` from granting capabilities again, even to root.
    Ok(nix::sys::prctl::set_no_new_privs()?)
}
