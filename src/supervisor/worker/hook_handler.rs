//! Responds to the hooks of one worker, and checks that what ran is what was allowed.

use serde_json::Value;

use super::allowed_calls::{AllowedCalls, CallViolation};
use super::context::JobContext;
use super::error::WorkerError;
use super::session_tracker::SessionTracker;
use super::steering::SteeringCursor;
use crate::error::{Error, ErrorCode};
use crate::fs::read_regular_file;
use crate::ipc::HookResponse;
use crate::job::{AgentMode, GoalSpec, JobEvent};
use crate::kimi::hook_event::{self, GOAL_TURN_ORIGIN, HookEvent, MAIN_AGENT, ToolCall, describe_tool_call};
use crate::kimi::stream::GoalSummary;
use crate::policy::{AllowedCall, DecisionContext};
use crate::text::{decode_text, format_count, join_paragraphs};

/// The counts that span all Kimi processes of a worker.
#[derive(Default)]
pub struct WorkerCounters {
    requested_child_count: usize,
    /// The goal turns that Kimi started by itself, which is all but the first.
    continued_turn_count: u32,
    pub steering_cursor: SteeringCursor,
}

/// Lives as long as one Kimi process.
pub struct HookHandler<'a> {
    context: &'a JobContext<'a>,
    counters: &'a mut WorkerCounters,
    pub sessions: &'a mut SessionTracker,
    pub allowed_calls: AllowedCalls,
    model_alias: &'a str,
    /// Text that the `UserPromptSubmit` hook adds to the prompt.
    pending_hook_text: Option<String>,
    /// Kimi runs that hook before its first request to the model.
    has_received_prompt_hook: bool,
    /// The id and items of the running AgentSwarm call. In old releases nothing else identifies a child's calls.
    running_swarm: Option<(String, Value)>,
}

impl<'a> HookHandler<'a> {
    pub fn new(
        context: &'a JobContext<'a>,
        counters: &'a mut WorkerCounters,
        sessions: &'a mut SessionTracker,
        model_alias: &'a str,
        pending_hook_text: Option<String>,
    ) -> Self {
        let allowed_calls = AllowedCalls::default();
        Self {
            context,
            counters,
            sessions,
            allowed_calls,
            model_alias,
            pending_hook_text,
            has_received_prompt_hook: false,
            running_swarm: None,
        }
    }

    pub fn has_received_prompt_hook(&self) -> bool {
        self.has_received_prompt_hook
    }

    pub fn is_swarm_running(&self) -> bool {
        self.running_swarm.is_some()
    }

    pub fn deny_unreadable_hook(&self) -> HookResponse {
        let reason = "The call could not be read. Make it again with valid arguments.";
        self.deny_call(None, "unknown", "unknown".into(), reason.into())
    }

    /// Children that never started, were interrupted or met a provider's limit do not count toward `--cap`.
    fn recount_children(&mut self) {
        let child_count = &mut self.counters.requested_child_count;
        *child_count = self.sessions.count_finished_children().min(*child_count);
    }

