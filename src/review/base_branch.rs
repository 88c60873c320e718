//! Finds the branch that a change is based on, and where the change starts if a copy of that branch is stale.

use std::cell::LazyCell;

use crate::error::{Error, Result};
use crate::fs::read_regular_file;
use crate::git::RepositoryView;
use crate::git::reflog::{ReflogAction, read_reflog};

pub struct GitBranch {
    /// The full name, such as `refs/heads/main`.
    ref_name: String,
    /// The short name; for a symbolic ref, that of its target.
    pub name: String,
    pub id: String,
    pub is_current: bool,
    /// The full name of the branch that it tracks, or empty.
    upstream: String,
}

impl GitBranch {
    /// Returns the remote, if any, and the name without it.
    fn split_name(&self) -> (Option<&str>, &str) {
        let parts = self.name.split_once('/').filter(|_| self.ref_name.starts_with("refs/remotes/"));
        parts.map_or((None, &self.name), |(remote, name)| (Some(remote), name))
    }

    fn is_remote_head(&self) -> bool {
        self.ref_name.starts_with("refs/remotes/") && self.ref_name.ends_with("/HEAD")
    }
}

pub fn list_branches(repository: RepositoryView) -> Result<Vec<GitBranch>> {
    let format =
        "--format=%(HEAD)%09%(objectname)%09%(refname)%09%(refname:lstrip=2)%09%(symref:lstrip=2)%09%(upstream)";
    let output = repository.create_command("for-each-ref").args([format, "refs/heads", "refs/remotes"]).read_text()?;
    let branches = output.lines().filter_map(|line| {
        let [head_marker, id, ref_name, name, symref, upstream] =
            line.split('\t').collect::<Vec<_>>().try_into().ok()?;
        Some(GitBranch {
            ref_name: ref_name.into(),
            name: if symref.is_empty() { name } else { symref }.into(),
            id: id.into(),
            is_current: head_marker == "*",
            upstream: upstream.into(),
        })
    });
    Ok(branches.collect())
}

/// Finds the branch that a pull request would target.
pub fn find_default_branch(branches: &[GitBranch]) -> Result<&GitBranch> {
    const COMMON_NAMES: [&str; 4] = ["main", "master", "trunk", "develop"];
    let find_ref = |ref_name: &str| branches.iter().find(|branch| branch.ref_name == ref_name);
    let find_common =
        |namespace: &str| COMMON_NAMES.iter().find_map(|name| find_ref(&format!("refs/{namespace}/{name}")));
    find_ref("refs/remotes/origin/HEAD")
        .or_else(|| find_common("remotes/origin"))
        .or_else(|| branches.iter().find(|branch| branch.is_remote_head()))
        .or_else(|| find_common("heads"))
        .or_else(|| branches.first().filter(|branch| branches.len() == 1 && branch.ref_name.starts_with("refs/heads/")))
        .ok_or_else(|| {
            Error::usage("Cannot determine the default branch, which is needed to find the merge base.")
                .with_hint("Pass --base REF (fetch it first in a single-branch clone), or use --uncommitted.")
        })
}

pub struct MergeBase<'a> {
    pub base_name: &'a str,
    pub id: String,
}

impl<'a> MergeBase<'a> {
    /// Returns the newest merge base of `head_ids` with any copy of the base branch: the local one, another remote's,
    /// or its state before a force push. A base that is not a branch name stays as it is.
    pub fn advance(
        mut self,
        repository: RepositoryView,
        branches: &'a [GitBranch],
        head_ids: &[&str],
        is_default: bool,
    ) -> Self {
        let base = branches.iter().find(|branch| branch.name == self.base_name && !branch.is_remote_head());
        let Some(base) = base.filter(|_| !head_ids.contains(&self.id.as_str())) else { return self };
        let run_merge_base =
            |arguments: &[&str]| repository.create_command("merge-base").args(arguments).read_text().ok();
        let current = branches.iter().find(|branch| branch.is_current);
        let reflog = LazyCell::new(|| read_reflog(repository, current.map_or("HEAD", |branch| &branch.ref_name)));
        // A copy may contain the branch's own work: it was merged locally, or pushed to a deployment remote.
        let hides_own_commit = |old_id: &str, new_id: &str| {
            let hidden_ids = repository.create_command("rev-list").arg(format!("{old_id}..{new_id}")).read_text();
            let mut commits = reflog.iter().filter(|entry| entry.get_action() == ReflogAction::Commit);
            hidden_ids.ok().is_none_or(|ids| commits.any(|entry| ids.contains(&entry.id)))
        };

        let mut seen_ids = vec![&base.id];
        for copy in branches.iter().filter(|branch| is_copy(branch, base, is_default)) {
            let (remote, name) = copy.split_name();
            let is_upstream = remote == Some("upstream") || copy.ref_name == base.upstream;
            if !is_upstream && current.is_some_and(|current| current.name == name) {
                continue;
            }
            let is_new = is_upstream && copy.id != base.id || !seen_ids.contains(&&copy.id);
            seen_ids.push(&copy.id);
            let merge_base = is_new.then(|| run_merge_base(&[&[copy.id.as_str()], head_ids].concat()));
            let fork_point = may_be_rewritten(repository, copy)
                .then(|| run_merge_base(&["--fork-point", &copy.ref_name, head_ids[0]]));
            for (id, is_trusted) in [(merge_base.flatten(), is_upstream), (fork_point.flatten(), false)] {
                if let Some(id) = id.filter(|id| *id != self.id && repository.is_ancestor(&self.id, id))
                    && (is_trusted || !hides_own_commit(&self.id, &id))
                {
                    self = Self { base_name: &copy.name, id };
                }
            }
        }
        self
    }
}

/// The default branch may also have been renamed, or have another name on another remote.
fn is_copy(branch: &GitBranch, base: &GitBranch, is_default: bool) -> bool {
    let names = [branch, base].map(|branch| branch.split_name().1);
    match branch.is_remote_head() {
        true => is_default && branch.name != base.name,
        false => {
            names[0] == names[1]
                || branch.ref_name == base.upstream
                || (is_default && names.iter().all(|name| ["main", "master"].contains(name)))
        }
    }
}

/// Returns false if the reflog file of a remote `branch` shows no force push, which saves a git process.
fn may_be_rewritten(repository: RepositoryView, branch: &GitBranch) -> bool {
    let directory = repository.get_directories().common_directory;
    let reflog = read_regular_file(&directory.join("logs").join(&branch.ref_name)).unwrap_or_default();
    branch.split_name().0.is_some()
        && (memchr::memmem::find(&reflog, b"forced-update").is_some() || directory.join("reftable").exists())
}
