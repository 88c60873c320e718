//! Applies a change set to the workspace, or reverts it.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use serde::Serialize;

use super::applied_paths::AppliedPaths;
use super::change_set::{ChangeSet, TreeEdits};
use super::content_store::ContentStore;
use super::file_stat::{FileStat, OWNER_PERMISSIONS, is_directory_or_absent, list_directory};
use super::merge::merge_versions;
use super::path::TreePath;
use super::restore::{remove_leftover, restore_file};
use super::version::{StoredVersion, Transition, to_stored_or_absent};
use crate::error::{Context, Error, Result};
use crate::fs::temp_directory::TempDirectory;
use crate::text::format_name_list;

/// Exists while the workspace may contain only part of the change set.
const IN_PROGRESS_RECORD: &str = "moving";

#[derive(Debug, Default, Serialize)]
pub struct ApplyResult {
    /// The files that were written or removed. Empty if there was nothing to do.
    pub paths: Vec<String>,
    /// Ignored files, such as logs, with conflicting later edits. They do not block the other files.
    #[serde(rename = "left_alone")]
    pub skipped_paths: Vec<String>,
    /// Contains the files that were replaced or removed.
    #[serde(rename = "saved_in")]
    pub backup_directory: Option<PathBuf>,
    /// Those of `paths` whose reverted change may have been the user's.
    #[serde(rename = "uncertain")]
    pub uncertain_paths: Vec<String>,
    /// The files of the change that `--path` has left out.
    #[serde(rename = "remaining", skip_serializing_if = "Vec::is_empty")]
    pub remaining_paths: Vec<String>,
}

/// Applies the change set in `store_directory` to `workspace`, completely or not at all. Later edits are preserved.
/// `paths`, which are relative to `workspace`, limit it to a part.
pub fn apply_changes(workspace: &Path, store_directory: &Path, paths: &[PathBuf]) -> Result<ApplyResult> {
    set_applied(workspace, store_directory, paths, true)
}

/// The inverse of [`apply_changes`].
pub fn undo_changes(workspace: &Path, store_directory: &Path, paths: &[PathBuf]) -> Result<ApplyResult> {
    set_applied(workspace, store_directory, paths, false)
}

fn set_applied(workspace: &Path, store_directory: &Path, paths: &[PathBuf], is_applied: bool) -> Result<ApplyResult> {
    let mut store = ContentStore::open(store_directory);
    let mut change_set = ChangeSet::load(&store)?;
    let mut applied_paths = AppliedPaths::load(&store, &change_set)?;
    let was_interrupted = store.read_record::<()>(IN_PROGRESS_RECORD)?.is_some();
    let mut selected = change_set.edits.select_paths(paths)?;
    let is_pending = |path: &TreePath| was_interrupted || applied_paths.contains(path) != is_applied;
    let has_pending_edit = was_interrupted || selected.iter_paths().any(is_pending);
    selected.files.retain(|edit| is_pending(&edit.path));
    applied_paths.mark_edits(&selected, is_applied);
    let remaining = change_set.edits.files.iter().filter(|edit| applied_paths.contains(&edit.path) != is_applied);
    let remaining_paths = remaining.map(|edit| edit.path.to_string()).collect();
    if !has_pending_edit {
        return Ok(ApplyResult { remaining_paths, ..ApplyResult::default() });
    }
    fs::read_dir(workspace).with_context(format_args!("open {}", workspace.display()))?;
    let requested = if is_applied { &selected } else { &selected.to_inverse() };
    if was_interrupted {
        let parents: BTreeSet<_> = requested.files.iter().map(|edit| edit.path.parent()).collect();
        let directories = parents.iter().filter(|parent| parent.is_root() || is_directory(workspace, parent));
        directories.for_each(|directory| remove_leftover(&workspace.join(directory)));
    }
    let (edits, skipped_paths) = rebase_edits(workspace, &mut store, requested, &change_set.ignored_paths)?;
    let backup_directory = back_up_replaced_files(workspace, &store, &edits)?;

    store.write_record(IN_PROGRESS_RECORD, &())?;
    if let Err(error) =
        apply_edits(workspace, &store, &edits).and_then(|()| applied_paths.save(&store, &mut change_set))
    {
        if roll_back_edits(workspace, &mut store, &edits).is_err() {
            let backup = backup_directory.map(|directory| format!(" The originals are in {}.", directory.display()));
            let hint =
                format!("Some files were changed; run the command again to finish.{}", backup.unwrap_or_default());
            return Err(error.with_hint(hint));
        }
        if !was_interrupted {
            store.remove_record(IN_PROGRESS_RECORD);
        }
        return Err(error.with_hint("Nothing was changed. Fix the cause and run the command again."));
    }
    // The interrupted command may have changed other files than these.
    if !was_interrupted || paths.is_empty() {
        store.remove_record(IN_PROGRESS_RECORD);
    }
    let paths: Vec<_> = edits.files.iter().map(|edit| edit.path.to_string()).collect();
    let uncertain: BTreeSet<_> = change_set.report.uncertain.iter().filter(|_| !is_applied).collect();
    let uncertain_paths = paths.iter().filter(|path| uncertain.contains(path)).cloned().collect();
    Ok(ApplyResult { paths, skipped_paths, backup_directory, uncertain_paths, remaining_paths })
}

