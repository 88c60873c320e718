//! Lets commands serve and connect on loopback at level `landlock`, whose rules know ports but not addresses.
//!
//! Landlock denies a command every TCP `connect`. The supervisor makes that call, and `listen`, on its own duplicate of
//! the socket and with its own copy of the address, so a command gains nothing by changing either after the check.

use std::collections::HashSet;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::sync::Arc;

use nix::errno::Errno;
use nix::libc;
use parking_lot::Mutex;
use rustix::net::{AddressFamily, sockopt};

use super::landlock;
use super::listener::{InterceptRule, InterceptedCall, can_duplicate_descriptors, is_listener_available};
use super::socket_diagnostics::{ListeningSocket, list_listeners};
use crate::sandbox::{InnerSandbox, NetworkAccess, SandboxLevel};

const SYSCALLS: [libc::c_long; 2] = [libc::SYS_connect, libc::SYS_listen];

pub struct LoopbackBroker {
    allowed_ports: Vec<u16>,
    /// The inodes of the sockets on which the job's commands have listened.
    own_listeners: Mutex<HashSet<u64>>,
}

fn has_kernel_support() -> bool {
    landlock::supports_port_rules() && can_duplicate_descriptors()
}

/// Returns whether `level` can keep commands from every address but chosen loopback ports.
pub fn can_restrict_addresses(level: SandboxLevel) -> bool {
    level == SandboxLevel::Namespaces
        || level == SandboxLevel::Landlock && has_kernel_support() && is_listener_available()
}

pub fn is_enabled(sandbox: &InnerSandbox) -> bool {
    sandbox.level == SandboxLevel::Landlock
        && sandbox.has_listener
        && sandbox.network != NetworkAccess::Open
        && has_kernel_support()
}

pub fn list_intercept_rules(sandbox: &InnerSandbox) -> Vec<InterceptRule> {
    let rules = SYSCALLS.map(|syscall| InterceptRule { syscall, required_flags: None });
    if is_enabled(sandbox) { rules.into() } else { Vec::new() }
}

impl LoopbackBroker {
    pub fn new(sandbox: &InnerSandbox) -> Arc<Self> {
        let allowed_ports = if let NetworkAccess::Ports(ports) = &sandbox.network { ports.clone() } else { Vec::new() };
        Arc::new(Self { allowed_ports, own_listeners: Mutex::default() })
    }

    pub fn handles_call(call: &InterceptedCall) -> bool {
        SYSCALLS.contains(&call.get_syscall())
    }

    /// Answers on a new thread, because `connect` can block.
    pub fn handle_call(self: &Arc<Self>, call: InterceptedCall) {
        let broker = self.clone();
        let answer_call = move || {
            let result = match call.get_syscall() {
                libc::SYS_listen => broker.emulate_listen(&call),
                _ if let Some(address) = read_ip_address(&call) => broker.emulate_connect(&call, address),
                _ => return call.allow(),
            };
            call.complete(result);
        };
        drop(std::thread::Builder::new().spawn(answer_call));
    }

    fn emulate_listen(&self, call: &InterceptedCall) -> Result<(), Errno> {
        let [descriptor, backlog, ..] = call.get_arguments();
        let socket = call.duplicate_descriptor(descriptor)?;
        if [AddressFamily::INET, AddressFamily::INET6]
            .contains(&sockopt::socket_domain(&socket).map_err(convert_errno)?)
        {
            bind_to_loopback_device(&socket)?;
            self.own_listeners.lock().insert(nix::sys::stat::fstat(&socket)?.st_ino);
        }
        rustix::net::listen(&socket, backlog as i32).map_err(convert_errno)
    }

