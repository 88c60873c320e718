//! What the live view shows besides the job document: the last steps, and each worker's progress.

use std::collections::{BTreeMap, VecDeque};

use super::event::{EventRecord, JobEvent};
use super::plan::WorkerId;
use super::step::Step;
use crate::kimi::token_usage::TokenUsage;

const MAX_RECENT_STEPS: usize = 5;

#[derive(Default)]
pub struct JobActivity {
    /// Oldest first.
    pub recent_steps: VecDeque<Step>,
    /// A worker that is still queued has no entry.
    pub workers: BTreeMap<WorkerId, WorkerActivity>,
}

#[derive(Clone, Default)]
pub struct WorkerActivity {
    pub status: WorkerStatus,
    pub usage: TokenUsage,
    pub last_step: String,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum WorkerStatus {
    Running,
    Waiting,
    Failed,
    #[default]
    Queued,
    Completed,
}

impl JobActivity {
    pub fn record_event(&mut self, record: &EventRecord) {
        match &record.event {
            JobEvent::SnapshotSaved(snapshot) => {
                for (worker_id, _) in snapshot.workers.iter().enumerate().filter(|(_, it)| it.output.is_some()) {
                    self.workers.entry(worker_id).or_default().status = WorkerStatus::Completed;
                }
            }
            JobEvent::FromWorker { worker_id, event } => {
                self.workers.entry(*worker_id).or_default().record_event(event)
            }
            event @ JobEvent::WorkerFinished { worker_id, .. } => {
                self.workers.entry(*worker_id).or_default().record_event(event);
            }
            _ => {}
        }
        self.recent_steps.extend(Step::from_record(record.clone()));
        self.recent_steps.drain(..self.recent_steps.len().saturating_sub(MAX_RECENT_STEPS));
    }
}

impl WorkerActivity {
    fn record_event(&mut self, event: &JobEvent) {
        match event {
            JobEvent::TokensUsed(usage) | JobEvent::ModelTokensUsed { usage, .. } => self.usage += *usage,
            JobEvent::ToolAllowed { description: text, .. } | JobEvent::ProgressReported(text) => {
                (self.status, self.last_step) = (WorkerStatus::Running, text.clone());
            }
            JobEvent::WaitChanged { reason: Some(_), .. } => self.status = WorkerStatus::Waiting,
            JobEvent::WaitChanged { .. } | JobEvent::SessionStarted { .. } => self.status = WorkerStatus::Running,
            JobEvent::WorkerFinished { result: Ok(_), .. } => {
                (self.status, self.last_step) = (WorkerStatus::Completed, String::new());
            }
            JobEvent::WorkerFinished { result: Err(error), .. } => {
                (self.status, self.last_step) = (WorkerStatus::Failed, error.message.clone());
            }
            _ => {}
        }
    }
}
