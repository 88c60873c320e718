//! The Linux backend. Mounts are applied before Landlock, because Landlock forbids mounting.
//!
//! Both entry points modify the calling process, which must be single-threaded.

mod home_mounts;
mod job_mounts;
mod landlock;
mod listener;
mod loopback_broker;
mod mounts;
mod namespace_init;
mod privileges;
mod seccomp;
mod socket_diagnostics;
pub mod write_monitor;

use std::ffi::OsStr;
use std::io;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Command;

pub use self::loopback_broker::can_restrict_addresses;
pub use self::namespace_init::enable_loopback;
use super::{InnerSandbox, OuterSandbox, SandboxLevel, WriteAccess};
use crate::process::set_parent_death_signal;

pub const LEVELS: &[SandboxLevel] = &[SandboxLevel::Namespaces, SandboxLevel::Landlock];

/// The paths in `/dev` that ordinary programs write to.
const WRITABLE_DEVICES: [&str; 9] = [
    "/dev/null",
    "/dev/zero",
    "/dev/full",
    "/dev/random",
    "/dev/urandom",
    "/dev/tty",
    "/dev/ptmx",
    "/dev/pts",
    "/dev/shm",
];

fn list_writable_paths(write_access: &WriteAccess) -> Vec<PathBuf> {
    write_access
        .allowed_paths
        .iter()
        .cloned()
        .chain(WRITABLE_DEVICES.map(PathBuf::from))
        .filter(|path| path.exists())
        .collect()
}

pub fn enter_outer_sandbox(sandbox: &OuterSandbox, program: &OsStr) -> io::Result<Command> {
    let mut command = Command::new(program);
    match sandbox.level {
        SandboxLevel::Namespaces => {
            privileges::enter_user_namespace()?;
            if let Some(network) = &sandbox.command_network {
                command.env(namespace_init::PID_VARIABLE, namespace_init::spawn_init(network)?.to_string());
            }
            mounts::apply_outer_mounts(sandbox)?;
            mounts::cover_files(&sandbox.covered_files, &mut command)?;
            privileges::drop_privileges()?;
        }
        SandboxLevel::Landlock => {
            privileges::drop_privileges()?;
            landlock::apply_outer_rules(&sandbox.write_access)?;
        }
        SandboxLevel::Seatbelt | SandboxLevel::None => {}
    }
    Ok(command)
}

pub fn enter_inner_sandbox(sandbox: &InnerSandbox, program: &OsStr) -> io::Result<Command> {
    let mut command = Command::new(program);
    let mut socket_paths = Vec::new();
    if sandbox.level == SandboxLevel::Namespaces {
        socket_paths = mounts::list_host_sockets();
        namespace_init::join_namespaces()?;
    }
    let (sandbox, has_broker) = (sandbox.clone(), loopback_broker::is_enabled(sandbox));
    let restrict_process = move || {
        if sandbox.level == SandboxLevel::Namespaces {
            mounts::apply_inner_mounts(&sandbox, &socket_paths)?;
        }
        if sandbox.level != SandboxLevel::None {
            privileges::drop_privileges()?;
            landlock::apply_inner_rules(&sandbox, has_broker)?;
            seccomp::apply_filter(&sandbox, has_broker)?;
        }
        set_parent_death_signal()
    };
    // SAFETY: this process has one thread, so its child may allocate between fork and exec.
    unsafe { command.pre_exec(move || restrict_process().inspect_err(|error| eprintln!("sandbox: {error}"))) };
    Ok(command)
}
