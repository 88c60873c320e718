//! Which change to review.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::report::PullRequest;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ReviewTarget {
    /// The current branch since its merge base with the default branch, and all uncommitted changes.
    Default,
    /// Like `Default`, with this ref instead of the default branch.
    Base(String),
    Uncommitted,
    Staged,
    Commit(String),
    Range(String),
    PullRequest(PullRequestTarget),
    /// For the review gate: two trees that `write_snapshot_tree` wrote to `object_directory`.
    Snapshots {
        from: String,
        to: String,
        object_directory: PathBuf,
        task: AgentTask,
    },
}

impl ReviewTarget {
    pub fn get_pull_request(&self) -> Option<&PullRequest> {
        if let Self::PullRequest(target) = self { Some(&target.pull_request) } else { None }
    }
}

/// A pull request whose commits are in the repository.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PullRequestTarget {
    pub pull_request: PullRequest,
    pub title: String,
    pub description: String,
}

/// What a host's agent was asked to do, and what it says it did. Either may be empty.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct AgentTask {
    /// Oldest first.
    pub requests: Vec<String>,
    pub last_message: String,
}
