//! The events of a job. They are stored in `events.jsonl`, and later releases must be able to read them.

use std::path::PathBuf;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::command_outcome::CommandOutcome;
use super::document::{Job, MaskedSecrets, SwarmChild, Verification};
use super::phase::JobOutcome;
use super::plan::{WorkerId, WorkerOutput, WorkerProgress};
use crate::error::Error;
use crate::kimi::stream::GoalSummary;
use crate::kimi::token_usage::TokenUsage;
use crate::review::Review;
use crate::workspace::ChangeReport;

/// One line of the event log.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct EventRecord {
    pub sequence: u64,
    pub at: Timestamp,
    pub event: JobEvent,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum JobEvent {
    /// Replaces the whole state. A job's first event is one, so its log can be replayed without its plan.
    SnapshotSaved(Box<JobSnapshot>),
    SessionStarted {
        worker_id: WorkerId,
        session_id: String,
    },
    ToolAllowed {
        /// The swarm child that made the call.
        agent: Option<String>,
        description: String,
    },
    /// The policy denied a call, or the sandbox denied a command.
    ToolDenied {
        agent: Option<String>,
        tool: String,
        description: String,
        reason: String,
    },
    /// A command of the model, or the `--verify` command, has ended.
    CommandFinished {
        agent: Option<String>,
        description: String,
        outcome: CommandOutcome,
    },
    TextReceived(String),
    ProgressReported(String),
    /// Unlike progress, a warning is also part of the result.
    WarningRaised(String),
    /// The highest count for a location stays.
    SecretsMasked(MaskedSecrets),
    /// A command failed that did not get these environment variables.
    VariablesWithheld {
        names: Vec<String>,
        /// The withheld variables that its output names.
        mentioned_names: Vec<String>,
    },
    /// The proxy refused a request that this `--allow-host` pattern would allow.
    HostRefused(String),
    /// For tokens whose model is unknown.
    TokensUsed(TokenUsage),
    ModelTokensUsed {
        alias: String,
        usage: TokenUsage,
    },
    ModelChanged {
        alias: String,
    },
    /// Why the provider's limits hold up the worker. `None` once they no longer do.
    WaitChanged {
        worker_id: WorkerId,
        reason: Option<String>,
    },
    GoalUpdated(GoalSummary),
    ChildrenRequested {
        items: Vec<String>,
    },
    ChildUpdated(SwarmChild),
    /// The sessions and the text that follow are not those of the review itself.
    RechecksStarted,
    VerifyFinished(Verification),
    /// The final answer of a job whose `--verify` command did not pass, or that does not match its schema.
    AnswerRejected(String),
    WorkerFinished {
        worker_id: WorkerId,
        result: Result<WorkerOutput, Error>,
    },
    /// An event of one worker, in a job that has several.
    FromWorker {
        worker_id: WorkerId,
        event: Box<JobEvent>,
    },
    /// The answer and the changes of the attempt with this number become the job's.
    AttemptSelected(usize),
    StopRequested(StopReason),
    /// Follows `JobFinished` if the changes could not be recorded when the job finished.
    ChangesRecorded(Box<ChangeReport>),
    JobFinished {
        outcome: JobOutcome,
        /// In the same line as the outcome, so that a damaged log cannot yield a completed review without findings.
        review: Option<Box<Review>>,
    },
    /// A worktree job's patch was applied, undone, or included in the patch of a job that resumed it.
    PatchStatusChanged {
        is_unapplied: bool,
    },
}

impl JobEvent {
    /// Attributes the event to the attempt with `number`, if there is one.
    #[must_use]
    pub fn attribute_to_attempt(self, number: Option<usize>) -> Self {
        match number {
            Some(number) => Self::FromWorker { worker_id: number - 1, event: Box::new(self) },
            None => self,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum StopReason {
    Cancelled,
    Error(Error),
}

/// The job document, and what the store and `resume` need besides it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct JobSnapshot {
    pub document: Job,
    pub host_session: Option<String>,
    /// The directory that no other job may use while this one runs.
    pub locked_directory: Option<PathBuf>,
    /// Indexed by [`WorkerId`].
    pub workers: Vec<WorkerProgress>,
    /// The job's patch exists nowhere else, so the job is never pruned.
    pub has_unapplied_patch: bool,
    /// The worktree job whose patch this job's patch includes.
    pub superseded_job_id: Option<Uuid>,
    /// The one attempt of that job which this job continues.
    #[serde(default)]
    pub superseded_attempt_number: Option<usize>,
}
