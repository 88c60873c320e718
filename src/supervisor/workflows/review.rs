//! `review` and `challenge`: one worker for each batch, then one for each finding to recheck. The result is merged when
//! the job is finalized, so that a review that stops early still reports the batches that finished.

use std::path::Path;
use std::sync::Arc;

use tokio::task::spawn_blocking;

use super::fan_out::{run_workers, run_workers_from};
use crate::error::{Context, Error, ErrorCode, Result};
use crate::job::{JobEvent, Plan, WorkerOutput, WorkerProgress};
use crate::review::{BatchAnswer, FINDINGS_PROMPT, RETRY_PROMPT, Review, ReviewSpec, parse_answer};
use crate::supervisor::worker::{JobContext, Worker, WorkerError, WorkerPrompt};
use crate::text::format_count;

/// Bounds the cost of an answer with very many findings.
const MAX_RECHECK_COUNT: usize = 20;

pub async fn run_review(context: &JobContext<'_>, plan: &Plan, spec: &ReviewSpec) -> Result<()> {
    let batch_prompts = plan.workflow.list_prompts();
    run_workers(context, &batch_prompts, plan.limits.get_max_concurrency(), async |worker| {
        if batch_prompts.len() > 1 {
            let progress = format!("Reviewing batch {} of {}", worker.id + 1, batch_prompts.len());
            context.events.send_event(JobEvent::ProgressReported(progress));
        }
        request_answer(worker, plan.get_resume_message()).await.map(WorkerOutput::ReviewBatch)
    })
    .await?;
    recheck_findings(context, plan, Arc::new(spec.clone())).await
}

/// Builds the review from the outputs that `workers` have so far.
pub fn merge_outputs(spec: &ReviewSpec, workspace: &Path, workers: &[WorkerProgress]) -> Review {
    let (mut answers, mut rechecks) = (vec![None; workers.len()], Vec::new());
    for (worker, answer) in workers.iter().zip(&mut answers) {
        match worker.output.clone() {
            Some(WorkerOutput::ReviewBatch(output)) => *answer = Some(output),
            Some(WorkerOutput::Recheck(output)) => rechecks.push(output),
            _ => {}
        }
    }
    spec.merge_answers(workspace, &answers, &rechecks)
}

/// A recheck that fails leaves its finding in place, and does not fail the job unless it stops the job.
async fn recheck_findings(context: &JobContext<'_>, plan: &Plan, spec: Arc<ReviewSpec>) -> Result<()> {
    let workers = context.events.query_state(|state| state.get_snapshot().workers.clone()).await;
    // Unused ids give each recheck a new session, in a resumed job too.
    let first_worker_id = workers.len();
    let list_tasks = {
        let (spec, root, fail_on) = (spec.clone(), plan.workspace.root.clone(), plan.fail_on);
        move || spec.list_recheck_tasks(&merge_outputs(&spec, &root, &workers), fail_on)
    };
    let mut tasks = spawn_blocking(list_tasks).await.with_context("select the findings to recheck")?;
    if tasks.is_empty() {
        return Ok(());
    }
    if tasks.len() > MAX_RECHECK_COUNT {
        let warning = format!("Only {MAX_RECHECK_COUNT} of {} findings were rechecked; the others stay.", tasks.len());
        context.events.send_event(JobEvent::WarningRaised(warning));
        tasks.truncate(MAX_RECHECK_COUNT);
    }
    context.events.send_event(JobEvent::RechecksStarted);
    context
        .events
        .send_event(JobEvent::ProgressReported(format!("Rechecking {}", format_count(tasks.len(), "finding"))));
    let prompts: Vec<_> = tasks.iter().map(|task| task.prompt.as_str()).collect();
    let result =
        run_workers_from(context, first_worker_id, &prompts, plan.limits.get_max_concurrency(), async |worker| {
            let reply = worker.send_prompt(WorkerPrompt::Task { message: None }).await?;
            let (spec, root, task) =
                (spec.clone(), plan.workspace.root.clone(), tasks[worker.id - first_worker_id].clone());
            let answer = spawn_blocking(move || spec.evaluate_recheck(&root, &task, &reply)).await;
            Ok(WorkerOutput::Recheck(answer.with_context("validate a recheck")?))
        })
        .await;
    if let Err(error) = result
        && context.events.query_state(|state| state.get_stop_reason().is_none()).await
    {
        context.events.send_event(JobEvent::WarningRaised(format!("A recheck failed, so its finding stays. {error}")));
    }
    Ok(())
}

/// Asks once more after a reply without a review, and once more after a rejection without findings.
async fn request_answer(worker: &mut Worker<'_>, message: Option<&str>) -> Result<BatchAnswer, WorkerError> {
    let create_error = |problem: &str| {
        let text = format!("The model {problem}, even when asked again. Its text is kept as the answer.");
        let error = Error::new(ErrorCode::BadAnswer, text);
        let hint = "For an answer in prose, run: kimi-companion ask --resume ID QUESTION";
        WorkerError::InvalidAnswer(if message.is_some() { error.with_hint(hint) } else { error })
    };
    let answer = match parse_answer(&worker.send_prompt(WorkerPrompt::Task { message }).await?) {
        Some(answer) => answer,
        None => parse_answer(&worker.send_prompt(WorkerPrompt::FollowUp(RETRY_PROMPT)).await?)
            .ok_or_else(|| create_error("gave no findings in JSON"))?,
    };
    if !answer.lacks_findings() {
        return Ok(answer);
    }
    let reply = worker.send_prompt(WorkerPrompt::FollowUp(FINDINGS_PROMPT)).await?;
    answer.add_findings(&reply).ok_or_else(|| create_error("said that the change needs attention but gave no finding"))
}
