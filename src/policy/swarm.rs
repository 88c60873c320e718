//! The rules for `AgentSwarm` calls.

use std::collections::HashSet;

use super::decision::{AllowedCall, Decision, DecisionContext, get_required_string};
use crate::kimi::hook_event::{MAIN_AGENT, ToolCall};

pub struct SwarmRules {
    pub max_children: u32,
    /// The allowed items. If empty, any item is allowed.
    pub items: Vec<String>,
    /// The name of the agent profile with the job's system prompt and tools.
    pub agent_name: String,
    /// Whether the hook can set `subagent_type` to `agent_name`. If not, the model must set it.
    pub can_replace_input: bool,
}

impl SwarmRules {
    pub(super) fn evaluate_call(&self, call: &ToolCall, context: &DecisionContext) -> Decision {
        if context.is_swarm_running || call.agent.as_deref().is_some_and(|agent| agent != MAIN_AGENT) {
            return Err("A swarm is already running, and a child cannot start another. Do your item yourself.".into());
        }
        let mut input = call.input.as_object().cloned().unwrap_or_default();
        if input.remove("resume_agent_ids").is_some_and(|ids| ids.as_object().is_some_and(|ids| !ids.is_empty())) {
            return Err("Children cannot be resumed. Pass the unfinished items in `items`.".into());
        }
        if !call.input["model"].is_null() {
            return Err("Children use the job's model. Call again without `model`.".into());
        }
        let items: Vec<String> = serde_json::from_value(call.input["items"].clone())
            .map_err(|_| "`items` must be a list of strings. Correct the call.")?;
        let items: Vec<_> = items.iter().map(|item| item.trim().to_owned()).collect();
        if let Some(unknown_item) = items.iter().find(|item| !self.items.is_empty() && !self.items.contains(item)) {
            return Err(format!(
                "`{unknown_item}` is not one of this job's items. Pass the listed items exactly as written."
            ));
        }
        // Deny calls that Kimi would reject, so that their items do not count toward `max_children`.
        let are_distinct = items.iter().collect::<HashSet<_>>().len() == items.len();
        if !are_distinct || !(2..=128).contains(&items.len()) {
            return Err("Pass 2 to 128 distinct items. If only one is left, add one that is already done.".into());
        }
        if !get_required_string(&call.input, "prompt_template")?.contains("{{item}}")
            || get_required_string(&call.input, "description")?.is_empty()
        {
            return Err("Give a `description`, and put {{item}} in `prompt_template`.".into());
        }
        let remaining_count = (self.max_children as usize).saturating_sub(context.child_count);
        if items.len() > remaining_count {
            return Err(format!(
                "This job may start {remaining_count} more children (--cap {}), not {}. Group the items, or answer with what you have.",
                self.max_children,
                items.len()
            ));
        }
        if !self.can_replace_input && call.input["subagent_type"] != self.agent_name {
            return Err(format!("Call again with `subagent_type` set to `{}`.", self.agent_name));
        }
        input.insert("subagent_type".into(), self.agent_name.clone().into());
        Ok(AllowedCall::Swarm { items, input: input.into() })
    }
}
