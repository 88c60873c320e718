//! What a front end asks for.

use std::num::{NonZeroU16, NonZeroU32, NonZeroU64};
use std::path::PathBuf;
use std::time::{Duration, Instant};

use crate::error::Error;
use crate::job::{GoalSpec, Grants, JobKind};
use crate::review::{ReviewMode, ReviewOptions, ReviewTarget, Severity};

/// More than the context of any model.
pub const MAX_PROMPT_BYTES: usize = 8 << 20;

pub fn create_prompt_too_long_error(source_name: &str) -> Error {
    Error::usage(format!("With {source_name}, the prompt is longer than the limit of {} MiB.", MAX_PROMPT_BYTES >> 20))
        .with_hint("Put the material in a file in the workspace, and name that file in the prompt.")
}

#[derive(Clone, Debug)]
pub struct JobRequest {
    pub kind: RequestKind,
    /// Empty if there is none.
    pub prompt: String,
    /// It was read from stdin, so it is redacted like an attachment.
    pub is_prompt_piped: bool,
    pub attachments: Vec<AttachmentSource>,
    pub overrides: RunOverrides,
    pub origin: RequestOrigin,
    /// The options that only a review accepts.
    pub fail_on: Option<Severity>,
    pub requires_review: bool,
}

impl JobRequest {
    /// A request that the user did not type.
    pub fn new(kind: RequestKind, prompt: String, overrides: RunOverrides) -> Self {
        Self {
            kind,
            prompt,
            is_prompt_piped: false,
            attachments: Vec::new(),
            overrides,
            origin: RequestOrigin::Program,
            fail_on: None,
            requires_review: false,
        }
    }

    /// Stdin does not count unless the user asked for it, because it may be empty.
    pub(super) fn has_named_attachment(&self) -> bool {
        self.attachments.iter().any(|source| !matches!(source, AttachmentSource::Stdin { deadline: Some(_) }))
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum AttachmentSource {
    File(PathBuf),
    /// Skipped if it is still silent at the deadline.
    Stdin {
        deadline: Option<Instant>,
    },
    /// The calling host's.
    Conversation,
}

#[derive(Clone, Debug)]
pub enum RequestOrigin {
    /// The user's own command, with what it grants beyond their config.
    User(Grants),
    /// A host's model or a hook, which gets no more than the user's config grants.
    Program,
}

impl RequestOrigin {
    pub(super) fn get_typed_grants(&self) -> Grants {
        if let Self::User(grants) = self { grants.clone() } else { Grants::default() }
    }
}

#[derive(Clone, Debug)]
pub enum RequestKind {
    New(NewJob),
    /// A job subcommand with `-r` or `--resume`. Without an id it continues the newest job of its kind.
    Continue {
        job: NewJob,
        id_prefix: Option<String>,
    },
    Resume {
        id_prefix: String,
        verify_command: Option<String>,
        /// The only attempt to continue.
        attempt_number: Option<usize>,
    },
}

impl RequestKind {
    /// `None` for `resume`, whose kind is that of the earlier job.
    pub fn get_new_job(&self) -> Option<&NewJob> {
        match self {
            Self::New(job) | Self::Continue { job, .. } => Some(job),
            Self::Resume { .. } => None,
        }
    }

    /// A review takes none, because a git hook's stdin lists refs.
    pub fn accepts_piped_input(&self) -> bool {
        self.requires_prompt() || matches!(self, Self::Continue { .. })
    }

    pub fn requires_prompt(&self) -> bool {
        matches!(self, Self::New(job) if !matches!(job, NewJob::Review(_) | NewJob::Rescue { review_id_prefix: Some(_), .. }))
    }
}

#[derive(Clone, Debug)]
pub enum NewJob {
    Ask {
        schema_path: Option<PathBuf>,
    },
    /// An `ask` with no tools and no fallback model, which only shows that the account works.
    AccountCheck,
    Review(ReviewJob),
    /// `review_id_prefix` names a review whose findings are the task.
    Rescue {
        edit: EditRequest,
        review_id_prefix: Option<String>,
        attempt_count: Option<usize>,
        /// 1-based. Empty means every finding.
        finding_numbers: Vec<usize>,
    },
    Pursue {
        edit: EditRequest,
        goal: GoalSpec,
    },
    Swarm(SwarmRequest),
    SwarmWrite {
        edit: EditRequest,
        swarm: SwarmRequest,
    },
}

impl NewJob {
    pub fn get_kind(&self) -> JobKind {
        match self {
            Self::Ask { .. } | Self::AccountCheck => JobKind::Ask,
            Self::Review(ReviewJob { mode: ReviewMode::Review, .. }) => JobKind::Review,
            Self::Review(ReviewJob { mode: ReviewMode::Challenge, .. }) => JobKind::Challenge,
            Self::Rescue { .. } => JobKind::Rescue,
            Self::Pursue { .. } => JobKind::Pursue,
            Self::Swarm(_) => JobKind::Swarm,
            Self::SwarmWrite { .. } => JobKind::SwarmWrite,
        }
    }

    pub(super) fn get_edit_request(&self) -> Option<&EditRequest> {
        match self {
            Self::Rescue { edit, .. } | Self::Pursue { edit, .. } | Self::SwarmWrite { edit, .. } => Some(edit),
            _ => None,
        }
    }
}

#[derive(Clone, Debug)]
pub struct ReviewJob {
    pub mode: ReviewMode,
    pub target: RequestedTarget,
    pub paths: Vec<PathBuf>,
    pub max_concurrency: Option<NonZeroU16>,
    pub options: ReviewOptions,
}

#[derive(Clone, Debug)]
pub enum RequestedTarget {
    Local(ReviewTarget),
    /// Planning looks it up and fetches it.
    PullRequest(NonZeroU32),
}

#[derive(Clone, Debug, Default)]
pub struct EditRequest {
    pub verify_command: Option<String>,
    pub use_worktree: bool,
}

#[derive(Clone, Debug)]
pub struct SwarmRequest {
    pub max_children: Option<u32>,
    pub max_concurrency: Option<u32>,
    /// Each matching file is one item.
    pub globs: Vec<String>,
}

/// Settings that take precedence over the config, or over the job that is resumed.
#[derive(Clone, Debug, Default)]
pub struct RunOverrides {
    /// More than one only for attempts.
    pub models: Vec<String>,
    pub fallback_model: Option<String>,
    pub thinking_effort: Option<String>,
    pub time_budget: Option<Duration>,
    pub token_budget: Option<NonZeroU64>,
    /// No caller waits for the result.
    pub is_background: bool,
}
