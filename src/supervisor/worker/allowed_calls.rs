//! The calls that the hook has allowed and Kimi has not yet reported as run.
//!
//! Kimi reports only the calls that succeed, and a model can reuse a call id. So the entry of a failed command is
//! removed before the next call, or it could vouch for a later call that bypassed the hook or the sandbox.

use crate::kimi::hook_event::{MAIN_AGENT, ToolCall};

#[derive(Default)]
pub struct AllowedCalls(Vec<AllowedEntry>);

struct AllowedEntry {
    agent: Option<String>,
    call_id: String,
    tool: String,
    /// `None` for any tool but Bash.
    command: Option<AllowedCommand>,
}

struct AllowedCommand {
    script: String,
    is_background: bool,
    state: CommandState,
}

#[derive(Clone, Copy, PartialEq)]
enum CommandState {
    Allowed,
    /// Another hook may rewrite a command, so one that matches no entry could be this one.
    PossiblyStarted,
    Started {
        command_id: u64,
    },
    Failed,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum CallViolation {
    #[error("ran without being allowed")]
    NotAllowed,
    #[error("ran with an input that is not allowed")]
    InputNotAllowed,
    #[error("ran outside the command sandbox")]
    OutsideSandbox,
}

impl AllowedEntry {
    fn matches_call(&self, call: &ToolCall) -> bool {
        (&self.agent, &self.call_id, &self.tool) == (&call.agent, &call.id, &call.tool)
    }
}

impl AllowedCalls {
    /// `script` is the command of a Bash call.
    pub fn insert_call(&mut self, call: &ToolCall, script: Option<String>) {
        self.remove_failed_commands();
        let is_background = call.input["run_in_background"] == true;
        let command = script.map(|script| AllowedCommand { script, is_background, state: CommandState::Allowed });
        self.0.push(AllowedEntry {
            agent: call.agent.clone(),
            call_id: call.id.clone(),
            tool: call.tool.clone(),
            command,
        });
    }

    /// Returns the agent whose call this command belongs to. Kimi puts a prefix before the call's own script.
    pub fn record_command_start(&mut self, command_id: u64, script: &str) -> Option<String> {
        self.remove_failed_commands();
        let commands = self.0.iter_mut().filter_map(|entry| Some((entry.command.as_mut()?, &entry.agent)));
        let mut waiting: Vec<_> = commands
            .filter(|(command, _)| matches!(command.state, CommandState::Allowed | CommandState::PossiblyStarted))
            .collect();
        if let Some((command, agent)) = waiting.iter_mut().find(|(command, _)| script.ends_with(&command.script)) {
            command.state = CommandState::Started { command_id };
            return agent.clone();
        }
        waiting.iter_mut().for_each(|(command, _)| command.state = CommandState::PossiblyStarted);
        None
    }

    /// The script of the call that started this command, as the model wrote it.
    pub fn get_script(&self, command_id: u64) -> Option<&str> {
        let mut commands = self.0.iter().filter_map(|entry| entry.command.as_ref());
        commands.find(|command| command.state == CommandState::Started { command_id }).map(|command| &*command.script)
    }

    /// Returns whether the model asked for the result of this command, or of one that may have been rewritten to it.
    pub fn is_foreground_command(&self, command_id: u64) -> bool {
        let mut commands = self.0.iter().filter_map(|entry| entry.command.as_ref());
        let states = [CommandState::Started { command_id }, CommandState::PossiblyStarted];
        commands.any(|command| !command.is_background && states.contains(&command.state))
    }

    /// Returns the agent that gets the command's output as a failed call's result, if one does.
    pub fn record_command_failure(&mut self, command_id: u64) -> Option<&str> {
        let mut commands = self.0.iter_mut().filter_map(|entry| Some((entry.command.as_mut()?, &entry.agent)));
        // Kimi reports a background command as run whatever its result.
        let (command, agent) = commands
            .find(|(command, _)| command.state == CommandState::Started { command_id } && !command.is_background)?;
        command.state = CommandState::Failed;
        Some(agent.as_deref().unwrap_or(MAIN_AGENT))
    }

    /// Removes the entry of a call that Kimi reports as run.
    pub fn consume_call(&mut self, call: &ToolCall) -> Result<(), CallViolation> {
        let is_unconfined = |entry: &AllowedEntry| {
            entry
                .command
                .as_ref()
                .is_some_and(|command| command.state == CommandState::Allowed && !command.is_background)
        };
        // Old releases have no agent ids, so calls of several agents can match, of which some have not started.
        let matching = self.0.iter().enumerate().filter(|(_, entry)| entry.matches_call(call));
        let (index, _) = matching.min_by_key(|(_, entry)| is_unconfined(entry)).ok_or(CallViolation::NotAllowed)?;
        if is_unconfined(&self.0.remove(index)) { Err(CallViolation::OutsideSandbox) } else { Ok(()) }
    }

    /// Not done when the command ends: Kimi may have just moved it to the background, and be about to report it.
    fn remove_failed_commands(&mut self) {
        self.0.retain(|entry| entry.command.as_ref().is_none_or(|command| command.state != CommandState::Failed));
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn create_call(tool: &str, input: serde_json::Value) -> ToolCall {
        ToolCall { tool: tool.into(), input, id: "call_0".into(), agent: Some("agent-1".into()) }
    }

    fn create_calls_with_failed_command(call: &ToolCall) -> AllowedCalls {
        let mut calls = AllowedCalls::default();
        calls.insert_call(call, Some("make".into()));
        assert_eq!(calls.record_command_start(1, "cd /project && make").as_deref(), Some("agent-1"));
        calls.record_command_failure(1);
        calls
    }

    #[test]
    fn an_entry_vouches_for_one_call() {
        let (mut calls, call) = (AllowedCalls::default(), create_call("Read", json!({})));
        calls.insert_call(&call, None);
        assert_eq!(calls.consume_call(&create_call("Write", json!({}))), Err(CallViolation::NotAllowed));
        assert_eq!(calls.consume_call(&call), Ok(()));
        assert_eq!(calls.consume_call(&call), Err(CallViolation::NotAllowed));
    }

    #[test]
    fn a_failed_command_does_not_vouch_for_a_later_call_with_its_id() {
        let call = create_call("Bash", json!({}));
        let mut calls = create_calls_with_failed_command(&call);
        calls.insert_call(&call, Some("make".into()));
        assert_eq!(calls.consume_call(&call), Err(CallViolation::OutsideSandbox));

        let mut calls = create_calls_with_failed_command(&call);
        calls.record_command_start(2, "make");
        assert_eq!(calls.consume_call(&call), Err(CallViolation::NotAllowed));
    }

    #[test]
    fn a_background_or_rewritten_command_is_no_violation() {
        let background_call = create_call("Bash", json!({ "run_in_background": true }));
        let mut calls = create_calls_with_failed_command(&background_call);
        calls.insert_call(&create_call("Read", json!({})), None);
        assert_eq!(calls.consume_call(&background_call), Ok(()));

        let call = create_call("Bash", json!({}));
        calls.insert_call(&call, Some("make".into()));
        assert_eq!(calls.record_command_start(2, "make --quiet"), None);
        assert_eq!(calls.consume_call(&call), Ok(()));
    }
}
