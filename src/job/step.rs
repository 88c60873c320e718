//! The public view of the event log, which `replay` prints.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::command_outcome::CommandOutcome;
use super::event::{EventRecord, JobEvent};
use super::phase::truncate_to_seconds;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
pub enum StepKind {
    #[serde(rename = "call")]
    #[strum(to_string = "call")]
    AllowedCall,
    #[serde(rename = "denied")]
    #[strum(to_string = "denied")]
    DeniedCall,
    #[serde(rename = "exit")]
    #[strum(to_string = "exit")]
    CommandExit,
    #[serde(rename = "said")]
    #[strum(to_string = "said")]
    ModelText,
    #[serde(rename = "note")]
    #[strum(to_string = "note")]
    Note,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Step {
    pub at: Timestamp,
    pub kind: StepKind,
    /// The swarm child that took the step.
    pub agent: Option<String>,
    /// The attempt or the review batch that took the step, from 1.
    #[serde(rename = "worker", default, skip_serializing_if = "Option::is_none")]
    pub worker_number: Option<usize>,
    pub text: String,
    #[serde(flatten)]
    pub outcome: Option<CommandOutcome>,
}

impl Step {
    /// Returns `None` for an event that is not shown.
    pub fn from_record(record: EventRecord) -> Option<Self> {
        let mut command_outcome = None;
        let (kind, agent, text) = match record.event {
            JobEvent::FromWorker { worker_id, event } => {
                let step = Self::from_record(EventRecord { event: *event, ..record })?;
                return Some(Self { worker_number: Some(worker_id + 1), ..step });
            }
            JobEvent::AttemptSelected(number) => (StepKind::Note, None, format!("Selected attempt {number}")),
            JobEvent::ToolAllowed { agent, description } => (StepKind::AllowedCall, agent, description),
            JobEvent::ToolDenied { agent, description, reason, .. } => {
                (StepKind::DeniedCall, agent, format!("{description}: {reason}"))
            }
            JobEvent::CommandFinished { agent, description, outcome } => {
                command_outcome = Some(outcome);
                (StepKind::CommandExit, agent, description)
            }
            JobEvent::HostRefused(pattern) => (StepKind::DeniedCall, None, format!("Connection to {pattern}")),
            JobEvent::TextReceived(text) => (StepKind::ModelText, None, text),
            JobEvent::ProgressReported(text) | JobEvent::WarningRaised(text) => (StepKind::Note, None, text),
            _ => return None,
        };
        Some(Self {
            at: truncate_to_seconds(record.at),
            kind,
            agent,
            worker_number: None,
            text,
            outcome: command_outcome,
        })
    }
}
