//! What a job is to do. A plan is stored as `plan.json`, and later releases must be able to read it.

use std::num::{NonZeroU16, NonZeroU64};
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::document::SwarmChild;
use super::grants::Grants;
use super::kind::JobKind;
use super::workspace_spec::{Checkout, WorkspaceSpec};
use crate::config::Config;
use crate::review::{BatchAnswer, RecheckAnswer, ReviewSpec, Severity};

const DEFAULT_MAX_CONCURRENT_BATCHES: usize = 4;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Plan {
    pub kind: JobKind,
    pub title: String,
    pub workflow: Workflow,
    pub workspace: WorkspaceSpec,
    pub model: ModelOptions,
    pub grants: Grants,
    pub limits: JobLimits,
    /// A Kimi session keeps its agent profile, so a resumed job needs the same name and at most the same tools.
    pub agent_name: String,
    pub tools: Vec<String>,
    /// Attached to the prompt.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub images: Vec<PathBuf>,
    /// The JSON Schema that the answer must match.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub answer_schema: Option<serde_json::Value>,
    pub resume: Option<ResumeSpec>,
    pub fail_on: Option<Severity>,
    pub host_session: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Workflow {
    Prompt(PromptSpec),
    Goal(PromptSpec, GoalSpec),
    Swarm(PromptSpec, SwarmSpec),
    Review(Box<ReviewSpec>),
    /// Indexed by [`WorkerId`]. The plan's worktree directory contains a worktree for each.
    Attempts(PromptSpec, Vec<AttemptSpec>),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct AttemptSpec {
    /// `None` means the plan's model.
    pub model_alias: Option<String>,
    /// The latest job of this chain that has recorded this attempt's changes.
    pub changes_job_id: Option<Uuid>,
}

impl Workflow {
    pub fn get_prompt_spec(&self) -> Option<&PromptSpec> {
        match self {
            Self::Prompt(spec) | Self::Goal(spec, _) | Self::Swarm(spec, _) | Self::Attempts(spec, _) => Some(spec),
            Self::Review(_) => None,
        }
    }

    /// Empty for any other workflow.
    pub fn get_attempts(&self) -> &[AttemptSpec] {
        if let Self::Attempts(_, attempts) = self { attempts } else { &[] }
    }

    /// The first prompt of each worker, indexed by [`WorkerId`].
    pub fn list_prompts(&self) -> Vec<&str> {
        match self {
            Self::Prompt(spec) | Self::Goal(spec, _) | Self::Swarm(spec, _) => vec![&spec.prompt],
            Self::Attempts(spec, attempts) => vec![&spec.prompt; attempts.len()],
            Self::Review(spec) => spec.batches.iter().map(|batch| batch.prompt.as_str()).collect(),
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PromptSpec {
    pub prompt: String,
    /// A shell command that must succeed for the job to complete.
    pub verify_command: Option<String>,
}

impl PromptSpec {
    /// A blank `verify_command` is dropped, because it would pass and the job would be reported as verified.
    pub fn new(prompt: String, verify_command: Option<String>) -> Self {
        Self { prompt, verify_command: verify_command.filter(|command| !command.trim().is_empty()) }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct GoalSpec {
    pub max_turns: Option<u32>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SwarmSpec {
    pub max_children: u32,
    pub max_concurrency: u32,
    /// Empty if the lead agent chooses the items.
    pub items: Vec<String>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct ModelOptions {
    /// `None` means Kimi's default.
    pub alias: Option<String>,
    pub fallback_alias: Option<String>,
    pub thinking_effort: Option<String>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct JobLimits {
    #[serde(with = "humantime_serde")]
    pub time_budget: Duration,
    /// Input, cached and output tokens, over all workers and children.
    #[serde(default)]
    pub token_budget: Option<NonZeroU64>,
    /// For the batches of a review. `None` means the default.
    #[serde(default)]
    pub max_concurrency: Option<NonZeroU16>,
    /// No caller waits for the job, so its requests yield to those of other jobs.
    #[serde(default)]
    pub is_background: bool,
    /// Applies to each worker separately.
    #[serde(with = "humantime_serde")]
    pub stall_timeout: Option<Duration>,
    /// Finished jobs older than this are pruned when this job finishes.
    #[serde(with = "humantime_serde")]
    pub retention_period: Duration,
}

impl JobLimits {
    pub fn get_max_concurrency(&self) -> usize {
        self.max_concurrency.map_or(DEFAULT_MAX_CONCURRENT_BATCHES, |count| count.get().into())
    }

    pub fn from_config(config: &Config, time_budget: Duration) -> Self {
        Self {
            time_budget,
            token_budget: config.max_tokens,
            max_concurrency: None,
            is_background: false,
            stall_timeout: config.get_stall_timeout(),
            retention_period: config.get_retention_period(),
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ResumeSpec {
    pub job_id: Uuid,
    /// The prompt that the user added, if any.
    pub message: Option<String>,
    /// The latest job of this chain that has recorded changes. A worktree is rebuilt from them.
    pub changes_job_id: Option<Uuid>,
    /// The attempt of that job whose changes these are, if it had attempts.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub changes_attempt_number: Option<usize>,
    pub completed_children: Vec<SwarmChild>,
    /// The start of the first job of this chain. What the session has read of a file that changed later may be stale.
    #[serde(default)]
    pub last_sync_time: Option<SystemTime>,
    /// Indexed by [`WorkerId`].
    pub workers: Vec<WorkerProgress>,
    /// For a question about a review: that review, without its batches.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub review: Option<Box<ReviewSpec>>,
}

/// The index of a worker within its job. In a review it is the batch index, and rechecks follow the batches.
pub type WorkerId = usize;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct WorkerProgress {
    pub session_id: Option<String>,
    /// A worker that has an output is not run again.
    pub output: Option<WorkerOutput>,
    /// The session may contain work that is no job's, so it is never pruned.
    #[serde(default)]
    pub is_session_continued: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum WorkerOutput {
    Answer(String),
    ReviewBatch(BatchAnswer),
    Recheck(RecheckAnswer),
}

impl Plan {
    /// The plan of one attempt, as if it were a worktree job of its own. Attempts are numbered from 1.
    #[must_use]
    pub fn extract_attempt(&self, number: usize) -> Self {
        let mut plan = self.clone();
        let Workflow::Attempts(spec, attempts) = &self.workflow else { return plan };
        let AttemptSpec { model_alias, changes_job_id } = attempts[number - 1].clone();
        plan.workflow = Workflow::Prompt(spec.clone());
        plan.model.alias = model_alias.or(plan.model.alias);
        if let Checkout::Worktree(directory) | Checkout::MountedWorktree(directory) = &mut plan.workspace.checkout {
            directory.push(number.to_string());
        }
        if let Some(resume) = &mut plan.resume {
            (resume.changes_job_id, resume.changes_attempt_number) = (changes_job_id, Some(number));
        }
        plan
    }

    /// The review that decides which revision the job reads, and which files are withheld from it.
    pub fn get_review_spec(&self) -> Option<&ReviewSpec> {
        match &self.workflow {
            Workflow::Review(spec) => Some(spec),
            _ => self.resume.as_ref()?.review.as_deref(),
        }
    }

    /// Returns false for a review with nothing to send.
    pub fn needs_model(&self) -> bool {
        !matches!(&self.workflow, Workflow::Review(spec) if !spec.needs_model(self.fail_on))
    }

    pub fn get_resume_message(&self) -> Option<&str> {
        self.resume.as_ref()?.message.as_deref()
    }

    /// The Kimi sessions that the job continues.
    pub fn list_resumed_sessions(&self) -> impl Iterator<Item = &str> {
        self.resume.iter().flat_map(|resume| &resume.workers).filter_map(|worker| worker.session_id.as_deref())
    }
}
