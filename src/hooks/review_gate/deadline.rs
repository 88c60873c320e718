//! Bounds a blocking operation by the gate's deadline.

use std::sync::mpsc;
use std::time::Instant;

/// Runs `operation` on a new thread, and returns `None` if it has not finished at `deadline`. The thread then runs
/// until the process exits.
pub fn run_with_deadline<T: Send + 'static>(
    deadline: Instant,
    operation: impl FnOnce() -> T + Send + 'static,
) -> Option<T> {
    let (sender, receiver) = mpsc::channel();
    std::thread::spawn(move || sender.send(operation()).is_ok());
    receiver.recv_timeout(deadline.saturating_duration_since(Instant::now())).ok()
}
