//! A minimal MCP client that exposes the raw messages.

use std::io::{BufRead, BufReader, Write};
use std::path::PathBuf;
use std::process::{Child, ChildStdout, Stdio};

use crate::support::*;

pub struct McpClient {
    pub server: Child,
    stdout: BufReader<ChildStdout>,
    request_count: u64,
    /// Sent as each call's `_meta`.
    pub meta: Value,
    pub roots: Vec<PathBuf>,
    pub notifications: Vec<Value>,
}

impl McpClient {
    pub fn start(env: &TestEnvironment, options: &[&str]) -> Self {
        let mut command = env.create_cli_command(&[&["mcp"], options].concat());
        let mut server = command.stdin(Stdio::piped()).stderr(Stdio::inherit()).spawn().unwrap();
        let stdout = BufReader::new(server.stdout.take().unwrap());
        let mut client =
            Self { server, stdout, request_count: 0, meta: json!({}), roots: vec![], notifications: vec![] };
        let client_info = json!({ "name": "test", "version": "1" });
        let parameters =
            json!({ "protocolVersion": "2025-06-18", "capabilities": { "roots": {} }, "clientInfo": client_info });
        client.send_request("initialize", parameters);
        client.send_message(json!({ "method": "notifications/initialized" }));
        client
    }

    fn send_message(&mut self, mut message: Value) {
        message["jsonrpc"] = json!("2.0");
        self.server.stdin.as_mut().unwrap().write_all(format!("{message}\n").as_bytes()).unwrap();
    }

    fn start_request(&mut self, method: &str, params: Value) -> u64 {
        self.request_count += 1;
        self.send_message(json!({ "id": self.request_count, "method": method, "params": params }));
        self.request_count
    }

    /// Reads messages, answering `roots/list` requests, until `is_expected` accepts one.
    fn receive_message(&mut self, is_expected: impl Fn(&Value) -> bool) -> Value {
        loop {
            let mut line = String::new();
            self.stdout.read_line(&mut line).unwrap();
            let message: Value = serde_json::from_str(&line).expect("stdout contains only JSON-RPC messages");
            if message["method"] == "roots/list" {
                let roots =
                    self.roots.iter().map(|root| json!({ "uri": url::Url::from_file_path(root).unwrap().as_str() }));
                self.send_message(json!({ "id": message["id"], "result": { "roots": roots.collect::<Vec<_>>() } }));
            } else if is_expected(&message) {
                return message;
            } else {
                self.notifications.push(message);
            }
        }
    }

    pub fn send_request(&mut self, method: &str, params: Value) -> Value {
        let id = self.start_request(method, params);
        self.receive_message(|message| message["id"] == id)
    }

    /// Starts a tool call. Returns the request id and the first progress notification.
    pub fn start_tool_call(&mut self, tool: &str, arguments: Value) -> (u64, Value) {
        let token = format!("token {}", self.request_count);
        let call = json!({ "name": tool, "arguments": arguments, "_meta": { "progressToken": token } });
        let id = self.start_request("tools/call", call);
        (id, self.receive_message(|message| message["params"]["progressToken"] == token)["params"].take())
    }

    pub fn cancel_request(&mut self, request: u64) {
        self.send_message(json!({ "method": "notifications/cancelled", "params": { "requestId": request } }));
    }

    pub fn call_tool(&mut self, tool: &str, arguments: Value) -> Value {
        let call = json!({ "name": tool, "arguments": arguments, "_meta": self.meta });
        self.send_request("tools/call", call)["result"].take()
    }

    /// Asserts that the call succeeds, and returns its structured content.
    #[track_caller]
    pub fn call_tool_successfully(&mut self, tool: &str, arguments: Value) -> Value {
        let mut result = self.call_tool(tool, arguments);
        assert_eq!(result["isError"], false, "{result}");
        result["structuredContent"].take()
    }

    #[track_caller]
    pub fn assert_tool_error(&mut self, tool: &str, arguments: Value, reason: &str) {
        let result = self.call_tool(tool, arguments);
        assert!(result["isError"] == true && get_result_text(&result).contains(reason), "{result}");
    }
}

pub fn get_result_text(result: &Value) -> &str {
    result["content"][0]["text"].as_str().expect("a result has text")
}

impl Drop for McpClient {
    fn drop(&mut self) {
        let _ = self.server.kill().and_then(|()| self.server.wait());
    }
}
