//! Which hosts and addresses the proxy for `--allow-host` connects to.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use crate::config::{HostName, HostPattern};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum AddressScope {
    Public,
    Private,
    /// This machine, and link-local services such as a cloud's metadata server.
    Local,
}

fn classify_address(address: IpAddr) -> AddressScope {
    match address.to_canonical() {
        IpAddr::V4(address) => match address.octets() {
            [0 | 127 | 224..=255, ..] | [169, 254, ..] => AddressScope::Local,
            [10, ..] | [100, 64..=127, ..] | [172, 16..=31, ..] | [192, 168, ..] | [192, 0, 0, _] => {
                AddressScope::Private
            }
            _ => AddressScope::Public,
        },
        IpAddr::V6(address) => match address.segments() {
            // NAT64 and 6to4 addresses contain the IPv4 address that they lead to.
            [0x64, 0xff9b, 0, 0, 0, 0, high, low] | [0x2002, high, low, ..] => {
                classify_address(Ipv4Addr::from_bits(u32::from(high) << 16 | u32::from(low)).into())
            }
            [0x2000..=0x3fff, ..] => AddressScope::Public,
            [0xfc00..=0xfdff | 0xfec0..=0xfeff, ..] => AddressScope::Private,
            _ => AddressScope::Local,
        },
    }
}

/// Lists the ports that `pattern` opens without the proxy, which commands bypass for loopback.
pub fn list_direct_ports(pattern: &HostPattern) -> &[u16] {
    let addresses = [Ipv4Addr::LOCALHOST.into(), Ipv6Addr::LOCALHOST.into()].map(HostName::Address);
    let is_loopback = pattern.get_exact_host().is_some_and(|host| host.is_localhost() || addresses.contains(host));
    if is_loopback { pattern.get_ports() } else { &[] }
}

pub struct HostPolicy(pub Vec<HostPattern>);

impl HostPolicy {
    pub fn allows_host(&self, host: &HostName, port: u16) -> bool {
        self.0.iter().any(|pattern| pattern.matches_destination(host, port))
    }

    /// Like [`Self::allows_host`], without the wildcards.
    pub fn names_host(&self, host: &HostName, port: u16) -> bool {
        self.0.iter().any(|pattern| pattern.get_exact_host().is_some() && pattern.matches_destination(host, port))
    }

    /// Returns the pattern that the user must add before an allowed `host` may lead to `address`.
    ///
    /// Whoever owns a domain chooses its addresses. So a private one needs the exact name, and a local one must be named
    /// itself.
    pub fn find_missing_pattern(&self, host: &HostName, port: u16, address: IpAddr) -> Option<HostPattern> {
        let address_name = HostName::Address(address.to_canonical());
        let required_name = match classify_address(address) {
            AddressScope::Public => return None,
            AddressScope::Local if !host.is_localhost() => &address_name,
            AddressScope::Private | AddressScope::Local => host,
        };
        (!self.names_host(required_name, port) && !self.names_host(&address_name, port))
            .then(|| HostPattern::for_destination(required_name.clone(), port))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn find_missing(patterns: &str, host: &str, address: &str) -> Option<String> {
        let policy = HostPolicy(patterns.split(' ').map(|pattern| pattern.parse().unwrap()).collect());
        policy.find_missing_pattern(&HostName::parse(host).unwrap(), 443, address.parse().unwrap()).map(String::from)
    }

    #[test]
    fn a_wildcard_reaches_only_public_addresses() {
        for address in ["203.0.113.7", "172.32.0.1", "2001:db8::1", "64:ff9b::203.0.113.7"] {
            assert_eq!(find_missing("*.example", "a.example", address), None);
        }
        for address in
            ["10.1.2.3", "172.31.0.1", "192.168.0.1", "100.64.0.1", "fd00::1", "::ffff:10.0.0.1", "2002:a00:1::"]
        {
            assert_eq!(find_missing("*.example a.example:22", "a.example", address).unwrap(), "a.example");
            assert_eq!(find_missing("a.example", "a.example", address), None);
        }
    }

    #[test]
    fn a_local_address_must_be_named_itself() {
        for address in ["127.0.0.9", "0.0.0.0", "169.254.0.1", "[::1]", "[::]", "[fe80::1]", "[64:ff9b::7f00:1]"] {
            let bare_address = address.trim_matches(['[', ']']);
            assert_eq!(find_missing("a.example", "a.example", bare_address).unwrap(), address);
            assert_eq!(find_missing(&format!("a.example {address}"), "a.example", bare_address), None);
        }
        assert_eq!(find_missing("*.localhost", "a.localhost", "127.0.0.1").unwrap(), "a.localhost");
        assert_eq!(find_missing("localhost", "localhost", "127.0.0.1"), None);
    }
}
