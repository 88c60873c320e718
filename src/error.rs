//! The error that commands report: a code, a message and a hint for the next step.

use std::fmt::Display;

use serde::{Deserialize, Serialize};

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// The exit codes of every subcommand except `approval-hook`, which uses Kimi's hook exit codes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum ExitCode {
    Success = 0,
    Failed = 1,
    Usage = 2,
    NotReady = 3,
    Stopped = 4,
    Findings = 5,
    StillRunning = 124,
    Cancelled = 130,
}

/// The cause of an error: `error.code` in JSON.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum ErrorCode {
    Budget,
    Quota,
    RateLimit,
    Network,
    Truncated,
    /// The request exceeds the context size of the model or the plan.
    Context,
    Stalled,
    Blocked,
    Verify,
    Interrupted,
    Auth,
    Model,
    NotReady,
    Enforcement,
    BadAnswer,
    Kimi,
    /// A git, job store or file system operation failed.
    System,
    Usage,
}

impl ErrorCode {
    pub fn is_provider_limit(self) -> bool {
        matches!(self, Self::Quota | Self::RateLimit)
    }

    pub fn to_exit_code(self) -> ExitCode {
        match self {
            Self::Budget | Self::Quota | Self::RateLimit | Self::Network | Self::Truncated | Self::Context => {
                ExitCode::Stopped
            }
            Self::Stalled | Self::Blocked | Self::Verify | Self::Interrupted => ExitCode::Stopped,
            Self::Auth | Self::Model | Self::NotReady => ExitCode::NotReady,
            Self::Enforcement | Self::BadAnswer | Self::Kimi | Self::System => ExitCode::Failed,
            Self::Usage => ExitCode::Usage,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    pub code: ErrorCode,
    pub message: String,
    pub hint: Option<String>,
}

impl Error {
    pub fn new(code: ErrorCode, message: impl Into<String>) -> Self {
        Self { code, message: message.into(), hint: None }
    }

    /// Invalid arguments or input; no job was started.
    pub fn usage(message: impl Into<String>) -> Self {
        Self::new(ErrorCode::Usage, message)
    }

    /// Kimi is missing, not logged in, not set up or not certified.
    pub fn not_ready(message: impl Into<String>) -> Self {
        Self::new(ErrorCode::NotReady, message)
    }

    /// A git, job store or file system operation failed.
    pub fn system(message: impl Into<String>) -> Self {
        Self::new(ErrorCode::System, message)
    }

    #[must_use]
    pub fn with_hint(self, hint: impl Into<String>) -> Self {
        Self { hint: Some(hint.into()), ..self }
    }
}

pub trait Context<T> {
    /// Converts the error to a system error with the message "Cannot `action`: cause".
    fn with_context(self, action: impl Display) -> Result<T>;
}

impl<T, E: Display> Context<T> for Result<T, E> {
    fn with_context(self, action: impl Display) -> Result<T> {
        self.map_err(|cause| Error::system(format!("Cannot {action}: {cause}")))
    }
}
