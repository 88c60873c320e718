//! Follows the logs of a worker's Kimi session, the only source of token counts, swarm children and finish reasons.

use std::collections::HashMap;

use super::context::JobContext;
use crate::error::{Error, ErrorCode, Result};
use crate::job::{ChildStatus, JobEvent, SwarmChild, WorkerId};
use crate::kimi::error_classifier::classify_error;
use crate::kimi::retry_notice::RetryNotice;
use crate::kimi::session_log::{AgentLog, FinishReason, SessionLog};
use crate::kimi::token_usage::TokenUsage;

pub struct SessionTracker {
    worker_id: WorkerId,
    /// The session of the latest Kimi process, or of the job that this one resumes.
    session_id: Option<String>,
    is_new_session: bool,
    /// The log of `session_id`, once this worker has used it.
    log: Option<SessionLog>,
    /// By Kimi's alias of the model.
    reported_usage: HashMap<String, TokenUsage>,
    /// By agent id.
    reported_children: HashMap<String, SwarmChild>,
    /// The ids and error messages of the children that have failed since the last [`Self::take_child_errors`].
    child_errors: Vec<(String, String)>,
}

impl SessionTracker {
    pub fn new(worker_id: WorkerId, session_id: Option<String>) -> Self {
        Self {
            worker_id,
            session_id,
            is_new_session: false,
            log: None,
            reported_usage: HashMap::new(),
            reported_children: HashMap::new(),
            child_errors: Vec::new(),
        }
    }

    pub fn get_current_log(&self) -> Option<&SessionLog> {
        self.log.as_ref()
    }

    /// The log, if SIGKILL does the session no harm. On exit Kimi restores the permission mode that a resumed session had,
    /// and the user may have set that in one of an earlier job.
    pub fn get_killable_log(&self) -> Option<&SessionLog> {
        self.log.as_ref().filter(|_| self.is_new_session)
    }

    /// Returns the session to resume, if Kimi still has it and it includes the task.
    pub fn prepare_resume(&mut self, context: &JobContext) -> Result<Option<String>> {
        let Some(session_id) = self.session_id.clone() else { return Ok(None) };
        let whole_log = SessionLog::find(&context.launch.directories.kimi_home, &session_id).and_then(|mut log| {
            log.read_new_records();
            log.get_main_agent()?.has_started_step.then_some(log)
        });
        let Some(mut whole_log) = whole_log else {
            let warning = "Kimi no longer has the earlier session, so the task starts again in a new one.";
            context.events.send_event(JobEvent::WarningRaised(warning.into()));
            return Ok(None);
        };
        if whole_log.get_main_agent().is_some_and(|agent| agent.in_plan_mode) {
            let message = "The session is in plan mode, in which no job runs: some Kimi releases let a write past the hook there.";
            let hint = format!("Leave plan mode in `kimi -r {session_id}`, or start a new job.");
            return Err(Error::not_ready(message).with_hint(hint));
        }
        whole_log.reset_counters();
        self.log.get_or_insert(whole_log).reset_finish_reason();
        Ok(Some(session_id))
    }

    pub fn start_session(&mut self, context: &JobContext, session_id: String) {
        if self.session_id.as_ref() != Some(&session_id) || self.log.is_none() {
            let log = SessionLog::find(&context.launch.directories.kimi_home, &session_id);
            *self = Self {
                log,
                is_new_session: self.session_id.as_ref() != Some(&session_id),
                ..Self::new(self.worker_id, Some(session_id.clone()))
            };
        }
        context.events.send_event(JobEvent::SessionStarted { worker_id: self.worker_id, session_id });
    }

