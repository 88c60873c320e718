//! Reading a reflog, which tells the commits that were made in a checkout from those that it received.

use serde::{Deserialize, Serialize};

use super::repository_view::RepositoryView;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ReflogEntry {
    /// The commit that the ref moved to.
    pub id: String,
    pub unix_time: u64,
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ReflogAction {
    /// A new change was committed. Unknown commands count as this.
    Commit,
    /// `git merge`, or the commit that concludes a merge with conflicts.
    Merge,
    /// The ref moved to existing work: a checkout, pull, reset or rebase.
    Move,
}

impl ReflogEntry {
    pub fn get_action(&self) -> ReflogAction {
        let command = self.message.split(": ").next().unwrap_or_default();
        match command.split([' ', ':']).next().unwrap_or_default() {
            // The commit contains the resolution of a conflict.
            _ if command.ends_with("(continue)") => ReflogAction::Commit,
            _ if command == "commit (merge)" => ReflogAction::Merge,
            "merge" => ReflogAction::Merge,
            "" | "branch" | "Branch" | "checkout" | "clone" | "fetch" | "initial" | "pull" | "rebase" | "reset" => {
                ReflogAction::Move
            }
            _ => ReflogAction::Commit,
        }
    }
}

/// Returns up to 1,000 of the newest entries of `ref_name`, oldest first. A missing ref or reflog has none.
pub fn read_reflog(repository: RepositoryView, ref_name: &str) -> Vec<ReflogEntry> {
    let options = ["--walk-reflogs", "--max-count=1000", "--date=unix", "--no-show-signature", "--encoding=UTF-8"];
    let command = repository.create_command("log").args(options).args(["--format=%H %gd %gs", ref_name, "--"]);
    let parse_entry = |line: &str| {
        let (id, rest) = line.split_once(' ')?;
        let (time, message) = rest.split_once("@{")?.1.split_once('}')?;
        Some(ReflogEntry { id: id.into(), unix_time: time.parse().ok()?, message: message.trim().into() })
    };
    command.read_text().unwrap_or_default().lines().rev().filter_map(parse_entry).collect()
}
