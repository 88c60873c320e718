//! Serves `CONNECT` and plain HTTP proxy requests on a loopback port.

use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use http_body_util::{Either, Empty, Full};
use hyper::body::{Body, Bytes, Incoming};
use hyper::header::{CONNECTION, HOST, HeaderMap, HeaderValue, PROXY_AUTHORIZATION};
use hyper::service::service_fn;
use hyper::{Method, Request, Response, StatusCode, Uri, client, server, upgrade};
use hyper_util::client::proxy::matcher::Matcher;
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncRead, AsyncWrite, copy_bidirectional};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::task::spawn_blocking;

use super::connector::{Connector, Destination, NextHop};
use super::incidents::{IncidentLog, ProxyIncident};
use crate::config::{HostName, HostPattern};
use crate::policy::HostPolicy;
use crate::process::tcp_table::list_tcp_sockets;

/// Leaves the supervisor half of the usual 1,024 file descriptors. Further clients wait.
const MAX_CONNECTION_COUNT: usize = 256;
const ACCEPT_RETRY_DELAY: Duration = Duration::from_millis(50);

type ProxyResponse = Response<Either<Incoming, Full<Bytes>>>;

/// One connection from a command. A tunnel keeps it after the HTTP connection has ended.
struct ProxyClient {
    connector: Arc<Connector>,
    incidents: IncidentLog,
    _permit: OwnedSemaphorePermit,
}

/// Returns the port. The proxy runs for as long as the current runtime.
pub async fn start_proxy(patterns: Vec<HostPattern>, incidents: IncidentLog) -> io::Result<u16> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
    let proxy_address = listener.local_addr()?;
    let connector = Arc::new(Connector { policy: HostPolicy(patterns), user_proxies: Matcher::from_env() });
    let permits = Arc::new(Semaphore::new(MAX_CONNECTION_COUNT));
    tokio::spawn(async move {
        while let Ok(permit) = permits.clone().acquire_owned().await {
            let Ok((stream, client_address)) = listener.accept().await else {
                tokio::time::sleep(ACCEPT_RETRY_DELAY).await;
                continue;
            };
            let client = ProxyClient { connector: connector.clone(), incidents: incidents.clone(), _permit: permit };
            tokio::spawn(async move {
                if let Ok(true) = spawn_blocking(move || is_own_user(client_address, proxy_address)).await {
                    Arc::new(client).serve_connection(stream).await;
                }
            });
        }
    });
    Ok(proxy_address.port())
}

/// Other users can reach the port too, and must not get to use this user's proxy credentials.
fn is_own_user(client_address: SocketAddr, proxy_address: SocketAddr) -> bool {
    list_tcp_sockets(std::process::id()).any(|entry| {
        (entry.local_address, entry.remote_address) == (client_address, proxy_address)
            && entry.inode != 0
            && entry.owner_uid == nix::unistd::geteuid().as_raw()
    })
}

impl ProxyClient {
    async fn serve_connection(self: Arc<Self>, stream: TcpStream) {
        let _ = stream.set_nodelay(true);
        let service = service_fn(|request| {
            let client = self.clone();
            async move { io::Result::Ok(client.handle_request(request).await) }
        });
        let mut builder = server::conn::http1::Builder::new();
        let _ =
            builder.preserve_header_case(true).serve_connection(TokioIo::new(stream), service).with_upgrades().await;
    }

    async fn handle_request(self: Arc<Self>, request: Request<Incoming>) -> ProxyResponse {
        let Some(destination) = parse_destination(&request) else {
            return create_response(StatusCode::BAD_REQUEST, "Expected CONNECT HOST:PORT, or an http:// URL.\n".into());
        };
        let result = match *request.method() {
            Method::CONNECT => self.clone().open_tunnel(request, &destination).await,
            _ => self.forward_request(request, &destination).await,
        };
        result.unwrap_or_else(|incident| {
            self.incidents.record_incident(&incident);
            let is_refused = matches!(incident, ProxyIncident::Refused(_));
            create_response(
                if is_refused { StatusCode::FORBIDDEN } else { StatusCode::BAD_GATEWAY },
                format!("{incident}\n"),
            )
        })
    }

