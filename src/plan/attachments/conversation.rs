//! `--with-conversation`: the host's conversation as text of a bounded size.

use crate::error::{Context, Error, Result};
use crate::host_transcript::{TranscriptEntry, find_transcript, parse_entries, read_transcript, wait_for_transcript};
use crate::plan::context::InvocationContext;
use crate::prompt_text::truncate_middle;
use crate::text::truncate_to_line;

const MAX_CONVERSATION_BYTES: usize = 96 << 10;
const MAX_MESSAGE_BYTES: usize = 16 << 10;
const MAX_TOOL_CALL_WIDTH: usize = 300;

pub fn load_conversation(context: &InvocationContext, redact: impl Fn(&str) -> String) -> Result<String> {
    let session_id = context.host_session.as_ref().ok_or_else(|| {
        Error::usage("--with-conversation works only inside a Claude Code or Codex conversation.")
            .with_hint("Attach the context with --file.")
    })?;
    let path = match &context.host_call_id {
        Some(call_id) => wait_for_transcript(&context.directories.home, call_id),
        None => find_transcript(&context.directories.home, session_id),
    };
    let path = path.ok_or_else(|| {
        Error::usage(format!("Neither Claude Code nor Codex has a transcript of the conversation {session_id}."))
            .with_hint(
                "The host may not save this conversation, or it has no messages yet. Put the context in the prompt.",
            )
    })?;
    let transcript = read_transcript(&path).with_context(format_args!("read {}", path.display()))?;
    Ok(format_conversation(&transcript, redact))
}

/// Keeps the first request, and as many of the newest entries as fit.
fn format_conversation(transcript: &str, redact: impl Fn(&str) -> String) -> String {
    let mut entries: Vec<_> = transcript.lines().flat_map(parse_entries).collect();
    entries.dedup();
    // The call that started this job repeats its prompt.
    entries.pop_if(|entry| matches!(entry, TranscriptEntry::ToolCall(call) if call.contains("with_conversation")));
    // Truncating first could leave the start of a secret that is no longer recognized.
    let format_message = |text: &str| truncate_middle(&redact(text), MAX_MESSAGE_BYTES);
    let format_entry = |entry: &TranscriptEntry| match entry {
        TranscriptEntry::Request(text) => format!("User: {}", format_message(text)),
        TranscriptEntry::Reply(text) => format!("Agent: {}", format_message(text)),
        TranscriptEntry::Summary(text) => format!("Summary so far: {}", format_message(text)),
        TranscriptEntry::ToolCall(text) => {
            format!("Agent's tool call: {}", truncate_to_line(&redact(text), MAX_TOOL_CALL_WIDTH))
        }
    };
    let mut byte_count = 2 * MAX_MESSAGE_BYTES;
    let fits = |text: &String| {
        byte_count += text.len() + 2;
        byte_count <= MAX_CONVERSATION_BYTES
    };
    let mut texts: Vec<_> = entries.iter().rev().map(format_entry).take_while(fits).collect();
    let omitted = &entries[..entries.len() - texts.len()];
    if !omitted.is_empty() {
        texts.push("[Earlier messages are omitted here.]".into());
        texts.extend(omitted.iter().find(|entry| matches!(entry, TranscriptEntry::Request(_))).map(format_entry));
    }
    texts.reverse();
    texts.join("\n\n")
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_long_conversation_keeps_its_first_request_and_its_end() {
        let create_line =
            |role: &str, content| format!("{}\n", json!({ "type": role, "message": { "content": content } }));
        let mut transcript = create_line("user", json!("Port the parser."));
        transcript
            .extend((0..200).map(|index| create_line("assistant", json!(format!("{index} {}", "é".repeat(9000))))));
        transcript += &create_line("assistant", json!([{ "name": "Edit", "input": { "file_path": "a.rs" } }]));
        transcript += &create_line("user", json!([{ "type": "tool_result", "content": "file content" }]));
        let text = format_conversation(&transcript, |text| text.replace("parser", "…"));
        assert!(text.starts_with("User: Port the ….\n\n[Earlier messages are omitted here.]"));
        assert!(text.contains("Agent: 199 é") && text.ends_with(r#"Agent's tool call: Edit {"file_path":"a.rs"}"#));
        assert!(text.len() <= MAX_CONVERSATION_BYTES);
    }
}
