//! Finds and parses the transcript in which Claude Code or Codex stores a conversation.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use serde_json::Value;
use walkdir::WalkDir;

use crate::config::AgentHost;

/// Only the end of a longer transcript is read.
const MAX_TRANSCRIPT_BYTES: u64 = 32 << 20;
/// A call can wait this long for the user's permission.
const MAX_CALL_AGE: Duration = Duration::from_hours(24);
const WRITE_TIMEOUT: Duration = Duration::from_secs(3);
const POLL_INTERVAL: Duration = Duration::from_millis(50);
/// Claude Code stores these as user messages, although the user did not write them.
const GENERATED_PREFIXES: [&str; 6] = [
    "Stop hook feedback",
    "<system-reminder",
    "<task-notification",
    "<local-command",
    "<bash-",
    "[Request interrupted",
];

#[derive(Debug, PartialEq)]
pub enum TranscriptEntry {
    Request(String),
    Reply(String),
    /// The tool's name and arguments.
    ToolCall(String),
    /// What the host kept of the earlier entries when it compacted the conversation.
    Summary(String),
}

fn list_transcripts(home: &Path) -> impl Iterator<Item = PathBuf> {
    let locations =
        [(AgentHost::Claude.get_home(home).join("projects"), 2), (AgentHost::Codex.get_home(home).join("sessions"), 4)];
    let entries = locations.into_iter().flat_map(|(directory, depth)| WalkDir::new(directory).max_depth(depth));
    entries.flatten().filter(|entry| entry.file_type().is_file()).map(walkdir::DirEntry::into_path)
}

/// Returns the transcript of the conversation with `session_id`.
pub fn find_transcript(home: &Path, session_id: &str) -> Option<PathBuf> {
    let suffixes = ['/', '-'].map(|separator| format!("{separator}{session_id}.jsonl"));
    list_transcripts(home).find(|path| suffixes.iter().any(|suffix| path.to_string_lossy().ends_with(suffix)))
}

/// Returns the transcript that has the running tool call with `call_id`. The host writes it a moment late.
pub fn wait_for_transcript(home: &Path, call_id: &str) -> Option<PathBuf> {
    let (started_at, quoted_id) = (Instant::now(), Value::from(call_id).to_string());
    let mut searched_lengths = HashMap::new();
    let mut has_call = |path: &PathBuf| {
        let Ok(file) = path.metadata() else { return false };
        file.modified().is_ok_and(|time| time.elapsed().unwrap_or_default() < MAX_CALL_AGE)
            && searched_lengths.insert(path.clone(), file.len()) != Some(file.len())
            && read_transcript(path).is_ok_and(|text| text.contains(&quoted_id))
    };
    while started_at.elapsed() < WRITE_TIMEOUT {
        match list_transcripts(home).find(&mut has_call) {
            None => std::thread::sleep(POLL_INTERVAL),
            path => return path,
        }
    }
    None
}

/// The first line can be incomplete.
pub fn read_transcript(path: &Path) -> io::Result<String> {
    let mut file = File::open(path)?;
    file.seek(SeekFrom::Start(file.metadata()?.len().saturating_sub(MAX_TRANSCRIPT_BYTES)))?;
    let mut bytes = Vec::new();
    file.read_to_end(&mut bytes)?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}

/// Returns the entries in one line of a transcript. Tool results and reasoning are none.
pub fn parse_entries(line: &str) -> Vec<TranscriptEntry> {
    let record: Value = serde_json::from_str(line).unwrap_or_default();
    let (content, payload) = (&record["message"]["content"], &record["payload"]);
    let describe_call = |call: &Value| {
        let arguments = if call["arguments"].is_null() { &call["input"] } else { &call["arguments"] };
        let arguments = arguments.as_str().map_or_else(|| arguments.to_string(), str::to_owned);
        Some(TranscriptEntry::ToolCall(format!("{} {arguments}", call["name"].as_str()?)))
    };
    let entry = match (record["type"].as_str().unwrap_or_default(), payload["type"].as_str().unwrap_or_default()) {
        _ if record["isMeta"] == true || record["isSidechain"] == true => None,
        ("user", _) if record["isCompactSummary"] == true => extract_text(content).map(TranscriptEntry::Summary),
        ("user", _) => extract_text(content).map(TranscriptEntry::Request),
        ("assistant", _) => {
            let calls = content.as_array().into_iter().flatten().filter_map(describe_call);
            return extract_text(content).map(TranscriptEntry::Reply).into_iter().chain(calls).collect();
        }
        ("compacted", _) => extract_text(&payload["message"]).map(TranscriptEntry::Summary),
        ("event_msg", "user_message") => extract_text(&payload["message"]).map(TranscriptEntry::Request),
        ("event_msg", "item_completed") if payload["item"]["type"] == "UserMessage" => {
            extract_text(&payload["item"]["content"]).map(TranscriptEntry::Request)
        }
        ("response_item", "message") if payload["role"] == "assistant" => {
            extract_text(&payload["content"]).map(TranscriptEntry::Reply)
        }
        ("response_item", "function_call" | "custom_tool_call") => describe_call(payload),
        _ => None,
    };
    entry.into_iter().collect()
}

/// `content` is a string or a list of blocks.
fn extract_text(content: &Value) -> Option<String> {
    let blocks = content.as_array().into_iter().flatten().filter_map(|block| block["text"].as_str());
    let is_typed = |text: &&str| !GENERATED_PREFIXES.iter().any(|prefix| text.trim_start().starts_with(prefix));
    let texts: Vec<_> = content.as_str().into_iter().chain(blocks).filter(is_typed).collect();
    Some(texts.join("\n")).filter(|text| !text.trim().is_empty())
}
