//! Collects every changed file, either as a diff or with the reason why it is skipped.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};

use super::changed_files::{ChangedFile, list_changed_files, read_commit_messages};
use super::concurrency::run_concurrently;
use super::diff::FileDiff;
use super::encoding::convert_legacy_blobs;
use super::error::PrepareError;
use super::generated::{classify_by_name, has_generated_header, read_generated_attributes};
use super::limits::{MAX_FILE_BYTES, check_total_bytes};
use super::report::{SkipReason, SkippedFile, format_path};
use super::revision::ReviewedRevision;
use super::rules::{ReviewRules, read_rules};
use super::scope::PathScope;
use super::selection::ReviewTarget;
use super::source_text::SourceText;
use super::target::{DiffHead, DiffRange, resolve_target};
use super::worktree_snapshot::{WorktreeSnapshot, resolve_hook_index};
use crate::error::Error;
use crate::git::objects::{EntryKind, TreeEntry, read_object_sizes, read_required_blobs};
use crate::git::{RepositoryView, find_repository_root};
use crate::secrets::{Redactor, is_secret_file};

pub struct CollectedChange {
    pub subject: String,
    pub commit_messages: String,
    pub diffs: Vec<FileDiff>,
    pub skipped_files: Vec<SkippedFile>,
    /// The skipped files that contain secrets.
    pub secret_paths: Vec<PathBuf>,
    pub revision: ReviewedRevision,
    pub rules: ReviewRules,
    pub redactor: Redactor,
}

type SkipReasons = BTreeMap<PathBuf, SkipReason>;

pub fn collect_change(
    workspace: &Path,
    target: &ReviewTarget,
    scope: &PathScope,
) -> Result<CollectedChange, PrepareError> {
    if find_repository_root(workspace).is_none() {
        let error = Error::usage("A review needs a git repository, and this directory is not in one.");
        return Err(error.with_hint("Run the command inside the repository, or pass -C DIR.").into());
    }
    let reads_working_tree =
        matches!(target, ReviewTarget::Default | ReviewTarget::Base(_) | ReviewTarget::Uncommitted);
    let ((range, redactor), snapshot) = run_concurrently(
        || run_concurrently(|| Ok(resolve_target(workspace, target)?), || Ok(Redactor::for_workspace(workspace))),
        || reads_working_tree.then(|| WorktreeSnapshot::capture(workspace, None, scope)).transpose(),
    )?;
    let hook_index = std::env::var_os("GIT_INDEX_FILE").and_then(|value| resolve_hook_index(workspace, &value));
    let repository = RepositoryView::new(workspace);
    let repository = match (&snapshot, &range.head) {
        (Some(snapshot), _) => snapshot.get_repository(workspace),
        (None, DiffHead::Snapshot { object_directory, .. }) => repository.with_object_directory(object_directory),
        (None, _) => RepositoryView { index_path: hook_index.as_deref(), ..repository },
    };
    let (commit_messages, files) =
        run_concurrently(|| read_commit_messages(repository, &range), || list_changed_files(repository, &range))?;
    scope.require_existing_paths(workspace, &files.iter().flat_map(ChangedFile::iter_paths).collect::<Vec<_>>())?;

    let mut skipped: SkipReasons = snapshot.iter().flat_map(|snapshot| snapshot.skipped.iter().cloned()).collect();
    let ((revision, rules), diffs) = run_concurrently(
        || {
            run_concurrently(
                || ReviewedRevision::from_range(repository, &range, &files),
                || Ok(read_rules(repository, &range.base, &files, scope, &redactor)?),
            )
        },
        || compute_diffs(repository, &range, &files, scope, &redactor, &mut skipped),
    )?;
    let secret_files = skipped.iter().filter(|(path, reason)| **reason == SkipReason::Secret || is_secret_file(path));
    Ok(CollectedChange {
        subject: range.subject + &scope.format_subject_suffix(),
        commit_messages,
        diffs,
        secret_paths: secret_files.map(|(path, _)| path.clone()).collect(),
        skipped_files: skipped
            .into_iter()
            .map(|(path, reason)| SkippedFile { path: format_path(&path), reason })
            .collect(),
        revision,
        rules,
        redactor,
    })
}

