//! The state of the workspace when a job starts.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::content_store::{ContentStore, MIB};
use super::ignore_rules::{IgnoredFileSelector, find_ignored_paths};
use super::path::{TreePath, is_git_name};
use super::regenerable::find_regenerable_directories;
use super::repository::TrackedRepository;
use super::scan::Scan;
use super::tree::{FileState, GitTrackingStatus, TrackedFile, TrackedTree, UntrackedEntry};
use super::version::{BlobReference, ContentLocation};
use crate::error::{Context, Error, Result};
use crate::git::index::IndexEntry;

pub const MAX_UNTRACKED_ENTRIES: usize = 20_000;
pub const MAX_SNAPSHOT_FILE_BYTES: u64 = 100 * MIB;
const MAX_COPIED_NESTED_FILES: usize = 1000;
const MAX_COPIED_BYTES: u64 = 1024 * MIB;

/// When the files that git cannot reconstruct are copied.
#[derive(Clone, Copy, PartialEq)]
pub enum BackupMode {
    /// Each file is copied before the job's first write to it, which the tracker must be told of.
    OnWrite,
    /// Uncommitted and small ignored files are copied when the job starts, within limits.
    AtStart,
}

#[derive(Serialize, Deserialize)]
pub struct Baseline {
    pub tree: TrackedTree,
    /// The `.git` entries and uninitialized submodules, which the job must not modify.
    pub git_entries: Vec<TreePath>,
    /// The paths that were modified, staged or untracked before the job started.
    pub dirty_paths: BTreeSet<TreePath>,
    /// The ignored paths that are not backed up.
    pub skipped_ignored_paths: Vec<TreePath>,
}

impl Baseline {
    pub fn new(root: &Path) -> Self {
        Self {
            tree: TrackedTree::new(root),
            git_entries: Vec::new(),
            dirty_paths: BTreeSet::new(),
            skipped_ignored_paths: Vec::new(),
        }
    }

    pub fn capture(workspace: &Path, store: &mut ContentStore, backup_mode: BackupMode) -> Result<Self> {
        let copies_files = backup_mode == BackupMode::AtStart;
        let root = workspace.canonicalize().with_context(format_args!("open {}", workspace.display()))?;
        // The scan starts before `git status`, so that a file saved in between is copied instead of assumed clean.
        let mut scan = Scan::start();
        let mut baseline = Self::new(&root);
        baseline.add_repository(&TreePath::default())?;

        let mut selector = IgnoredFileSelector::default();
        let mut untracked_count = 0;
        let mut entries = scan.scan_directories(&mut baseline.tree, |_| true);
        while !entries.is_empty() {
            let nested_roots = baseline.add_nested_repositories(&mut entries);
            let mut ignored = find_ignored_paths(&baseline.tree, entries.iter().map(|entry| &entry.path));
            // A virtual environment or a cache often has a `.gitignore` of its own instead of a rule in the project's.
            let directories = entries.iter().filter(|entry| entry.is_directory && !ignored.contains(&entry.path));
            let directories =
                directories.map(|entry| &entry.path).filter(|path| root.join(path).join(".gitignore").is_file());
            ignored.extend(find_regenerable_directories(&baseline.tree, &baseline.dirty_paths, directories));
            untracked_count += entries.len() - ignored.len();
            if copies_files && untracked_count > MAX_UNTRACKED_ENTRIES {
                return Err(create_limit_error(&format!("{MAX_UNTRACKED_ENTRIES} untracked files and directories")));
            }
            let mut new_directories = BTreeSet::new();
            for entry in entries {
                let is_ignored = ignored.contains(&entry.path);
                let mut is_selected =
                    || if copies_files { selector.select_entry(&root, &entry) } else { entry.path.is_host_config() };
                if is_ignored && !is_selected() {
                    baseline.tree.exclude_path(&entry.path);
                    baseline.skipped_ignored_paths.push(entry.path);
                    continue;
                }
                baseline.dirty_paths.extend((!is_ignored && !entry.is_directory).then(|| entry.path.clone()));
                new_directories.extend(scan.track_entry(&mut baseline.tree, entry, is_ignored));
            }
            entries = scan.scan_directories(&mut baseline.tree, |path| {
                new_directories.contains(path) || nested_roots.iter().any(|nested_root| path.starts_with(nested_root))
            });
        }

        let size_limit = if copies_files { MAX_SNAPSHOT_FILE_BYTES } else { 0 };
        let sizes = scan.possibly_modified.values().flatten().map(|stat| stat.size);
        if sizes.filter(|&size| size <= size_limit).sum::<u64>() > MAX_COPIED_BYTES {
            return Err(create_limit_error(&format!("{} MiB of uncommitted files", MAX_COPIED_BYTES / MIB)));
        }
        scan.capture_files(&mut baseline.tree, store, |_| size_limit).capture_result?;
        baseline.skipped_ignored_paths.extend(selector.sampled_paths);
        // The files of an ignored repository are not tracked, but its `.git` is protected.
        let ignored_git_entries = baseline.skipped_ignored_paths.iter().map(|path| path.join(".git"));
        baseline.git_entries.extend(ignored_git_entries.filter(|entry| root.join(entry).exists()));
        Ok(baseline)
    }

