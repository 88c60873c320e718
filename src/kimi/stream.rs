//! Kimi's `stream-json` output, parsed into events.

use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};

use super::retry_notice::RetryNotice;
use crate::fs::BoundedLine;

/// A longer line is stored but not parsed. No model writes an answer near this size.
pub const MAX_LINE_BYTES: usize = 4 << 20;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct GoalSummary {
    /// `complete`, `blocked` or `paused`.
    pub status: String,
    pub reason: Option<String>,
}

#[derive(Debug, PartialEq, Eq)]
pub enum StreamEvent {
    Version(String),
    /// Text without a tool call. The last one is the answer.
    Answer(String),
    /// Text that accompanies tool calls.
    Narration(String),
    /// The model's reply was longer than [`MAX_LINE_BYTES`].
    Oversized,
    Retrying(RetryNotice),
    Goal(GoalSummary),
    /// The last record of a run that has succeeded.
    ResumeHint,
    Error(String),
}

#[derive(Deserialize)]
struct StreamRecord {
    role: Option<String>,
    #[serde(rename = "type")]
    record_type: Option<String>,
    content: Option<String>,
    tool_calls: Option<Vec<IgnoredAny>>,
    version: Option<String>,
    status: Option<String>,
    reason: Option<String>,
    #[serde(alias = "error_message")]
    message: Option<String>,
    delay_ms: Option<f64>,
    status_code: Option<u16>,
}

/// Kimi prints the output of a hook as if it were the model's.
fn is_hook_notice(text: &str) -> bool {
    let heading = text.lines().next().unwrap_or_default();
    let event = heading.strip_suffix(" hook").or(heading.strip_suffix(" hook blocked"));
    matches!(event, Some("UserPromptSubmit" | "SessionStart" | "Stop" | "PreToolUse" | "PostToolUse"))
}

/// Whether `line` is a record that can contain a provider's error message.
pub fn may_quote_provider(line: &[u8]) -> bool {
    let start = String::from_utf8_lossy(&line[..line.len().min(64)]);
    [r#""type":"turn.step.retrying""#, r#""type":"error""#, r#""type":"goal.summary""#]
        .iter()
        .any(|field| start.contains(field))
}

/// Returns `None` for a record that is unknown, malformed or unused.
pub fn parse_line(line: &BoundedLine) -> Option<StreamEvent> {
    if line.is_truncated {
        let start = line.bytes.strip_prefix(br#"{"role":"assistant","content":""#)?;
        return (!start.starts_with(b"UserPromptSubmit hook")).then_some(StreamEvent::Oversized);
    }
    // Tool output is most of a stream, and nothing reads it.
    if line.bytes.starts_with(br#"{"role":"tool""#) {
        return None;
    }
    let record: StreamRecord = serde_json::from_str(&String::from_utf8_lossy(line.bytes)).ok()?;
    match (record.role.as_deref(), record.record_type.as_deref()) {
        (Some("assistant"), _) if record.tool_calls.is_some_and(|calls| !calls.is_empty()) => {
            Some(StreamEvent::Narration(record.content.unwrap_or_default()))
        }
        (Some("assistant"), _) => record.content.filter(|text| !is_hook_notice(text)).map(StreamEvent::Answer),
        (_, Some("system.version")) => record.version.map(StreamEvent::Version),
        (_, Some("session.resume_hint")) => Some(StreamEvent::ResumeHint),
        (_, Some("turn.step.retrying")) => {
            Some(StreamEvent::Retrying(RetryNotice::new(record.message?, record.delay_ms, record.status_code)))
        }
        (_, Some("goal.summary")) => {
            Some(StreamEvent::Goal(GoalSummary { status: record.status?, reason: record.reason }))
        }
        (_, Some("error")) => record.message.map(StreamEvent::Error),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;
    use crate::fs::for_each_line;

    proptest! {
        #![proptest_config(crate::seeded(256))]
        #[test]
        fn an_answer_is_parsed_whatever_bytes_surround_it(answer in "\\PC*", noise: Vec<u8>, buffer_size in 1..64usize) {
            let record = json!({ "role": "assistant", "content": answer, "new_field": [1] }).to_string();
            let stream = [&noise, &b"\n"[..], record.as_bytes(), b"\n", &noise].concat();
            let mut events = Vec::new();
            let reader = std::io::BufReader::with_capacity(buffer_size, stream.as_slice());
            for_each_line(reader, MAX_LINE_BYTES, |line| events.extend(parse_line(&line)))?;
            prop_assert_eq!(events, [StreamEvent::Answer(answer)]);
        }
    }
}
