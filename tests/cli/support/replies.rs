//! Constructors for the mock model's replies.

use std::path::Path;

use kimi_companion::mock_model::{ModelReply, ModelRequest};
use serde_json::{Value, json};

const BLOCKED_MARKER: &str = "\0blocked";
const SWARM_ITEM_PREFIX: &str = "Your item: ";

/// Blocks the request until `MockModel::unblock_requests`.
pub fn make_blocked_reply() -> ModelReply {
    ModelReply::text(BLOCKED_MARKER)
}

pub(super) fn is_blocked_reply(reply: &ModelReply) -> bool {
    matches!(reply, ModelReply::Text(text) if text == BLOCKED_MARKER)
}

pub fn make_text_reply(text: &str) -> ModelReply {
    ModelReply::text(text)
}

pub fn make_error_reply(status: u16, message: &str) -> ModelReply {
    ModelReply::Error { status, message: message.into() }
}

pub fn make_bash_call(command: &str) -> ModelReply {
    ModelReply::tool_call("Bash", json!({ "command": command }))
}

pub fn make_read_call(path: impl AsRef<Path>) -> ModelReply {
    ModelReply::tool_call("Read", json!({ "path": path.as_ref() }))
}

pub fn make_write_call(path: impl AsRef<Path>, content: &str) -> ModelReply {
    ModelReply::tool_call("Write", json!({ "path": path.as_ref(), "content": content }))
}

pub fn make_goal_update_call(status: &str) -> ModelReply {
    ModelReply::tool_call("UpdateGoal", json!({ "status": status }))
}

/// Adds assistant text before the tool calls of `reply`.
pub fn add_narration(narration: &str, reply: ModelReply) -> ModelReply {
    let ModelReply::ToolCalls { calls, .. } = reply else { panic!("expected tool calls, found {reply:?}") };
    ModelReply::ToolCalls { narration: narration.into(), calls }
}

pub fn make_finding(severity: &str, file: &str, line: u32) -> Value {
    json!({
        "severity": severity, "title": format!("Bug in {file}"), "body": "It subtracts.", "recommendation": "Add.",
        "confidence": 0.8, "file": file, "line_start": line, "line_end": line,
    })
}

pub fn make_review_reply(findings: &[Value]) -> ModelReply {
    let verdict = if findings.is_empty() { "approve" } else { "needs-attention" };
    ModelReply::text(json!({ "verdict": verdict, "summary": "Looked at it.", "findings": findings }).to_string())
}

pub fn is_recheck_request(request: &ModelRequest) -> bool {
    request.contains_text("# Your task: recheck one finding")
}

pub fn make_swarm_call(items: &[&str]) -> ModelReply {
    let template = format!("{SWARM_ITEM_PREFIX}{{{{item}}}}");
    ModelReply::tool_call("AgentSwarm", json!({ "description": "Look", "prompt_template": template, "items": items }))
}

/// Returns the item of the swarm child that sent `request`, or `None` for the main agent.
pub fn get_swarm_item(request: &ModelRequest) -> Option<String> {
    let parse_item = |message: &String| Some(message.split_once(SWARM_ITEM_PREFIX)?.1.lines().next()?.to_owned());
    request.get_messages("user").iter().find_map(parse_item)
}

/// Returns the first prompt without the job's briefing. A Kimi that was waiting gets it through its hook.
pub fn get_task(request: &ModelRequest) -> String {
    let message = request.get_messages("user").remove(0);
    let (hook_text, stdin_text) = message.split_once("\n</hook_result>").expect("the prompt has a briefing");
    let hook_task = hook_text.split_once("\n<task>\n").and_then(|(_, rest)| rest.strip_suffix("\n</task>"));
    hook_task.unwrap_or(stdin_text).to_owned()
}
