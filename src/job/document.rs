//! The job document: the JSON that docs/json.md describes. Its field names are public.

use std::collections::BTreeMap;
use std::path::PathBuf;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::kind::JobKind;
use super::phase::JobPhase;
use crate::error::{Error, ExitCode};
use crate::kimi::stream::GoalSummary;
use crate::kimi::token_usage::TokenUsage;
use crate::review::{Review, Severity};
use crate::sandbox::SandboxLevel;
use crate::workspace::{ChangeReport, FileChange};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Job {
    #[serde(flatten)]
    pub summary: JobSummary,
    #[serde(flatten)]
    pub details: JobDetails,
}

/// The fields that `status` lists.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct JobSummary {
    pub id: Uuid,
    pub kind: JobKind,
    #[serde(flatten)]
    pub phase: JobPhase,
    pub title: String,
    /// What a running job is doing now.
    pub activity: Option<String>,
    /// Why a request of a running job cannot be sent yet.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub waiting: Option<String>,
    pub workspace: PathBuf,
    /// The job edits a worktree, so its changes are a patch to apply.
    pub worktree: bool,
    pub model: Option<String>,
    /// Set once the job has switched to its fallback model.
    pub fallback_model: Option<String>,
    pub session_id: Option<String>,
    pub resumed_from: Option<Uuid>,
    pub created_at: Timestamp,
    pub usage: TokenUsage,
    /// By alias. Empty in the jobs of earlier releases.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub usage_by_model: BTreeMap<String, TokenUsage>,
}

impl JobSummary {
    pub fn describe_activity(&self) -> Option<String> {
        self.waiting.as_ref().map(|reason| format!("waiting: {reason}")).or(self.activity.clone())
    }
}

/// The fields that can be large.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct JobDetails {
    /// The final message, or all of the model's text if the job did not complete.
    pub answer: String,
    pub enforcement: Enforcement,
    /// Warnings about how the job ran.
    pub notes: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub review: Option<Review>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fail_on: Option<Severity>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub goal: Option<GoalSummary>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub verify: Option<Verification>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub children: Option<Vec<SwarmChild>>,
    /// The job has `--schema`, so its answer is JSON once it has completed.
    #[serde(rename = "schema", default, skip_serializing_if = "std::ops::Not::not")]
    pub has_schema: bool,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub attempts: Vec<Attempt>,
    /// The number of the attempt whose answer and changes are the job's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub selected_attempt: Option<usize>,
    #[serde(flatten)]
    pub change_report: Option<ChangeReport>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Enforcement {
    pub sandbox: SandboxLevel,
    pub denied: Vec<Denial>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub masked: Vec<MaskedSecrets>,
    /// Empty until a command fails. Those that the output of a failed command names come first.
    #[serde(rename = "withheld_env", default, skip_serializing_if = "Vec::is_empty")]
    pub withheld_variables: Vec<String>,
    /// Each is the `--allow-host` pattern that would have allowed a request.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub refused_hosts: Vec<String>,
}

