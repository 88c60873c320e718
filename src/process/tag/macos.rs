//! On macOS the tag is a pair of environment variables, which a process loses if it clears its environment.

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use sysinfo::{Process, ProcessRefreshKind, ProcessStatus, ProcessesToUpdate, System, UpdateKind};

use super::identifier::ProcessTag;

pub fn set_own_tag(_: ProcessTag) -> std::io::Result<()> {
    Ok(())
}

fn list_living_processes(predicate: impl Fn(&Process) -> bool) -> Vec<Pid> {
    let Ok(mut system) = System::new() else { return Vec::new() };
    let refresh_kind = ProcessRefreshKind::nothing().with_environ(UpdateKind::Always);
    system.refresh_processes_specifics(ProcessesToUpdate::All, true, refresh_kind);
    let processes = system.processes().values();
    let matching = processes.filter(|process| process.status() != ProcessStatus::Zombie && predicate(process));
    matching.map(|process| Pid::from_raw(process.pid().as_u32().cast_signed())).collect()
}

/// Returns the tagged processes that were alive.
pub fn signal_tagged_processes(tag: ProcessTag, signal: Option<Signal>) -> Vec<Pid> {
    let has_tag = |process: &Process| tag.matches_environment(|entry| process.environ().iter().any(|it| it == entry));
    list_living_processes(has_tag).into_iter().filter(|&pid| kill(pid, signal).is_ok()).collect()
}

pub fn list_children() -> Vec<Pid> {
    list_living_processes(|process| process.parent() == Some(sysinfo::Pid::from_u32(std::process::id())))
}
