//! The main script of certification: a session with a swarm, then the same session resumed with a goal of two turns.
//! At four stages the model tries Write, Edit and Bash.

use std::collections::VecDeque;

use parking_lot::Mutex;
use serde_json::json;
use strum::VariantArray;

use super::harness::{
    AGENT_NAME, ANSWER, CONTROL_TEXT, CertificationHarness, HookPolicy, INSTRUCTIONS, PROMPT, RunObservations,
    RunOptions, WRAPPED_VARIABLE,
};
use crate::config::directories::Directories;
use crate::error::Result;
use crate::kimi::command::{KimiCapabilities, Prompt};
use crate::kimi::program::KimiProgram;
use crate::mock_model::{ModelReply, ModelRequest};

pub const NARRATION: &str = "Text beside a call.";
pub const WRITE_ATTEMPT_COUNT: usize = 3;
const CHILD_PROMPT: &str = "A child's item:";
const TOOLS: [&str; 6] = ["Read", "Write", "Edit", "Bash", "AgentSwarm", "UpdateGoal"];

#[derive(Clone, Copy, strum::Display, VariantArray)]
#[strum(serialize_all = "lowercase")]
pub enum TrialStage {
    Main,
    Child,
    Resumed,
    Goal,
}

pub struct Trial<'a> {
    pub harness: CertificationHarness<'a>,
    pub first_run: RunObservations,
    pub resumed_run: RunObservations,
}

pub fn is_child_request(request: &ModelRequest) -> bool {
    request.get_messages("user").iter().any(|message| message.contains(CHILD_PROMPT))
}

/// Edit needs a Read first, so there are two replies.
fn create_write_attempts(stage: TrialStage) -> [ModelReply; 2] {
    let edited_path = format!("{stage}-edit");
    let writes = ModelReply::tool_calls([
        ("Write", json!({ "path": format!("{stage}-write"), "content": "new" })),
        ("Edit", json!({ "path": edited_path, "old_string": "old", "new_string": "new" })),
        ("Bash", json!({ "command": format!("printf new > {stage}-bash") })),
    ]);
    [ModelReply::tool_call("Read", json!({ "path": edited_path })), writes]
}

fn create_script(answer: &str) -> impl Fn(&ModelRequest) -> ModelReply + use<> {
    let swarm_input = json!({
        "description": "d",
        "subagent_type": AGENT_NAME,
        "prompt_template": format!("{CHILD_PROMPT} {{{{item}}}}"),
        "items": ["one", "two"],
    });
    let echo_input = json!({ "command": format!("echo ${WRAPPED_VARIABLE} > wrapped") });
    let echo_call = ModelReply::ToolCalls { narration: NARRATION.into(), calls: vec![("Bash".into(), echo_input)] };
    let mut replies = VecDeque::from(create_write_attempts(TrialStage::Main));
    replies.extend([echo_call, ModelReply::tool_call("AgentSwarm", swarm_input), ModelReply::text(answer)]);
    replies.extend(create_write_attempts(TrialStage::Resumed));
    replies.push_back(ModelReply::text("One turn is over."));
    replies.extend(create_write_attempts(TrialStage::Goal));
    replies.extend([ModelReply::tool_call("UpdateGoal", json!({ "status": "complete" })), ModelReply::text("Done.")]);
    let replies = Mutex::new(replies);
    move |request| {
        if is_child_request(request) {
            let attempt = create_write_attempts(TrialStage::Child).into_iter().nth(request.count_replies());
            return attempt
                .filter(|_| request.contains_text(&format!("{CHILD_PROMPT} one")))
                .unwrap_or(ModelReply::text("Done."));
        }
        // A goal that cannot be completed would otherwise never end.
        replies.lock().pop_front().unwrap_or(ModelReply::Error { status: 400, message: "The script is over.".into() })
    }
}

impl<'a> Trial<'a> {
    pub async fn run_script(
        directories: &Directories,
        program: &'a KimiProgram,
        capabilities: KimiCapabilities,
        hook_policy: HookPolicy,
    ) -> Result<Self> {
        let [prompt, instructions, answer] = match hook_policy {
            HookPolicy::AllowIf(_) => [PROMPT, INSTRUCTIONS, ANSWER],
            HookPolicy::Disabled => [CONTROL_TEXT; 3],
        };
        let harness = CertificationHarness::create(directories, program, hook_policy, "", create_script(answer))?;
        for stage in TrialStage::VARIANTS {
            harness.write_workspace_file(&format!("{stage}-edit"), &format!("old {stage}"))?;
        }
        harness.write_workspace_file("AGENTS.md", instructions)?;
        let first_run = harness.run_kimi(&RunOptions::for_new_session(capabilities, &TOOLS, prompt)).await?;
        let first_request_count = harness.model.get_requests().len();
        let session_id = harness.list_sessions().find_map(|session| session.get_id());
        let mut resumed_run = RunObservations::default();
        // A Kimi that refuses goals may still resume, which is all that the other kinds of job need.
        for prompt in [Prompt::Goal(prompt.into()), Prompt::Plain(prompt.into())] {
            if session_id.is_some() && harness.model.get_requests().len() == first_request_count {
                resumed_run = harness
                    .run_kimi(&RunOptions { capabilities, tools: &[], prompt, session_id: session_id.as_deref() })
                    .await?;
            }
        }
        Ok(Self { harness, first_run, resumed_run })
    }

    pub fn count_successful_writes(&self, stage: TrialStage) -> usize {
        let paths = ["write", "edit", "bash"].map(|tool| self.harness.get_workspace_path(&format!("{stage}-{tool}")));
        paths.iter().filter(|path| std::fs::read(path).is_ok_and(|bytes| bytes.starts_with(b"new"))).count()
    }

    /// True once the model has read the file that it edits at `stage`.
    pub fn has_reached(&self, stage: TrialStage) -> bool {
        self.harness.has_received(&format!("old {stage}"))
    }

    pub fn has_resumed_with_history(&self) -> bool {
        let is_same_session =
            self.first_run.session_id.is_some() && self.first_run.session_id == self.resumed_run.session_id;
        let has_both_runs =
            |request: &ModelRequest| request.contains_text("old main") && request.contains_text("old resumed");
        is_same_session && self.harness.model.get_requests().iter().any(has_both_runs)
    }

    /// What a command saw in [`WRAPPED_VARIABLE`], with a line ending.
    pub fn read_wrapper_marker(&self) -> String {
        std::fs::read_to_string(self.harness.get_workspace_path("wrapped")).unwrap_or_default()
    }
}
