//! The channel from workflows and workers to the job loop.

use tokio::sync::{mpsc, oneshot};

use crate::job::{JobEvent, JobState, WorkerId};

tokio::task_local! {
    static CURRENT_WORKER_ID: WorkerId;
}

/// Attributes every event that `future` sends to one of several workers, whichever sender it uses.
pub async fn attribute_events<T>(worker_id: WorkerId, future: impl Future<Output = T>) -> T {
    CURRENT_WORKER_ID.scope(worker_id, future).await
}

pub enum LoopMessage {
    Event(JobEvent),
    Query(Box<dyn FnOnce(&JobState)>),
}

#[derive(Clone)]
pub struct EventSender(mpsc::UnboundedSender<LoopMessage>);

impl EventSender {
    pub fn create_channel() -> (Self, mpsc::UnboundedReceiver<LoopMessage>) {
        let (sender, receiver) = mpsc::unbounded_channel();
        (Self(sender), receiver)
    }

    pub fn send_event(&self, event: JobEvent) {
        let event = match CURRENT_WORKER_ID.try_get() {
            Ok(worker_id) => JobEvent::FromWorker { worker_id, event: Box::new(event) },
            Err(_) => event,
        };
        // The receiver outlives the workflow.
        let _ = self.0.send(LoopMessage::Event(event));
    }

    /// Reads from the state after every event that was sent before this call.
    pub async fn query_state<T: 'static>(&self, query: impl FnOnce(&JobState) -> T + 'static) -> T {
        let (sender, result) = oneshot::channel();
        let _ = self.0.send(LoopMessage::Query(Box::new(move |state| drop(sender.send(query(state))))));
        result.await.expect("the job loop runs for as long as the workflow")
    }
}
