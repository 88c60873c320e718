//! Runs the attempts of `rescue --attempts` at once, each like a worktree job of its own.

use std::sync::Arc;

use futures_util::future::join_all;
use tokio::task::spawn_blocking;

use super::context_builder::{ContextBuilder, start_proxy_if_needed};
use super::event_sender::{EventSender, attribute_events};
use super::job_workspace::WorkspaceHandle;
use super::worker::{ErrorScope, Launcher, WorkerError, find_written_placeholders};
use super::workflows::run_attempt;
use crate::error::{Context, Error, ErrorCode, Result};
use crate::job::{JobEvent, JobState, LaunchSpec, Plan, PromptSpec, StopReason, WorkerId};

/// Succeeds if any attempt passes. Unless one is selected immediately, the best is selected when the job is finalized.
pub async fn run_attempts(
    builder: &ContextBuilder<'_>,
    launcher: &Launcher,
    plan: &Plan,
    spec: &PromptSpec,
    launch: &LaunchSpec,
) -> Result<()> {
    let builder = &ContextBuilder { cancellation: builder.cancellation.child_token(), ..builder.clone() };
    let run_and_select = async |worker_id| {
        let (launcher, plan) = (launcher.for_attempt(worker_id + 1), plan.extract_attempt(worker_id + 1));
        let run = run_in_own_worktree(builder, &launcher, Arc::new(plan), spec, launch, worker_id);
        let result = attribute_events(worker_id, run).await;
        if let Err(error) = &result
            && error.get_scope() == ErrorScope::Job
            && *error != WorkerError::Cancelled
        {
            builder.events.send_event(JobEvent::StopRequested(StopReason::Error(error.clone().into())));
        }
        let is_selectable =
            move |state: &JobState| state.get_document().details.attempts[worker_id].is_immediately_selectable();
        if builder.events.query_state(is_selectable).await && !builder.cancellation.is_cancelled() {
            builder.events.send_event(JobEvent::AttemptSelected(worker_id + 1));
            builder.cancellation.cancel();
        }
        result
    };
    let results = join_all((0..plan.workflow.get_attempts().len()).map(run_and_select)).await;
    if results.iter().any(Result::is_ok) {
        return Ok(());
    }
    Err(summarize_errors(results.into_iter().filter_map(Result::err).map(Error::from).collect()))
}

async fn run_in_own_worktree(
    builder: &ContextBuilder<'_>,
    launcher: &Launcher,
    plan: Arc<Plan>,
    spec: &PromptSpec,
    job_launch: &LaunchSpec,
    worker_id: WorkerId,
) -> Result<(), WorkerError> {
    let mut launch =
        LaunchSpec { workspace: plan.workspace.clone(), model_alias: plan.model.alias.clone(), ..job_launch.clone() };
    // With a proxy of its own, only this attempt's model is told of a refused host.
    let proxy_incidents = start_proxy_if_needed(&mut launch).await?;
    let (launch, workspace) = (Arc::new(launch), WorkspaceHandle::default());
    let result = match builder.build_context(launcher, &plan, &launch, &workspace, proxy_incidents).await {
        Ok(context) => run_attempt(&context, worker_id, spec, plan.get_resume_message()).await,
        Err(error) if error == WorkerError::Cancelled.into() => Err(WorkerError::Cancelled),
        Err(error) => Err(error.into()),
    };
    builder.events.send_event(JobEvent::WorkerFinished { worker_id, result: result.clone().map_err(Error::from) });
    // After an error here, finalizing the job tries again and reports the cause.
    let _ = record_changes(&builder.events, workspace, launch).await;
    result.map(drop)
}

/// The attempt's processes must be dead.
async fn record_changes(sender: &EventSender, workspace: WorkspaceHandle, launch: Arc<LaunchSpec>) -> Result<()> {
    let finish = move || {
        let mut events = Vec::new();
        if let Some(Ok(report)) = workspace.take().map(|workspace| workspace.finish(&mut events)) {
            events.extend(find_written_placeholders(&launch, &report));
            events.push(JobEvent::ChangesRecorded(Box::new(report)));
        }
        events
    };
    let events = spawn_blocking(finish).await.with_context("record an attempt's changes")?;
    events.into_iter().for_each(|event| sender.send_event(event));
    Ok(())
}

/// A spent budget matters most, because the attempts that it stopped may still pass.
fn summarize_errors(errors: Vec<Error>) -> Error {
    let get_rank = |error: &Error| (error.code != ErrorCode::Budget, error.code != ErrorCode::Verify);
    let error = errors.into_iter().min_by_key(get_rank).expect("a job has at least one attempt");
    Error { message: format!("No attempt passed. {}", error.message), ..error }
}