    async fn open_tunnel(
        self: Arc<Self>,
        request: Request<Incoming>,
        destination: &Destination,
    ) -> Result<ProxyResponse, ProxyIncident> {
        match self.connector.connect(destination, "https").await? {
            NextHop::Origin(stream) => self.spawn_tunnel(request, stream),
            NextHop::UserProxy { stream, authorization } => {
                let authority = destination.format_authority();
                let proxy_request = Request::connect(&authority).header(HOST, &authority).body(Empty::<Bytes>::new());
                let proxy_request = proxy_request.map_err(|error| destination.describe_failure(error))?;
                let response = send_request(stream, proxy_request, authorization, destination).await?;
                if !response.status().is_success() {
                    return Err(destination.describe_failure(format!("your proxy answered {}", response.status())));
                }
                let stream = upgrade::on(response).await.map_err(|error| destination.describe_failure(error))?;
                self.spawn_tunnel(request, TokioIo::new(stream));
            }
        }
        Ok(create_response(StatusCode::OK, String::new()))
    }

    fn spawn_tunnel(
        self: Arc<Self>,
        request: Request<Incoming>,
        mut remote: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
    ) {
        tokio::spawn(async move {
            if let Ok(local) = upgrade::on(request).await {
                let _ = copy_bidirectional(&mut TokioIo::new(local), &mut remote).await;
            }
            drop(self);
        });
    }

    async fn forward_request(
        &self,
        mut request: Request<Incoming>,
        destination: &Destination,
    ) -> Result<ProxyResponse, ProxyIncident> {
        // The URL and `Host` are rebuilt from what was checked, so that no other parser can read another host in them.
        let authority =
            if destination.port == 80 { destination.host.to_string() } else { destination.format_authority() };
        let (stream, authorization, origin) = match self.connector.connect(destination, "http").await? {
            NextHop::Origin(stream) => (stream, None, String::new()),
            NextHop::UserProxy { stream, authorization } => (stream, authorization, format!("http://{authority}")),
        };
        let query = request.uri().query().map(|query| format!("?{query}")).unwrap_or_default();
        let uri = format!("{origin}{}{query}", request.uri().path()).parse::<Uri>();
        *request.uri_mut() = uri.map_err(|error| destination.describe_failure(error))?;
        remove_hop_headers(request.headers_mut());
        request.headers_mut().insert(HOST, authority.parse().map_err(|error| destination.describe_failure(error))?);
        let mut response = send_request(stream, request, authorization, destination).await?;
        remove_hop_headers(response.headers_mut());
        Ok(response.map(Either::Left))
    }
}

fn parse_destination(request: &Request<Incoming>) -> Option<Destination> {
    let uri = request.uri();
    let port = match *request.method() {
        Method::CONNECT => uri.port_u16()?,
        _ => (uri.scheme_str()? == "http").then(|| uri.port_u16().unwrap_or(80))?,
    };
    (port != 0).then_some(Destination { host: HostName::parse(uri.host()?)?, port })
}

async fn send_request(
    stream: TcpStream,
    mut request: Request<impl Body<Data: Send, Error: std::error::Error + Send + Sync> + Send + 'static>,
    authorization: Option<HeaderValue>,
    destination: &Destination,
) -> Result<Response<Incoming>, ProxyIncident> {
    request.headers_mut().extend(authorization.map(|value| (PROXY_AUTHORIZATION, value)));
    let exchange = async {
        let handshake = client::conn::http1::Builder::new().preserve_header_case(true).handshake(TokioIo::new(stream));
        let (mut sender, connection) = handshake.await?;
        tokio::spawn(connection.with_upgrades());
        sender.send_request(request).await
    };
    exchange.await.map_err(|error| destination.describe_failure(error))
}

/// Removes the headers that apply to one connection. See RFC 9110, section 7.6.1.
fn remove_hop_headers(headers: &mut HeaderMap) {
    const NAMES: [&str; 6] = ["connection", "keep-alive", "proxy-authorization", "proxy-connection", "te", "upgrade"];
    let listed_names = headers.get_all(CONNECTION).iter().filter_map(|value| value.to_str().ok());
    let listed_names: Vec<_> =
        listed_names.flat_map(|names| names.split(',')).map(|name| name.trim().to_owned()).collect();
    for name in listed_names.iter().map(String::as_str).chain(NAMES) {
        headers.remove(name);
    }
}

fn create_response(status: StatusCode, text: String) -> ProxyResponse {
    let mut response = Response::new(Either::Right(Full::from(text)));
    *response.status_mut() = status;
    response
}
