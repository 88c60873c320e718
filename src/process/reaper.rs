//! Ties the lifetime of descendants to this process.

use std::io;
use std::os::unix::process::ExitStatusExt;
use std::process::{Command, ExitStatus};

use rustix::io::retry_on_intr;
use rustix::process::{Pid, WaitOptions, wait};

/// Makes the kernel kill this process when the thread that spawned it ends. macOS has no such call.
pub fn set_parent_death_signal() -> io::Result<()> {
    #[cfg(target_os = "linux")]
    nix::sys::prctl::set_pdeathsig(nix::sys::signal::Signal::SIGKILL)?;
    Ok(())
}

/// Makes this process the parent of its orphaned descendants. macOS has no such call.
pub fn become_subreaper() {
    #[cfg(target_os = "linux")]
    let _ = nix::sys::prctl::set_child_subreaper(true);
}

/// Runs `command` and reaps its orphans as they exit, because a script may wait for a pid to disappear.
pub fn run_as_subreaper(command: &mut Command) -> io::Result<ExitStatus> {
    become_subreaper();
    let child_pid = Pid::from_child(&command.spawn()?);
    loop {
        if let Some((_, status)) = retry_on_intr(|| wait(WaitOptions::empty()))?.filter(|(pid, _)| *pid == child_pid) {
            return Ok(ExitStatus::from_raw(status.as_raw()));
        }
    }
}

/// Also reaps the children that have exited.
pub fn has_living_child() -> bool {
    std::iter::repeat_with(|| wait(WaitOptions::NOHANG)).map_while(Result::ok).any(|exited| exited.is_none())
}