    /// Adds the repository of each `.git` in `entries`. Returns their roots, which the caller must scan again.
    fn add_nested_repositories(&mut self, entries: &mut Vec<UntrackedEntry>) -> Vec<TreePath> {
        let mut nested_roots = Vec::new();
        for UntrackedEntry { path, .. } in entries.extract_if(.., |entry| is_git_name(entry.path.file_name())) {
            self.tree.exclude_path(&path);
            let directory = path.parent();
            self.git_entries.push(path);
            // A directory with an invalid `.git` is tracked as an ordinary directory.
            if !directory.is_root() && self.add_repository(&directory).is_ok() {
                nested_roots.push(directory);
            }
        }
        if !nested_roots.is_empty() {
            let is_nested = |path: &TreePath| nested_roots.iter().any(|nested_root| path.starts_with(nested_root));
            entries.retain(|entry| !is_nested(&entry.path));
            for (_, directory) in self.tree.directories.iter_mut().filter(|(path, _)| is_nested(path)) {
                directory.listing_stat = None;
            }
        }
        nested_roots
    }

    /// Adds the index entries of the repository at `repository_root` to the tree.
    fn add_repository(&mut self, repository_root: &TreePath) -> Result<()> {
        let root = &self.tree.get_root().to_owned();
        let (repository, index) = TrackedRepository::read(root, repository_root)?;
        let repository_index = self.tree.repositories.len();
        self.tree.repositories.push(repository);
        self.dirty_paths.extend(index.dirty_paths.iter().map(|path| repository_root.join(path)));

        let entries: Vec<_> = index.entries.iter().map(|entry| (split_file_name(entry.path), entry)).collect();
        // A job can move a nested repository together with its objects, so the files of a small one are copied.
        let contains_objects = !repository_root.is_root() && root.join(repository_root).join(".git").is_dir();
        let uses_blobs = !contains_objects || entries.len() > MAX_COPIED_NESTED_FILES;
        let create_file = |entry: &IndexEntry| {
            let mut state = FileState::Absent;
            if uses_blobs && index.is_reconstructible(entry) {
                let blob = BlobReference { repository_index, id: entry.object_id.into() };
                state = FileState::Expected(ContentLocation::Committed { blob, size: 0 });
            }
            TrackedFile { git_status: GitTrackingStatus::Indexed, state }
        };

        for siblings in entries.chunk_by(|((left, _), _), ((right, _), _)| left == right) {
            let ((parent, _), _) = siblings[0];
            let absolute = root.join(repository_root).join(parent);
            // Git does not validate the paths in an index that it reads.
            let Some(path) = TreePath::from_absolute(root, &absolute).or((absolute == *root).then(TreePath::default))
            else {
                continue;
            };
            let files = siblings.iter().filter(|((_, name), entry)| !entry.is_submodule && !is_git_name(name));
            let files = files.map(|((_, name), entry)| (name.into(), create_file(entry)));
            match &mut self.tree.get_or_insert_directory(&path).files {
                // Building a map in bulk is faster than inserting into one.
                existing if existing.is_empty() => *existing = files.collect(),
                existing => existing.extend(files),
            }
            for ((_, name), _) in siblings.iter().filter(|(_, entry)| entry.is_submodule) {
                self.add_submodule(&absolute.join(name));
            }
        }
        Ok(())
    }

    fn add_submodule(&mut self, absolute: &Path) {
        let Some(path) = TreePath::from_absolute(self.tree.get_root(), absolute) else { return };
        self.tree.get_or_insert_directory(&path);
        // `git status` would run the filters of a repository that a job created here. A mount cannot protect a `.git`
        // that does not exist, so the whole directory is protected.
        if !absolute.join(".git").exists() {
            self.git_entries.extend([path.join(".git"), path]);
        }
    }
}

/// Splits a path from git into its parent and its file name, without normalizing either.
fn split_file_name(path: &Path) -> (&OsStr, &OsStr) {
    let bytes = path.as_os_str().as_bytes();
    let (parent, name) = bytes.split_at(bytes.iter().rposition(|&byte| byte == b'/').map_or(0, |slash| slash + 1));
    (OsStr::from_bytes(parent), OsStr::from_bytes(name))
}

fn create_limit_error(limit: &str) -> Error {
    Error::usage(format!("The workspace has more than {limit}, which exceeds the backup limit for `undo`."))
        .with_hint("Commit them or add them to .gitignore; `git status` lists them.")
}
