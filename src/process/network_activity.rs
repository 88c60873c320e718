//! When a child last received data from the network. Kimi prints and logs nothing while a reply streams.

use std::time::Duration;

/// The shortest time since any TCP socket of `pid` received data. `None` if it has none, or they cannot be inspected.
#[cfg(target_os = "linux")]
pub fn get_idle_duration(pid: u32) -> Option<Duration> {
    use std::os::fd::AsRawFd;

    use nix::libc;
    use rustix::process::{Pid, PidfdFlags, PidfdGetfdFlags, pidfd_getfd, pidfd_open};

    let pidfd = pidfd_open(Pid::from_raw(pid.cast_signed())?, PidfdFlags::empty()).ok()?;
    let get_socket_idle_duration = |entry: std::fs::DirEntry| {
        entry.path().read_link().ok().filter(|target| target.to_string_lossy().starts_with("socket:"))?;
        let socket = pidfd_getfd(&pidfd, entry.file_name().to_str()?.parse().ok()?, PidfdGetfdFlags::empty()).ok()?;
        // SAFETY: the struct has only integer fields.
        let mut info: libc::tcp_info = unsafe { std::mem::zeroed() };
        let mut length = size_of_val(&info) as libc::socklen_t;
        // SAFETY: the kernel writes at most `length` bytes to `info`.
        let result = unsafe {
            libc::getsockopt(socket.as_raw_fd(), libc::IPPROTO_TCP, libc::TCP_INFO, (&raw mut info).cast(), &mut length)
        };
        (result == 0).then(|| Duration::from_millis(info.tcpi_last_data_recv.into()))
    };
    std::fs::read_dir(format!("/proc/{pid}/fd")).ok()?.flatten().filter_map(get_socket_idle_duration).min()
}

#[cfg(not(target_os = "linux"))]
pub fn get_idle_duration(_pid: u32) -> Option<Duration> {
    None
}
