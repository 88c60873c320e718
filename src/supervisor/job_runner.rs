//! One job from start to finish: store it, prepare its workspace, run its workflow and finalize it.

use std::sync::Arc;

use jiff::Timestamp;
use tokio::task::spawn_blocking;
use tokio_util::sync::CancellationToken;

use super::attempt_runner::run_attempts;
use super::context_builder::{ContextBuilder, start_proxy_if_needed};
use super::event_sender::EventSender;
use super::finalize::finalize_job;
use super::job_loop::JobLoop;
use super::job_recorder::JobRecorder;
use super::job_workspace::WorkspaceHandle;
use super::worker::{Launcher, SteeringInbox, find_written_placeholders};
use super::workflows::run_workflow;
use crate::error::Result;
use crate::job::{Job, JobEvent, JobState, JobSubmission, Workflow};
use crate::process;

/// Calls `report_job` when the job is stored, and again when it has finished. An error means that it was not stored.
pub async fn run_job(
    launcher: &Launcher,
    JobSubmission { plan, mut launch, warnings }: JobSubmission,
    cancel_signal: impl Future<Output = ()>,
    report_job: impl Fn(&Job),
) -> Result<()> {
    let proxy_incidents = start_proxy_if_needed(&mut launch).await?;
    let (plan, launch, job_id) = (Arc::new(plan), Arc::new(launch), launcher.paths.job_id);
    let state = JobState::new(job_id, &plan, launch.sandbox_level, warnings, Timestamp::now());
    let recorder = JobRecorder::create(&launch, &plan, &state)?;
    let (job_directory, cancellation) = (recorder.get_directory().clone(), CancellationToken::new());
    let initial_event = JobEvent::SnapshotSaved(Box::new(state.get_snapshot().clone()));
    let mut job_loop = JobLoop::new(state, recorder, cancellation.clone());
    job_loop.record_event(&initial_event);
    report_job(job_loop.get_state().get_document());
    tracing::info!(%job_id, kind = %plan.kind, sandbox = %launch.sandbox_level, "job started");

    let (events, messages) = EventSender::create_channel();
    let (workspace, steering) = (WorkspaceHandle::default(), SteeringInbox::default());
    let workflow = async {
        launcher.exclude_writable_directories(&launch);
        if !plan.needs_model() {
            return Ok(());
        }
        let builder = ContextBuilder { job_directory: &job_directory, steering: &steering, events, cancellation };
        if let Workflow::Attempts(spec, _) = &plan.workflow {
            return run_attempts(&builder, launcher, &plan, spec, &launch).await;
        }
        if plan.list_resumed_sessions().next().is_none() {
            launcher.prestart_kimi(&launch);
        }
        run_workflow(&builder.build_context(launcher, &plan, &launch, &workspace, proxy_incidents).await?, &plan).await
    };
    let result = job_loop.run_workflow(workflow, messages, &plan.limits, cancel_signal).await;
    steering.list_undelivered().iter().for_each(|warning| job_loop.record_event(warning));
    job_loop.run_with_heartbeat(launcher.discard_prestarted()).await;

    let state = job_loop.get_state().clone();
    let finalization = spawn_blocking(move || {
        finalize_job(&launch.directories, &job_directory, Ok(&plan), state, result, |events| {
            let workspace = workspace.take();
            // Only now is no other thread waiting for a child.
            let surviving_pids = process::reap_all_children();
            let report = workspace.map(|workspace| workspace.finish(events)).transpose();
            events.extend(report.iter().flatten().flat_map(|report| find_written_placeholders(&launch, report)));
            (surviving_pids, report)
        })
    });
    // After a panic here, the next command finalizes the job.
    let Ok(final_events) = job_loop.run_with_heartbeat(finalization).await else { return Ok(()) };
    final_events.iter().for_each(|event| job_loop.record_event(event));

    let (state, recorder) = job_loop.into_parts();
    tracing::info!(status = %state.get_document().summary.phase.get_status(), "job ended");
    let cleanup = recorder.close(&state).await;
    report_job(state.get_document());
    let _ = cleanup.await;
    Ok(())
}
