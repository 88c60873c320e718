//! The thread that saves files before the calls that write them, and records the results.

use std::collections::{BTreeSet, HashMap};
use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender};
use std::time::{Duration, Instant};

use nix::errno::Errno;
use parking_lot::Mutex;

use crate::sandbox::linux::listener::{InterceptedCall, RunningCall, TargetThread};
use crate::workspace::{ChangeTracker, WriteOperation, WriteRecorder, WriterState};

const POLL_INTERVAL: Duration = Duration::from_millis(10);
/// The kernel closes a listener before it closes the files of its last process.
const EXIT_DELAY: Duration = Duration::from_millis(100);
const MAX_DENIAL_COUNT: usize = 5;

pub enum RecorderMessage {
    Write {
        call: InterceptedCall,
        operation: WriteOperation,
        agent: Option<String>,
    },
    Refused(String),
    ListenerOpened,
    ListenerClosed,
    /// The response is the reasons for the denials since the last flush.
    Flush(Sender<Vec<String>>),
    Stop,
}

pub fn run_recorder(mut recorder: WriteRecorder, tracker: &Mutex<ChangeTracker>, messages: &Receiver<RecorderMessage>) {
    // A thread's next call proves that its previous one has returned.
    let mut running_calls: HashMap<TargetThread, (u64, RunningCall)> = HashMap::new();
    let (mut denial_reasons, mut listener_count, mut next_poll_time) = (BTreeSet::new(), 0_usize, Instant::now());
    let mut last_exit_time = Instant::now();
    for call_id in 0.. {
        let timeout = next_poll_time.saturating_duration_since(Instant::now());
        let message = messages.recv_timeout(if recorder.has_pending_writes() { timeout } else { Duration::MAX });
        let (mut state, mut flush_response, mut denial_reason) = (WriterState::Active, None, None);
        match message {
            Ok(RecorderMessage::Write { call, operation, agent }) if call.is_valid() => {
                match recorder.start_write(&mut tracker.lock(), &operation, call_id, agent.as_deref()) {
                    Ok(()) => {
                        running_calls.insert(call.get_thread(), (call_id, call.track_completion()));
                        call.allow();
                    }
                    Err(error) => {
                        denial_reason = Some(error.message);
                        call.deny(Errno::EPERM);
                    }
                }
            }
            Ok(RecorderMessage::Write { .. }) | Err(RecvTimeoutError::Timeout) => {}
            Ok(RecorderMessage::Refused(reason)) => denial_reason = Some(reason),
            Ok(RecorderMessage::ListenerOpened) => listener_count += 1,
            Ok(RecorderMessage::ListenerClosed) => {
                (listener_count, last_exit_time) = (listener_count - 1, Instant::now())
            }
            Ok(RecorderMessage::Flush(response)) => (state, flush_response) = (WriterState::Idle, Some(response)),
            Ok(RecorderMessage::Stop) | Err(RecvTimeoutError::Disconnected) => break,
        }
        denial_reasons.extend(denial_reason.filter(|_| denial_reasons.len() < MAX_DENIAL_COUNT));
        if state == WriterState::Idle || Instant::now() >= next_poll_time {
            let start_time = Instant::now();
            running_calls.retain(|_, (_, call)| !call.has_returned());
            let running_call_ids = running_calls.values().map(|(id, _)| *id).collect();
            let state =
                if listener_count == 0 && last_exit_time.elapsed() >= EXIT_DELAY { WriterState::Exited } else { state };
            recorder.end_writes(&mut tracker.lock(), &running_call_ids, state);
            // With many pending writes, polling must leave time for the calls that are waiting.
            next_poll_time = Instant::now() + POLL_INTERVAL.max(start_time.elapsed().min(10 * POLL_INTERVAL));
        }
        if let Some(response) = flush_response {
            let _ = response.send(std::mem::take(&mut denial_reasons).into_iter().collect());
        }
    }
    recorder.end_writes(&mut tracker.lock(), &Default::default(), WriterState::Exited);
}
