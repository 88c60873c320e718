//! Populates a temporary worktree: a copy of the user's checkout with a repository of its own.

mod dependencies;
mod files;
mod git_repository;
mod kept_repository;

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use blake3::Hash;

pub use self::kept_repository::{find_kept_repository, keep_repository, restore_repository};
use super::applied_paths::AppliedPaths;
use super::baseline::{Baseline, MAX_SNAPSHOT_FILE_BYTES};
use super::change_set::ChangeSet;
use super::content_store::ContentStore;
use super::file_stat::FileStat;
use super::ignore_rules::is_dependency_directory;
use super::scan::Scan;
use super::version::FileVersion;
use crate::error::{Context, Error, Result};

/// How a worktree gets the user's dependencies and git objects.
#[derive(Clone, Debug)]
pub enum WorktreeLayout {
    /// The job sees the worktree at the path of the user's checkout, and that checkout at `origin_mount_point`. Dependency
    /// directories are empty mount points.
    Mounted { origin_mount_point: PathBuf },
    /// Dependency directories contain symlinks to the user's entries.
    Linked,
    /// Dependency directories are copies, so that a package manager can change them.
    Copied,
}

/// The directories of the user's that a worktree refers to.
#[derive(Clone, Default)]
pub struct BorrowedPaths {
    pub dependency_directories: Vec<PathBuf>,
    pub git_directories: Vec<PathBuf>,
    /// The ignored entries that the worktree lacks, relative to its root.
    pub omitted_paths: Vec<String>,
}

/// The baseline of the user's workspace from which the worktree was created.
const ORIGIN_RECORD: &str = "origin";

/// Imports `previous_store` into `store`. Returns the origin for a resumed job, and the unapplied part of the previous
/// change set; the applied part joins the origin. Returns `None` if that job changed nothing and kept no origin.
pub fn load_previous_job(
    previous_store: &ContentStore,
    store: &ContentStore,
) -> Result<Option<(Baseline, Option<ChangeSet>)>> {
    let change_set = ChangeSet::load(previous_store)?;
    let Some(mut origin) = previous_store.read_record::<Baseline>(ORIGIN_RECORD)? else {
        let is_unchanged = change_set.report.changes.is_empty();
        return if is_unchanged { Ok(None) } else { Err(Error::usage("The previous job has no stored worktree.")) };
    };
    store.import_contents(previous_store).with_context("import the previous job's files")?;
    let (applied, unapplied) = AppliedPaths::load(previous_store, &change_set)?.split_edits(change_set.edits);
    for edit in applied.files {
        if change_set.ignored_paths.contains(&edit.path) {
            origin.tree.exclude_path(&edit.path);
        }
        origin.tree.set_unverified_version(&edit.path, edit.after.map(FileVersion::from));
    }
    for edit in applied.directories {
        origin.tree.get_or_insert_directory(&edit.path).mode = edit.after;
    }
    let has_unapplied_edit = unapplied.iter_paths().next().is_some();
    Ok(Some((origin, has_unapplied_edit.then_some(ChangeSet { edits: unapplied, ..change_set }))))
}

/// Removes the origin if `change_set` is empty. Otherwise returns the contents that a resumed job needs to rebuild it.
pub fn release_origin(store: &ContentStore, change_set: &ChangeSet) -> Result<HashSet<Hash>> {
    if change_set.report.changes.is_empty() {
        store.remove_record(ORIGIN_RECORD);
    }
    let origin: Option<Baseline> = store.read_record(ORIGIN_RECORD)?;
    let files = origin
        .iter()
        .flat_map(|origin| origin.tree.directories.values())
        .flat_map(|directory| directory.files.values());
    Ok(files.filter_map(|file| Some(file.state.get_version()?.to_stored()?.hash)).collect())
}

/// Copies `origin` into `worktree`. Returns the worktree's baseline.
pub fn populate_worktree(
    origin: Baseline,
    worktree: &Path,
    layout: &WorktreeLayout,
    store: &mut ContentStore,
) -> Result<(Baseline, BorrowedPaths)> {
    store.write_record(ORIGIN_RECORD, &origin)?;
    let (root, origin_root) = (&worktree.canonicalize().with_context("open the worktree")?, origin.tree.get_root());
    let mut baseline = Baseline { dirty_paths: origin.dirty_paths.clone(), ..Baseline::new(root) };
    let tree = &mut baseline.tree;
    files::copy_files(&origin.tree, tree, store)?;
    let omitted_paths =
        files::copy_untracked_ignored_paths(&origin, root, matches!(layout, WorktreeLayout::Mounted { .. }));

    let mut dependency_directories = Vec::new();
    for path in origin.skipped_ignored_paths.iter().filter(|path| is_dependency_directory(origin_root, path)) {
        let source = origin_root.join(path);
        if source.is_dir() && tree.directories.contains_key(&path.parent()) {
            let is_provided = dependencies::provide_directory(origin_root, root, path, layout)
                .with_context(format_args!("provide {} to the worktree", source.display()))?;
            dependency_directories.extend(is_provided.then_some(source));
        }
    }
    // No other process writes here yet, so after one tick every file's metadata is stable and proves its content.
    std::thread::sleep(FileStat::from(&root.metadata().with_context("open the worktree")?).get_tick());

    for repository in
        origin.tree.repositories.iter().filter(|repository| tree.directories.contains_key(&repository.directory))
    {
        git_repository::clone_repository(repository, origin_root, root, layout)?;
    }
    tree.repositories = origin.tree.repositories;
    let mut scan = Scan::start();
    for entry in scan.scan_directories(tree, |_| true) {
        tree.exclude_path(&entry.path);
    }
    scan.capture_files(tree, store, |_| MAX_SNAPSHOT_FILE_BYTES).capture_result?;
    let git_directories =
        tree.repositories.iter().map(|repository| repository.common_directory.clone().into()).collect();
    Ok((baseline, BorrowedPaths { dependency_directories, git_directories, omitted_paths }))
}
