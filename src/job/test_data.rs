//! Plans and states for unit tests.

use std::time::Duration;

use jiff::Timestamp;
use uuid::Uuid;

use super::grants::Grants;
use super::kind::JobKind;
use super::plan::{JobLimits, ModelOptions, Plan, PromptSpec, Workflow};
use super::state::JobState;
use super::workspace_spec::{Checkout, WorkspaceSpec};
use crate::sandbox::SandboxLevel;

pub const TIME_BUDGET: Duration = Duration::from_mins(10);

pub fn create_prompt_spec() -> PromptSpec {
    PromptSpec { prompt: "The task.".into(), verify_command: None }
}

pub fn create_plan() -> Plan {
    Plan {
        images: Vec::new(),
        kind: JobKind::Ask,
        title: "The task.".into(),
        workflow: Workflow::Prompt(create_prompt_spec()),
        workspace: WorkspaceSpec { root: "/project".into(), subdirectory: "".into(), checkout: Checkout::ReadOnly },
        model: ModelOptions::default(),
        grants: Grants::default(),
        limits: JobLimits {
            time_budget: TIME_BUDGET,
            token_budget: None,
            max_concurrency: None,
            is_background: false,
            stall_timeout: None,
            retention_period: Duration::from_hours(24),
        },
        agent_name: "agent".into(),
        tools: Vec::new(),
        answer_schema: None,
        resume: None,
        fail_on: None,
        host_session: None,
    }
}

pub fn create_state(plan: &Plan) -> JobState {
    JobState::new(Uuid::new_v4(), plan, SandboxLevel::Namespaces, Vec::new(), Timestamp::now())
}
