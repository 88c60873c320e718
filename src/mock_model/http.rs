//! The HTTP transport of the mock model server.

use std::io;
use std::net::Ipv4Addr;
use std::sync::Arc;

use http_body_util::{BodyExt, Full};
use hyper::body::{Bytes, Incoming};
use hyper::header::CONTENT_TYPE;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Request, Response};
use hyper_util::rt::TokioIo;
use tokio::net::TcpListener;
use tokio::sync::oneshot;

/// The status code, content type and body.
pub type HttpResponse = (u16, &'static str, String);
/// It may block. An error closes the connection.
type RequestHandler = Arc<dyn Fn(&Request<Bytes>) -> io::Result<HttpResponse> + Send + Sync>;
/// Dropping it stops the server.
pub type ShutdownGuard = oneshot::Sender<()>;

/// Listens on a free loopback port, which it returns, and serves it on a new thread.
pub fn start_server(handler: RequestHandler) -> io::Result<(u16, ShutdownGuard)> {
    let listener = std::net::TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
    listener.set_nonblocking(true)?;
    let port = listener.local_addr()?.port();
    let (shutdown_guard, shutdown) = oneshot::channel();
    // The runtime is built on the new thread, because dropping one inside the caller's runtime would panic.
    std::thread::Builder::new().name("mock-model".into()).spawn(move || -> io::Result<()> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_io().build()?;
        runtime.spawn(accept_connections(listener, handler));
        let _ = runtime.block_on(shutdown);
        // A handler may block forever, so the runtime must not wait for it.
        runtime.shutdown_background();
        Ok(())
    })?;
    Ok((port, shutdown_guard))
}

async fn accept_connections(listener: std::net::TcpListener, handler: RequestHandler) -> io::Result<()> {
    let listener = TcpListener::from_std(listener)?;
    loop {
        let Ok((stream, _)) = listener.accept().await else { continue };
        // Nagle's algorithm would add latency to every reply. This fails only if the client has disconnected.
        let _ = stream.set_nodelay(true);
        let handler = handler.clone();
        let service = service_fn(move |request| handle_request(request, handler.clone()));
        tokio::spawn(http1::Builder::new().serve_connection(TokioIo::new(stream), service));
    }
}

async fn handle_request(request: Request<Incoming>, handler: RequestHandler) -> io::Result<Response<Full<Bytes>>> {
    let (head, body) = request.into_parts();
    let request = Request::from_parts(head, body.collect().await.map_err(io::Error::other)?.to_bytes());
    let (status, content_type, body) = tokio::task::spawn_blocking(move || handler(&request)).await??;
    Response::builder().status(status).header(CONTENT_TYPE, content_type).body(body.into()).map_err(io::Error::other)
}