/// Computes the diffs of the reviewable `files` in `scope`, and adds the others in `scope` to `skipped`.
fn compute_diffs(
    repository: RepositoryView,
    range: &DiffRange,
    files: &[ChangedFile],
    scope: &PathScope,
    redactor: &Redactor,
    skipped: &mut SkipReasons,
) -> Result<Vec<FileDiff>, PrepareError> {
    let is_in_scope = |file: &ChangedFile| file.iter_paths().any(|path| scope.contains_path(path));
    let mut files: Vec<_> =
        files.iter().filter(|file| is_in_scope(file) && !skipped.contains_key(&file.path)).collect();
    skip_files(&mut files, skipped, find_mandatory_skip_reason);
    if files.is_empty() {
        return Ok(Vec::new());
    }

    let ids = list_object_ids(&files);
    let (generated_attributes, sizes) = run_concurrently(
        || read_generated_attributes(repository, &range.base, files.iter().flat_map(|file| file.iter_paths())),
        || read_object_sizes(repository, &ids),
    )?;
    let sizes: HashMap<&str, u64> = ids.into_iter().zip(sizes).collect();
    let get_size = |entry: &TreeEntry| sizes[entry.id.as_str()];
    let is_forced =
        |file: &ChangedFile| scope.has_exact_path(&file.path) || generated_attributes.get(&file.path) == Some(&false);
    let classify_path = |path: &Path| {
        classify_by_name(path).or((generated_attributes.get(path) == Some(&true)).then_some(SkipReason::Generated))
    };
    skip_files(&mut files, skipped, |file| {
        // The old path must match too, so that a rename cannot exempt a file from review.
        let reason = classify_path(&file.path).filter(|_| file.iter_paths().all(|path| classify_path(path).is_some()));
        let is_too_large = file.iter_entries().any(|entry| get_size(entry) > MAX_FILE_BYTES);
        reason.filter(|_| !is_forced(file)).or(is_too_large.then_some(SkipReason::TooLarge))
    });
    check_total_bytes(files.iter().map(|file| (file.path.as_path(), file.iter_entries().map(get_size).sum())))?;

    let mut blobs = read_required_blobs(repository, &list_object_ids(&files))?.into_iter();
    let read_contents =
        |file: &&ChangedFile| [&file.old, &file.new].map(|entry| entry.as_ref().and_then(|_| blobs.next()));
    let mut contents: Vec<_> = files.iter().map(read_contents).collect();
    let versions = files.iter().zip(&mut contents);
    convert_legacy_blobs(
        repository,
        versions.flat_map(|(file, sides)| sides.iter_mut().flatten().map(|bytes| (file.path.as_path(), bytes))),
    )?;
    let mut diffs = Vec::new();
    for (file, contents) in files.into_iter().zip(contents) {
        let [old, new] =
            contents.each_ref().map(|content| content.as_deref().map(|bytes| SourceText::new(&file.path, bytes)));
        let mut sides = old.iter().chain(&new);
        if SourceText::are_binary(sides.clone()) {
            skipped.insert(file.path.clone(), SkipReason::Binary);
        } else if !is_forced(file) && sides.all(|side| has_generated_header(&side.text)) {
            skipped.insert(file.path.clone(), SkipReason::Generated);
        } else {
            diffs.push(FileDiff::new(file, old.as_ref(), new.as_ref(), redactor));
        }
    }
    Ok(diffs)
}

/// Returns a reason to skip `file` that neither `--path` nor an attribute overrides.
fn find_mandatory_skip_reason(file: &ChangedFile) -> Option<SkipReason> {
    if file.iter_paths().any(is_secret_file) {
        Some(SkipReason::Secret)
    } else if file.is_unmerged {
        Some(SkipReason::Conflict)
    } else {
        file.iter_entries().any(|entry| entry.kind == EntryKind::Submodule).then_some(SkipReason::Submodule)
    }
}

/// Moves each of `files` for which `find_reason` returns a reason to `skipped`.
fn skip_files(
    files: &mut Vec<&ChangedFile>,
    skipped: &mut SkipReasons,
    find_reason: impl Fn(&ChangedFile) -> Option<SkipReason>,
) {
    files.retain(|file| find_reason(file).map(|reason| skipped.insert(file.path.clone(), reason)).is_none());
}

fn list_object_ids<'a>(files: &[&'a ChangedFile]) -> Vec<&'a str> {
    files.iter().flat_map(|file| file.iter_entries()).map(|entry| entry.id.as_str()).collect()
}