impl Enforcement {
    pub fn new(sandbox: SandboxLevel) -> Self {
        Self {
            sandbox,
            denied: Vec::new(),
            masked: Vec::new(),
            withheld_variables: Vec::new(),
            refused_hosts: Vec::new(),
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct MaskedSecrets {
    /// A file, or `command output`.
    pub location: String,
    pub count: usize,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Denial {
    pub tool: String,
    pub reason: String,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Verification {
    pub command: String,
    pub passed: bool,
    /// `None` if a signal ended the command.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub exit_code: Option<i32>,
    #[serde(rename = "runs")]
    pub run_count: u32,
    #[serde(rename = "output")]
    pub output_tail: String,
    /// The job's changes to the tests that the command may have run.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub changed_tests: Vec<FileChange>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum ChildStatus {
    Queued,
    Running,
    Completed,
    Failed,
    /// The job finished while the child was running.
    Stopped,
    NotRun,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SwarmChild {
    pub item: String,
    pub status: ChildStatus,
    #[serde(rename = "step")]
    pub last_tool_call: Option<String>,
    pub usage: TokenUsage,
    pub answer: Option<String>,
}

impl SwarmChild {
    pub fn new_queued(item: String) -> Self {
        Self { item, status: ChildStatus::Queued, last_tool_call: None, usage: TokenUsage::default(), answer: None }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum AttemptStatus {
    #[default]
    Running,
    Passed,
    Failed,
    /// Another attempt was selected, or the job was stopped.
    Stopped,
}

/// One of the attempts of `rescue --attempts`. A field that the job also has means the same here.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Attempt {
    /// From 1.
    pub number: usize,
    pub status: AttemptStatus,
    pub error: Option<Error>,
    pub model: Option<String>,
    pub fallback_model: Option<String>,
    pub session_id: Option<String>,
    #[serde(rename = "step")]
    pub last_step: Option<String>,
    pub usage: TokenUsage,
    pub answer: String,
    pub notes: Vec<String>,
    pub verify: Option<Verification>,
    #[serde(flatten)]
    pub change_report: Option<ChangeReport>,
}

impl Attempt {
    pub fn get_changes(&self) -> &[FileChange] {
        self.change_report.as_ref().map_or(&[], |report| &report.changes)
    }

    pub fn get_changed_tests(&self) -> &[FileChange] {
        self.verify.as_ref().map_or(&[], |verification| &verification.changed_tests)
    }

    /// Ignored files do not count, because the `--verify` command alone can write them.
    fn has_patch(&self) -> bool {
        self.get_changes().iter().any(|change| !change.ignored)
    }

    /// Whether the attempt is selected without waiting for the others. One that has no patch must not stop them.
    pub fn is_immediately_selectable(&self) -> bool {
        self.status == AttemptStatus::Passed && self.has_patch() && self.get_changed_tests().is_empty()
    }
}

/// The prefix of `id` that is shown to users.
pub fn shorten_id(id: Uuid) -> String {
    id.to_string()[..8].to_owned()
}

impl Job {
    pub fn get_short_id(&self) -> String {
        shorten_id(self.summary.id)
    }

    pub fn is_running(&self) -> bool {
        self.summary.phase == JobPhase::Running
    }

    /// `fail_on` overrides the severity that the job was started with.
    pub fn get_exit_code(&self, fail_on: Option<Severity>) -> ExitCode {
        let mut findings = self.details.review.iter().flat_map(|review| &review.findings);
        let threshold = fail_on.or(self.details.fail_on);
        match self.summary.phase.get_exit_code() {
            ExitCode::Success if threshold.is_some_and(|least| findings.any(|finding| finding.severity >= least)) => {
                ExitCode::Findings
            }
            exit_code => exit_code,
        }
    }

    pub fn has_changed_files(&self) -> bool {
        self.details.change_report.as_ref().is_some_and(|report| !report.changes.is_empty())
    }

    /// Whether the record shows that a job that could write did not. Unless one is selected, all attempts count.
    pub fn has_changed_nothing(&self) -> bool {
        let is_empty = |report: &Option<ChangeReport>| {
            report
                .as_ref()
                .is_some_and(|it| it.changes.is_empty() && it.entangled.is_empty() && it.vanished_ignored.is_empty())
        };
        match (self.details.attempts.as_slice(), self.details.selected_attempt) {
            (attempts @ [_, ..], None) => attempts.iter().all(|attempt| is_empty(&attempt.change_report)),
            _ => is_empty(&self.details.change_report),
        }
    }

    /// Of the attempts that passed, the one with a patch that changes the fewest tests.
    pub fn find_best_attempt(&self) -> Option<&Attempt> {
        let is_candidate =
            |attempt: &&Attempt| attempt.status == AttemptStatus::Passed && attempt.change_report.is_some();
        let candidates = self.details.attempts.iter().filter(is_candidate);
        candidates.min_by_key(|attempt| (!attempt.has_patch(), attempt.get_changed_tests().len()))
    }

    /// The attempt with `number`, or else the selected one. `None` if neither is given.
    pub fn resolve_attempt(&self, number: Option<usize>) -> Result<Option<&Attempt>, Error> {
        let (Some(number), attempts) = (number.or(self.details.selected_attempt), &self.details.attempts) else {
            return Ok(None);
        };
        attempts.iter().find(|attempt| attempt.number == number).map(Some).ok_or_else(|| {
            Error::usage(match attempts.len() {
                0 => format!("Job {} was not started with --attempts.", self.get_short_id()),
                count => format!("Job {} has no attempt {number}; its attempts are 1 to {count}.", self.get_short_id()),
            })
        })
    }

    /// Whether the job's changes are recorded, or else those of every attempt.
    pub fn has_change_record(&self) -> bool {
        match self.details.attempts.as_slice() {
            [] => self.details.change_report.is_some(),
            attempts => attempts.iter().all(|attempt| attempt.change_report.is_some()),
        }
    }

    pub fn list_children(&self, status: ChildStatus) -> impl Iterator<Item = &SwarmChild> {
        self.details.children.iter().flatten().filter(move |child| child.status == status)
    }
}
