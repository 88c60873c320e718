//! The payloads that Kimi sends to a hook, and the responses that it understands.

use serde::Deserialize;
use serde_json::{Value, json};

use crate::ipc::HookResponse;
use crate::text;

#[derive(Clone, Debug, Deserialize)]
pub struct ToolCall {
    #[serde(rename = "tool_name")]
    pub tool: String,
    /// As the model wrote it; Kimi has not checked it.
    #[serde(rename = "tool_input")]
    pub input: Value,
    /// Ids repeat between agents.
    #[serde(rename = "tool_call_id")]
    pub id: String,
    /// Old releases do not send it.
    #[serde(rename = "agent_id")]
    pub agent: Option<String>,
}

impl ToolCall {
    pub fn get_agent(&self) -> &str {
        self.agent.as_deref().unwrap_or(MAIN_AGENT)
    }

    /// The other tools only touch local files or the session.
    pub fn can_run_long(&self) -> bool {
        !["Read", "Write", "Edit", "Glob", "Grep", "TodoList", "GetGoal", "UpdateGoal"].contains(&self.tool.as_str())
    }
}

pub const MAIN_AGENT: &str = "main";

#[derive(Debug, Deserialize)]
#[serde(tag = "hook_event_name")]
pub enum HookEvent {
    /// Comes before the first request to the model.
    #[serde(rename = "UserPromptSubmit")]
    UserPromptSubmit {
        session_id: String,
    },
    #[serde(rename = "PreToolUse")]
    PreToolUse(ToolCall),
    #[serde(rename = "PostToolUse")]
    PostToolUse(ToolCall),
    /// Fires both for a call that failed and for one that was denied.
    #[serde(rename = "PostToolUseFailure")]
    PostToolUseFailure(ToolCall),
    TurnStarted {
        origin_name: Option<String>,
    },
}

pub const GOAL_TURN_ORIGIN: &str = "goal_continuation";

/// Allows the prompt, and adds `text` to it.
pub fn append_to_prompt(text: &str) -> HookResponse {
    HookResponse::Allow { stdout: json!({ "message": text }).to_string() }
}

/// Adds `text` to the result of a call that has succeeded.
pub fn append_to_output(text: &str) -> HookResponse {
    HookResponse::Allow { stdout: json!({ "hookSpecificOutput": { "appendToolOutput": text } }).to_string() }
}

/// Allows a call, with `input` in place of its own.
pub fn replace_input(input: &Value) -> HookResponse {
    HookResponse::Allow { stdout: json!({ "hookSpecificOutput": { "updatedInput": input } }).to_string() }
}

/// A one-line description of a call, such as `Read src/cart.py`.
pub fn describe_tool_call(tool: &str, input: &Value) -> String {
    let keys = ["command", "pattern", "path", "url", "query", "description", "status"];
    let subject = keys.iter().find_map(|key| input[key].as_str()).unwrap_or_default();
    text::truncate_to_line(&format!("{tool} {}", crate::secrets::mask_secrets(subject)), 200)
}
