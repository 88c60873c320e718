//! Whether a job is running, and how it finished.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::error::{Error, ExitCode};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum JobOutcome {
    Completed,
    Cancelled,
    /// The error's code decides between the statuses `stopped` and `failed`.
    Error(Error),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "PhaseFields", into = "PhaseFields")]
pub enum JobPhase {
    Running,
    Finished { at: Timestamp, outcome: JobOutcome },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum JobStatus {
    Running,
    Completed,
    Stopped,
    Failed,
    Cancelled,
}

impl JobPhase {
    pub fn get_exit_code(&self) -> ExitCode {
        match self {
            Self::Running => ExitCode::StillRunning,
            Self::Finished { outcome: JobOutcome::Completed, .. } => ExitCode::Success,
            Self::Finished { outcome: JobOutcome::Cancelled, .. } => ExitCode::Cancelled,
            Self::Finished { outcome: JobOutcome::Error(error), .. } => error.code.to_exit_code(),
        }
    }

    pub fn get_status(&self) -> JobStatus {
        match self.get_exit_code() {
            ExitCode::StillRunning => JobStatus::Running,
            ExitCode::Success | ExitCode::Findings => JobStatus::Completed,
            ExitCode::Cancelled => JobStatus::Cancelled,
            ExitCode::Stopped => JobStatus::Stopped,
            ExitCode::Failed | ExitCode::Usage | ExitCode::NotReady => JobStatus::Failed,
        }
    }

    pub fn is_completed(&self) -> bool {
        self.get_status() == JobStatus::Completed
    }

    pub fn get_error(&self) -> Option<&Error> {
        match self {
            Self::Finished { outcome: JobOutcome::Error(error), .. } => Some(error),
            _ => None,
        }
    }

    pub fn get_finish_time(&self) -> Option<Timestamp> {
        if let Self::Finished { at, .. } = self { Some(*at) } else { None }
    }
}

/// The JSON form of [`JobPhase`].
#[derive(Serialize, Deserialize)]
struct PhaseFields {
    status: JobStatus,
    error: Option<Error>,
    finished_at: Option<Timestamp>,
}

impl From<JobPhase> for PhaseFields {
    fn from(phase: JobPhase) -> Self {
        Self { status: phase.get_status(), error: phase.get_error().cloned(), finished_at: phase.get_finish_time() }
    }
}

impl From<PhaseFields> for JobPhase {
    fn from(fields: PhaseFields) -> Self {
        let outcome = match fields.error {
            Some(error) => JobOutcome::Error(error),
            None if fields.status == JobStatus::Cancelled => JobOutcome::Cancelled,
            None => JobOutcome::Completed,
        };
        fields.finished_at.map_or(Self::Running, |at| Self::Finished { at, outcome })
    }
}

/// Public JSON has times in whole seconds.
pub fn truncate_to_seconds(time: Timestamp) -> Timestamp {
    Timestamp::from_second(time.as_second()).expect("truncation keeps a timestamp in range")
}

pub fn get_current_time() -> Timestamp {
    truncate_to_seconds(Timestamp::now())
}
