//! Runs a workflow's workers. Skipping those that the state shows as finished is what resumes every workflow.

use std::cell::Cell;
use std::ops::Range;

use futures_util::{StreamExt, stream};

use crate::error::{Error, Result};
use crate::job::{JobEvent, StopReason, WorkerId, WorkerOutput, WorkerProgress};
use crate::supervisor::event_sender::{EventSender, attribute_events};
use crate::supervisor::worker::{ErrorScope, JobContext, Worker, WorkerError};

/// Runs `run_worker` on a worker for each of `tasks`. Returns the error that matters most, if any worker failed.
pub async fn run_workers(
    context: &JobContext<'_>,
    tasks: &[&str],
    max_concurrency: usize,
    run_worker: impl AsyncFn(&mut Worker) -> Result<WorkerOutput, WorkerError>,
) -> Result<()> {
    run_workers_from(context, 0, tasks, max_concurrency, run_worker).await
}

/// Like [`run_workers`], with worker ids that start at `first_id`.
pub async fn run_workers_from(
    context: &JobContext<'_>,
    first_id: WorkerId,
    tasks: &[&str],
    max_concurrency: usize,
    run_worker: impl AsyncFn(&mut Worker) -> Result<WorkerOutput, WorkerError>,
) -> Result<()> {
    let worker_ids = first_id..first_id + tasks.len();
    schedule_workers(&context.events, worker_ids, max_concurrency, async |worker_id, session_id| {
        let mut worker = Worker::new(context, worker_id, tasks[worker_id - first_id], session_id);
        let run = run_worker(&mut worker);
        let result = if first_id + tasks.len() > 1 { attribute_events(worker_id, run).await } else { run.await };
        worker.finish(result).await
    })
    .await
}

async fn schedule_workers(
    events: &EventSender,
    worker_ids: Range<WorkerId>,
    max_concurrency: usize,
    run_worker: impl AsyncFn(WorkerId, Option<String>) -> Result<WorkerOutput, WorkerError>,
) -> Result<()> {
    let is_queue_closed = Cell::new(false);
    let run_if_unfinished = async |worker_id| {
        let WorkerProgress { session_id, output, .. } =
            events.query_state(move |state| state.get_worker(worker_id)).await;
        if output.is_some() || is_queue_closed.get() {
            return None;
        }
        let result = run_worker(worker_id, session_id).await;
        let error = result.as_ref().err().cloned();
        events.send_event(JobEvent::WorkerFinished { worker_id, result: result.map_err(Error::from) });
        let error = error?;
        is_queue_closed.update(|is_closed| is_closed || error.get_scope() > ErrorScope::Worker);
        if error.get_scope() == ErrorScope::Job {
            events.send_event(JobEvent::StopRequested(StopReason::Error(error.clone().into())));
        }
        Some(error)
    };
    let errors: Vec<_> =
        stream::iter(worker_ids).map(run_if_unfinished).buffer_unordered(max_concurrency).collect().await;
    // Among equals the first one wins. An invalid answer ranks last, because the others make the job resumable.
    let get_rank = |error: &WorkerError| (error.get_scope(), !matches!(error, WorkerError::InvalidAnswer(_)));
    errors.into_iter().flatten().rev().max_by_key(get_rank).map_or(Ok(()), |error| Err(error.into()))
}

#[cfg(test)]
mod tests {
    use std::cell::RefCell;
    use std::time::Duration;

    use jiff::Timestamp;

    use super::*;
    use crate::error::ErrorCode;
    use crate::job::JobState;
    use crate::job::test_data::{create_plan, create_state};
    use crate::supervisor::event_sender::LoopMessage;

    /// Runs five workers, two at a time; worker N takes N + 1 seconds. Returns the ids of those that started.
    async fn run_schedule(
        state: &mut JobState,
        errors: &[(WorkerId, WorkerError)],
    ) -> (Vec<WorkerId>, Option<ErrorCode>) {
        let (events, mut messages) = EventSender::create_channel();
        let started_ids = RefCell::new(Vec::new());
        let run_worker = async |worker_id, _| {
            started_ids.borrow_mut().push(worker_id);
            tokio::time::sleep(Duration::from_secs(worker_id as u64 + 1)).await;
            let error = errors.iter().find(|(id, _)| *id == worker_id);
            error.map_or(Ok(WorkerOutput::Answer("Done.".into())), |(_, error)| Err(error.clone()))
        };
        let schedule = async { schedule_workers(&{ events }, 0..5, 2, run_worker).await };
        let apply_messages = async {
            while let Some(message) = messages.recv().await {
                match message {
                    LoopMessage::Event(event) => state.apply_event(&event, Timestamp::now()),
                    LoopMessage::Query(query) => query(state),
                }
            }
        };
        let (result, ()) = tokio::join!(schedule, apply_messages);
        (started_ids.take(), result.err().map(|error| error.code))
    }

    #[tokio::test(start_paused = true)]
    async fn one_workers_error_spares_the_others_and_a_second_run_repeats_only_the_failed() {
        let mut state = create_state(&create_plan());
        let invalid_answer = WorkerError::InvalidAnswer(Error::new(ErrorCode::BadAnswer, "invalid"));
        let errors = [(0, invalid_answer), (1, WorkerError::Truncated), (3, WorkerError::RepeatedCall)];
        assert_eq!(run_schedule(&mut state, &errors).await, (vec![0, 1, 2, 3, 4], Some(ErrorCode::Truncated)));
        assert_eq!(run_schedule(&mut state, &[]).await, (vec![0, 1, 3], None));
    }

    #[tokio::test(start_paused = true)]
    async fn a_provider_error_closes_the_queue_and_a_violation_also_stops_the_job() {
        let quota = WorkerError::Provider(Error::new(ErrorCode::Quota, "spent"));
        for (error, code) in [(quota, ErrorCode::Quota), (WorkerError::from_violation("Bad."), ErrorCode::Enforcement)]
        {
            let mut state = create_state(&create_plan());
            assert_eq!(run_schedule(&mut state, &[(0, error)]).await, (vec![0, 1], Some(code)));
            assert!(state.get_worker(1).output.is_some());
            assert_eq!(state.get_stop_reason().is_some(), code == ErrorCode::Enforcement);
        }
    }
}
