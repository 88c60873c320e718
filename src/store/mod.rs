//! The jobs of this machine, shared by every front end.
//!
//! A job's directory is the source of truth. The SQLite database is an index over the directories: it answers
//! listings, detects conflicts between running jobs, and is rebuilt if it is lost.

mod changes;
mod database;
mod dismissals;
mod event_log;
mod job_directory;
mod job_store;
mod journal_mode;
mod migration;
mod prune;
mod request_queue;
mod reviews;
mod rows;
mod schema;
mod state_directory;
mod steering_queue;
#[cfg(test)]
mod tests;
mod usage_ledger;

pub use self::dismissals::DismissalFile;
pub use self::event_log::{EventReader, EventWriter};
pub use self::job_directory::{JobDirectory, SupervisorLock};
pub use self::job_store::{JobFilter, Store};
pub use self::prune::PruneResult;
pub use self::request_queue::{QueueTicket, RequestQueue};
pub use self::state_directory::require_writable_state;
pub use self::usage_ledger::UsageRecord;
