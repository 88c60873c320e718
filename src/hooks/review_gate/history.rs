//! Separates the work done in a checkout from what it received, by replaying the reflog of HEAD since the last review.

use std::collections::{HashMap, HashSet};

use serde::{Deserialize, Serialize};

use super::tree_merge::apply_change;
use crate::error::Result;
use crate::git::RepositoryView;
use crate::git::objects::get_empty_tree_id;
use crate::git::reflog::{ReflogAction, ReflogEntry, read_reflog};

/// Identifies a reflog entry. Its index would not do, because old entries expire.
#[derive(Clone, Serialize, Deserialize)]
pub struct ReflogMarker {
    entry: ReflogEntry,
    /// The number of equal entries before it.
    occurrence: usize,
}

/// The commits that were made in the checkout since its last review.
#[derive(Default)]
struct UnreviewedWork {
    commit_ids: Vec<String>,
    /// By the id of a merge's result, the tree with only the received part of that merge.
    received_trees: HashMap<String, String>,
}

/// The part of a merge that came from a remote.
struct ReceivedChange {
    merge_base: String,
    tree: String,
}

struct LoggedCommit {
    id: String,
    /// The author, the author date and the subject, which a rebase preserves.
    rebase_key: String,
}

pub struct CheckoutHistory<'a> {
    repository: RepositoryView<'a>,
    entries: Vec<ReflogEntry>,
}

impl<'a> CheckoutHistory<'a> {
    pub fn read(repository: RepositoryView<'a>) -> Self {
        Self { repository, entries: read_reflog(repository, "HEAD") }
    }

    pub fn get_newest_marker(&self) -> Option<ReflogMarker> {
        let (entry, earlier) = self.entries.split_last()?;
        Some(ReflogMarker { entry: entry.clone(), occurrence: earlier.iter().filter(|other| *other == entry).count() })
    }

    /// Returns the number of entries up to `marker`, or else up to the last one that moved to `head`.
    pub fn count_reviewed_entries(&self, marker: Option<&ReflogMarker>, head: Option<&str>) -> Option<usize> {
        let Some(head) = head else { return Some(0) };
        let find_marker = |marker: &ReflogMarker| {
            (0..self.entries.len()).filter(|&index| self.entries[index] == marker.entry).nth(marker.occurrence)
        };
        let index = marker.and_then(find_marker).or_else(|| self.entries.iter().rposition(|entry| entry.id == head));
        index.map(|index| index + 1)
    }

    /// Returns the number of entries before `unix_time`, and HEAD at that time. `head` is the current one.
    pub fn find_start(&self, unix_time: u64, head: Option<String>) -> (usize, Option<String>) {
        let count = self.entries.iter().rposition(|entry| entry.unix_time < unix_time).map_or(0, |index| index + 1);
        match (self.entries[..count].last(), self.entries.first()) {
            (Some(entry), _) => (count, Some(entry.id.clone())),
            // A new worktree or clone starts with a move, and a new repository with a root commit.
            (None, Some(first)) if first.get_action() == ReflogAction::Move => (1, Some(first.id.clone())),
            (None, Some(first)) => (0, self.find_commit(&format!("{}^", first.id))),
            (None, None) => (0, head),
        }
    }

    /// Adds to `tree`, which was reviewed at `head`, what the checkout received after the first `entry_count` entries.
    pub fn add_received_changes(&self, mut tree: String, head: Option<&str>, entry_count: usize) -> Result<String> {
        let mut old_id = head.map_or_else(|| get_empty_tree_id(self.repository), |id| Ok(id.into()))?;
        let is_move = |entry: &ReflogEntry| entry.get_action() == ReflogAction::Move;
        let mut work = UnreviewedWork::default();
        // The steps of a rebase are one move, so that the rebased commits cancel out.
        for group in self.entries[entry_count..].chunk_by(|first, second| is_move(first) && is_move(second)) {
            let entry = &group[group.len() - 1];
            match entry.get_action() {
                ReflogAction::Commit => work.commit_ids.push(entry.id.clone()),
                ReflogAction::Move => {
                    let received_tree = self.revert_unreviewed_work(&work, &old_id, &entry.id)?;
                    tree = apply_change(self.repository, &tree, &old_id, &received_tree)?;
                }
                ReflogAction::Merge => {
                    let second_parent = self.find_commit(&format!("{}^2", entry.id));
                    let merged_id = second_parent.filter(|_| !entry.message.contains(": Fast-forward"));
                    let merged_id = merged_id.as_ref().unwrap_or(&entry.id);
                    let change = self.find_received_change(&work, &old_id, merged_id, &entry.message)?;
                    tree = self.apply_received_change(tree, change.as_ref())?;
                    let received_tree = self.apply_received_change(old_id.clone(), change.as_ref())?;
                    work.received_trees.insert(entry.id.clone(), received_tree);
                }
            }
            old_id.clone_from(&entry.id);
        }
        // A merge that has stopped at a conflict is in the working tree, but not yet in the reflog.
        let is_merging = self.repository.get_directories().git_directory.join("MERGE_HEAD").exists();
        match is_merging.then(|| self.find_commit("MERGE_HEAD")).flatten() {
            Some(merged_id) => {
                self.apply_received_change(tree, self.find_received_change(&work, &old_id, &merged_id, "")?.as_ref())
            }
            None => Ok(tree),
        }
    }

