//! Running git independently of the caller's environment, and parsing its output.

pub mod attributes;
mod command;
mod directories;
pub mod index;
pub mod objects;
mod records;
pub mod reflog;
mod repository_view;
pub mod status;
pub mod worktrees;

pub use self::command::{GitCommand, REDIRECTING_VARIABLES};
pub use self::directories::{GitDirectories, find_repository_root};
pub use self::records::{join_paths, split_entry, split_paths, split_records};
pub use self::repository_view::RepositoryView;
