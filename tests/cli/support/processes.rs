//! Lists and signals the processes that a test started.

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

/// Sends `signal` to `pid`, which may already have exited. A negative `pid` is a process group.
pub fn send_signal(pid: i32, signal: Signal) {
    let _ = kill(Pid::from_raw(pid), signal);
}

/// Returns the pid and command line of each running process whose environment contains `entry` (`NAME=value`).
#[cfg(target_os = "linux")]
pub(super) fn list_processes_with_env_entry(entry: &str) -> Vec<(i32, String)> {
    let read_process = |directory: std::fs::DirEntry| {
        let read_file =
            |name: &str| Some(String::from_utf8_lossy(&std::fs::read(directory.path().join(name)).ok()?).into_owned());
        let pid = directory.file_name().to_str()?.parse().ok()?;
        let has_entry = read_file("environ")?.split('\0').any(|candidate| candidate == entry);
        has_entry.then_some((pid, read_file("cmdline")?.replace('\0', " ")))
    };
    std::fs::read_dir("/proc").unwrap().flatten().filter_map(read_process).collect()
}

#[cfg(not(target_os = "linux"))]
pub(super) fn list_processes_with_env_entry(entry: &str) -> Vec<(i32, String)> {
    let mut command = std::process::Command::new("ps");
    let stdout = command.env("LC_ALL", "en_US.UTF-8").args(["-axEww", "-o", "pid=,command="]).output().unwrap().stdout;
    let parse_line =
        |line: &str| line.trim().split_once(' ').map(|(pid, rest)| (pid.parse().unwrap(), rest.to_owned()));
    String::from_utf8_lossy(&stdout).lines().filter(|line| line.contains(entry)).filter_map(parse_line).collect()
}
