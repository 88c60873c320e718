//! Connects to a destination that the policy allows, directly or through the user's own proxy.

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::{OptionFuture, select_ok};
use hyper::Uri;
use hyper::header::HeaderValue;
use hyper_util::client::proxy::matcher::{Intercept, Matcher};
use tokio::net::{TcpStream, lookup_host};
use tokio::time::{sleep, timeout};

use super::incidents::ProxyIncident;
use crate::config::{HostName, HostPattern};
use crate::policy::HostPolicy;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(30);
/// The time between attempts on a host's addresses, as in RFC 8305.
const ATTEMPT_DELAY: Duration = Duration::from_millis(250);
/// Behind a proxy, outside names often do not resolve.
const OPTIONAL_LOOKUP_TIMEOUT: Duration = Duration::from_secs(2);

pub struct Destination {
    pub host: HostName,
    pub port: u16,
}

impl Destination {
    pub fn format_authority(&self) -> String {
        format!("{}:{}", self.host, self.port)
    }

    pub fn describe_failure(&self, cause: impl ToString) -> ProxyIncident {
        ProxyIncident::Unreachable { destination: self.format_authority(), cause: cause.to_string() }
    }
}

pub enum NextHop {
    Origin(TcpStream),
    UserProxy { stream: TcpStream, authorization: Option<HeaderValue> },
}

pub struct Connector {
    pub policy: HostPolicy,
    pub user_proxies: Matcher,
}

impl Connector {
    /// `scheme` selects among the user's proxies.
    pub async fn connect(&self, destination: &Destination, scheme: &str) -> Result<NextHop, ProxyIncident> {
        let Destination { host, port } = destination;
        if !self.policy.allows_host(host, *port) {
            return Err(ProxyIncident::Refused(HostPattern::for_destination(host.clone(), *port)));
        }
        let is_loopback = host.is_localhost() || matches!(host, HostName::Address(address) if address.is_loopback());
        let uri = format!("{scheme}://{}", destination.format_authority()).parse::<Uri>().ok();
        let Some(proxy) = uri.filter(|_| !is_loopback).and_then(|uri| self.user_proxies.intercept(&uri)) else {
            let addresses = resolve_host(host).await.map_err(|error| destination.describe_failure(error))?;
            // The addresses that were checked are used, since a second lookup could return others.
            let stream = connect_to_any(self.select_addresses(destination, addresses)?, *port).await;
            return stream.map(NextHop::Origin).map_err(|error| destination.describe_failure(error));
        };
        if !self.policy.names_host(host, *port)
            && let Ok(Ok(addresses)) = timeout(OPTIONAL_LOOKUP_TIMEOUT, resolve_host(host)).await
        {
            self.select_addresses(destination, addresses)?;
        }
        let stream = connect_to_proxy(&proxy).await;
        let stream =
            stream.map_err(|error| destination.describe_failure(format!("your proxy {}: {error}", proxy.uri())))?;
        Ok(NextHop::UserProxy { stream, authorization: proxy.basic_auth().cloned() })
    }

    /// Fails if the policy refuses all of `addresses`.
    fn select_addresses(
        &self,
        destination: &Destination,
        mut addresses: Vec<IpAddr>,
    ) -> Result<Vec<IpAddr>, ProxyIncident> {
        let find_missing =
            |address: &IpAddr| self.policy.find_missing_pattern(&destination.host, destination.port, *address);
        let missing_pattern = addresses.iter().find_map(find_missing);
        addresses.retain(|address| find_missing(address).is_none());
        missing_pattern
            .filter(|_| addresses.is_empty())
            .map_or(Ok(addresses), |pattern| Err(ProxyIncident::Refused(pattern)))
    }
}

async fn resolve_host(host: &HostName) -> io::Result<Vec<IpAddr>> {
    match host {
        HostName::Address(address) => Ok(vec![*address]),
        _ if host.is_localhost() => Ok(vec![Ipv4Addr::LOCALHOST.into(), Ipv6Addr::LOCALHOST.into()]),
        HostName::Domain(name) => Ok(lookup_host((name.as_str(), 0)).await?.map(|address| address.ip()).collect()),
    }
}

async fn connect_to_proxy(proxy: &Intercept) -> io::Result<TcpStream> {
    let host = proxy.uri().host().and_then(HostName::parse).filter(|_| proxy.uri().scheme_str() == Some("http"));
    let host = host.ok_or_else(|| io::Error::other("only http:// proxies are supported"))?;
    connect_to_any(resolve_host(&host).await?, proxy.uri().port_u16().unwrap_or(80)).await
}

async fn connect_to_any(addresses: Vec<IpAddr>, port: u16) -> io::Result<TcpStream> {
    if addresses.is_empty() {
        return Err(io::Error::other("the name has no address"));
    }
    let attempts = addresses.into_iter().zip(0..).map(|(address, index)| {
        let delay = (index > 0).then(|| sleep(ATTEMPT_DELAY * index));
        OptionFuture::from(delay).then(move |_| TcpStream::connect(SocketAddr::new(address, port))).boxed()
    });
    let (stream, _) = timeout(CONNECT_TIMEOUT, select_ok(attempts)).await??;
    stream.set_nodelay(true).map(|()| stream)
}