    /// Sends events for what is new in the logs. Returns whether any log has grown.
    pub fn refresh_usage(&mut self, context: &JobContext) -> bool {
        let Some(log) = &mut self.log else { return false };
        let has_grown = log.read_new_records();
        for (kimi_alias, total_usage) in log.get_usage_by_model() {
            let alias = context.kimi_config.to_public_alias(kimi_alias);
            let earlier_usage = self.reported_usage.insert(kimi_alias.to_owned(), total_usage);
            let job_aliases = [&context.launch.model_alias, &context.fallback_model];
            let is_lead_model = job_aliases.iter().any(|job_alias| job_alias.as_ref() == Some(&alias))
                || log.get_main_agent().is_some_and(|lead| lead.usage_by_model.contains_key(kimi_alias));
            if earlier_usage.is_none() && !is_lead_model {
                let warning = format!("Children use the model {alias}, which Kimi's [secondary_model] selects.");
                context.events.send_event(JobEvent::WarningRaised(warning));
            }
            match total_usage - earlier_usage.unwrap_or_default() {
                usage if usage == TokenUsage::default() => {}
                usage if alias.is_empty() => context.events.send_event(JobEvent::TokensUsed(usage)),
                usage => context.events.send_event(JobEvent::ModelTokensUsed { alias, usage }),
            }
        }
        // In the order of their start, so that the latest attempt at an item is reported last.
        let mut agents: Vec<_> = log.agents.iter().collect();
        agents.sort_by_key(|(agent_id, _)| (agent_id.len(), *agent_id));
        for (agent_id, child) in agents.into_iter().filter_map(|(id, agent)| Some((id, convert_to_child(agent)?))) {
            if self.reported_children.get(agent_id) != Some(&child) {
                self.child_errors
                    .extend(log.agents[agent_id].error_message.clone().map(|text| (agent_id.clone(), text)));
                self.reported_children.insert(agent_id.clone(), child.clone());
                context.events.send_event(JobEvent::ChildUpdated(child));
            }
        }
        has_grown
    }

    /// The messages can quote a provider's key.
    pub fn take_child_errors(&mut self) -> Vec<(String, String)> {
        std::mem::take(&mut self.child_errors)
    }

    pub fn read_new_retries(&mut self) -> Vec<RetryNotice> {
        self.log.as_mut().map(SessionLog::read_new_retries).unwrap_or_default()
    }

    pub fn count_finished_children(&self) -> usize {
        let is_finished = |child: &&SwarmChild| matches!(child.status, ChildStatus::Completed | ChildStatus::Failed);
        self.reported_children.values().filter(is_finished).count()
    }

    pub fn list_completed_children(&self) -> Vec<SwarmChild> {
        self.reported_children.values().filter(|child| child.status == ChildStatus::Completed).cloned().collect()
    }

    pub fn get_usage(&self) -> TokenUsage {
        self.log.as_ref().map(SessionLog::get_usage).unwrap_or_default()
    }

    pub fn list_agents(&self) -> impl Iterator<Item = (&str, &AgentLog)> {
        self.log.iter().flat_map(|log| &log.agents).map(|(agent_id, agent)| (agent_id.as_str(), agent))
    }

    /// Kimi must not be running in the session.
    pub fn set_session_title(&self, context: &JobContext) {
        self.log.iter().for_each(|log| log.set_title(&context.session_title));
    }
}

/// Returns `None` for the main agent, and for a child of an earlier job in the same session.
fn convert_to_child(agent: &AgentLog) -> Option<SwarmChild> {
    let item = agent.item.clone().filter(|_| agent.is_prompted)?;
    let error_code = agent.error_message.as_deref().map(|message| classify_error(message).code);
    let status = match agent.finish_reason {
        _ if error_code.is_some_and(ErrorCode::is_provider_limit) => ChildStatus::Queued,
        None => ChildStatus::Running,
        Some(FinishReason::Completed) => ChildStatus::Completed,
        Some(FinishReason::Cancelled) => ChildStatus::Stopped,
        Some(FinishReason::Truncated | FinishReason::Aborted | FinishReason::RepeatedCall | FinishReason::Failed) => {
            ChildStatus::Failed
        }
    };
    let answer = (status == ChildStatus::Completed).then(|| agent.last_reply.clone());
    Some(SwarmChild { item, status, last_tool_call: agent.last_tool_call.clone(), usage: agent.usage, answer })
}