fn roll_back_edits(root: &Path, store: &mut ContentStore, partly_applied: &TreeEdits) -> Result<()> {
    let (inverse, _) = rebase_edits(root, store, &partly_applied.to_inverse(), &BTreeSet::new())?;
    apply_edits(root, store, &inverse)
}

/// Merges `requested` with the current files in `root`, without modifying them. Returns the edits to apply, and those
/// of `ignored_paths` that conflict. A conflict in any other file is an error.
fn rebase_edits(
    root: &Path,
    store: &mut ContentStore,
    requested: &TreeEdits,
    ignored_paths: &BTreeSet<TreePath>,
) -> Result<(TreeEdits, Vec<String>)> {
    let read_stat =
        |path: &TreePath| FileStat::read(root, path).with_context(format_args!("read {}", path.to_sanitized_string()));
    let fold_case = |path: &TreePath| path.to_string().to_lowercase();
    let mut pending_deletions = BTreeMap::new();
    for edit in requested.files.iter().filter(|edit| edit.after.is_none()) {
        pending_deletions.extend(read_stat(&edit.path)?.map(|stat| (fold_case(&edit.path), stat)));
    }

    let (mut edits, mut conflicts) = (TreeEdits::default(), Vec::new());
    for Transition { path, before, after } in &requested.files {
        // On a case-insensitive file system, the new name of a renamed file resolves to the file to be deleted.
        let is_rename_source =
            |stat: &FileStat| after.is_some() && pending_deletions.get(&fold_case(path)) == Some(stat);
        let stat = read_stat(path)?.filter(|stat| !is_rename_source(stat));
        let version = stat.map_or(Ok(None), |stat| store.capture_file(root, path, stat, u64::MAX))?;
        if let Some(current) = to_stored_or_absent(&version)
            && let Ok(merged) = merge_versions(store, *before, current, *after)?
        {
            edits.files.extend((merged != current).then(|| Transition {
                path: path.clone(),
                before: current,
                after: merged,
            }));
        } else {
            conflicts.push(path.clone());
        }
    }
    let deleted = edits.files.iter().filter(|edit| edit.after.is_none()).map(|edit| edit.path.clone()).collect();
    let obstructed =
        edits.files.extract_if(.., |edit| edit.before.is_none() && !can_create_file(root, &edit.path, &deleted));
    conflicts.extend(obstructed.map(|edit| edit.path));

    let [skipped_paths, conflicts] = [true, false].map(|is_ignored| {
        let paths = conflicts.iter().filter(|path| ignored_paths.contains(path) == is_ignored);
        paths.map(ToString::to_string).collect::<Vec<_>>()
    });
    if !conflicts.is_empty() {
        let message =
            format!("Nothing was changed: later edits conflict with the job's in {}", format_name_list(&conflicts));
        return Err(Error::system(message)
            .with_hint("Revert those edits and try again, or use the patch that `kimi-companion diff` prints."));
    }
    for edit in &requested.directories {
        let before = read_stat(&edit.path)?.and_then(|stat| stat.get_directory_mode());
        // A mode that has changed since is kept.
        let is_applicable = before.is_some() != edit.after.is_some() || before == edit.before;
        edits.directories.extend(is_applicable.then(|| Transition { before, ..edit.clone() }));
    }
    Ok((edits, skipped_paths))
}

/// Returns whether, once the `deleted` files are removed, the parents of `path` can be created and `path` is not a
/// directory that contains files.
fn can_create_file(root: &Path, path: &TreePath, deleted: &BTreeSet<TreePath>) -> bool {
    can_create_parents(root, path, deleted) && (!is_directory(root, path) || contains_only(root, path, deleted))
}

