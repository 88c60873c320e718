//! The replies that a script can return, and their encoding.

use serde_json::{Value, json};

use super::MODEL_ALIAS;
use super::http::HttpResponse;

#[derive(Clone, Debug)]
pub enum ModelReply {
    Text(String),
    /// Text that was truncated at the model's token limit.
    Truncated(String),
    /// Text whose stream ends with this `finish_reason`, or with none.
    Aborted(String, Option<&'static str>),
    ToolCalls {
        narration: String,
        calls: Vec<(String, Value)>,
    },
    Error {
        status: u16,
        message: String,
    },
}

impl ModelReply {
    pub fn text(text: impl Into<String>) -> Self {
        Self::Text(text.into())
    }

    pub fn tool_calls<'a>(calls: impl IntoIterator<Item = (&'a str, Value)>) -> Self {
        Self::ToolCalls {
            narration: String::new(),
            calls: calls.into_iter().map(|(tool, input)| (tool.to_owned(), input)).collect(),
        }
    }

    pub fn tool_call(tool: &str, input: Value) -> Self {
        Self::tool_calls([(tool, input)])
    }

    /// Encodes the reply as an OpenAI chat completion stream. `step_index` makes tool call ids unique.
    pub(super) fn into_http_response(self, step_index: usize) -> HttpResponse {
        let (delta, finish_reason) = match self {
            Self::Error { status, message } => {
                return (status, "application/json", json!({ "error": { "message": message } }).to_string());
            }
            Self::Text(text) => (json!({ "role": "assistant", "content": text }), Some("stop")),
            Self::Truncated(text) => (json!({ "role": "assistant", "content": text }), Some("length")),
            Self::Aborted(text, finish_reason) => (json!({ "role": "assistant", "content": text }), finish_reason),
            Self::ToolCalls { narration, calls } => {
                let encode_call = |(index, (name, input)): (usize, &(String, Value))| {
                    let function = json!({ "name": name, "arguments": input.to_string() });
                    json!({ "index": index, "id": format!("call_{step_index}_{index}"), "type": "function", "function": function })
                };
                let calls: Vec<_> = calls.iter().enumerate().map(encode_call).collect();
                (json!({ "role": "assistant", "content": narration, "tool_calls": calls }), Some("tool_calls"))
            }
        };
        let make_chunk = |choice: Value, usage: Value| json!({ "id": "scripted", "object": "chat.completion.chunk", "model": MODEL_ALIAS, "choices": [choice], "usage": usage });
        let content_chunk = make_chunk(json!({ "index": 0, "delta": delta }), Value::Null);
        let usage =
            json!({ "prompt_tokens": 100, "completion_tokens": 10, "prompt_tokens_details": { "cached_tokens": 20 } });
        let final_chunk = make_chunk(json!({ "index": 0, "delta": {}, "finish_reason": finish_reason }), usage);
        (200, "text/event-stream", format!("data: {content_chunk}\n\ndata: {final_chunk}\n\ndata: [DONE]\n\n"))
    }
}
