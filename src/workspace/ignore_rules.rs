//! Determines which paths git ignores, and which of those are backed up.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsStr;
use std::os::unix::fs::FileTypeExt;
use std::path::Path;

use super::content_store::MIB;
use super::file_stat::{FileStat, list_directory};
use super::path::{TreePath, is_git_name};
use super::repository::create_offline_command;
use super::tree::{TrackedTree, UntrackedEntry};
use crate::fs::is_python_environment;
use crate::git::{join_paths, split_paths};

const IGNORE_FILE_NAME: &str = ".gitignore";

const MAX_FILE_BYTES: u64 = MIB;
const MAX_DIRECTORY_ENTRIES: usize = 200;
const MAX_FILE_COUNT: usize = 5000;
const MAX_TOTAL_BYTES: u64 = 64 * MIB;

const DEPENDENCY_NAMES: &str =
    "node_modules .venv venv vendor bower_components Pods deps .bundle .yarn .direnv .venvs .pixi";
const CACHE_NAMES: &str = "__pycache__ .cache .pytest_cache .mypy_cache .ruff_cache .hypothesis .tox .nox .gradle \
    .next .nuxt .turbo .parcel-cache .vite .vite-temp .vitest .tmp .coverage .eslintcache .DS_Store";
const BUILD_OUTPUT_NAMES: &str = "target build dist out _build coverage";
const COMPILED_EXTENSIONS: &str = "pyc o obj class tsbuildinfo";

fn contains_name(space_separated_names: &str, name: &OsStr) -> bool {
    space_separated_names.split(' ').any(|candidate| name == candidate)
}

pub fn is_dependency_directory(root: &Path, path: &TreePath) -> bool {
    contains_name(DEPENDENCY_NAMES, path.file_name())
        || is_python_environment(&root.join(path))
        || root.join(path).join("conda-meta").is_dir()
}

pub fn is_cache(path: &TreePath) -> bool {
    contains_name(CACHE_NAMES, path.file_name())
}

pub fn is_build_output(path: &TreePath) -> bool {
    contains_name(BUILD_OUTPUT_NAMES, path.file_name())
}

/// Returns those of `paths` that `tree` already excludes, or that the current ignore rules match.
pub fn find_ignored_paths<'a>(tree: &TrackedTree, paths: impl Iterator<Item = &'a TreePath>) -> BTreeSet<TreePath> {
    let paths = paths.filter(|path| !is_git_name(path.file_name()));
    let (excluded, unchecked): (Vec<_>, _) = paths.partition(|path| tree.is_excluded(path));
    match_ignore_rules(tree, &unchecked).into_iter().chain(excluded.into_iter().cloned()).collect()
}

/// Returns those of `paths` that the current ignore rules match. None matches below a symlink.
pub fn match_ignore_rules(tree: &TrackedTree, paths: &[&TreePath]) -> BTreeSet<TreePath> {
    // Git blocks indefinitely on a `.gitignore` that is a FIFO, and fails on a path below a symlink.
    let parents = paths.iter().flat_map(|path| path.iter_parents()).chain([TreePath::default()]);
    let mut unusable_directories: BTreeSet<_> = parents.collect();
    unusable_directories.retain(|directory| {
        let absolute = tree.get_root().join(directory);
        absolute.is_symlink()
            || absolute.join(IGNORE_FILE_NAME).symlink_metadata().is_ok_and(|metadata| metadata.file_type().is_fifo())
    });

    let mut paths_by_repository: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for path in paths.iter().filter(|path| !unusable_directories.iter().any(|directory| path.starts_with(directory))) {
        let mut repositories = tree.repositories.iter().rev();
        if let Some(repository) = repositories.find(|repository| path.parent().starts_with(&repository.directory)) {
            let root = &repository.directory;
            let relative = path.as_path().strip_prefix(root).expect("the repository root is a parent of the path");
            // The "./" prevents a leading colon from being parsed as pathspec magic.
            paths_by_repository
                .entry((root, &repository.common_directory))
                .or_default()
                .push(Path::new(".").join(relative));
        }
    }

    let mut ignored = BTreeSet::new();
    for ((root, common_directory), paths) in paths_by_repository {
        // This is the user's repository also for a worktree, whose own the job can write.
        let directory = tree.get_root().join(root);
        let command = create_offline_command(&directory, common_directory.as_ref(), "check-ignore")
            .env("GIT_WORK_TREE", &directory);
        let result = command.args(["--no-index", "-z", "--stdin"]).with_stdin(join_paths(paths)).run_unchecked();
        // If the job corrupted the repository, no path counts as ignored, so no change is missed.
        let stdout = result.map(|output| output.stdout).unwrap_or_default();
        ignored.extend(split_paths(&stdout).filter_map(|path| Some(root.join(path.strip_prefix(".").ok()?))));
    }
    ignored
}

/// Selects the ignored paths to back up when a job starts. Pass outer paths first, so that a top-level `.env` is
/// selected before the limits are reached.
#[derive(Default)]
pub struct IgnoredFileSelector {
    file_count: usize,
    total_bytes: u64,
    /// A sample of the entries of each large directory, to detect one that is emptied but not removed.
    pub sampled_paths: Vec<TreePath>,
}

impl IgnoredFileSelector {
    /// Returns whether to back up `entry`.
    pub fn select_entry(&mut self, root: &Path, entry: &UntrackedEntry) -> bool {
        let path = &entry.path;
        if entry.is_directory { self.select_directory(root, path) } else { self.select_file(root, path) }
    }

    fn select_file(&mut self, root: &Path, path: &TreePath) -> bool {
        let Ok(Some(FileStat { size, .. })) = FileStat::read(root, path) else { return false };
        let is_compiled =
            path.as_path().extension().is_some_and(|extension| contains_name(COMPILED_EXTENSIONS, extension));
        let is_within_limits =
            size <= MAX_FILE_BYTES && self.file_count < MAX_FILE_COUNT && self.total_bytes + size <= MAX_TOTAL_BYTES;
        let is_selected = path.is_host_config() || (is_within_limits && !is_compiled && !is_cache(path));
        if is_selected {
            self.file_count += 1;
            self.total_bytes += size;
        }
        is_selected
    }

    fn select_directory(&mut self, root: &Path, path: &TreePath) -> bool {
        let has_entry = |name| root.join(path).join(name).exists();
        if is_cache(path) || is_dependency_directory(root, path) || has_entry("CACHEDIR.TAG") || has_entry(".git") {
            return false;
        }
        if path.is_host_config() {
            return true;
        }
        let (mut descendants, mut pending) = (Vec::new(), vec![path.clone()]);
        while let Some(directory) = pending.pop() {
            let entries = list_directory(&root.join(&directory)).into_iter().flatten();
            for entry in entries.take(MAX_DIRECTORY_ENTRIES + 1 - descendants.len()) {
                descendants.push(directory.join(&entry.name));
                pending.extend(entry.is_directory.then(|| directory.join(&entry.name)));
            }
            if descendants.len() > MAX_DIRECTORY_ENTRIES {
                self.sampled_paths.extend(descendants.into_iter().filter(|_| !is_build_output(path)));
                return false;
            }
        }
        true
    }
}
