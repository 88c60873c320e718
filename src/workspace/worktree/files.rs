//! Copies the user's files into a worktree.

use std::fs;
use std::path::Path;

use crate::error::{Context, Error, Result};
use crate::fs::{CopyBudget, copy_file, mirror_tree, remove_directory_tree};
use crate::text::format_name_list;
use crate::workspace::baseline::Baseline;
use crate::workspace::content_store::{ContentStore, MIB};
use crate::workspace::file_stat::{FileKind, FileStat};
use crate::workspace::ignore_rules::{is_build_output, is_dependency_directory};
use crate::workspace::path::TreePath;
use crate::workspace::regenerable::is_known_cache;
use crate::workspace::repository::store_committed_versions;
use crate::workspace::restore::restore_file;
use crate::workspace::tree::{FileState, TrackedFile, TrackedTree};
use crate::workspace::version::{ContentLocation, FileVersion};

const IGNORED_FILE_BUDGET: CopyBudget = CopyBudget { entry_count: 20_000, byte_count: 256 * MIB };
/// Build systems record absolute paths in these, which would lead a worktree at another path to the user's sources.
const CONFIGURED_BUILD_NAMES: [&str; 3] = ["build", "_build", "target"];

/// Writes the files of `origin`, except ignored build output, into the root of `tree`, and adds them to `tree`.
pub fn copy_files(origin: &TrackedTree, tree: &mut TrackedTree, store: &mut ContentStore) -> Result<()> {
    let root = tree.get_root().to_owned();
    let is_output = |path: &TreePath| origin.directories[path].is_ignored && is_build_output(path);
    let is_in_output = |path: &TreePath| is_output(path) || path.iter_parents().any(|parent| is_output(&parent));
    let mut versions_to_restore = Vec::new();
    for (directory_path, directory) in &origin.directories {
        if directory.mode.is_none() || is_in_output(directory_path) {
            continue;
        }
        fs::create_dir_all(root.join(directory_path)).with_context("populate the worktree")?;
        tree.get_or_insert_directory(directory_path).is_ignored = directory.is_ignored;
        for (name, file) in &directory.files {
            let path = directory_path.join(name);
            let mut state = FileState::Absent;
            if let FileState::Present { stat, version } = &file.state {
                state = FileState::Expected(version.content.clone());
                if !copy_if_unchanged(origin.get_root(), &root, &path, *stat, version) {
                    versions_to_restore.push((path.clone(), version.clone()));
                }
            }
            *tree.get_or_insert_file(&path) = TrackedFile { git_status: file.git_status, state };
        }
    }

    store_committed_versions(&origin.repositories, store, versions_to_restore.iter_mut().map(|(_, version)| version))?;
    let mut missing_paths = Vec::new();
    for (path, version) in versions_to_restore {
        if let Some(stored) = version.to_stored() {
            let result = restore_file(store, stored, &root.join(&path));
            result.with_context(format_args!("copy {}", path.to_sanitized_string()))?;
            tree.get_or_insert_file(&path).state = FileState::Expected(version.content);
        } else if matches!(version.content, ContentLocation::Committed { .. }) {
            missing_paths.push(path.to_string());
        }
    }
    if missing_paths.is_empty() {
        return Ok(());
    }
    Err(Error::system(format!(
        "The git objects of the job's baseline are missing for {}",
        format_name_list(&missing_paths)
    ))
    .with_hint("Apply the previous job's changes, and start a new job."))
}

/// Copies the regular file `path` if its metadata still equals `stat`, and returns whether it did. A file whose
/// `version` is unavailable is copied with its current content.
fn copy_if_unchanged(
    source_root: &Path,
    target_root: &Path,
    path: &TreePath,
    stat: Option<FileStat>,
    version: &FileVersion,
) -> bool {
    let is_unchanged = || match (FileStat::read(source_root, path), &version.content) {
        (Ok(Some(current)), ContentLocation::Unavailable(_)) => current.get_file_kind() == Some(version.kind),
        (Ok(Some(current)), _) => Some(current) == stat,
        _ => false,
    };
    version.kind != FileKind::Symlink
        && is_unchanged()
        && copy_file(&source_root.join(path), &target_root.join(path)).is_ok()
        && is_unchanged()
}

/// Copies the ignored paths that the baseline does not track, such as generated code and data, as far as the budget goes.
/// Returns those that were omitted, except build output.
pub fn copy_untracked_ignored_paths(origin: &Baseline, worktree: &Path, is_mounted: bool) -> Vec<String> {
    let root = origin.tree.get_root();
    let build_output =
        origin.tree.directories.iter().filter(|(path, directory)| directory.is_ignored && is_build_output(path));
    let is_needed = |path: &&TreePath| {
        let is_relocatable = !CONFIGURED_BUILD_NAMES.iter().any(|name| path.file_name() == *name);
        (is_mounted || is_relocatable)
            && origin.tree.directories.contains_key(&path.parent())
            && worktree.join(path.parent()).is_dir()
            && worktree.join(path).symlink_metadata().is_err()
            && !is_dependency_directory(root, path)
            && !is_known_cache(root, path)
    };
    let (mut budget, mut omitted_paths) = (IGNORED_FILE_BUDGET, Vec::new());
    for path in build_output.map(|(path, _)| path).chain(&origin.skipped_ignored_paths).filter(is_needed) {
        let (source, target) = (root.join(path), worktree.join(path));
        let is_repository = source.join(".git").exists();
        if is_repository || !budget.try_reserve(&source) || mirror_tree(&source, &target, &copy_file).is_err() {
            // A partial copy of build output could look up to date.
            remove_directory_tree(&target);
            omitted_paths.extend((!is_build_output(path)).then(|| path.to_string()));
        }
    }
    omitted_paths
}
