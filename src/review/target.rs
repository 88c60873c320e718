//! Resolves a [`ReviewTarget`] to the two revisions that it compares.

use std::path::{Path, PathBuf};
use std::process::Output;

use super::base_branch::{MergeBase, find_default_branch, list_branches};
use super::concurrency::run_concurrently;
use super::report::PullRequest;
use super::selection::ReviewTarget;
use crate::error::{Error, Result};
use crate::git::RepositoryView;
use crate::git::objects::get_empty_tree_id;
use crate::text::{decode_text, sanitize_text, truncate_to_line};

const SHALLOW_CLONE_HINT: &str =
    "If this is a shallow clone, run `git fetch --unshallow` (in GitHub Actions, set fetch-depth: 0).";

pub struct DiffRange {
    pub subject: String,
    /// The id of the commit or tree before the change.
    pub base: String,
    pub head: DiffHead,
    /// The `git rev-list` argument that selects the commits of the change, if it has any.
    pub commits: Option<String>,
}

/// The revision after the change.
pub enum DiffHead {
    WorkingTree,
    Index,
    Commit { id: String, is_checked_out: bool },
    Snapshot { tree: String, object_directory: PathBuf },
}

pub fn resolve_target(workspace: &Path, target: &ReviewTarget) -> Result<DiffRange> {
    let resolver = RevisionResolver(RepositoryView::new(workspace));
    match target {
        ReviewTarget::Default => resolver.resolve_branch(None),
        ReviewTarget::Base(base) => resolver.resolve_branch(Some(base)),
        ReviewTarget::Uncommitted => resolver.resolve_uncommitted("uncommitted changes", DiffHead::WorkingTree),
        ReviewTarget::Staged => resolver.resolve_uncommitted("staged changes", DiffHead::Index),
        ReviewTarget::Commit(revision) => resolver.resolve_commit(revision),
        ReviewTarget::Range(range) => resolver.resolve_range(range),
        ReviewTarget::PullRequest(target) => {
            let PullRequest { number, base_commit, head_commit, .. } = &target.pull_request;
            let range = resolver.resolve_range(&format!("{base_commit}..{head_commit}"))?;
            let subject =
                format!("pull request {number} ({}..{})", abbreviate_id(&range.base), abbreviate_id(head_commit));
            Ok(DiffRange { subject, ..range })
        }
        ReviewTarget::Snapshots { from, to, object_directory, .. } => {
            let resolver = RevisionResolver(resolver.0.with_object_directory(object_directory));
            let (base, tree) =
                run_concurrently(|| resolver.require_id(from, "tree"), || resolver.require_id(to, "tree"))?;
            let head = DiffHead::Snapshot { tree, object_directory: object_directory.clone() };
            Ok(DiffRange { subject: "changes since the last review".into(), base, head, commits: None })
        }
    }
}

pub fn is_commit(workspace: &Path, revision: &str) -> bool {
    RevisionResolver(RepositoryView::new(workspace)).find_commit(revision).is_ok_and(|id| id.is_some())
}

struct RevisionResolver<'a>(RepositoryView<'a>);

