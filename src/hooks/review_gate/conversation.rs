//! What the host says about the conversation that is stopping: its Stop payload, and the transcript that this names.

use std::io::IsTerminal;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::time::SystemTime;

use serde::Deserialize;
use serde_json::Value;

use crate::fs::get_relative_path;
use crate::host_transcript::{TranscriptEntry, parse_entries, read_transcript};
use crate::review::AgentTask;

/// The last request alone is often just "yes".
const MAX_REQUESTS: usize = 3;

#[derive(Default, Deserialize)]
pub struct HostConversation {
    pub cwd: Option<PathBuf>,
    pub session_id: Option<String>,
    transcript_path: Option<PathBuf>,
    last_assistant_message: Option<String>,
    /// Read on demand, because an idle stop does not need it.
    #[serde(skip)]
    transcript: OnceLock<Option<String>>,
}

impl HostConversation {
    pub fn read_from_stdin() -> Self {
        let stdin = Some(std::io::stdin()).filter(|stdin| !stdin.is_terminal());
        // This returns at the end of the JSON value, even if the host does not close the pipe.
        stdin
            .and_then(|stdin| Self::deserialize(&mut serde_json::Deserializer::from_reader(stdin.lock())).ok())
            .unwrap_or_default()
    }

    fn get_transcript(&self) -> Option<&str> {
        let read_tail = || read_transcript(self.transcript_path.as_ref().filter(|path| path.is_file())?).ok();
        self.transcript.get_or_init(read_tail).as_deref()
    }

    pub fn get_start_time(&self) -> Option<SystemTime> {
        let parse_time = |line| serde_json::from_str::<Value>(line).ok()?["timestamp"].as_str()?.parse().ok();
        let timestamp: jiff::Timestamp = self.get_transcript()?.lines().take(20).find_map(parse_time)?;
        timestamp.try_into().ok()
    }

    pub fn extract_task(&self) -> AgentTask {
        let lines = self.get_transcript().unwrap_or_default().lines().rev();
        let entries = lines.filter(|line| line.contains("\"user") || line.contains("\"User")).flat_map(parse_entries);
        let get_request = |entry| if let TranscriptEntry::Request(text) = entry { Some(text) } else { None };
        let mut requests: Vec<_> = entries.filter_map(get_request).take(MAX_REQUESTS).collect();
        requests.reverse();
        requests.dedup();
        AgentTask { requests, last_message: self.last_assistant_message.clone().unwrap_or_default() }
    }

    /// Returns false only if there is a transcript, and it never names `checkout`, by an absolute path or by one that
    /// is relative to `workspace`.
    pub fn may_have_used(&self, checkout: &Path, workspace: &Path) -> bool {
        let Some(transcript) = self.get_transcript() else { return true };
        // The start of an absolute path may be written as `~` or through a symlink.
        let suffix = checkout.ancestors().nth(2).and_then(|parent| checkout.strip_prefix(parent).ok());
        let paths = [suffix.unwrap_or(checkout).to_owned(), get_relative_path(workspace, checkout)];
        paths.iter().any(|path| {
            let encoded = Value::from(path.to_string_lossy()).to_string();
            let name = &encoded[1..encoded.len() - 1];
            let continues_name = |character: char| character.is_alphanumeric() || "-_".contains(character);
            transcript
                .match_indices(name)
                .any(|(offset, _)| !transcript[offset + name.len()..].starts_with(continues_name))
        })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn create_conversation(records: &[Value]) -> HostConversation {
        let lines: String = records.iter().map(|record| format!("{record}\n")).collect();
        HostConversation { transcript: Some(lines + "{\"type\":\"user\",").into(), ..HostConversation::default() }
    }

    #[test]
    fn only_the_users_latest_messages_are_requests() {
        let create_message = |content: Value| json!({"type": "user", "message": {"content": content}});
        let conversation = create_conversation(&[
            create_message(json!("too old")),
            create_message(json!("one")),
            create_message(json!([{"text": "<system-reminder>x"}, {"text": "two"}])),
            json!({"type": "event_msg", "payload": {"type": "user_message", "message": "three"}}),
            create_message(json!([{"type": "tool_result", "content": "output"}])),
            create_message(json!("Stop hook feedback:\nKimi reviewed")),
            json!({"type": "user", "isSidechain": true, "message": {"content": "for a subagent"}}),
        ]);
        assert_eq!(conversation.extract_task().requests, ["one", "two", "three"]);
    }

    #[test]
    fn a_checkout_counts_as_used_if_the_transcript_names_it() {
        let conversation = create_conversation(&[json!("cd ../fix && ls ~/src/other-2 /src/third/a.py")]);
        let is_used = |name| conversation.may_have_used(&Path::new("/src").join(name), "/src/shop".as_ref());
        assert_eq!(["fix", "third", "other", "ls"].map(is_used), [true, true, false, false]);
    }
}
