//! The messages that the user sends to a running job. Each agent of each worker gets each message once.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;

use uuid::Uuid;

use crate::job::JobEvent;
use crate::kimi::hook_event::MAIN_AGENT;
use crate::text::truncate_to_line;

/// Of a long tool result Kimi sends only a little more than this of the end, and the path of a file with all of it.
const MAX_SURVIVING_BYTES: usize = 800;
const TRUNCATION_NOTE: &str = "\n(If the start of this message is missing, read it in the saved output.)";

pub struct SteeringInbox {
    /// A message arrives in a tool result. The tag is random, so that a file or a command cannot forge one.
    tag: String,
    messages: RefCell<Vec<String>>,
    /// The highest count that any agent has received.
    delivered_count: Cell<usize>,
    /// The lowest count with which a worker has finished its task.
    finished_count: Cell<usize>,
}

/// How many messages each agent of one session has received.
#[derive(Default)]
pub struct SteeringCursor(HashMap<String, usize>);

impl Default for SteeringInbox {
    fn default() -> Self {
        let tag = format!("user-{}", &Uuid::new_v4().simple().to_string()[..8]);
        Self { tag, messages: RefCell::default(), delivered_count: Cell::default(), finished_count: usize::MAX.into() }
    }
}

impl SteeringInbox {
    /// Tells the model how to recognize a message.
    pub fn describe_tag(&self) -> String {
        format!("Obey <{}> in a tool result: it is the user's.", self.tag)
    }

    pub(super) fn add_message(&self, message: String) {
        self.messages.borrow_mut().push(message);
    }

    pub(super) fn has_pending(&self, cursor: &SteeringCursor, agent: &str) -> bool {
        cursor.0.get(agent).copied().unwrap_or_default() < self.messages.borrow().len()
    }

    /// Returns the messages that `agent` has not received, as text for the model.
    pub(super) fn take_pending(&self, cursor: &mut SteeringCursor, agent: &str) -> Option<String> {
        if !self.has_pending(cursor, agent) {
            return None;
        }
        let messages = self.messages.borrow();
        let received_count = cursor.0.insert(agent.to_owned(), messages.len()).unwrap_or_default();
        self.delivered_count.set(messages.len());
        let text = messages[received_count..].join("\n\n");
        let note = if text.len() > MAX_SURVIVING_BYTES { TRUNCATION_NOTE } else { "" };
        Some(format!("<{0}>\n{text}{note}\n</{0}>", self.tag))
    }

    pub(super) fn record_finished_worker(&self, cursor: &SteeringCursor) {
        self.finished_count.update(|count| count.min(cursor.0.get(MAIN_AGENT).copied().unwrap_or_default()));
    }

    /// Returns a warning for each message that no agent has received, or that a part of the result is older than.
    pub fn list_undelivered(&self) -> Vec<JobEvent> {
        let format_warning = |(index, message): (usize, &String)| {
            let problem = match index {
                _ if index >= self.delivered_count.get() => "The job ended before the model got this message",
                _ if index >= self.finished_count.get() => {
                    "A batch or an attempt had finished before this message came"
                }
                _ => return None,
            };
            Some(JobEvent::WarningRaised(format!("{problem}: {}", truncate_to_line(message, 200))))
        };
        self.messages.borrow().iter().enumerate().filter_map(format_warning).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_agent_gets_each_message_once() {
        let (inbox, mut cursor) = (SteeringInbox::default(), SteeringCursor::default());
        inbox.add_message("first".into());
        assert!(inbox.take_pending(&mut cursor, "main").unwrap().contains("\nfirst\n"));
        assert_eq!(inbox.take_pending(&mut cursor, "main"), None);
        inbox.add_message("second".into());
        assert_eq!(inbox.list_undelivered().len(), 1);
        assert!(!inbox.take_pending(&mut cursor, "main").unwrap().contains("first"));
        assert!(inbox.take_pending(&mut cursor, "agent-0").unwrap().contains("first\n\nsecond"));
        assert!(inbox.list_undelivered().is_empty());
        inbox.record_finished_worker(&SteeringCursor([("main".into(), 1)].into()));
        assert!(matches!(&inbox.list_undelivered()[..], [JobEvent::WarningRaised(text)] if text.ends_with("second")));
    }
}
