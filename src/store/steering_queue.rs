//! The messages that `steer` has sent to a job and its supervisor has not yet taken.
//!
//! Each is a file. Only one process can remove a file, so a message is either taken or withdrawn, and never both.

use std::fs;
use std::path::PathBuf;

use jiff::Timestamp;
use uuid::Uuid;

use crate::error::Result;
use crate::fs::{create_private_directory, write_atomically_unsynced};

const EXTENSION: &str = "message";

pub struct SteeringQueue(pub(super) PathBuf);

pub struct QueuedMessage(PathBuf);

impl SteeringQueue {
    pub fn push_message(&self, text: &str) -> Result<QueuedMessage> {
        create_private_directory(&self.0)?;
        let name = format!("{:020}-{}.{EXTENSION}", Timestamp::now().as_nanosecond(), Uuid::new_v4().simple());
        let path = self.0.join(name);
        write_atomically_unsynced(&path, text.as_bytes()).map(|()| QueuedMessage(path))
    }

    /// Returns whether a message was ever pushed. The directory outlives its messages.
    pub fn was_used(&self) -> bool {
        self.0.exists()
    }

    /// Returns the oldest message first.
    pub fn take_messages(&self) -> Vec<String> {
        let paths = fs::read_dir(&self.0).into_iter().flatten().flatten().map(|entry| entry.path());
        let mut paths: Vec<_> = paths.filter(|path| path.extension().is_some_and(|name| name == EXTENSION)).collect();
        paths.sort();
        paths
            .iter()
            .filter_map(|path| fs::read_to_string(path).ok().filter(|_| fs::remove_file(path).is_ok()))
            .collect()
    }
}

impl QueuedMessage {
    pub fn is_pending(&self) -> bool {
        self.0.exists()
    }

    /// Returns false if the supervisor has taken the message.
    pub fn withdraw(self) -> bool {
        fs::remove_file(self.0).is_ok()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_message_is_either_taken_or_withdrawn() {
        let directory = tempfile::tempdir().unwrap();
        let queue = SteeringQueue(directory.path().join("queue"));
        let [first, second, _] = ["first", "second", "third"].map(|text| queue.push_message(text).unwrap());
        assert!(second.withdraw());
        assert_eq!(queue.take_messages(), ["first", "third"]);
        assert!(!first.withdraw() && queue.take_messages().is_empty());
    }
}
