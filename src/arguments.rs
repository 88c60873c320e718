//! The job options that the command line and the MCP tools share, and their conversion to requests.
//!
//! Field names are public as option names and as tool arguments, and doc comments are their help.

use std::num::{NonZeroU16, NonZeroU32, NonZeroU64};
use std::path::PathBuf;

use clap::{Args, value_parser};
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer};

use crate::config::DurationSetting;
use crate::error::{Error, Result};
use crate::job::GoalSpec;
use crate::plan::{
    AttachmentSource, EditRequest, NewJob, RequestKind, RequestedTarget, ReviewJob, RunOverrides, SwarmRequest,
};
use crate::review::{RecheckScope, ReviewMode, ReviewOptions, ReviewTarget};

#[derive(Args, Deserialize, JsonSchema)]
pub struct RunArgs {
    /// A model alias from Kimi's config
    #[arg(short, long, value_name = "ALIAS")]
    #[serde(default, deserialize_with = "deserialize_single_alias")]
    #[schemars(with = "Option<String>")]
    model: Vec<String>,
    /// Thinking effort, such as off, low or high
    #[arg(long, value_name = "EFFORT")]
    thinking: Option<String>,
    /// Time limit: 90s, 30m, 1h; a bare number is minutes
    #[arg(long, value_name = "DURATION")]
    #[schemars(with = "Option<String>")]
    budget: Option<DurationSetting>,
    /// Stop once the job has used this many tokens
    #[arg(long, value_name = "N")]
    max_tokens: Option<NonZeroU64>,
    /// Continue with this model after a quota error or a persistent rate limit
    #[arg(long, value_name = "ALIAS")]
    fallback_model: Option<String>,
}

fn deserialize_single_alias<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<String>, D::Error> {
    String::deserialize(deserializer).map(|alias| vec![alias])
}

impl RunArgs {
    pub fn into_overrides(self, is_background: bool) -> RunOverrides {
        let Self { model, thinking, budget, max_tokens, fallback_model } = self;
        RunOverrides {
            is_background,
            models: model,
            fallback_model,
            thinking_effort: thinking,
            time_budget: budget.map(|budget| budget.0),
            token_budget: max_tokens,
        }
    }
}

#[derive(Args, Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct AttachmentArgs {
    /// Attach a text file or an image, such as build.log
    #[arg(long, value_name = "PATH")]
    file: Vec<PathBuf>,
    /// Attach the current Claude Code or Codex conversation
    #[arg(long)]
    with_conversation: bool,
}

impl AttachmentArgs {
    pub fn is_empty(&self) -> bool {
        self.file.is_empty() && !self.with_conversation
    }

    pub fn into_sources(self) -> Vec<AttachmentSource> {
        let conversation = self.with_conversation.then_some(AttachmentSource::Conversation);
        conversation.into_iter().chain(self.file.into_iter().map(AttachmentSource::File)).collect()
    }
}

#[derive(Args, Deserialize, JsonSchema)]
#[group(multiple = false)]
struct ContinueArgs {
    /// Continue the newest job of this kind
    #[arg(short = 'r')]
    #[serde(default)]
    resume_last: bool,
    /// Continue this job
    #[arg(long, value_name = "ID")]
    #[serde(skip)]
    resume: Option<String>,
    /// Start a new session (the default)
    #[arg(long)]
    #[serde(skip)]
    fresh: bool,
}

impl ContinueArgs {
    fn into_request_kind(self, job: NewJob) -> RequestKind {
        match self.resume_last || self.resume.is_some() {
            true => RequestKind::Continue { job, id_prefix: self.resume },
            false => RequestKind::New(job),
        }
    }
}

#[derive(Args, Deserialize, JsonSchema)]
pub struct AskArgs {
    /// Answer in JSON that is valid against the JSON Schema in this file
    #[arg(long, value_name = "FILE")]
    schema: Option<PathBuf>,
    #[command(flatten)]
    #[serde(flatten)]
    continuation: ContinueArgs,
}

impl From<AskArgs> for RequestKind {
    fn from(AskArgs { schema, continuation }: AskArgs) -> Self {
        continuation.into_request_kind(NewJob::Ask { schema_path: schema })
    }
}

#[derive(Args, Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct ReviewTargetArgs {
    /// Review everything since the merge base with this ref
    #[arg(long, value_name = "REF", group = "target")]
    base: Option<String>,
    /// Review staged, unstaged and untracked work
    #[arg(long, group = "target")]
    uncommitted: bool,
    /// Review what is staged
    #[arg(long, group = "target")]
    staged: bool,
    /// Review one commit
    #[arg(long, value_name = "REV", group = "target")]
    commit: Option<String>,
    /// Review a range of commits
    #[arg(long, value_name = "A..B", group = "target")]
    range: Option<String>,
    /// Review this GitHub pull request, through gh
    #[arg(long, value_name = "N", group = "target")]
    pr: Option<NonZeroU32>,
    /// Review only these files or directories
    #[arg(long, value_name = "PATH")]
    path: Vec<PathBuf>,
    /// The maximum number of batches at once [default: 4]
    #[arg(long, value_name = "N")]
    max_concurrency: Option<NonZeroU16>,
    /// Send only the files that differ from the last review of this target
    #[arg(long)]
    incremental: bool,
    /// Skip the second opinion on findings that fail the review
    #[arg(long)]
    no_recheck: bool,
    /// Suppress findings under this confidence, such as 0.8 [default: 0.5, except high and critical]
    #[arg(long, value_name = "0..1", allow_negative_numbers = true)]
    min_confidence: Option<f64>,
}

