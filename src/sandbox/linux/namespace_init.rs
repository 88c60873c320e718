//! The init process of a job's user, PID, IPC and network namespaces.
//!
//! All commands join the same namespaces, so a server that one command starts is reachable by the next. The init
//! process dies with Kimi, and the kernel then kills every process in the PID namespace.

use std::fs::File;
use std::io::{self, BufRead, BufReader, PipeWriter, Write};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, Shutdown, SocketAddr, TcpListener, TcpStream, UdpSocket};
use std::os::fd::AsRawFd;
use std::sync::mpsc;
use std::thread;

use nix::libc;
use nix::sched::{CloneFlags, setns, unshare};
use nix::sys::signal::{SigHandler, Signal, signal};
use nix::unistd::{ForkResult, dup2_stderr, dup2_stdin, dup2_stdout, fork};

use super::privileges;
use crate::process::set_parent_death_signal;
use crate::sandbox::NetworkAccess;

pub const PID_VARIABLE: &str = "KIMI_COMPANION_NAMESPACE_INIT";
const LOOPBACK_ADDRESSES: [IpAddr; 2] = [IpAddr::V4(Ipv4Addr::LOCALHOST), IpAddr::V6(Ipv6Addr::LOCALHOST)];

/// Forks the init process and returns its pid once its namespaces are ready.
pub fn spawn_init(network: &NetworkAccess) -> io::Result<u32> {
    let (status_reader, mut status_writer) = io::pipe()?;
    // SAFETY: this process has one thread.
    if unsafe { fork() }?.is_child() {
        if let Err(error) = run_init(network, &status_writer) {
            let _ = writeln!(status_writer, "{error}");
        }
        std::process::exit(0);
    }
    drop(status_writer);
    let line = BufReader::new(status_reader).lines().next().transpose()?.unwrap_or_default();
    line.parse().map_err(|_| io::Error::other(format!("cannot create the namespaces for commands: {line}")))
}

fn run_init(network: &NetworkAccess, mut status_writer: &PipeWriter) -> io::Result<()> {
    let null = File::options().read(true).write(true).open("/dev/null")?;
    dup2_stdin(&null).and_then(|()| dup2_stdout(&null)).and_then(|()| dup2_stderr(&null))?;
    privileges::enter_user_namespace()?;
    set_parent_death_signal()?;
    unshare(CloneFlags::CLONE_NEWPID | CloneFlags::CLONE_NEWIPC)?;
    // SAFETY: this process has one thread.
    if let ForkResult::Parent { child } = unsafe { fork() }? {
        return Ok(nix::sys::wait::waitpid(child, None).map(drop)?);
    }
    set_parent_death_signal()?;
    // SAFETY: no handler is installed. The kernel now reaps the orphans that an init inherits.
    unsafe { signal(Signal::SIGCHLD, SigHandler::SigIgn) }?;
    if let NetworkAccess::Ports(ports) = network {
        isolate_network(ports)?;
    }
    // `/proc` is still the host's, so this link gives the pid by which commands find the namespaces.
    writeln!(status_writer, "{}", std::fs::read_link("/proc/self")?.display())?;
    loop {
        thread::park();
    }
}

/// Network namespaces are per thread, so the thread spawned here stays in the host's and forwards `ports`.
fn isolate_network(ports: &[u16]) -> io::Result<()> {
    let (listener_sender, listeners) = mpsc::channel::<(TcpListener, u16)>();
    thread::spawn(move || {
        for (listener, port) in listeners {
            thread::spawn(move || {
                listener
                    .incoming()
                    .flatten()
                    .for_each(|sandbox_stream| drop(thread::spawn(move || forward_connection(&sandbox_stream, port))))
            });
        }
    });
    unshare(CloneFlags::CLONE_NEWNET)?;
    enable_loopback()?;
    for &port in ports {
        let [v4, v6] = LOOPBACK_ADDRESSES.map(|address| TcpListener::bind((address, port)));
        for listener in std::iter::once(v4?).chain(v6) {
            listener_sender.send((listener, port)).map_err(io::Error::other)?;
        }
    }
    Ok(())
}

fn forward_connection(sandbox_stream: &TcpStream, port: u16) -> io::Result<()> {
    let host_stream = TcpStream::connect(LOOPBACK_ADDRESSES.map(|address| SocketAddr::new(address, port)).as_slice())?;
    let copy_stream = |mut source: &TcpStream, mut destination: &TcpStream| {
        let _ = destination.set_nodelay(true).and_then(|()| io::copy(&mut source, &mut destination));
        destination.shutdown(Shutdown::Write)
    };
    thread::scope(|scope| {
        scope.spawn(|| copy_stream(&host_stream, sandbox_stream));
        copy_stream(sandbox_stream, &host_stream)
    })
}

/// Brings up `lo`, which is down in a new network namespace.
pub fn enable_loopback() -> io::Result<()> {
    let socket = UdpSocket::bind((Ipv4Addr::UNSPECIFIED, 0))?;
    // SAFETY: an all-zero `ifreq` is valid, and the ioctl only reads it.
    let result = unsafe {
        let mut request: libc::ifreq = std::mem::zeroed();
        request.ifr_name[..2].copy_from_slice(&[b'l' as libc::c_char, b'o' as libc::c_char]);
        request.ifr_ifru.ifru_flags = libc::IFF_UP as libc::c_short;
        libc::ioctl(socket.as_raw_fd(), libc::SIOCSIFFLAGS as _, &request)
    };
    Ok(nix::errno::Errno::result(result).map(drop)?)
}

/// Joins the init process's namespaces. The PID namespace applies to children forked afterwards.
pub fn join_namespaces() -> io::Result<()> {
    let init_pid = std::env::var(PID_VARIABLE).map_err(io::Error::other)?;
    let mut namespaces = Vec::new();
    for kind in ["user", "pid", "ipc", "net"] {
        let namespace_path = format!("/proc/{init_pid}/ns/{kind}");
        let is_shared = std::fs::read_link(&namespace_path)? == std::fs::read_link(format!("/proc/self/ns/{kind}"))?;
        if !(is_shared && kind == "net") {
            namespaces.push(File::open(namespace_path)?);
        }
    }
    Ok(namespaces.iter().try_for_each(|namespace| setns(namespace, CloneFlags::empty()))?)
}