/// Returns whether every file below `directory` is in `files`.
fn contains_only(root: &Path, directory: &TreePath, files: &BTreeSet<TreePath>) -> bool {
    list_directory(&root.join(directory)).is_ok_and(|mut entries| {
        entries.all(|entry| match directory.join(entry.name) {
            child if entry.is_directory => contains_only(root, &child, files),
            child => files.contains(&child),
        })
    })
}

/// Returns whether each parent of `path` is a directory, is absent, or is in `deleted`.
fn can_create_parents(root: &Path, path: &TreePath, deleted: &BTreeSet<TreePath>) -> bool {
    is_directory(root, &path.parent())
        || path.iter_parents().all(|parent| is_directory_or_absent(root, &parent) || deleted.contains(&parent))
}

fn is_directory(root: &Path, path: &TreePath) -> bool {
    matches!(FileStat::read(root, path), Ok(Some(stat)) if stat.get_directory_mode().is_some())
}

/// Returns the backup directory, or `None` if `edits` replace no file.
fn back_up_replaced_files(root: &Path, store: &ContentStore, edits: &TreeEdits) -> Result<Option<PathBuf>> {
    const ACTION: &str = "back up the files that would be replaced";
    let replaced: Vec<_> = edits.files.iter().filter_map(|edit| Some((&edit.path, edit.before?))).collect();
    if replaced.is_empty() {
        return Ok(None);
    }
    let backup = TempDirectory::create_in(&store.directory, "replaced-")?;
    for siblings in replaced.chunk_by(|(left, _), (right, _)| left.parent() == right.parent()) {
        fs::create_dir_all(backup.path().join(siblings[0].0.parent())).with_context(ACTION)?;
        for &(path, version) in siblings {
            // A hard link is cheaper than a copy, and also receives later writes through an open descriptor.
            let target = backup.path().join(path);
            fs::hard_link(root.join(path), &target)
                .or_else(|_| restore_file(store, version, &target))
                .with_context(ACTION)?;
        }
    }
    Ok(Some(backup.persist()))
}

/// Applies `edits` to `root`, which must be in their `before` state.
pub fn apply_edits(root: &Path, store: &ContentStore, edits: &TreeEdits) -> Result<()> {
    let format_action = |operation, path: &TreePath| format!("{operation} {}", path.to_sanitized_string());
    for Transition { path, before, .. } in &edits.directories {
        if let Some(mode) = before.filter(|mode| mode & OWNER_PERMISSIONS != OWNER_PERMISSIONS)
            && is_directory(root, path)
        {
            fs::set_permissions(root.join(path), fs::Permissions::from_mode(mode | OWNER_PERMISSIONS))
                .with_context(format_action("unlock", path))?;
        }
    }
    for Transition { path, .. } in edits.files.iter().filter(|edit| edit.after.is_none()) {
        fs::remove_file(root.join(path)).with_context(format_action("remove", path))?;
    }
    for edit in edits.directories.iter().rev().filter(|edit| edit.after.is_none() && is_directory(root, &edit.path)) {
        // A directory that has gained other entries is kept.
        let _ = fs::remove_dir(root.join(&edit.path));
    }
    for Transition { path, after, .. } in &edits.files {
        after
            .map_or(Ok(()), |version| write_file(root, store, path, version))
            .with_context(format_action("write", path))?;
    }
    // Innermost first and after the files, because a directory's mode may deny writing to it.
    for Transition { path, after, .. } in edits.directories.iter().rev() {
        if let Some(mode) = *after
            && is_directory_or_absent(root, path)
            && can_create_parents(root, path, &BTreeSet::new())
        {
            fs::create_dir_all(root.join(path))
                .and_then(|()| fs::set_permissions(root.join(path), fs::Permissions::from_mode(mode)))
                .with_context(format_action("create", path))?;
        }
    }
    Ok(())
}

fn write_file(root: &Path, store: &ContentStore, path: &TreePath, version: StoredVersion) -> io::Result<()> {
    // Checked again, because on a case-insensitive file system an earlier edit can have made a parent a symlink.
    match FileStat::read(root, path)? {
        Some(stat) if stat.get_directory_mode().is_none() => {}
        _ if !can_create_file(root, path, &BTreeSet::new()) => {
            return Err(io::Error::other("it is a non-empty directory, or one of its parents is not a directory"));
        }
        Some(_) => fs::remove_dir_all(root.join(path))?,
        None => fs::create_dir_all(root.join(path.parent()))?,
    }
    restore_file(store, version, &root.join(path))
}
