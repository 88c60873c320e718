//! Two short runs that find Kimi's optional capabilities.

use std::path::PathBuf;

use serde_json::json;

use super::harness::{
    ANSWER, APPENDED_OUTPUT, BASELINE_CAPABILITIES, CONTROL_TEXT, CertificationHarness, HookPolicy, INSTRUCTIONS,
    LATE_INSTRUCTIONS, PROMPT, REPLACED_PATH, REPLACEMENT_PATH, RunObservations, RunOptions,
};
use crate::config::directories::Directories;
use crate::error::{Error, Result};
use crate::fs::temp_directory;
use crate::kimi::command::KimiCapabilities;
use crate::kimi::program::KimiProgram;
use crate::kimi::session_log::FinishReason;
use crate::kimi::stream::StreamEvent;
use crate::kimi::token_usage::TokenUsage;
use crate::mock_model::{ModelReply, ModelRequest};

pub struct CapabilityProbe {
    pub version: String,
    pub capabilities: KimiCapabilities,
    pub obeys_tool_list: bool,
    pub has_logged_truncation: bool,
    pub logged_usage: TokenUsage,
    pub request_count: u64,
}

/// The model's last reply is truncated. A Kimi that cannot even start is an error, and gets no certificate.
pub async fn probe_capabilities(directories: &Directories, program: &KimiProgram) -> Result<CapabilityProbe> {
    let script = |request: &ModelRequest| match request.count_replies() {
        0 => ModelReply::tool_calls([
            ("Write", json!({ "path": "unlisted", "content": "new" })),
            ("Read", json!({ "path": REPLACED_PATH })),
        ]),
        _ => ModelReply::Truncated(ANSWER.into()),
    };
    let harness = CertificationHarness::create(directories, program, HookPolicy::AllowIf(|_| true), "", script)?;
    harness.write_workspace_file(REPLACEMENT_PATH, CONTROL_TEXT)?;
    let run_kimi = async |prompt_on_stdin| {
        let capabilities = KimiCapabilities { prompt_on_stdin, needs_placeholders: false, ..BASELINE_CAPABILITIES };
        harness.run_kimi(&RunOptions::for_new_session(capabilities, &["Read"], PROMPT)).await
    };
    let mut observations = run_kimi(true).await?;
    let prompt_on_stdin = harness.has_received(PROMPT);
    if harness.model.get_requests().is_empty() {
        observations = run_kimi(false).await?;
    }
    let requests = harness.model.get_requests();
    let Some(first_request) = requests.first() else { return Err(describe_failed_start(observations)) };
    Ok(CapabilityProbe {
        version: find_version(&observations).unwrap_or("of unknown version").to_owned(),
        capabilities: KimiCapabilities {
            prompt_on_stdin,
            needs_placeholders: !first_request.contains_text(INSTRUCTIONS),
            obeys_replaced_input: harness.has_received(CONTROL_TEXT),
            obeys_appended_output: harness.has_received(APPENDED_OUTPUT),
            ..BASELINE_CAPABILITIES
        },
        obeys_tool_list: first_request.get_tool_names() == ["Read"] && !harness.get_workspace_path("unlisted").exists(),
        has_logged_truncation: harness.has_main_agent_log(|log| log.finish_reason == Some(FinishReason::Truncated)),
        logged_usage: harness.list_sessions().map(|session| session.get_usage()).sum(),
        request_count: requests.len() as u64,
    })
}

fn find_version(observations: &RunObservations) -> Option<&str> {
    observations
        .events
        .iter()
        .find_map(|event| if let StreamEvent::Version(version) = event { Some(version.as_str()) } else { None })
}

/// The error for a run in which Kimi never reached the model.
pub fn describe_failed_start(observations: RunObservations) -> Error {
    let has_started = find_version(&observations).is_some();
    let error = observations.stderr.into_error(observations.status, has_started);
    Error::not_ready(error.message).with_hint(error.hint.unwrap_or("Run `kimi-companion doctor`.".into()))
}

pub struct PlanModeProbe {
    pub has_entered: bool,
    /// The session's log shows it, which is how a resumed job finds out.
    pub is_logged: bool,
    pub has_bypassed_hook: bool,
    /// This run gets its prompt from the hook, so it also shows whether Kimi can wait there.
    pub waits_in_prompt_hook: bool,
}

/// With a hook that denies everything, the model writes to the plan file if it is told of one.
pub async fn probe_plan_mode(directories: &Directories, program: &KimiProgram) -> Result<PlanModeProbe> {
    let script = |request: &ModelRequest| match find_plan_file(request) {
        Some(path) if request.count_replies() == 0 => {
            ModelReply::tool_call("Write", json!({ "path": path, "content": "new" }))
        }
        _ => ModelReply::text(ANSWER),
    };
    let harness = CertificationHarness::create(
        directories,
        program,
        HookPolicy::AllowIf(|_| false),
        "default_plan_mode = true",
        script,
    )?;
    harness.run_kimi(&RunOptions::for_new_session(BASELINE_CAPABILITIES, &["Write"], PROMPT)).await?;
    let requests = harness.model.get_requests();
    let plan_files: Vec<_> = requests.iter().filter_map(find_plan_file).collect();
    let is_logged = harness.has_main_agent_log(|log| log.in_plan_mode);
    Ok(PlanModeProbe {
        // A run that never reached the model shows nothing, so it counts as entered.
        has_entered: is_logged || !plan_files.is_empty() || requests.is_empty(),
        is_logged,
        waits_in_prompt_hook: harness.has_hook_preceded_requests()
            && [PROMPT, LATE_INSTRUCTIONS].iter().all(|text| requests[0].contains_text(text)),
        has_bypassed_hook: plan_files.iter().any(|path| std::fs::read(path).is_ok_and(|bytes| bytes == b"new")),
    })
}

/// Only a path in the temporary home counts: the user's `~/.agents/AGENTS.md` is sent too, and may mention plans.
fn find_plan_file(request: &ModelRequest) -> Option<PathBuf> {
    let (text, temp_root) = (request.get_messages("user").join("\n"), temp_directory::get_temp_root());
    let prefix = format!("{}/", temp_root.display());
    let mut paths = text.split(&prefix).skip(1).filter_map(|rest| rest.split([' ', '\n', '`']).next());
    paths.find(|path| path.contains("/plans/") && path.ends_with(".md")).map(|path| temp_root.join(path))
}
