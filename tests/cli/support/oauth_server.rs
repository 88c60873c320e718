//! A mock of Kimi's account service: the device flow, single-use refresh tokens and the model list. It passes chat
//! requests that carry a valid token on to the mock model.

use std::collections::{HashMap, HashSet};
use std::io::{self, Read, Write};
use std::net::{Ipv4Addr, TcpStream};
use std::sync::{Arc, Mutex};

use hyper::Request;
use hyper::body::Bytes;
use kimi_companion::mock_model::{HttpResponse, ShutdownGuard, start_server};

use super::{CommandOutput, TestEnvironment, Value, get_tool_path, json, wait_until, write_file};

/// The alias that `kimi login` writes for the mock's model, which always thinks.
pub const LOGIN_MODEL_ALIAS: &str = "kimi-code/flagship";

pub struct OauthServer {
    state: Arc<Mutex<AccountState>>,
    _shutdown: ShutdownGuard,
}

#[derive(Default)]
pub struct AccountState {
    access_tokens: HashSet<String>,
    /// Using it replaces it.
    refresh_token: Option<String>,
    pub refresh_count: usize,
    /// While set, a refresh consumes its token but gets no response.
    pub is_refresh_blocked: bool,
}

impl AccountState {
    fn issue_tokens(&mut self) -> HttpResponse {
        let [access_token, refresh_token] = ["access", "refresh"].map(|kind| format!("{kind}-{}", fastrand::u64(..)));
        self.access_tokens.insert(access_token.clone());
        self.refresh_token = Some(refresh_token.clone());
        encode_json(200, json!({ "access_token": access_token, "refresh_token": refresh_token, "expires_in": 3600 }))
    }

    pub fn revoke_login(&mut self) {
        self.access_tokens.clear();
        self.refresh_token = None;
    }
}

impl OauthServer {
    /// Replaces Kimi's config with the one that the real `kimi login` writes, and runs `setup`.
    pub fn log_in(env: &mut TestEnvironment) -> Self {
        let (state, model_port) = (Arc::<Mutex<AccountState>>::default(), env.model.get_port());
        let server_state = state.clone();
        let (port, shutdown) =
            start_server(Arc::new(move |request| handle_request(request, &server_state, model_port))).unwrap();
        env.set_env_var("KIMI_CODE_OAUTH_HOST", format!("http://127.0.0.1:{port}"));
        env.set_env_var("KIMI_CODE_BASE_URL", format!("http://127.0.0.1:{port}/v1"));
        std::fs::remove_file(env.get_kimi_config_path()).unwrap();
        // With only these programs on PATH, Kimi finds no browser to open.
        let mut command = env.create_command(get_tool_path("bin/kimi"));
        CommandOutput::capture(command.arg("login").env("PATH", get_tool_path("bin"))).assert_exit_code(0);
        env.run_cli(&["setup"]).assert_exit_code(0);
        Self { state, _shutdown: shutdown }
    }

    pub fn access_state<T>(&self, access: impl FnOnce(&mut AccountState) -> T) -> T {
        access(&mut self.state.lock().unwrap())
    }
}

/// Makes Kimi refresh its token before its next request.
pub fn expire_access_token(env: &TestEnvironment) {
    let entries = std::fs::read_dir(env.get_kimi_home().join("credentials")).unwrap();
    let path = entries.map(|entry| entry.unwrap().path()).find(|path| path.is_file()).unwrap();
    let mut credential: Value = serde_json::from_slice(&std::fs::read(&path).unwrap()).unwrap();
    credential["expires_at"] = json!(1);
    write_file(path, credential.to_string());
}

fn encode_json(status: u16, body: Value) -> HttpResponse {
    (status, "application/json", body.to_string())
}

fn handle_request(request: &Request<Bytes>, state: &Mutex<AccountState>, model_port: u16) -> io::Result<HttpResponse> {
    let token = request.headers().get("authorization").and_then(|value| value.to_str().ok()?.strip_prefix("Bearer "));
    let is_authorized = token.is_some_and(|token| state.lock().unwrap().access_tokens.contains(token));
    Ok(match request.uri().path() {
        "/api/oauth/device_authorization" => encode_json(
            200,
            json!({ "user_code": "CODE", "device_code": "device", "verification_uri_complete": "http://127.0.0.1/", "interval": 1 }),
        ),
        "/api/oauth/token" => grant_tokens(request.body(), state),
        _ if !is_authorized => encode_json(401, json!({ "error": { "message": "Invalid Authentication" } })),
        "/v1/models" => {
            let reasoning = json!({ "type": "only", "effort": { "valid": ["low", "high"], "default": "high" } });
            let model = json!({ "id": "flagship", "limit": { "context": 262_144 }, "reasoning": reasoning });
            encode_json(200, json!({ "data": [model] }))
        }
        "/v1/chat/completions" => forward_to_model(request.body(), model_port)?,
        _ => encode_json(404, json!({ "error": { "message": "method not found" } })),
    })
}

fn grant_tokens(body: &[u8], state: &Mutex<AccountState>) -> HttpResponse {
    let form: HashMap<_, _> = url::form_urlencoded::parse(body).collect();
    let mut account = state.lock().unwrap();
    let Some(refresh_token) = form.get("refresh_token") else { return account.issue_tokens() };
    if account.refresh_token.as_deref() != Some(refresh_token) {
        return encode_json(400, json!({ "error": "invalid_grant" }));
    }
    account.refresh_count += 1;
    let response = account.issue_tokens();
    drop(account);
    wait_until("the refresh is unblocked", || !state.lock().unwrap().is_refresh_blocked);
    response
}

fn forward_to_model(body: &[u8], model_port: u16) -> io::Result<HttpResponse> {
    let mut stream = TcpStream::connect((Ipv4Addr::LOCALHOST, model_port))?;
    write!(stream, "POST / HTTP/1.0\r\ncontent-length: {}\r\n\r\n", body.len())?;
    stream.write_all(body)?;
    let mut response = String::new();
    stream.read_to_string(&mut response)?;
    let (head, body) = response.split_once("\r\n\r\n").ok_or(io::ErrorKind::UnexpectedEof)?;
    let status = head.split(' ').nth(1).unwrap().parse().unwrap();
    Ok((status, if status == 200 { "text/event-stream" } else { "application/json" }, body.to_owned()))
}
