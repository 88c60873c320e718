//! The event loop of a job. It is the only owner of the [`JobState`], and every way to stop a job goes through it.

#[cfg(test)]
mod tests;

use std::any::Any;
use std::panic::AssertUnwindSafe;
use std::pin::pin;
use std::time::Duration;

use futures_util::FutureExt;
use jiff::Timestamp;
use tokio::sync::mpsc::UnboundedReceiver;
use tokio::time::{Instant, Interval, MissedTickBehavior};
use tokio_util::sync::CancellationToken;

use super::event_sender::LoopMessage;
use crate::error::{Error, ErrorCode, Result};
use crate::job::{JobEvent, JobLimits, JobState, StopReason};

const TICK_INTERVAL: Duration = Duration::from_millis(50);

/// The loop's only I/O. No method may wait for another process.
pub trait JobStorage {
    fn append_event(&mut self, event: &JobEvent, at: Timestamp) -> Result<()>;
    /// Called at most once per tick, if the state has changed.
    fn publish_state(&mut self, state: &JobState);
    fn record_heartbeat(&self);
    fn is_cancel_requested(&self) -> bool;
    fn require_free_space(&self) -> Result<()>;
}

pub struct JobLoop<Storage> {
    state: JobState,
    storage: Storage,
    /// Cancelled once the state has a stop reason. The workers then kill their processes and return.
    cancellation: CancellationToken,
    ticker: Interval,
    has_unpublished_events: bool,
}

impl<Storage: JobStorage> JobLoop<Storage> {
    pub fn new(state: JobState, storage: Storage, cancellation: CancellationToken) -> Self {
        let mut ticker = tokio::time::interval(TICK_INTERVAL);
        ticker.set_missed_tick_behavior(MissedTickBehavior::Delay);
        Self { state, storage, cancellation, ticker, has_unpublished_events: false }
    }

    pub fn get_state(&self) -> &JobState {
        &self.state
    }

    pub fn into_parts(self) -> (JobState, Storage) {
        (self.state, self.storage)
    }

    /// Runs until `workflow` returns. A stop request never drops the workflow, so that it can record what its
    /// processes did before they were killed.
    pub async fn run_workflow(
        &mut self,
        workflow: impl Future<Output = Result<()>>,
        mut messages: UnboundedReceiver<LoopMessage>,
        limits: &JobLimits,
        cancel_signal: impl Future<Output = ()>,
    ) -> Result<()> {
        let started_at = Instant::now();
        let mut workflow = pin!(AssertUnwindSafe(workflow).catch_unwind());
        let mut cancel_signal = pin!(cancel_signal.fuse());
        let mut deadline = pin!(tokio::time::sleep(limits.time_budget).fuse());
        let result = loop {
            tokio::select! {
                biased;
                () = &mut cancel_signal => self.request_stop(StopReason::Cancelled),
                () = &mut deadline => {}
                _ = self.ticker.tick() => self.handle_tick(),
                Some(message) = messages.recv() => self.handle_message(message),
                result = &mut workflow => break result.unwrap_or_else(|panic| Err(describe_panic(&*panic))),
            }
            if let Some(reason) = self.state.check_limits(limits, started_at.elapsed()) {
                self.request_stop(reason);
            }
        };
        while let Ok(message) = messages.try_recv() {
            self.handle_message(message);
        }
        // A system shutdown can kill Kimi before this loop has seen its own signal.
        if result.is_err() {
            tokio::task::yield_now().await;
            if cancel_signal.now_or_never().is_some() || self.storage.is_cancel_requested() {
                self.request_stop(StopReason::Cancelled);
            }
        }
        result
    }

    /// Awaits `task` with the heartbeat running, so that `cancel` does not take the supervisor for hung.
    pub async fn run_with_heartbeat<T>(&mut self, task: impl Future<Output = T>) -> T {
        let mut task = pin!(task);
        loop {
            self.storage.record_heartbeat();
            tokio::select! {
                biased;
                output = &mut task => return output,
                _ = self.ticker.tick() => {}
            }
        }
    }

    /// The event is applied even if it cannot be logged, but a job without a log does not continue.
    pub fn record_event(&mut self, event: &JobEvent) {
        let now = Timestamp::now();
        let appended = self.storage.append_event(event, now);
        self.state.apply_event(event, now);
        self.has_unpublished_events = true;
        if let Err(error) = appended {
            let consequence = match self.state.get_document().is_running() {
                true => JobEvent::StopRequested(StopReason::Error(Error { code: ErrorCode::Interrupted, ..error })),
                false => JobEvent::WarningRaised(format!("This result could not be saved. {error}")),
            };
            self.state.apply_event(&consequence, now);
        }
        if self.state.get_stop_reason().is_some() {
            self.cancellation.cancel();
        }
    }

    fn handle_message(&mut self, message: LoopMessage) {
        match message {
            LoopMessage::Event(event) => self.record_event(&event),
            LoopMessage::Query(query) => query(&self.state),
        }
    }

    fn handle_tick(&mut self) {
        self.storage.record_heartbeat();
        if self.storage.is_cancel_requested() {
            self.request_stop(StopReason::Cancelled);
        }
        if let Err(error) = self.storage.require_free_space() {
            self.request_stop(StopReason::Error(error));
        }
        if std::mem::take(&mut self.has_unpublished_events) {
            self.storage.publish_state(&self.state);
        }
    }

    fn request_stop(&mut self, reason: StopReason) {
        if self.state.get_stop_reason().is_none() {
            self.record_event(&JobEvent::StopRequested(reason));
        }
    }
}

fn describe_panic(payload: &(dyn Any + Send)) -> Error {
    let message = payload.downcast_ref::<&str>().copied().or(payload.downcast_ref::<String>().map(String::as_str));
    Error::system(format!("The supervisor panicked: {}", message.unwrap_or("no message")))
}