    /// After an error the process must be killed before the hook gets any response.
    pub async fn handle_hook(&mut self, event: HookEvent, is_aborting: bool) -> Result<HookResponse, WorkerError> {
        match event {
            HookEvent::UserPromptSubmit { .. } | HookEvent::PreToolUse(_) if is_aborting => {
                return Ok(HookResponse::Deny { reason: Error::from(WorkerError::Cancelled).message });
            }
            HookEvent::UserPromptSubmit { session_id } => {
                self.has_received_prompt_hook = true;
                self.sessions.start_session(self.context, session_id);
                self.recount_children();
                self.context.require_token_budget().await?;
                let text = join_paragraphs([self.pending_hook_text.take(), self.take_messages(MAIN_AGENT).await]);
                return Ok(text.map_or(HookResponse::ALLOW, |text| hook_event::append_to_prompt(&text)));
            }
            HookEvent::PreToolUse(call) => {
                if self.context.token_budget.is_some() {
                    self.sessions.refresh_usage(self.context);
                    self.context.require_token_budget().await?;
                }
                return Ok(match self.authorize_call(&call).await? {
                    HookResponse::Deny { reason } => {
                        let messages = self.take_messages(call.get_agent()).await;
                        HookResponse::Deny { reason: join_paragraphs([Some(reason), messages]).unwrap_or_default() }
                    }
                    response => response,
                });
            }
            HookEvent::PostToolUse(call) => {
                self.check_executed_call(&call).await?;
                if self.context.launch.capabilities.obeys_appended_output
                    && let Some(messages) = self.take_messages(call.get_agent()).await
                {
                    return Ok(hook_event::append_to_output(&messages));
                }
            }
            HookEvent::PostToolUseFailure(call) => {
                if self.end_swarm_call(&call) {
                    let _ = self.allowed_calls.consume_call(&call);
                    self.sessions.refresh_usage(self.context);
                    self.recount_children();
                }
            }
            HookEvent::TurnStarted { origin_name } if origin_name.as_deref() == Some(GOAL_TURN_ORIGIN) => {
                self.count_goal_turn()?
            }
            HookEvent::TurnStarted { .. } => {}
        }
        Ok(HookResponse::ALLOW)
    }

    /// Returns the steering messages that `agent` has not received.
    async fn take_messages(&mut self, agent: &str) -> Option<String> {
        self.has_messages(agent)
            .await
            .then(|| self.context.steering.take_pending(&mut self.counters.steering_cursor, agent))?
    }

    async fn has_messages(&self, agent: &str) -> bool {
        self.context.accept_messages().await;
        // In old releases a child's call looks like the lead's, which waits for the swarm.
        !(agent == MAIN_AGENT && self.is_swarm_running())
            && self.context.steering.has_pending(&self.counters.steering_cursor, agent)
    }

    /// Kimi runs no hook that could add to the result of a failed call, so this returns the text to add.
    pub async fn handle_command_failure(&mut self, command_id: u64) -> Option<String> {
        let agent = self.allowed_calls.record_command_failure(command_id)?.to_owned();
        self.take_messages(&agent).await
    }

    fn evaluate_call(&self, call: &ToolCall) -> Result<AllowedCall, String> {
        let decision_context = DecisionContext {
            session_directory: self.sessions.get_current_log().map(|log| log.directory.clone()),
            child_count: self.counters.requested_child_count,
            is_swarm_running: self.running_swarm.is_some(),
        };
        let can_select_model = call.tool == "AgentSwarm" && self.context.launch.capabilities.obeys_replaced_input;
        let Some(pool) = can_select_model.then(|| self.context.kimi_config.find_child_model_pool()).flatten() else {
            return self.context.policy.evaluate_call(call, &decision_context);
        };
        // The policy denies `model`, so it judges the call without one, and the pool's choice is added afterwards.
        let mut bare_call = call.clone();
        bare_call.input.as_object_mut().map(|input| input.remove("model"));
        let mut allowed_call = self.context.policy.evaluate_call(&bare_call, &decision_context)?;
        if let AllowedCall::Swarm { input, .. } = &mut allowed_call
            && let Some(model) = pool.select_model(self.model_alias, call.input["model"].as_str())
        {
            input["model"] = model.into();
        }
        Ok(allowed_call)
    }

