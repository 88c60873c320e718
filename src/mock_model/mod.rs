//! A loopback model server that answers from a script. Certification, the tests and the demo run the real Kimi against
//! it.

mod http;
mod reply;
mod request;

use std::io;
use std::sync::Arc;

use parking_lot::Mutex;

pub use self::http::{HttpResponse, ShutdownGuard, start_server};
pub use self::reply::ModelReply;
pub use self::request::ModelRequest;

/// The model's alias in [`MockModelServer::render_kimi_config`].
pub const MODEL_ALIAS: &str = "scripted";

/// Serves on its own threads until it is dropped, so it works inside and outside a tokio runtime.
pub struct MockModelServer {
    pub port: u16,
    requests: Arc<Mutex<Vec<ModelRequest>>>,
    _shutdown: ShutdownGuard,
}

impl MockModelServer {
    /// Calls `script` for each request. It may block without delaying other requests.
    pub fn start(script: impl Fn(&ModelRequest) -> ModelReply + Send + Sync + 'static) -> io::Result<Self> {
        Self::start_with_handler(move |request| script(request).into_http_response(request.count_replies()))
    }

    /// Like [`Self::start`], for a client that expects another response format than Kimi.
    pub fn start_with_handler(
        handler: impl Fn(&ModelRequest) -> HttpResponse + Send + Sync + 'static,
    ) -> io::Result<Self> {
        let requests = Arc::<Mutex<Vec<ModelRequest>>>::default();
        let recorded_requests = requests.clone();
        let (port, shutdown) = start_server(Arc::new(move |request| {
            let body = request.body();
            let request = ModelRequest { body_length: body.len(), body: serde_json::from_slice(body)? };
            recorded_requests.lock().push(request.clone());
            Ok(handler(&request))
        }))?;
        Ok(Self { port, requests, _shutdown: shutdown })
    }

    pub fn get_requests(&self) -> Vec<ModelRequest> {
        self.requests.lock().clone()
    }

    /// Returns a complete `config.toml` that makes Kimi use this server.
    pub fn render_kimi_config(&self) -> String {
        format!(
            "default_model = \"{MODEL_ALIAS}\"\n\n[providers.loopback]\ntype = \"openai\"\nbase_url = \"http://127.0.0.1:{}/v1\"\n\
             api_key = \"scripted-key\"\n\n[models.{MODEL_ALIAS}]\nprovider = \"loopback\"\nmodel = \"{MODEL_ALIAS}\"\nmax_context_size = 262144\n",
            self.port
        )
    }
}
