//! Why a worker produced no output, and which other workers that affects.

use std::num::NonZeroU64;
use std::time::Duration;

use crate::error::{Error, ErrorCode};
use crate::text::truncate_to_line;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum WorkerError {
    /// The reply reached the model's token limit.
    Truncated,
    /// The reply is longer than the longest stream line that is parsed.
    Oversized,
    Aborted {
        finish_reason: Option<String>,
    },
    RepeatedCall,
    InvalidAnswer(Error),
    Stalled {
        stall_timeout: Duration,
    },
    /// The model finished, but the task did not: a goal is blocked or out of turns, or `--verify` fails.
    Incomplete(Error),
    TokenBudgetSpent {
        token_budget: NonZeroU64,
    },
    /// Kimi or its provider failed.
    Provider(Error),
    /// A safeguard failed.
    Enforcement(Error),
    /// The job is stopping for a reason that its state already has.
    Cancelled,
    System(Error),
}

/// Ordered from the narrowest to the widest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum ErrorScope {
    /// The other workers continue.
    Worker,
    /// Queued workers would get the same error, so they do not start. Running ones have been paid for, and finish.
    Queue,
    /// Every worker stops.
    Job,
}

impl WorkerError {
    /// `violation` is a whole sentence.
    pub fn from_violation(violation: &str) -> Self {
        let error = Error::new(ErrorCode::Enforcement, format!("{violation} The job was killed."));
        Self::Enforcement(error.with_hint("Run `kimi-companion doctor`."))
    }

    /// For an error that Kimi reported.
    pub fn from_kimi_error(error: Error) -> Self {
        if error.code == ErrorCode::BadAnswer { Self::InvalidAnswer(error) } else { Self::Provider(error) }
    }

    pub fn get_scope(&self) -> ErrorScope {
        match self {
            Self::Truncated | Self::Oversized | Self::RepeatedCall | Self::InvalidAnswer(_) => ErrorScope::Worker,
            Self::Aborted { .. } | Self::Stalled { .. } | Self::Incomplete(_) => ErrorScope::Worker,
            Self::Provider(_) | Self::TokenBudgetSpent { .. } => ErrorScope::Queue,
            Self::Enforcement(_) | Self::Cancelled | Self::System(_) => ErrorScope::Job,
        }
    }
}

impl From<Error> for WorkerError {
    fn from(error: Error) -> Self {
        if error.code == ErrorCode::Enforcement { Self::Enforcement(error) } else { Self::System(error) }
    }
}

impl From<WorkerError> for Error {
    fn from(error: WorkerError) -> Self {
        match error {
            WorkerError::Truncated => {
                Self::new(ErrorCode::Truncated, "The reply was cut off by the model's token limit.")
            }
            WorkerError::Oversized => {
                Self::new(ErrorCode::Truncated, "The reply is too long to store; `replay --raw` prints all of it.")
            }
            WorkerError::Aborted { finish_reason } => {
                let reason = truncate_to_line(finish_reason.as_deref().unwrap_or("none"), 80);
                Self::new(
                    ErrorCode::Truncated,
                    format!("The provider ended the reply early (finish reason: {reason})."),
                )
            }
            WorkerError::RepeatedCall => {
                Self::new(ErrorCode::Stalled, "Kimi stopped the model for repeating one call.")
            }
            WorkerError::Stalled { stall_timeout } => {
                let timeout = humantime::format_duration(stall_timeout);
                let message = format!(
                    "Kimi had no output, tool call, log record or data from the model for {timeout} (`stall` = {timeout})."
                );
                Self::new(ErrorCode::Stalled, message)
            }
            WorkerError::TokenBudgetSpent { token_budget } => {
                Self::new(ErrorCode::Budget, format!("The budget of {token_budget} tokens is spent."))
            }
            WorkerError::Cancelled => Self::new(ErrorCode::Interrupted, "The job is stopping."),
            WorkerError::InvalidAnswer(error)
            | WorkerError::Incomplete(error)
            | WorkerError::Provider(error)
            | WorkerError::Enforcement(error)
            | WorkerError::System(error) => error,
        }
    }
}
