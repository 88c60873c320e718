//! Decides which tool calls a job may make. A call is denied unless a rule here allows it.

mod credential_paths;
mod decision;
mod hosts;
mod masked_files;
mod paths;
mod swarm;

pub use self::credential_paths::list_denied_paths;
pub use self::decision::{AllowedCall, Decision, DecisionContext};
use self::decision::{get_optional_string, get_required_string};
pub use self::hosts::{HostPolicy, list_direct_ports};
pub use self::masked_files::{check_command_placeholders, redact_file, restore_placeholders};
pub use self::paths::PathPolicy;
pub use self::swarm::SwarmRules;
use crate::kimi::agent::MEDIA_TOOL;
use crate::kimi::hook_event::ToolCall;

pub struct Policy {
    pub tools: Vec<String>,
    pub path_policy: PathPolicy,
    pub swarm: Option<SwarmRules>,
}

impl Policy {
    pub fn evaluate_call(&self, call: &ToolCall, context: &DecisionContext) -> Decision {
        if !self.tools.contains(&call.tool) {
            return Err(self.explain_unavailable_tool(&call.tool));
        }
        let (input, session_directory) = (&call.input, context.session_directory.as_deref());
        match (call.tool.as_str(), &self.swarm) {
            ("Read" | MEDIA_TOOL, _) => self
                .path_policy
                .check_read(get_required_string(input, "path")?, session_directory)
                .map(AllowedCall::Read),
            ("Glob" | "Grep", _) => {
                let pattern = get_optional_string(input, if call.tool == "Glob" { "pattern" } else { "glob" })?;
                self.path_policy
                    .check_search(get_optional_string(input, "path")?, pattern, session_directory)
                    .map(|()| AllowedCall::Plain)
            }
            ("Write" | "Edit", _) => {
                self.path_policy.check_write(get_required_string(input, "path")?).map(AllowedCall::Write)
            }
            ("Bash", _) => {
                get_required_string(input, "command").map(|command| AllowedCall::Command(command.to_owned()))
            }
            ("AgentSwarm", Some(rules)) => rules.evaluate_call(call, context),
            _ => Ok(AllowedCall::Plain),
        }
    }

    fn explain_unavailable_tool(&self, tool: &str) -> String {
        let advice = match tool {
            "Write" | "Edit" | "Bash" if self.path_policy.writable.is_empty() => {
                "This job is read-only. Use Read, Glob and Grep, and describe any change or command in your answer."
            }
            "Bash" => "This machine has no sandbox for commands. Use the file tools; the user can pass --no-sandbox.",
            "FetchURL" | "WebSearch" => "Work from the repository, or say that the user can pass --web.",
            "EnterPlanMode" | "ExitPlanMode" => "A job never runs in plan mode. Do the work directly.",
            "CreateGoal" | "SetGoalBudget" => "Only the user sets the goal and its budget. Work within them.",
            _ => return format!("{tool} is not available in this job. Use only: {}.", self.tools.join(", ")),
        };
        format!("{tool} is not allowed. {advice}")
    }
}
