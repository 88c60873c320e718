//! Finds the sockets that listen on a TCP port. See sock_diag(7).

use std::io;
use std::net::IpAddr;

use nix::libc;
use rustix::net::{AddressFamily, RecvFlags, SendFlags, SocketFlags, SocketType, netlink, recv, send, socket_with};

use crate::process::tcp_table::list_listening_sockets;

const HEADER_BYTES: usize = size_of::<libc::nlmsghdr>();
const SOCK_DIAG_BY_FAMILY: u16 = 20;
const TCP_LISTEN: u32 = 10;
/// The size of `struct inet_diag_req_v2`.
const REQUEST_BYTES: usize = 56;
/// Offsets in `struct inet_diag_msg`.
const ADDRESS_OFFSET: usize = 8;
const INODE_OFFSET: usize = 68;

#[derive(Debug, PartialEq)]
pub struct ListeningSocket {
    /// An IPv4-mapped address is converted to IPv4.
    pub address: IpAddr,
    pub inode: u64,
}

/// `/proc` is only the fallback for a kernel without `tcp_diag`, because reading it takes milliseconds.
pub fn list_listeners(port: u16) -> Vec<ListeningSocket> {
    query_listeners(port).unwrap_or_else(|_| read_listeners_from_proc(port))
}

fn read_listeners_from_proc(port: u16) -> Vec<ListeningSocket> {
    let entries = list_listening_sockets(std::process::id()).filter(|entry| entry.local_address.port() == port);
    entries.map(|entry| ListeningSocket { address: entry.local_address.ip(), inode: entry.inode }).collect()
}

fn query_listeners(port: u16) -> io::Result<Vec<ListeningSocket>> {
    let socket =
        socket_with(AddressFamily::NETLINK, SocketType::DGRAM, SocketFlags::CLOEXEC, Some(netlink::SOCK_DIAG))?;
    // The kernel sends at most 32 KiB at once.
    let (mut listeners, mut buffer) = (Vec::new(), vec![0; 32 << 10]);
    for family in [libc::AF_INET, libc::AF_INET6] {
        send(&socket, &encode_request(family, port), SendFlags::empty())?;
        loop {
            let (length, _) = recv(&socket, &mut buffer[..], RecvFlags::empty())?;
            if parse_messages(&buffer[..length], &mut listeners).ok_or(io::ErrorKind::InvalidData)? {
                break;
            }
        }
    }
    Ok(listeners)
}

fn encode_request(family: i32, port: u16) -> Vec<u8> {
    let fields: [&[u8]; 7] = [
        &((HEADER_BYTES + REQUEST_BYTES) as u32).to_ne_bytes(),
        &SOCK_DIAG_BY_FAMILY.to_ne_bytes(),
        &((libc::NLM_F_REQUEST | libc::NLM_F_DUMP) as u16).to_ne_bytes(),
        // The sequence number and the sender's id.
        &[0; 8],
        &[family as u8, libc::IPPROTO_TCP as u8, 0, 0],
        &(1u32 << TCP_LISTEN).to_ne_bytes(),
        &port.to_be_bytes(),
    ];
    let mut request = fields.concat();
    request.resize(HEADER_BYTES + REQUEST_BYTES, 0);
    request
}

/// Appends to `listeners`. Returns whether the response is complete, or `None` if it reports an error.
fn parse_messages(mut bytes: &[u8], listeners: &mut Vec<ListeningSocket>) -> Option<bool> {
    while !bytes.is_empty() {
        let length = u32::from_ne_bytes(*bytes.first_chunk()?) as usize;
        let body = bytes.get(HEADER_BYTES..length)?;
        match u16::from_ne_bytes(*bytes[4..].first_chunk()?) {
            SOCK_DIAG_BY_FAMILY => listeners.push(parse_listener(body)?),
            kind => return (i32::from(kind) == libc::NLMSG_DONE && body.starts_with(&[0; 4])).then_some(true),
        }
        bytes = bytes.get(length.next_multiple_of(4)..)?;
    }
    Some(false)
}

fn parse_listener(message: &[u8]) -> Option<ListeningSocket> {
    let inode = u32::from_ne_bytes(*message.get(INODE_OFFSET..)?.first_chunk()?).into();
    let address = match i32::from(message[0]) {
        libc::AF_INET => IpAddr::from(*message[ADDRESS_OFFSET..].first_chunk::<4>()?),
        _ => IpAddr::from(*message[ADDRESS_OFFSET..].first_chunk::<16>()?),
    };
    Some(ListeningSocket { address: address.to_canonical(), inode })
}

#[cfg(test)]
mod tests {
    use std::net::TcpListener;

    use super::*;

    #[test]
    fn both_sources_list_exactly_the_listener_of_a_port() {
        let listeners = ["127.0.0.1:0", "[::ffff:127.0.0.2]:0"].map(|address| TcpListener::bind(address).unwrap());
        for listener in &listeners {
            let (address, inode) = (listener.local_addr().unwrap(), nix::sys::stat::fstat(listener).unwrap().st_ino);
            let expected = ListeningSocket { address: address.ip().to_canonical(), inode };
            assert!(read_listeners_from_proc(address.port()).contains(&expected));
            assert_eq!(query_listeners(address.port()).unwrap(), read_listeners_from_proc(address.port()));
        }
    }
}
