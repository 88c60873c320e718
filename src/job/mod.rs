//! A job as data: its plan, its events, the state that they produce and the public JSON document. No I/O.

mod activity;
mod command_outcome;
mod document;
mod event;
mod grants;
mod kind;
mod launch;
mod phase;
mod plan;
mod state;
#[cfg(test)]
mod state_tests;
mod step;
#[cfg(test)]
pub mod test_data;
mod workspace_spec;

pub use self::activity::{JobActivity, WorkerActivity};
pub use self::command_outcome::CommandOutcome;
pub use self::document::{
    Attempt, AttemptStatus, ChildStatus, Job, JobSummary, MaskedSecrets, SwarmChild, Verification, shorten_id,
};
pub use self::event::{EventRecord, JobEvent, JobSnapshot, StopReason};
pub use self::grants::Grants;
pub use self::kind::JobKind;
pub use self::launch::{AgentMode, JobSubmission, LaunchSpec};
pub use self::phase::{JobOutcome, JobPhase, JobStatus, get_current_time};
pub use self::plan::{
    AttemptSpec, GoalSpec, JobLimits, ModelOptions, Plan, PromptSpec, ResumeSpec, SwarmSpec, WorkerId, WorkerOutput,
    WorkerProgress, Workflow,
};
pub use self::state::JobState;
pub use self::step::{Step, StepKind};
pub use self::workspace_spec::{Checkout, WorkspaceSpec};