    fn emulate_connect(&self, call: &InterceptedCall, address: SocketAddr) -> Result<(), Errno> {
        let address = replace_unspecified_address(address);
        let destination = SocketAddr::new(address.ip().to_canonical(), address.port());
        if !destination.ip().is_loopback() {
            return Err(Errno::ENETUNREACH);
        }
        let is_localhost = destination.is_ipv6() || destination.ip() == Ipv4Addr::LOCALHOST;
        if !(is_localhost && self.allowed_ports.contains(&destination.port()) || self.is_own_server(destination)) {
            return Err(Errno::ECONNREFUSED);
        }
        let socket = call.duplicate_descriptor(call.get_arguments()[0])?;
        bind_to_loopback_device(&socket)?;
        rustix::net::connect(&socket, &address).map_err(convert_errno)
    }

    /// Returns whether every socket that could accept a connection to `destination` is the job's.
    fn is_own_server(&self, destination: SocketAddr) -> bool {
        let listeners = list_listeners(destination.port());
        // The kernel prefers a socket that is bound to the address itself.
        let has_exact_match = listeners.iter().any(|entry| entry.address == destination.ip());
        let can_accept = |entry: &&ListeningSocket| match entry.address {
            address if has_exact_match => address == destination.ip(),
            address => address.is_unspecified() && (address.is_ipv6() || destination.is_ipv4()),
        };
        let mut candidates = listeners.iter().filter(can_accept).peekable();
        candidates.peek().is_some() && candidates.all(|entry| self.own_listeners.lock().contains(&entry.inode))
    }
}

fn convert_errno(errno: rustix::io::Errno) -> Errno {
    Errno::from_raw(errno.raw_os_error())
}

/// Returns the destination of a `connect` call, or `None` if it is not an IP address.
fn read_ip_address(call: &InterceptedCall) -> Option<SocketAddr> {
    let [_, pointer, length, ..] = call.get_arguments();
    let mut buffer = [0; size_of::<libc::sockaddr_in6>()];
    let length = (length as u32 as usize).min(buffer.len());
    let length = call.get_thread().read_memory(pointer, &mut buffer[..length]).ok()?;
    let (family, rest) = buffer[..length].split_first_chunk()?;
    let (port, rest) = rest.split_first_chunk()?;
    let address = match i32::from(u16::from_ne_bytes(*family)) {
        libc::AF_INET => IpAddr::from(*rest.first_chunk::<4>()?),
        libc::AF_INET6 => IpAddr::from(*rest.get(size_of::<u32>()..)?.first_chunk::<16>()?),
        _ => return None,
    };
    Some(SocketAddr::new(address, u16::from_be_bytes(*port)))
}

/// Clients connect to the wildcard address that a server reports, which means this machine.
fn replace_unspecified_address(address: SocketAddr) -> SocketAddr {
    let replacement = match address.ip() {
        ip if !ip.to_canonical().is_unspecified() => ip,
        IpAddr::V4(_) => Ipv4Addr::LOCALHOST.into(),
        IpAddr::V6(Ipv6Addr::UNSPECIFIED) => Ipv6Addr::LOCALHOST.into(),
        IpAddr::V6(_) => Ipv4Addr::LOCALHOST.to_ipv6_mapped().into(),
    };
    SocketAddr::new(replacement, address.port())
}

/// Keeps the socket's traffic on `lo`, whatever its address or routing options. Undoing it needs `CAP_NET_RAW`.
fn bind_to_loopback_device(socket: &OwnedFd) -> Result<(), Errno> {
    const LOOPBACK_INDEX: libc::c_int = 1;
    let (descriptor, option) = (socket.as_fd().as_raw_fd(), libc::SO_BINDTOIFINDEX);
    let (mut index, mut length): (libc::c_int, _) = (0, size_of::<libc::c_int>() as libc::socklen_t);
    // SAFETY: `index` has `length` bytes, and outlives both calls.
    unsafe {
        Errno::result(libc::getsockopt(
            descriptor,
            libc::SOL_SOCKET,
            option,
            (&raw mut index).cast(),
            &raw mut length,
        ))?;
        if index != LOOPBACK_INDEX {
            index = LOOPBACK_INDEX;
            Errno::result(libc::setsockopt(descriptor, libc::SOL_SOCKET, option, (&raw const index).cast(), length))?;
        }
    }
    Ok(())
}