    async fn authorize_call(&mut self, call: &ToolCall) -> Result<HookResponse, WorkerError> {
        let agent = call.agent.clone().filter(|agent| agent != MAIN_AGENT);
        let description = describe_tool_call(&call.tool, &call.input);
        let (mut script, mut response) = (None, HookResponse::ALLOW);
        let mut decision = self.evaluate_call(call);
        if let Ok(allowed_call) = &decision {
            match self.context.secrets.rewrite_call(call, allowed_call).await {
                Ok(input) => response = input.as_ref().map_or(response, hook_event::replace_input),
                Err(reason) => decision = Err(reason),
            }
        }
        // A denial is then the only result that can carry a message.
        if let Ok(allowed_call) = &decision
            && self.has_messages(call.get_agent()).await
            && (!self.context.launch.capabilities.obeys_appended_output || is_likely_to_fail(call, allowed_call))
        {
            let reason = "The call was not run, because the user has sent a message. Repeat it if you still need it.";
            return Ok(HookResponse::Deny { reason: reason.into() });
        }
        match decision {
            Err(reason) => return Ok(self.deny_call(agent, &call.tool, description, reason)),
            Ok(AllowedCall::Plain) => {}
            Ok(AllowedCall::Command(command)) => script = Some(command),
            Ok(AllowedCall::Read(path)) if self.context.launch.workspace.is_writable() => {
                self.context.workspace.record_read(path, call.agent.clone()).await?;
            }
            Ok(AllowedCall::Read(_)) => {}
            Ok(AllowedCall::Write(path)) => {
                if let Some(reason) = self.context.workspace.start_edit(path, call.agent.clone()).await? {
                    return Ok(self.deny_call(agent, &call.tool, description, reason));
                }
            }
            Ok(AllowedCall::Swarm { items, mut input }) => {
                let briefing = [self.context.briefing.format_for_child(), self.context.load_instructions().await];
                if let (Value::String(template), Some(briefing)) =
                    (&mut input["prompt_template"], join_paragraphs(briefing))
                {
                    template.extend(["\n\n", &briefing]);
                }
                self.running_swarm = Some((call.id.clone(), call.input["items"].clone()));
                self.counters.requested_child_count += items.len();
                self.context.events.send_event(JobEvent::ChildrenRequested { items });
                response = hook_event::replace_input(&input);
            }
        }
        self.allowed_calls.insert_call(call, script);
        self.context.events.send_event(JobEvent::ToolAllowed { agent, description });
        Ok(response)
    }

    fn deny_call(&self, agent: Option<String>, tool: &str, description: String, reason: String) -> HookResponse {
        self.context.events.send_event(JobEvent::ToolDenied {
            agent,
            tool: tool.into(),
            description,
            reason: reason.clone(),
        });
        HookResponse::Deny { reason }
    }

    /// Checks a call that has run, with the input that it really had.
    async fn check_executed_call(&mut self, call: &ToolCall) -> Result<(), WorkerError> {
        let describe_violation = |violation: CallViolation| {
            WorkerError::from_violation(&format!("`{}` {violation}.", describe_tool_call(&call.tool, &call.input)))
        };
        self.end_swarm_call(call);
        self.allowed_calls.consume_call(call).map_err(describe_violation)?;
        // Its children now count toward the limit, so it would not be allowed a second time.
        if call.tool == "AgentSwarm" {
            return Ok(());
        }
        match self.evaluate_call(call) {
            Err(_) => Err(describe_violation(CallViolation::InputNotAllowed)),
            Ok(AllowedCall::Write(path)) => Ok(self.context.workspace.end_edit(path, call.agent.clone()).await?),
            Ok(_) => Ok(()),
        }
    }

    /// Returns whether `call` was the running AgentSwarm call.
    fn end_swarm_call(&mut self, call: &ToolCall) -> bool {
        self.running_swarm.take_if(|(id, items)| *id == call.id && *items == call.input["items"]).is_some()
    }

    fn count_goal_turn(&mut self) -> Result<(), WorkerError> {
        self.counters.continued_turn_count += 1;
        match self.context.launch.mode {
            AgentMode::Goal(GoalSpec { max_turns: Some(max_turns) })
                if self.counters.continued_turn_count >= max_turns =>
            {
                let message = format!("The goal was not met in {}.", format_count(max_turns as usize, "turn"));
                let goal = GoalSummary { status: "paused".into(), reason: Some(message.clone()) };
                self.context.events.send_event(JobEvent::GoalUpdated(goal));
                Err(WorkerError::Incomplete(Error::new(ErrorCode::Budget, message)))
            }
            _ => Ok(()),
        }
    }
}

fn is_likely_to_fail(call: &ToolCall, allowed_call: &AllowedCall) -> bool {
    match (allowed_call, call.input["old_string"].as_str()) {
        (AllowedCall::Read(path), _) => !path.is_file(),
        (AllowedCall::Write(path), Some(old_text)) => {
            read_regular_file(path).is_none_or(|content| !decode_text(&content).contains(old_text))
        }
        _ => false,
    }
}
