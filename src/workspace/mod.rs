//! Tracks the files that a job changes, separates its edits from external ones, and applies or undoes them.
//!
//! A [`ChangeTracker`] maintains a `tree` of the files on disk, which `baseline` initializes. A path is scanned before
//! and after each of the job's `writes` to it. Each `scan` turns the differences into deltas, which are appended to the
//! `journal` with their author. When the job ends, `change_set` reduces the journal to the job's own edits, the input of
//! [`create_patch`], [`apply_changes`] and [`undo_changes`]. File contents are kept in the `content_store`, in the job
//! directory.

mod applied_paths;
mod apply;
mod attribution;
mod baseline;
mod change_set;
mod content_store;
mod earlier_work;
mod file_stat;
mod git_backup;
mod git_files;
mod git_index;
mod git_state;
mod ignore_rules;
mod journal;
mod merge;
mod patch;
mod path;
mod preview;
mod regenerable;
mod report;
mod repository;
mod restore;
mod scan;
mod selection;
#[cfg(test)]
pub mod test_project;
#[cfg(test)]
mod tests;
mod tracker;
mod tree;
mod unreadable_directories;
mod version;
mod worktree;
#[cfg(target_os = "linux")]
mod writes;

pub use self::apply::{ApplyResult, apply_changes, undo_changes};
pub use self::baseline::BackupMode;
pub use self::change_set::require_change_set;
pub use self::earlier_work::EarlierWork;
pub use self::file_stat::FileStat;
pub use self::git_backup::GitBackup;
pub use self::git_state::{GitState, RestoredSetting};
pub use self::patch::{LineCounts, count_changed_lines, create_patch};
pub use self::path::HOST_CONFIG_NAMES;
pub use self::report::{ChangeKind, ChangeReport, FileChange, MultiAgentFile};
pub use self::tracker::{ChangeTracker, recover};
pub use self::worktree::{BorrowedPaths, WorktreeLayout, find_kept_repository};
#[cfg(target_os = "linux")]
pub use self::writes::{ExemptDirectories, WriteOperation, WriteRecorder, WriterState};