impl ReviewTargetArgs {
    pub fn is_pull_request(&self) -> bool {
        self.pr.is_some()
    }

    pub fn into_request_kind(self, mode: ReviewMode) -> Result<RequestKind> {
        let targets = [
            self.base.map(ReviewTarget::Base),
            self.uncommitted.then_some(ReviewTarget::Uncommitted),
            self.staged.then_some(ReviewTarget::Staged),
            self.commit.map(ReviewTarget::Commit),
            self.range.map(ReviewTarget::Range),
        ];
        let mut targets =
            targets.into_iter().flatten().map(RequestedTarget::Local).chain(self.pr.map(RequestedTarget::PullRequest));
        let target = targets.next().unwrap_or(RequestedTarget::Local(ReviewTarget::Default));
        if targets.next().is_some() {
            return Err(Error::usage("Give only one of base, uncommitted, staged, commit, range and pr."));
        }
        if let Some(floor) = self.min_confidence.filter(|floor| !(0.0..=1.0).contains(floor)) {
            return Err(Error::usage(format!("The minimum confidence must be from 0 to 1, such as 0.8, not {floor}.")));
        }
        let options = ReviewOptions {
            recheck: if self.no_recheck { RecheckScope::Disabled } else { RecheckScope::AllFindings },
            min_confidence: self.min_confidence,
            is_incremental: self.incremental,
        };
        let job = ReviewJob { mode, target, paths: self.path, max_concurrency: self.max_concurrency, options };
        Ok(RequestKind::New(NewJob::Review(job)))
    }
}

#[derive(Args, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(default)]
pub struct EditArgs {
    /// A shell command that must pass, in the sandbox, for the job to complete
    #[arg(long, value_name = "COMMAND")]
    verify: Option<String>,
    /// Edit a temporary worktree and return a patch to apply
    #[arg(long)]
    worktree: bool,
}

impl From<EditArgs> for EditRequest {
    fn from(EditArgs { verify, worktree }: EditArgs) -> Self {
        Self { verify_command: verify, use_worktree: worktree }
    }
}

#[derive(Args, Deserialize, JsonSchema)]
pub struct RescueArgs {
    /// Take the findings of this review job as the task
    #[arg(
        long,
        value_name = "ID",
        help = "Take the findings of this review job as the task [default: the newest review]"
    )]
    #[schemars(with = "Option<String>")]
    pub from: Option<Option<String>>,
    /// Try this many times at once, in worktrees; the first to pass `verify` wins
    #[arg(
        long,
        value_name = "N",
        help = "Try N times at once, in worktrees, and keep the first that passes --verify; repeat -m to vary the model"
    )]
    attempts: Option<usize>,
    /// Fix only these findings of that review, by number, such as 1,3
    #[arg(long, value_name = "N", value_delimiter = ',')]
    #[serde(default)]
    finding: Vec<usize>,
    #[command(flatten)]
    #[serde(flatten)]
    edit: EditArgs,
    #[command(flatten)]
    #[serde(flatten)]
    continuation: ContinueArgs,
}

impl From<RescueArgs> for RequestKind {
    fn from(RescueArgs { from, finding, attempts, edit, continuation }: RescueArgs) -> Self {
        continuation.into_request_kind(NewJob::Rescue {
            edit: edit.into(),
            review_id_prefix: from.flatten(),
            attempt_count: attempts,
            finding_numbers: finding,
        })
    }
}

#[derive(Args, Deserialize, JsonSchema)]
pub struct PursueArgs {
    /// Stop after this many turns
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..))]
    turns: Option<u32>,
    #[command(flatten)]
    #[serde(flatten)]
    edit: EditArgs,
    #[command(flatten)]
    #[serde(flatten)]
    continuation: ContinueArgs,
}

impl From<PursueArgs> for RequestKind {
    fn from(PursueArgs { turns, edit, continuation }: PursueArgs) -> Self {
        continuation.into_request_kind(NewJob::Pursue { edit: edit.into(), goal: GoalSpec { max_turns: turns } })
    }
}

#[derive(Args, Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct SwarmArgs {
    /// The maximum number of children over the whole job [default: 16, or twice the items]
    #[arg(long, value_name = "N")]
    cap: Option<u32>,
    /// The maximum number of children at once [default: 4]
    #[arg(long, value_name = "N")]
    max_concurrency: Option<u32>,
    /// Give each file that matches this glob to one child
    #[arg(long, value_name = "GLOB")]
    each: Vec<String>,
}

impl From<SwarmArgs> for SwarmRequest {
    fn from(SwarmArgs { cap, max_concurrency, each }: SwarmArgs) -> Self {
        Self { max_children: cap, max_concurrency, globs: each }
    }
}
