//! The syntax of `--allow-host` and of the `allow_host` config key.

use std::fmt;
use std::net::IpAddr;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use url::Host;

/// The ports of a pattern that names none.
const DEFAULT_PORTS: [u16; 2] = [80, 443];
const SYNTAX_ERROR: &str =
    "expected HOST or HOST:PORT, such as example.com, *.example.com, 10.0.0.5:8080 or [::1]:8080, and not a URL";

/// A host in canonical form, so that two spellings of one host are equal.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum HostName {
    /// Contains only lowercase letters, digits, `-`, `_` and dots between labels.
    Domain(String),
    Address(IpAddr),
}

impl HostName {
    /// An IPv6 address must be in brackets.
    pub fn parse(text: &str) -> Option<Self> {
        let is_label = |label: &str| {
            !label.is_empty() && label.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte))
        };
        match Host::parse(text.strip_suffix('.').unwrap_or(text)).ok()? {
            Host::Domain(name) => (name.len() <= 253 && !name.starts_with('-') && name.split('.').all(is_label))
                .then_some(Self::Domain(name)),
            Host::Ipv4(address) => Some(Self::Address(address.into())),
            Host::Ipv6(address) => Some(Self::Address(address.to_canonical())),
        }
    }

    /// Returns whether this is a name that RFC 6761 reserves for loopback.
    pub fn is_localhost(&self) -> bool {
        matches!(self, Self::Domain(name) if name.rsplit('.').next() == Some("localhost"))
    }
}

impl fmt::Display for HostName {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Domain(name) => name.fmt(formatter),
            Self::Address(IpAddr::V4(address)) => address.fmt(formatter),
            Self::Address(IpAddr::V6(address)) => write!(formatter, "[{address}]"),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct HostPattern {
    host: HostName,
    /// The pattern matches the subdomains of `host`, and not `host` itself.
    is_wildcard: bool,
    port: Option<u16>,
}

impl HostPattern {
    /// Returns the shortest pattern that names `host` and allows `port`.
    pub fn for_destination(host: HostName, port: u16) -> Self {
        Self { host, is_wildcard: false, port: Some(port).filter(|port| !DEFAULT_PORTS.contains(port)) }
    }

    /// Returns `None` for a wildcard.
    pub fn get_exact_host(&self) -> Option<&HostName> {
        (!self.is_wildcard).then_some(&self.host)
    }

    pub fn get_ports(&self) -> &[u16] {
        self.port.as_ref().map_or(&DEFAULT_PORTS, std::slice::from_ref)
    }

    pub fn matches_destination(&self, host: &HostName, port: u16) -> bool {
        let matches_host = match (&self.host, host) {
            (HostName::Domain(parent), HostName::Domain(name)) if self.is_wildcard => {
                name.strip_suffix(parent).is_some_and(|prefix| prefix.ends_with('.'))
            }
            _ => self.host == *host,
        };
        matches_host && self.get_ports().contains(&port)
    }
}

impl FromStr for HostPattern {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (host, port) = match text.rsplit_once(':').filter(|_| !text.ends_with(']')) {
            Some((host, port)) => (host, Some(port.parse().ok().filter(|&port| port != 0).ok_or(SYNTAX_ERROR)?)),
            None => (text, None),
        };
        match (host.strip_prefix("*.").map(HostName::parse), HostName::parse(host)) {
            (Some(Some(host @ HostName::Domain(_))), _) => Ok(Self { host, is_wildcard: true, port }),
            (None, Some(host)) => Ok(Self { host, is_wildcard: false, port }),
            _ => Err(SYNTAX_ERROR),
        }
    }
}

impl fmt::Display for HostPattern {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{}{}", if self.is_wildcard { "*." } else { "" }, self.host)?;
        self.port.map_or(Ok(()), |port| write!(formatter, ":{port}"))
    }
}

impl TryFrom<String> for HostPattern {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.parse()
    }
}

impl From<HostPattern> for String {
    fn from(pattern: HostPattern) -> Self {
        pattern.to_string()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pattern_is_canonicalized() {
        let cases = [
            ("Example.COM.", "example.com"),
            ("*.bücher.example:8443", "*.xn--bcher-kva.example:8443"),
            ("0x7f.1:80", "127.0.0.1:80"),
            ("[::ffff:10.0.0.1]", "10.0.0.1"),
            ("[0::1]:5", "[::1]:5"),
        ];
        for (text, expected) in cases {
            assert_eq!(text.parse::<HostPattern>().unwrap().to_string(), expected);
        }
    }

    #[test]
    fn a_malformed_pattern_is_rejected() {
        let patterns =
            "|*|*.|a.*.b|*a.b|*.10.0.0.1|https://a.b|a.b/c|a.b:0|a.b:65536|a.b:|::1|u@a.b|a,b|a b|$(a)|a..b|-a";
        for text in patterns.split('|') {
            assert!(text.parse::<HostPattern>().is_err(), "{text}");
        }
    }

    #[test]
    fn a_wildcard_matches_only_subdomains_and_the_default_ports_are_those_of_the_web() {
        let pattern: HostPattern = "*.a.example".parse().unwrap();
        let matches = |host, port| pattern.matches_destination(&HostName::parse(host).unwrap(), port);
        assert!(matches("b.a.example", 80) && matches("c.B.a.example.", 443));
        assert!(!matches("a.example", 443) && !matches("ba.example", 443) && !matches("b.a.example", 22));
    }
}
