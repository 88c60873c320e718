//! The kernel's table of TCP sockets. See proc_net(5).

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::net::{IpAddr, SocketAddr};

pub struct TcpSocketEntry {
    /// An IPv4-mapped address is converted to IPv4.
    pub local_address: SocketAddr,
    pub remote_address: SocketAddr,
    is_listening: bool,
    pub owner_uid: u32,
    /// 0 once no process has the socket open.
    pub inode: u64,
}

/// Yields the IPv4 and the IPv6 table of the network namespace of the process `pid`.
fn read_tables(pid: u32) -> impl Iterator<Item = impl Iterator<Item = TcpSocketEntry>> {
    let files = ["tcp", "tcp6"].into_iter().filter_map(move |name| File::open(format!("/proc/{pid}/net/{name}")).ok());
    files.map(|file| BufReader::new(file).lines().map_while(Result::ok).filter_map(|line| parse_entry(&line)))
}

pub fn list_tcp_sockets(pid: u32) -> impl Iterator<Item = TcpSocketEntry> {
    read_tables(pid).flatten()
}

/// Listening sockets come first in each table, so the rest is not read.
pub fn list_listening_sockets(pid: u32) -> impl Iterator<Item = TcpSocketEntry> {
    read_tables(pid).flat_map(|table| table.take_while(|entry| entry.is_listening))
}

fn parse_entry(line: &str) -> Option<TcpSocketEntry> {
    const LISTEN_STATE: &str = "0A";
    let fields: Vec<_> = line.split_whitespace().collect();
    let [_, local, remote, state, _, _, _, uid, _, inode, ..] = fields[..] else { return None };
    Some(TcpSocketEntry {
        local_address: parse_address(local)?,
        remote_address: parse_address(remote)?,
        is_listening: state == LISTEN_STATE,
        owner_uid: uid.parse().ok()?,
        inode: inode.parse().ok()?,
    })
}

/// The IP address is printed as 32-bit words in the machine's byte order.
fn parse_address(field: &str) -> Option<SocketAddr> {
    let (words, port) = field.split_once(':')?;
    let parse_word = |start: usize| Some(u32::from_str_radix(words.get(start..start + 8)?, 16).ok()?.to_ne_bytes());
    let bytes = (0..words.len()).step_by(8).map(parse_word).collect::<Option<Vec<_>>>()?.concat();
    let address = <[u8; 4]>::try_from(&*bytes).map(IpAddr::from).or(<[u8; 16]>::try_from(&*bytes).map(IpAddr::from));
    Some(SocketAddr::new(address.ok()?.to_canonical(), u16::from_str_radix(port, 16).ok()?))
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use std::net::{TcpListener, TcpStream};

    use super::*;

    #[test]
    fn a_listener_and_its_client_are_found() {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let client = TcpStream::connect(listener.local_addr().unwrap()).unwrap();
        let (server_address, pid) = (listener.local_addr().unwrap(), std::process::id());
        assert_eq!(list_listening_sockets(pid).filter(|entry| entry.local_address == server_address).count(), 1);
        let entry = list_tcp_sockets(pid).find(|entry| entry.local_address == client.local_addr().unwrap()).unwrap();
        assert_eq!((entry.remote_address, entry.owner_uid), (server_address, nix::unistd::geteuid().as_raw()));
    }

    #[test]
    fn an_ipv4_mapped_address_is_converted() {
        assert_eq!(parse_address("0000000000000000FFFF00000100007F:1F90"), "127.0.0.1:8080".parse().ok());
    }
}