    /// Returns the tree of `new_id` without the part of `work` that a move from `old_id` brings back, rebased or not.
    fn revert_unreviewed_work(&self, work: &UnreviewedWork, old_id: &str, new_id: &str) -> Result<String> {
        let mut tree = new_id.to_owned();
        if work.commit_ids.is_empty() && work.received_trees.is_empty() {
            return Ok(tree);
        }
        let mut rebase_keys = HashSet::new();
        if !work.commit_ids.is_empty() {
            rebase_keys.extend(self.list_commits("--no-walk", &work.commit_ids)?.into_iter().map(|it| it.rebase_key));
        }
        // A copy of a commit that `old_id` has cancels out in the move.
        for commit in self.list_commits("--topo-order", &[format!("{new_id}..{old_id}")])? {
            rebase_keys.remove(&commit.rebase_key);
        }
        for LoggedCommit { id, rebase_key } in self.list_commits("--topo-order", &[format!("{old_id}..{new_id}")])? {
            if let Some(received_tree) = work.received_trees.get(&id) {
                tree = apply_change(self.repository, &tree, &id, received_tree)?;
            }
            if work.commit_ids.contains(&id) || rebase_keys.contains(&rebase_key) {
                let parent_tree = resolve_tree(self.repository, self.find_commit(&format!("{id}^")).as_deref())?;
                tree = apply_change(self.repository, &tree, &id, &parent_tree)?;
            }
        }
        Ok(tree)
    }

    /// Returns the newest commit first.
    fn list_commits(&self, walk_option: &str, revisions: &[String]) -> Result<Vec<LoggedCommit>> {
        let options = [walk_option, "--no-show-signature", "--encoding=UTF-8", "--format=%H %at %ae %s"];
        let output = self.repository.create_command("log").args(options).args(revisions).arg("--").read_text()?;
        let fields = output.lines().filter_map(|line| line.split_once(' '));
        Ok(fields.map(|(id, key)| LoggedCommit { id: id.into(), rebase_key: key.into() }).collect())
    }

    /// Only fetched commits count as received: a local branch may hold work from a worktree that is gone.
    fn find_received_change(
        &self,
        work: &UnreviewedWork,
        old_id: &str,
        merged_id: &str,
        message: &str,
    ) -> Result<Option<ReceivedChange>> {
        let command = self.repository.create_command("for-each-ref").arg("--format=%(refname)");
        let remote_refs = command.args(["--contains", merged_id, "refs/remotes"]).read_text()?;
        let is_fetched = |ref_name: &str| {
            let reflog = read_reflog(self.repository, ref_name);
            message.starts_with(&format!("merge {}:", ref_name.trim_start_matches("refs/remotes/")))
                || reflog.last().is_none_or(|entry| entry.message != "update by push")
        };
        let is_received = remote_refs.lines().filter(|name| !name.ends_with("/HEAD")).any(is_fetched);
        match self.repository.create_command("merge-base").args([old_id, merged_id]).read_text() {
            Ok(merge_base) if is_received => {
                Ok(Some(ReceivedChange { merge_base, tree: self.revert_unreviewed_work(work, old_id, merged_id)? }))
            }
            _ => Ok(None),
        }
    }

    fn apply_received_change(&self, tree: String, change: Option<&ReceivedChange>) -> Result<String> {
        let Some(change) = change else { return Ok(tree) };
        apply_change(self.repository, &tree, &change.merge_base, &change.tree)
    }

    /// Lists the branches that got commits after the first `entry_count` entries, and that HEAD has left behind.
    pub fn list_abandoned_branches(&self, entry_count: usize) -> Result<Vec<String>> {
        let entries = &self.entries[entry_count..];
        let last_move = entries.iter().rposition(|entry| entry.get_action() == ReflogAction::Move).unwrap_or(0);
        let commits = entries[..last_move].iter().filter(|entry| entry.get_action() == ReflogAction::Commit);
        let filters: Vec<_> = commits.map(|entry| format!("--contains={}", entry.id)).collect();
        if filters.is_empty() {
            return Ok(Vec::new());
        }
        let command = self.repository.create_command("for-each-ref").args(filters);
        let output = command.args(["--no-merged=HEAD", "--format=%(refname:lstrip=2)", "refs/heads"]).read_text()?;
        Ok(output.lines().map(String::from).collect())
    }

    fn find_commit(&self, revision: &str) -> Option<String> {
        self.repository.create_command("rev-parse").args(["--verify", "--quiet", revision]).read_text().ok()
    }
}

/// Returns the tree of `commit`, or the empty tree.
pub fn resolve_tree(repository: RepositoryView, commit: Option<&str>) -> Result<String> {
    match commit {
        Some(commit) => repository.create_command("rev-parse").arg(format!("{commit}^{{tree}}")).read_text(),
        None => get_empty_tree_id(repository),
    }
}
