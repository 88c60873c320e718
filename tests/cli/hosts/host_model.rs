//! The mock model of Claude Code or Codex.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};

use kimi_companion::mock_model::MockModelServer;

use crate::support::*;

/// Returns the events of a response with the tool call `(id, name, input)`, or of a final response for `None`.
pub type EventEncoder = fn(Option<(String, &str, &Value)>) -> Vec<Value>;

pub struct HostModel {
    server: MockModelServer,
    calls: Arc<Mutex<VecDeque<(String, Value)>>>,
}

impl HostModel {
    pub fn start(encode_events: EventEncoder) -> Self {
        let calls = Arc::<Mutex<VecDeque<(String, Value)>>>::default();
        let queue = calls.clone();
        let server = MockModelServer::start_with_handler(move |request| {
            let has_tools = request.body["tools"].as_array().is_some_and(|tools| !tools.is_empty());
            let call = if has_tools { queue.lock().unwrap().pop_front() } else { None };
            let id = format!("call_{}", uuid::Uuid::new_v4().simple());
            let events = encode_events(call.as_ref().map(|(tool, input)| (id, tool.as_str(), input)));
            let format_event = |event: &Value| format!("event: {}\ndata: {event}\n\n", event["type"].as_str().unwrap());
            (200, "text/event-stream", events.iter().map(format_event).collect())
        });
        Self { server: server.unwrap(), calls }
    }

    pub fn get_url(&self) -> String {
        format!("http://127.0.0.1:{}", self.server.port)
    }

    /// Queues a tool call. Each request gets the next queued call, or a final response if the queue is empty.
    pub fn queue_tool_call(&self, tool: &str, input: Value) {
        self.calls.lock().unwrap().push_back((tool.to_owned(), input));
    }

    pub fn get_last_request(&self) -> ModelRequest {
        self.server.get_requests().pop().expect("the host's model has received a request")
    }

    /// Concatenates every string in the last request.
    pub fn get_last_request_text(&self) -> String {
        fn collect_strings(value: &Value) -> Vec<&str> {
            match value {
                Value::Array(items) => items.iter().flat_map(collect_strings).collect(),
                Value::Object(fields) => fields.values().flat_map(collect_strings).collect(),
                other => other.as_str().into_iter().collect(),
            }
        }
        collect_strings(&self.get_last_request().body).join("\n")
    }

    #[track_caller]
    pub fn assert_last_request_contains(&self, text: &str) {
        let Value::Object(mut request) = self.get_last_request().body else { panic!("a request is an object") };
        request.retain(|field, _| ["messages", "input"].contains(&field.as_str()));
        assert!(self.get_last_request_text().contains(text), "{text:?} is not in {}", Value::from(request));
    }
}
