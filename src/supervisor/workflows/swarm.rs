//! `swarm`: one worker whose lead agent starts the children through Kimi's AgentSwarm tool.

use serde_json::json;

use super::fan_out::run_workers;
use super::verify::verify_answer;
use crate::error::{Error, ErrorCode, Result};
use crate::job::{ChildStatus, Job, PromptSpec, ResumeSpec, SwarmSpec};
use crate::supervisor::worker::{JobContext, Worker, WorkerError, WorkerPrompt, append_child_answers};
use crate::text::truncate_to_line;

/// Each attempt costs the lead's tokens.
const MAX_ATTEMPTS_WITHOUT_PROGRESS: u32 = 3;

pub async fn run_swarm(
    context: &JobContext<'_>,
    spec: &PromptSpec,
    swarm: &SwarmSpec,
    resume: Option<&ResumeSpec>,
) -> Result<()> {
    let message = resume.and_then(|resume| append_child_answers(resume.message.as_deref(), &resume.completed_children));
    run_workers(context, &[&spec.prompt], 1, async |worker| {
        let answer = worker.send_prompt(WorkerPrompt::Task { message: message.as_deref() }).await?;
        let answer = run_queued_items(context, worker, !swarm.items.is_empty(), answer).await?;
        verify_answer(context, worker, spec, answer).await
    })
    .await?;
    context.events.query_state(|state| require_completed_children(state.get_document())).await
}

/// Asks the lead to run the items that it skipped, once, and those that the provider refused, while that helps.
async fn run_queued_items(
    context: &JobContext<'_>,
    worker: &mut Worker<'_>,
    mut is_reminder_due: bool,
    mut answer: String,
) -> Result<String, WorkerError> {
    let (mut min_queued_count, mut attempt_count) = (usize::MAX, 0);
    loop {
        let queued_items = context.events.query_state(|state| list_queued_items(state.get_document())).await;
        attempt_count = if queued_items.len() < min_queued_count { 0 } else { attempt_count + 1 };
        min_queued_count = min_queued_count.min(queued_items.len());
        match worker.take_child_refusal() {
            _ if queued_items.is_empty() => return Ok(answer),
            Some(error) if attempt_count >= MAX_ATTEMPTS_WITHOUT_PROGRESS => return Err(WorkerError::Provider(error)),
            None if !std::mem::take(&mut is_reminder_due) => return Ok(answer),
            _ => {}
        }
        let prompt = format!(
            "No child has finished these items yet: {}\nRun them, then give the full merged answer.",
            json!(queued_items)
        );
        answer = worker.send_prompt(WorkerPrompt::FollowUp(&prompt)).await?;
    }
}

fn list_queued_items(job: &Job) -> Vec<String> {
    job.list_children(ChildStatus::Queued).map(|child| child.item.clone()).collect()
}

fn require_completed_children(job: &Job) -> Result<()> {
    let children = job.details.children.as_deref().unwrap_or_default();
    let unfinished = children.iter().filter(|child| child.status != ChildStatus::Completed);
    let unfinished_items: Vec<_> = unfinished.map(|child| child.item.as_str()).collect();
    let message = if list_queued_items(job).len() == children.len() {
        "No child ran, so this is not a swarm's answer.".to_owned()
    } else if unfinished_items.is_empty() {
        return Ok(());
    } else {
        let items = truncate_to_line(&unfinished_items.join(", "), 300);
        format!("{} of {} children did not finish: {items}", unfinished_items.len(), children.len())
    };
    Err(Error::new(ErrorCode::Blocked, message))
}
