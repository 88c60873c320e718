//! Builds a [`ReviewSpec`] from a [`ReviewRequest`].

use std::cell::LazyCell;
use std::path::Path;

use serde_json::json;

use super::cited_file::CitedFiles;
use super::collect::{CollectedChange, collect_change};
use super::diff::FileDiff;
use super::error::PrepareError;
use super::focus::reject_revision_focus;
use super::incremental::{ChangeDigests, CurrentChange, IncrementalSpec};
use super::prompt::{PromptBuilder, build_instructions};
use super::report::format_path;
use super::request::{RecheckScope, ReviewRequest};
use super::revision::ReviewedRevision;
use super::scope::PathScope;
use super::selection::ReviewTarget;
use super::spec::ReviewSpec;
use crate::error::Result;
use crate::fs::{compute_digest, strip_root};
use crate::git::GitCommand;

const NO_PREVIOUS_REVIEW_NOTE: &str =
    "No completed review has the same target, paths, focus and model, so every file was reviewed.";

/// Returns a key that is equal for reviews of one target with the same instructions and `model`. `None` for the gate's.
pub fn compute_series_key(
    workspace: &Path,
    cwd: &Path,
    request: &ReviewRequest,
    model: &str,
) -> Result<Option<String>> {
    let target = match &request.target {
        ReviewTarget::Default => json!("default"),
        ReviewTarget::Base(base) => json!({ "base": base }),
        ReviewTarget::Uncommitted => json!("uncommitted"),
        ReviewTarget::Staged => json!("staged"),
        ReviewTarget::Commit(revision) => json!({ "commit": revision }),
        ReviewTarget::Range(range) => json!({ "range": range }),
        ReviewTarget::PullRequest(target) => json!({ "pull_request": target.pull_request.url }),
        ReviewTarget::Snapshots { .. } => return Ok(None),
    };
    // The same options name another change on another branch. With a detached HEAD, git prints nothing.
    let read_branch = || GitCommand::new(workspace, "symbolic-ref").args(["--quiet", "HEAD"]).run_unchecked();
    let branch = if request.target.get_pull_request().is_some() { Vec::new() } else { read_branch()?.stdout };
    let paths = PathScope::new(workspace, cwd, &request.paths)?.list_paths();
    let key = json!([target, branch, paths, build_instructions(request), request.focus, model]);
    Ok(Some(compute_digest(key.to_string().as_bytes())))
}

/// An invalid ref or path, and a change that exceeds a limit, are usage errors with a hint.
pub fn prepare(workspace: &Path, cwd: &Path, request: &ReviewRequest) -> Result<ReviewSpec, PrepareError> {
    reject_revision_focus(workspace, &request.focus)?;
    let scope = PathScope::new(workspace, cwd, &request.paths)?;
    let change = collect_change(workspace, &request.target, &scope)?;
    let start_directory = strip_root(workspace, cwd).unwrap_or_default();
    let mut notes = change.rules.notes.clone();

    let previous_paths = request.previous.iter().flat_map(|previous| previous.iter_paths());
    let cited_paths = request.history.iter_paths().chain(previous_paths).collect();
    let mut cited_files = CitedFiles::default();
    cited_files.read_files(&change.revision, workspace, &cited_paths, &LazyCell::new(|| change.redactor.clone()))?;
    let known_findings = request.history.resolve_findings(&cited_files);
    let change_digests = compute_change_digests(&change);
    let mut incremental = request.options.is_incremental.then(|| match &request.previous {
        Some(previous) => {
            let current = CurrentChange {
                digests: &change_digests,
                skipped_files: &change.skipped_files,
                files: &cited_files,
                known_findings: &known_findings,
                dismissals: &request.history.dismissals,
            };
            IncrementalSpec::new(previous, &current, &mut notes)
        }
        None => {
            notes.extend((!change.diffs.is_empty()).then(|| NO_PREVIOUS_REVIEW_NOTE.into()));
            IncrementalSpec::default()
        }
    });

    let (unchanged_diffs, sent_diffs): (Vec<_>, Vec<_>) = change.diffs.iter().partition(|diff| {
        incremental.as_ref().is_some_and(|incremental| incremental.unchanged_paths.contains(&format_path(&diff.path)))
    });
    let builder = PromptBuilder::new(request, &change, &start_directory);
    let batches = builder.build_batches(&sent_diffs, &known_findings, &mut notes)?;
    match &mut incremental {
        Some(incremental) if request.options.recheck == RecheckScope::Disabled => incremental.rechecks.clear(),
        Some(incremental) => {
            let is_cited = |diff: &&FileDiff| incremental.iter_unchecked_findings().any(|it| diff.path == *it.file);
            let cited_diffs: Vec<_> = unchanged_diffs.into_iter().filter(is_cited).collect();
            incremental.context_batches = builder.build_batches(&cited_diffs, &[], &mut Vec::new())?;
        }
        None => {}
    }
    let malformed_paths =
        sent_diffs.iter().filter(|diff| diff.is_malformed).map(|diff| format_path(&diff.path)).collect();

    let masked_diffs = sent_diffs.iter().filter(|diff| diff.has_masked_secret);
    let masked_paths = masked_diffs.clone().map(|diff| format_path(&diff.path)).collect();
    let masked_counts = masked_diffs
        .filter(|diff| diff.masked_count > 0)
        .map(|diff| (format_path(&diff.path), diff.masked_count))
        .collect();
    let withheld_paths = change.secret_paths.iter().map(|path| path.into()).collect();
    // Any other revision is in git's object database, where it cannot change.
    let mutable_files = change.diffs.into_iter().filter(|_| matches!(change.revision, ReviewedRevision::WorkingTree));
    Ok(ReviewSpec {
        file_snapshots: mutable_files.filter_map(|diff| Some((format_path(&diff.path), diff.snapshot?))).collect(),
        subject: change.subject,
        pull_request: request.target.get_pull_request().cloned(),
        batches,
        revision: change.revision,
        start_directory: start_directory.into_os_string(),
        skipped_files: change.skipped_files,
        masked_paths,
        masked_counts,
        malformed_paths,
        hidden_paths: change.rules.changed_instructions.into_iter().map(Into::into).collect(),
        withheld_paths,
        notes,
        options: request.options,
        known_findings,
        series_key: request.series_key.clone(),
        change_digests,
        incremental,
    })
}

fn compute_change_digests(change: &CollectedChange) -> ChangeDigests {
    let rules = change.rules.files.iter();
    let rule_digests: Vec<_> = rules.map(|rule| (rule.get_scope(), compute_digest(rule.text.as_bytes()))).collect();
    let compute_entry = |diff: &FileDiff| {
        let rules: Vec<_> =
            rule_digests.iter().filter(|(scope, _)| diff.path.starts_with(scope)).map(|(_, digest)| digest).collect();
        (format_path(&diff.path), compute_digest(json!([diff.heading, diff.blob_ids, rules]).to_string().as_bytes()))
    };
    change.diffs.iter().map(compute_entry).collect()
}
