//! Identifies a job's processes by a tag that they inherit, never by a stored pid.

mod identifier;
#[cfg_attr(target_os = "linux", path = "linux.rs")]
#[cfg_attr(target_os = "macos", path = "macos.rs")]
mod platform;

use std::os::unix::process::CommandExt;
use std::process::Command;
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

pub use self::identifier::{JOB_VARIABLE, ProcessTag};
#[cfg(target_os = "linux")]
pub(super) use self::platform::list_child_pids;
use super::reaper::{has_living_child, set_parent_death_signal};

/// The time between SIGTERM and SIGKILL, in which Kimi saves its session.
const GRACE_PERIOD: Duration = Duration::from_millis(300);
/// Only a process in uninterruptible sleep outlasts this.
const KILL_TIMEOUT: Duration = Duration::from_secs(15);
const POLL_INTERVAL: Duration = Duration::from_millis(2);

impl ProcessTag {
    /// Tags the process that `command` starts, and ties its lifetime to the thread that spawns it.
    pub fn apply_tag(self, command: &mut Command) {
        command.envs(self.list_variables()).process_group(0);
        // SAFETY: both functions only make system calls.
        unsafe { command.pre_exec(move || platform::set_own_tag(self).and_then(|()| set_parent_death_signal())) };
    }

    /// Sends SIGTERM, then SIGKILL, to every process with this tag. Returns the pids that survive.
    pub fn kill_processes(self) -> Vec<Pid> {
        signal_until_gone(|signal| platform::signal_tagged_processes(self, signal), GRACE_PERIOD, KILL_TIMEOUT)
    }
}

/// Kills and reaps every child, with or without a tag, and returns the pids that survive. No other thread may be
/// waiting for a child.
pub fn reap_all_children() -> Vec<Pid> {
    let kill_children = |_| {
        let children = if has_living_child() { platform::list_children() } else { Vec::new() };
        // A child's pid cannot be reused before it is reaped.
        children.iter().for_each(|&child| _ = kill(child, Signal::SIGKILL));
        children
    };
    signal_until_gone(kill_children, Duration::ZERO, KILL_TIMEOUT)
}

/// `send_signal` returns the pids that are alive. It gets `None` during the grace period, to check without signalling.
fn signal_until_gone(
    mut send_signal: impl FnMut(Option<Signal>) -> Vec<Pid>,
    grace_period: Duration,
    timeout: Duration,
) -> Vec<Pid> {
    let started_at = Instant::now();
    let mut living_pids = send_signal(Some(Signal::SIGTERM));
    while !living_pids.is_empty() && started_at.elapsed() < timeout {
        std::thread::sleep(POLL_INTERVAL);
        living_pids = send_signal((started_at.elapsed() > grace_period).then_some(Signal::SIGKILL));
    }
    living_pids
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_process_that_survives_sigkill_is_returned() {
        let (stuck_pid, mut signals) = (Pid::from_raw(7), Vec::new());
        let send_signal = |signal| {
            signals.push(signal);
            vec![stuck_pid]
        };
        assert_eq!(signal_until_gone(send_signal, Duration::ZERO, Duration::from_millis(200)), [stuck_pid]);
        assert_eq!((signals[0], signals[signals.len() - 1]), (Some(Signal::SIGTERM), Some(Signal::SIGKILL)));
    }
}
