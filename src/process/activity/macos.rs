//! On macOS only a command's CPU time is known.

use std::time::Duration;

use sysinfo::{Pid, Process, ProcessRefreshKind, ProcessesToUpdate, System};

use super::sample::ActivitySample;
use crate::ipc::CommandProcesses;

pub fn sample_activity(processes: CommandProcesses) -> ActivitySample {
    ActivitySample { cpu_time: measure_cpu_time(processes), ..ActivitySample::default() }
}

pub fn measure_cpu_time(processes: CommandProcesses) -> Duration {
    let Ok(mut system) = System::new() else { return Duration::ZERO };
    system.refresh_processes_specifics(ProcessesToUpdate::All, true, ProcessRefreshKind::nothing().with_cpu());
    let is_in_command = |process: &&Process| {
        let lineage = std::iter::successors(Some(process.pid()), |&pid| system.process(pid)?.parent());
        lineage.take(system.processes().len()).any(|pid| pid == Pid::from_u32(processes.wrapper_pid))
    };
    let milliseconds = system.processes().values().filter(is_in_command).map(Process::accumulated_cpu_time).sum();
    Duration::from_millis(milliseconds)
}
