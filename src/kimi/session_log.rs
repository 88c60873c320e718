//! A session's files in Kimi's home: the only source of token counts, swarm children and finish reasons.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{BufReader, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use serde_json::Value;

use super::hook_event::{MAIN_AGENT, describe_tool_call};
use super::retry_notice::RetryNotice;
use super::stream::{GoalSummary, MAX_LINE_BYTES};
use super::token_usage::TokenUsage;
use crate::fs::{for_each_line, list_tree_metadata, write_atomically_unsynced};

/// What some OpenAI-compatible servers send instead of `stop`. Kimi logs them as `other`.
const NONSTANDARD_STOP_REASONS: [&str; 4] = ["eos", "eos_token", "end_turn", "stop_sequence"];
/// Tool descriptions and messages are most of a log, and are not parsed.
const SKIPPED_RECORD_PREFIXES: [&str; 3] = ["tool", "llm.", "context.append_message"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FinishReason {
    Completed,
    /// The reply reached the model's token limit.
    Truncated,
    /// The provider ended the reply for a reason that is not known to mean that it is whole.
    Aborted,
    /// Kimi stopped a model that kept making the same call.
    RepeatedCall,
    Failed,
    Cancelled,
}

/// What one agent's log has shown since its counters were last reset.
#[derive(Debug, Default)]
pub struct AgentLog {
    offset: u64,
    last_step_reason: Option<FinishReason>,
    /// As the provider named it.
    pub raw_finish_reason: Option<String>,
    /// A swarm child's item.
    pub item: Option<String>,
    pub is_prompted: bool,
    /// A prompt is logged before it joins the history, so only a step shows that a resumed model will see it.
    pub has_started_step: bool,
    pub in_plan_mode: bool,
    pub usage: TokenUsage,
    /// By Kimi's alias.
    pub usage_by_model: BTreeMap<String, TokenUsage>,
    /// A step has begun, and the model's reply is not complete.
    pub is_requesting: bool,
    /// Why the latest turn failed. It can quote a provider's key.
    pub error_message: Option<String>,
    pub tool_counts: BTreeMap<String, u64>,
    pub last_tool_call: Option<String>,
    pub last_reply: String,
    /// `None` while a turn is running.
    pub finish_reason: Option<FinishReason>,
    pub goal: Option<GoalSummary>,
}

impl AgentLog {
    /// Returns whether the latest turn has ended with a reply of the model, whole or not.
    pub fn has_replied(&self) -> bool {
        !matches!(self.finish_reason, None | Some(FinishReason::Failed | FinishReason::Cancelled))
    }

    fn apply_record(&mut self, record: &Value) {
        let event = &record["event"];
        let record_type = event["type"].as_str().or(record["type"].as_str()).unwrap_or_default();
        self.is_requesting &= !matches!(record_type, "usage.record" | "tool.call" | "step.end" | "turn.ended");
        match record_type {
            "turn.prompt" => (self.is_prompted, self.finish_reason) = (true, None),
            "plan_mode.enter" => self.in_plan_mode = true,
            "plan_mode.exit" | "plan_mode.cancel" => self.in_plan_mode = false,
            "usage.record" => {
                let get_count = |key: &str| record["usage"][key].as_u64().unwrap_or(0);
                let usage = TokenUsage {
                    input: get_count("inputOther").saturating_add(get_count("inputCacheCreation")),
                    cached_input: get_count("inputCacheRead"),
                    output: get_count("output"),
                };
                self.usage += usage;
                *self.usage_by_model.entry(record["model"].as_str().unwrap_or_default().into()).or_default() += usage;
            }
            "step.begin" => {
                (self.has_started_step, self.is_requesting, self.last_reply) = (true, true, String::new());
                // Kimi retries a rate-limited child without a new prompt.
                (self.finish_reason, self.error_message) = (None, None);
            }
            "goal.update" if let Some(status) = record["status"].as_str() => {
                let reason = record["reason"].as_str().map(str::to_owned);
                self.goal = Some(GoalSummary { status: status.to_owned(), reason });
            }
            "content.part" => self.last_reply.push_str(event["part"]["text"].as_str().unwrap_or_default()),
            "tool.call" => {
                let tool = event["name"].as_str().unwrap_or_default();
                *self.tool_counts.entry(tool.to_owned()).or_default() += 1;
                self.last_tool_call = Some(describe_tool_call(tool, &event["args"]));
            }
            "step.end" => {
                self.raw_finish_reason = event["rawFinishReason"].as_str().map(str::to_owned);
                self.last_step_reason = Some(match event["finishReason"].as_str() {
                    Some("end_turn" | "tool_use") => FinishReason::Completed,
                    Some("max_tokens") => FinishReason::Truncated,
                    _ if NONSTANDARD_STOP_REASONS.iter().any(|reason| event["rawFinishReason"] == *reason) => {
                        FinishReason::Completed
                    }
                    _ => FinishReason::Aborted,
                });
            }
            "turn.ended" => {
                let get_error_field = |key: &str| record["error"][key].as_str();
                self.error_message = get_error_field("message")
                    .map(|message| format!("{}: {message}", get_error_field("code").unwrap_or("error")));
                self.finish_reason = Some(match record["reason"].as_str() {
                    _ if record["stopReason"] == "repeat_breaker" => FinishReason::RepeatedCall,
                    Some("completed") => self.last_step_reason.unwrap_or(FinishReason::Completed),
                    Some("cancelled") => FinishReason::Cancelled,
                    _ => FinishReason::Failed,
                });
            }
            _ => {}
        }
    }

    /// Reads the complete lines that were appended to `log_path`. Returns whether there were any.
    fn read_new_records(&mut self, log_path: &Path) -> bool {
        let start_offset = self.offset;
        self.offset = read_lines_after(log_path, start_offset, |line| {
            let record_type = line.strip_prefix(br#"{"type":""#).unwrap_or_default();
            if !SKIPPED_RECORD_PREFIXES.iter().any(|prefix| record_type.starts_with(prefix.as_bytes())) {
                self.apply_record(&serde_json::from_slice(line).unwrap_or_default());
            }
        });
        self.offset > start_offset
    }
}

/// Calls `on_line` for each complete line after `offset`. Returns the offset of the first line that was not read.
fn read_lines_after(path: &Path, mut offset: u64, mut on_line: impl FnMut(&[u8])) -> u64 {
    let _ = File::open(path).and_then(|mut file| {
        file.seek(SeekFrom::Start(offset))?;
        let mut has_incomplete_line = false;
        for_each_line(BufReader::new(file), MAX_LINE_BYTES, |line| {
            has_incomplete_line |= !line.is_truncated && !line.bytes.ends_with(b"\n");
            if !has_incomplete_line {
                offset += line.stream_length as u64;
                on_line(line.bytes);
            }
        })
    });
    offset
}

fn list_subdirectories(directory: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(directory).into_iter().flatten().flatten().map(|entry| entry.path()).filter(|path| path.is_dir())
}

/// Nothing is read until [`Self::read_new_records`].
pub struct SessionLog {
    pub directory: PathBuf,
    /// By agent id.
    pub agents: BTreeMap<String, AgentLog>,
    diagnostic_log_offset: u64,
}

impl SessionLog {
    pub fn new(directory: PathBuf) -> Self {
        Self { directory, agents: BTreeMap::new(), diagnostic_log_offset: 0 }
    }

    pub fn find(kimi_home: &Path, session_id: &str) -> Option<Self> {
        // The id comes from a hook's payload, and must not lead out of the sessions directory.
        Path::new(session_id).file_name().filter(|name| *name == session_id)?;
        let mut candidates =
            list_subdirectories(&kimi_home.join("sessions")).map(|workspace| workspace.join(session_id));
        candidates.find(|directory| directory.is_dir()).map(Self::new)
    }

    pub fn list_all(kimi_home: &Path) -> impl Iterator<Item = Self> {
        list_subdirectories(&kimi_home.join("sessions"))
            .flat_map(|workspace| list_subdirectories(&workspace))
            .map(Self::new)
    }

    pub fn get_id(&self) -> Option<String> {
        Some(self.directory.file_name()?.to_str()?.to_owned())
    }

    pub fn get_main_agent(&self) -> Option<&AgentLog> {
        self.agents.get(MAIN_AGENT)
    }

    /// Returns `null` if `state.json` cannot be read.
    pub fn read_state(&self) -> Value {
        serde_json::from_slice(&fs::read(self.directory.join("state.json")).unwrap_or_default()).unwrap_or_default()
    }

    /// Returns whether the log that has been read, and `state.json`, both have the end of the main agent's turn.
    pub fn is_turn_saved(&self) -> bool {
        self.get_main_agent().is_some_and(AgentLog::has_replied) && self.read_state()["lastTurnReason"] == "completed"
    }

    /// Only the subdirectories count, because setting a title replaces `state.json`.
    pub fn is_modified_after(&self, time: SystemTime) -> bool {
        let mut files = list_subdirectories(&self.directory).flat_map(|directory| list_tree_metadata(&directory));
        files.any(|metadata| metadata.modified().is_ok_and(|modified| modified > time))
    }

    /// Returns whether any agent's log has grown.
    pub fn read_new_records(&mut self) -> bool {
        let mut has_grown = false;
        for entry in fs::read_dir(self.directory.join("agents")).into_iter().flatten().flatten() {
            let log = self.agents.entry(entry.file_name().to_string_lossy().into_owned()).or_default();
            has_grown |= log.read_new_records(&entry.path().join("wire.jsonl"));
        }
        if self.agents.iter().any(|(id, log)| id != MAIN_AGENT && log.item.is_none()) {
            let state = self.read_state();
            for (id, log) in &mut self.agents {
                log.item = state["agents"][id]["labels"]["swarmItem"].as_str().map(str::to_owned).or(log.item.take());
            }
        }
        has_grown
    }

    /// The retries of any agent since the last call. Their messages can quote a provider's key.
    pub fn read_new_retries(&mut self) -> Vec<RetryNotice> {
        let (path, mut notices) = (self.directory.join("logs/kimi-code.log"), Vec::new());
        let is_rotated = path.metadata().is_ok_and(|metadata| metadata.len() < self.diagnostic_log_offset);
        let offset = if is_rotated { 0 } else { self.diagnostic_log_offset };
        self.diagnostic_log_offset =
            read_lines_after(&path, offset, |line| notices.extend(RetryNotice::parse_log_line(line)));
        notices
    }

    /// Discards all that the logs contain so far, so that only later records count.
    pub fn reset_counters(&mut self) {
        self.read_new_records();
        self.agents.values_mut().for_each(|log| *log = AgentLog { offset: log.offset, ..AgentLog::default() });
    }

    /// Keeps a run that logs nothing from getting the result of the run before it.
    pub fn reset_finish_reason(&mut self) {
        self.read_new_records();
        self.read_new_retries();
        self.agents.values_mut().for_each(|agent| agent.is_requesting = false);
        if let Some(main_agent) = self.agents.get_mut(MAIN_AGENT) {
            (main_agent.finish_reason, main_agent.goal, main_agent.last_reply) = (None, None, String::new());
        }
    }

    pub fn get_usage(&self) -> TokenUsage {
        self.agents.values().map(|log| log.usage).sum()
    }

    pub fn get_usage_by_model(&self) -> BTreeMap<&str, TokenUsage> {
        let mut totals = BTreeMap::<_, TokenUsage>::new();
        for (model, usage) in self.agents.values().flat_map(|log| &log.usage_by_model) {
            *totals.entry(model.as_str()).or_default() += *usage;
        }
        totals
    }

    /// Sets the title in Kimi's session list, unless it already has a custom one. Kimi must not be running in the session.
    pub fn set_title(&self, title: &str) {
        let mut state = self.read_state();
        if !state.is_object() || state["isCustomTitle"] == true {
            return;
        }
        state["title"] = title.into();
        state["titleKind"] = "custom".into();
        state["isCustomTitle"] = true.into();
        // A title is not worth failing a job for.
        let _ = write_atomically_unsynced(&self.directory.join("state.json"), state.to_string().as_bytes());
    }
}
