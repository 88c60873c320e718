//! Reads a command's activity from `/proc`.

use std::fs;
use std::time::Duration;

use super::sample::ActivitySample;
use crate::ipc::CommandProcesses;
use crate::process::tag::list_child_pids;
use crate::process::tcp_table::list_listening_sockets;

/// The unit of times in `/proc`, whatever the kernel's own tick.
const CLOCK_TICK: Duration = Duration::from_millis(10);

pub fn sample_activity(processes: CommandProcesses) -> ActivitySample {
    let pids = list_command_pids(processes);
    ActivitySample {
        cpu_time: sum_cpu_times(&pids),
        output_bytes: count_read_bytes(processes.relay_pid).unwrap_or(0),
        is_serving: pids.into_iter().any(is_serving),
    }
}

/// Much cheaper than [`sample_activity`], which reads the kernel's table of sockets.
pub fn measure_cpu_time(processes: CommandProcesses) -> Duration {
    sum_cpu_times(&list_command_pids(processes))
}

fn sum_cpu_times(pids: &[u32]) -> Duration {
    pids.iter().copied().filter_map(read_cpu_time).sum()
}

fn list_command_pids(processes: CommandProcesses) -> Vec<u32> {
    let (mut pids, mut visited_count) = (vec![processes.wrapper_pid], 0);
    while let Some(&pid) = pids.get(visited_count) {
        pids.extend(list_child_pids(pid));
        visited_count += 1;
    }
    pids
}

/// Includes the children that the process has reaped.
fn read_cpu_time(pid: u32) -> Option<Duration> {
    let status = fs::read(format!("/proc/{pid}/stat")).ok()?;
    let status = String::from_utf8_lossy(&status);
    let tick_counts = status.rsplit_once(") ")?.1.split(' ').skip(11).take(4);
    tick_counts.map(|tick_count| Some(CLOCK_TICK * tick_count.parse().ok()?)).sum()
}

fn count_read_bytes(pid: u32) -> Option<u64> {
    let counters = fs::read_to_string(format!("/proc/{pid}/io")).ok()?;
    counters.lines().find_map(|line| line.strip_prefix("rchar: ")?.parse().ok())
}

fn is_serving(pid: u32) -> bool {
    let descriptors = fs::read_dir(format!("/proc/{pid}/fd")).into_iter().flatten().flatten();
    let targets: Vec<_> =
        descriptors.filter_map(|entry| entry.path().read_link().ok()?.into_os_string().into_string().ok()).collect();
    let parse_inode = |target: &String| target.strip_prefix("socket:[")?.strip_suffix(']')?.parse().ok();
    let socket_inodes: Vec<u64> = targets.iter().filter_map(parse_inode).collect();
    targets.iter().any(|target| target == "anon_inode:inotify")
        || !socket_inodes.is_empty() && list_listening_sockets(pid).any(|entry| socket_inodes.contains(&entry.inode))
}
