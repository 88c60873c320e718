//! Creates the tables, and fills them from the job directories.

use std::fs;
use std::path::Path;

use jiff::Timestamp;
use rusqlite::{Connection, TransactionBehavior};

use super::event_log::EventReader;
use super::job_directory::JobDirectory;
use super::rows::{self, Overwrite};

/// The store format, kept in SQLite's `user_version`.
pub const FORMAT_VERSION: u32 = 2;

pub fn create_database(connection: &mut Connection, jobs_directory: &Path) -> rusqlite::Result<()> {
    let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
    transaction.execute_batch(include_str!("schema.sql"))?;
    for directory in list_directories_by_age(jobs_directory) {
        if let Ok(Some(state)) = EventReader::new(directory.get_event_log_path()).replay_records() {
            rows::write_snapshot(&transaction, state.get_snapshot(), Overwrite::Always)?;
        }
    }
    transaction.pragma_update(None, "user_version", FORMAT_VERSION)?;
    transaction.commit()
}

/// Oldest first, because rows are listed in the order of their insertion.
fn list_directories_by_age(jobs_directory: &Path) -> Vec<JobDirectory> {
    let read_start_time = |directory: &JobDirectory| -> Option<Timestamp> {
        Some(EventReader::new(directory.get_event_log_path()).read_record().ok()??.at)
    };
    let entries = fs::read_dir(jobs_directory).into_iter().flatten().flatten();
    let mut directories: Vec<_> = entries.map(|entry| JobDirectory::new(entry.path())).collect();
    directories.sort_by_cached_key(read_start_time);
    directories
}
