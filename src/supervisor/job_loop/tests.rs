//! These tests start no process and use tokio's paused clock.

use std::cell::Cell;
use std::future::pending;
use std::time::Duration;

use jiff::Timestamp;
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;

use super::{JobLoop, JobStorage};
use crate::error::{Error, ErrorCode, Result};
use crate::job::test_data::{TIME_BUDGET, create_plan, create_state};
use crate::job::{JobEvent, JobOutcome, JobState};
use crate::supervisor::event_sender::EventSender;

#[derive(Default)]
struct MemoryStorage {
    events: Vec<JobEvent>,
    is_full: bool,
    published_answers: Vec<String>,
    heartbeat_count: Cell<u32>,
    cancel_time: Option<Instant>,
}

impl JobStorage for MemoryStorage {
    fn append_event(&mut self, event: &JobEvent, _: Timestamp) -> Result<()> {
        if self.is_full {
            return Err(Error::system("No space left on device"));
        }
        self.events.push(event.clone());
        Ok(())
    }

    fn publish_state(&mut self, state: &JobState) {
        self.published_answers.push(state.get_document().details.answer.clone());
    }

    fn record_heartbeat(&self) {
        self.heartbeat_count.update(|count| count + 1);
    }

    fn require_free_space(&self) -> Result<()> {
        Ok(())
    }

    fn is_cancel_requested(&self) -> bool {
        self.cancel_time.is_some_and(|time| Instant::now() >= time)
    }
}

struct LoopResult {
    outcome: JobOutcome,
    answer: String,
    storage: MemoryStorage,
    elapsed: Duration,
}

impl LoopResult {
    fn get_error(&self) -> &Error {
        let JobOutcome::Error(error) = &self.outcome else { panic!("expected an error, found {:?}", self.outcome) };
        error
    }
}

async fn run_loop(
    storage: MemoryStorage,
    cancel_signal: impl Future<Output = ()>,
    workflow: impl AsyncFnOnce(EventSender, CancellationToken) -> Result<()>,
) -> LoopResult {
    let (plan, cancellation, started_at) = (create_plan(), CancellationToken::new(), Instant::now());
    let (events, messages) = EventSender::create_channel();
    let mut job_loop = JobLoop::new(create_state(&plan), storage, cancellation.clone());
    let result = job_loop.run_workflow(workflow(events, cancellation), messages, &plan.limits, cancel_signal).await;
    let (state, storage) = job_loop.into_parts();
    let outcome = state.resolve_outcome(result);
    LoopResult { outcome, answer: state.into_document().details.answer, storage, elapsed: started_at.elapsed() }
}

/// Like a worker, it still has output to report after it is told to stop.
async fn run_until_cancelled(events: EventSender, cancellation: CancellationToken) -> Result<()> {
    events.send_event(JobEvent::TextReceived("Before.".into()));
    cancellation.cancelled().await;
    events.send_event(JobEvent::TextReceived("After.".into()));
    Err(Error::system("The process was killed."))
}

#[tokio::test(start_paused = true)]
async fn a_query_sees_earlier_events_and_the_state_is_published_only_when_it_changes() {
    let result = run_loop(MemoryStorage::default(), pending(), async |events, _| {
        events.send_event(JobEvent::TextReceived("One.".into()));
        assert_eq!(events.query_state(|state| state.get_document().details.answer.clone()).await, "One.");
        sleep(Duration::from_secs(1)).await;
        events.send_event(JobEvent::TextReceived("Two.".into()));
        Ok(())
    })
    .await;
    assert_eq!((result.outcome, result.answer.as_str()), (JobOutcome::Completed, "One.\n\nTwo."));
    assert_eq!((result.storage.events.len(), result.storage.published_answers), (2, vec!["One.".to_owned()]));
    assert!(result.storage.heartbeat_count.get() >= 20);
}

#[tokio::test(start_paused = true)]
async fn the_budget_stops_the_job_on_time_and_keeps_its_last_events() {
    let result = run_loop(MemoryStorage::default(), pending(), run_until_cancelled).await;
    assert_eq!((result.get_error().code, result.elapsed), (ErrorCode::Budget, TIME_BUDGET));
    assert_eq!(result.answer, "Before.\n\nAfter.");
    assert!(matches!(result.storage.events[1], JobEvent::StopRequested(_)) && result.storage.events.len() == 3);
}

#[tokio::test(start_paused = true)]
async fn a_signal_or_a_cancel_request_cancels_the_job() {
    let delay = Duration::from_secs(3);
    let signalled = run_loop(MemoryStorage::default(), sleep(delay), run_until_cancelled).await;
    let storage = MemoryStorage { cancel_time: Some(Instant::now() + delay), ..MemoryStorage::default() };
    let requested = run_loop(storage, pending(), run_until_cancelled).await;
    for result in [signalled, requested] {
        assert_eq!((result.outcome, result.elapsed), (JobOutcome::Cancelled, delay));
    }
}

#[tokio::test(start_paused = true)]
async fn a_cancel_request_between_two_ticks_explains_an_error_but_does_not_undo_a_completion() {
    for (workflow_result, expected) in
        [(Err(Error::system("killed")), JobOutcome::Cancelled), (Ok(()), JobOutcome::Completed)]
    {
        let cancel_time = Some(Instant::now() + Duration::from_millis(10));
        let result = run_loop(MemoryStorage { cancel_time, ..MemoryStorage::default() }, pending(), async |_, _| {
            sleep(Duration::from_millis(20)).await;
            workflow_result
        });
        assert_eq!(result.await.outcome, expected);
    }
}

#[tokio::test(start_paused = true)]
async fn a_log_that_cannot_be_written_interrupts_the_job_and_keeps_its_text() {
    let storage = MemoryStorage { is_full: true, ..MemoryStorage::default() };
    let result = run_loop(storage, pending(), run_until_cancelled).await;
    assert_eq!(*result.get_error(), Error::new(ErrorCode::Interrupted, "No space left on device"));
    assert_eq!((result.answer.as_str(), result.elapsed), ("Before.\n\nAfter.", Duration::ZERO));
}

#[tokio::test(start_paused = true)]
async fn a_panic_in_the_workflow_fails_the_job_with_its_message() {
    let index = 7;
    let result = run_loop(MemoryStorage::default(), pending(), async |_, _| panic!("index {index} is invalid")).await;
    assert_eq!(*result.get_error(), Error::system("The supervisor panicked: index 7 is invalid"));
}
