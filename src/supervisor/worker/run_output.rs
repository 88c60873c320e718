//! Derives the answer or the error of one Kimi process from its output and its log.

use std::process::ExitStatus;

use super::error::WorkerError;
use crate::error::{Error, ErrorCode};
use crate::kimi::error_classifier::{StderrSummary, classify_error};
use crate::kimi::session_log::{AgentLog, FinishReason};
use crate::kimi::stream::GoalSummary;

/// What Kimi's stdout and stderr have shown.
#[derive(Default)]
pub struct RunOutput {
    pub has_started: bool,
    pub answer: Option<String>,
    pub is_answer_oversized: bool,
    /// Kimi's last record was a retry, so it took the error for a transient one.
    pub is_retrying: bool,
    pub goal: Option<GoalSummary>,
    pub error_message: Option<String>,
    /// The error for which Kimi was interrupted instead of being left to retry.
    pub permanent_error: Option<Error>,
    pub stderr: StderrSummary,
}

impl RunOutput {
    /// Exit status 0 does not mean that the answer is whole; only the main agent's log shows that.
    pub fn into_answer(self, status: ExitStatus, main_agent: Option<&AgentLog>) -> Result<String, WorkerError> {
        let finish_reason = main_agent.and_then(|agent| agent.finish_reason);
        let is_turn_logged = main_agent.is_some_and(AgentLog::has_replied);
        let has_succeeded = status.success()
            || (is_turn_logged && self.error_message.is_none() && self.stderr.is_session_save_error(status));
        let goal_reason = self.goal.as_ref().and_then(|goal| goal.reason.as_deref());
        let describe_goal = |goal_status: &str| {
            let suffix = goal_reason.map_or(".".to_owned(), |reason| format!(": {reason}"));
            WorkerError::Incomplete(Error::new(ErrorCode::Blocked, format!("The goal is {goal_status}{suffix}")))
        };
        match (self.goal.as_ref().map(|goal| goal.status.as_str()), finish_reason) {
            (Some("blocked"), _) => Err(describe_goal("blocked")),
            (Some("paused"), _) if !self.stderr.has_error() => {
                let known_cause = goal_reason.map(classify_error).filter(|error| error.code != ErrorCode::Kimi);
                Err(known_cause.map_or_else(|| describe_goal("paused"), WorkerError::from_kimi_error))
            }
            _ if !has_succeeded => {
                let mut error = match self.error_message {
                    Some(message) => classify_error(&message),
                    None => self.stderr.into_error(status, self.has_started),
                };
                if self.is_retrying && error.code == ErrorCode::Kimi {
                    error.code = ErrorCode::Network;
                }
                Err(WorkerError::from_kimi_error(error))
            }
            _ if self.is_answer_oversized => Err(WorkerError::Oversized),
            (_, Some(FinishReason::Truncated)) => Err(WorkerError::Truncated),
            (_, Some(FinishReason::Aborted)) => Err(WorkerError::Aborted {
                finish_reason: main_agent.and_then(|agent| agent.raw_finish_reason.clone()),
            }),
            (_, Some(FinishReason::RepeatedCall)) => Err(WorkerError::RepeatedCall),
            (goal_status, _) => {
                // In the stream, an answer that starts like a hook's notice is indistinguishable from one.
                let answer = self.answer.or(main_agent.map(|agent| agent.last_reply.clone()));
                let default_answer = (goal_status == Some("complete")).then(|| "The goal is complete.".to_owned());
                let empty =
                    || Error::new(ErrorCode::BadAnswer, "The model gave an empty answer.").with_hint("Try again.");
                answer
                    .filter(|answer| !answer.trim().is_empty())
                    .or(default_answer)
                    .ok_or_else(|| WorkerError::InvalidAnswer(empty()))
            }
        }
    }
}