impl RevisionResolver<'_> {
    fn resolve_uncommitted(&self, subject: &str, head: DiffHead) -> Result<DiffRange> {
        let (subject, base) = match self.find_commit("HEAD")? {
            Some(head_id) => (subject.to_owned(), head_id),
            None => (format!("{subject} (no commit yet)"), get_empty_tree_id(self.0)?),
        };
        Ok(DiffRange { subject, base, head, commits: None })
    }

    /// Compares the working tree with the merge base of HEAD and `base`, which defaults to the default branch.
    fn resolve_branch(&self, base: Option<&str>) -> Result<DiffRange> {
        let branches = list_branches(self.0)?;
        let current = branches.iter().find(|branch| branch.is_current);
        let head_id = current.map_or_else(|| self.find_commit("HEAD"), |branch| Ok(Some(branch.id.clone())))?;
        // MERGE_HEAD is a file with every ref storage format.
        let is_merging = self.0.get_directories().git_directory.join("MERGE_HEAD").exists();
        let merge_head_id = if is_merging { self.find_commit("MERGE_HEAD")? } else { None };
        let (base_name, base_id) = match base {
            Some(base) => (base, self.require_id(base, "commit")?),
            None if head_id.is_none() => return self.resolve_uncommitted("uncommitted changes", DiffHead::WorkingTree),
            None => find_default_branch(&branches).map(|branch| (branch.name.as_str(), branch.id.clone()))?,
        };
        let head_id = head_id.ok_or_else(|| {
            Error::usage("This branch has no commit yet, so it has no merge base.").with_hint("Use --uncommitted.")
        })?;
        // During a merge, the working tree already contains MERGE_HEAD, whose commits may be those of the base.
        let head_ids: Vec<&str> = [Some(head_id.as_str()), merge_head_id.as_deref()].into_iter().flatten().collect();
        let merge_base = MergeBase { base_name, id: self.find_merge_base(base_name, &base_id, &head_ids)? };
        let MergeBase { base_name, id: merge_base } = merge_base.advance(self.0, &branches, &head_ids, base.is_none());

        let base_name = format_ref(base_name);
        let head_name =
            current.map_or_else(|| format!("HEAD ({})", abbreviate_id(&head_id)), |branch| format_ref(&branch.name));
        let commits = (merge_base != head_id).then(|| format!("{merge_base}..{head_id}"));
        let mut subject = match commits {
            None if head_name == base_name => format!("uncommitted changes on {head_name}"),
            None => format!("uncommitted changes ({head_name} has no commits beyond {base_name})"),
            Some(_) => format!(
                "{head_name} since its merge base with {base_name} ({}), and uncommitted changes",
                abbreviate_id(&merge_base)
            ),
        };
        if merge_head_id.is_some() {
            subject.push_str(", during a merge");
        }
        Ok(DiffRange { subject, base: merge_base, head: DiffHead::WorkingTree, commits })
    }

    fn resolve_commit(&self, revision: &str) -> Result<DiffRange> {
        let (head_id, id) = run_concurrently(|| self.find_commit("HEAD"), || self.require_id(revision, "commit"))?;
        // Only the raw object distinguishes a root commit from the boundary of a shallow clone.
        let object = self.0.create_command("cat-file").args(["commit", &id]).read_text()?;
        let headers = object.lines().take_while(|line| !line.is_empty());
        let parents: Vec<_> = headers.filter_map(|line| line.strip_prefix("parent ")).collect();
        let short_id = abbreviate_id(&id);
        let base = match parents.first() {
            None => get_empty_tree_id(self.0)?,
            Some(parent) => self.find_commit(parent)?.ok_or_else(|| {
                Error::usage(format!("The parent of commit {short_id} is not in this clone."))
                    .with_hint(SHALLOW_CLONE_HINT)
            })?,
        };
        let subject = match parents.len() {
            0 => format!("root commit {short_id}"),
            1 => format!("commit {short_id}"),
            _ => format!("merge commit {short_id}, against its first parent"),
        };
        let commits = Some(if parents.is_empty() { id.clone() } else { format!("{base}..{id}") });
        Ok(DiffRange {
            subject,
            base,
            commits,
            head: DiffHead::Commit { is_checked_out: head_id.as_ref() == Some(&id), id },
        })
    }

    /// Both `A..B` and `A...B` start at the merge base: a diff from A to B would show the commits of A, reverted.
    fn resolve_range(&self, range: &str) -> Result<DiffRange> {
        let (from, to) = range.split_once("...").or_else(|| range.split_once("..")).ok_or_else(|| {
            Error::usage(format!("`{}` is not a range.", format_ref(range)))
                .with_hint("Write it as A..B, or review one commit with --commit.")
        })?;
        let [from, to] = [from, to].map(|endpoint| if endpoint.is_empty() { "HEAD" } else { endpoint });
        let resolve_endpoints =
            || run_concurrently(|| self.require_id(from, "commit"), || self.require_id(to, "commit"));
        let ((from_id, id), head_id) = run_concurrently(resolve_endpoints, || self.find_commit("HEAD"))?;
        let base = self.find_merge_base(from, &from_id, &[&id])?;
        let subject = format!(
            "commits {}..{} ({}..{})",
            format_ref(from),
            format_ref(to),
            abbreviate_id(&base),
            abbreviate_id(&id)
        );
        let commits = Some(format!("{base}..{id}"));
        Ok(DiffRange {
            subject,
            base,
            commits,
            head: DiffHead::Commit { is_checked_out: head_id.as_ref() == Some(&id), id },
        })
    }

    fn find_merge_base(&self, base_name: &str, base_id: &str, head_ids: &[&str]) -> Result<String> {
        if head_ids.contains(&base_id) {
            return Ok(base_id.to_owned());
        }
        let output = self.0.create_command("merge-base").arg(base_id).args(head_ids).run_unchecked()?;
        parse_object_id(&output)?.ok_or_else(|| {
            Error::usage(format!("The change has no merge base with {}.", format_ref(base_name)))
                .with_hint(format!("{SHALLOW_CLONE_HINT} Otherwise pass another base, or use --uncommitted."))
        })
    }

    fn find_commit(&self, revision: &str) -> Result<Option<String>> {
        parse_object_id(&self.run_rev_parse(revision, "commit")?)
    }

    /// Resolves a user-supplied `revision`. An unknown or ambiguous one is an error.
    fn require_id(&self, revision: &str, object_type: &str) -> Result<String> {
        let output = self.run_rev_parse(revision, object_type)?;
        if decode_text(&output.stderr).contains("is ambiguous") {
            return Err(Error::usage(format!("`{}` is ambiguous in this repository.", format_ref(revision)))
                .with_hint("Prefix the name with heads/, tags/ or remotes/, or pass a longer id."));
        }
        parse_object_id(&output)?.ok_or_else(|| {
            Error::usage(format!("`{}` names no {object_type} in this repository.", format_ref(revision))).with_hint(
                "`git branch --all` lists the branches. One that is only on the remote needs `git fetch` first.",
            )
        })
    }

    fn run_rev_parse(&self, revision: &str, object_type: &str) -> Result<Output> {
        // After `:/`, a type suffix would be part of the search pattern, which matches only commits anyway.
        let expression =
            if revision.starts_with(":/") { revision.to_owned() } else { format!("{revision}^{{{object_type}}}") };
        let command = self.0.create_command("rev-parse").with_config(&["core.warnAmbiguousRefs=true"]);
        command.args(["--verify", "--end-of-options", &expression]).run_unchecked()
    }
}

/// Returns the id in `output`, or `None` if the query has no result. Fails if git cannot read the repository.
fn parse_object_id(output: &Output) -> Result<Option<String>> {
    let id = decode_text(&output.stdout).trim().to_owned();
    let stderr = decode_text(&output.stderr);
    if ["not a git repository", "dubious ownership", "bad config"].iter().any(|phrase| stderr.contains(phrase)) {
        return Err(Error::usage(format!("git cannot read this repository: {}", sanitize_text(stderr.trim()))));
    }
    Ok((output.status.success() && id.bytes().all(|byte| byte.is_ascii_hexdigit())).then_some(id))
}

fn abbreviate_id(id: &str) -> &str {
    id.get(..8).unwrap_or(id)
}

fn format_ref(name: &str) -> String {
    truncate_to_line(name, 100)
}
