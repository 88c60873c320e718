//! Detects changes to `.git` that the sandbox cannot prevent, and restores the settings. It does not run git.

use std::collections::BTreeSet;
use std::io;
use std::path::{Path, PathBuf};

use blake3::Hash;

use super::git_files::{FileNode, WatchedPaths, back_up_and_remove, is_real_directory};
use super::git_index::fingerprint_index;
use super::path::is_git_name;
use crate::fs::resolve_symlinks;
use crate::git::GitDirectories;

/// The files that determine which programs git runs.
const SETTING_NAMES: &str = "config config.worktree commondir hooks";
/// The files that determine a repository's commits and index. They are never restored, because the change may be a
/// commit by the user.
const HISTORY_NAMES: &str =
    "index info HEAD refs reftable packed-refs shallow MERGE_HEAD rebase-merge objects/info/alternates";

/// A snapshot of the git files that a job must not modify.
pub struct GitState(Vec<WatchedRepository>);

/// The result of restoring one setting file.
pub struct RestoredSetting {
    pub path: PathBuf,
    /// The backup of the modified file.
    pub modified_copy: Option<PathBuf>,
    /// If the file could not be restored: the error, and the backup of the original.
    pub error: Option<(io::Error, Option<PathBuf>)>,
}

impl GitState {
    /// Outside `writable_paths` a command can change only modes, so other changes there are attributed to the user.
    pub fn capture(git_entries: &[PathBuf], writable_paths: &[PathBuf]) -> Self {
        let entries = git_entries.iter().filter(|entry| entry.file_name().is_some_and(is_git_name));
        let mut state = Self(entries.map(|entry| WatchedRepository::capture(entry, writable_paths)).collect());
        state.watch_history();
        state
    }

    /// Captures the refs and the index, unless they are already watched.
    pub fn watch_history(&mut self) {
        let summarize = |path: &Path, node: FileNode| match node.content.as_deref() {
            _ if node.is_directory() => None,
            // `git status` rewrites the index, with a mode that depends on the umask.
            content if path.ends_with("index") => Some((0, content.map(fingerprint_index))),
            content => Some((node.mode, content.map(blake3::hash))),
        };
        for WatchedRepository { history, history_paths, .. } in &mut self.0 {
            history.get_or_insert_with(|| WatchedPaths::capture(BTreeSet::new(), history_paths.clone(), summarize));
        }
    }

    /// Stops watching the refs and the index. The settings remain watched.
    pub fn unwatch_history(&mut self) {
        self.0.iter_mut().for_each(|repository| repository.history = None);
    }

    /// Returns the watched paths that were added, modified or removed.
    pub fn find_differences(&self) -> BTreeSet<PathBuf> {
        let history = self.0.iter().flat_map(|repository| &repository.history).flat_map(WatchedPaths::find_differences);
        self.0.iter().flat_map(|repository| repository.settings.find_differences()).chain(history).collect()
    }

    /// Restores the settings, and moves the modified files to `backup_directory`. The job's processes must have exited.
    pub fn restore_settings(&self, backup_directory: &Path) -> Vec<RestoredSetting> {
        self.0.iter().flat_map(|repository| repository.restore_settings(backup_directory)).collect()
    }
}

struct WatchedRepository {
    git_entry: PathBuf,
    /// Its shallow paths are `git_entry` and the git directories that it refers to.
    settings: WatchedPaths<FileNode>,
    /// The mode and content hash of each file.
    history: Option<WatchedPaths<(u32, Option<Hash>)>>,
    history_paths: BTreeSet<PathBuf>,
}

impl WatchedRepository {
    fn capture(git_entry: &Path, writable_paths: &[PathBuf]) -> Self {
        let GitDirectories { git_directory, common_directory } = GitDirectories::from_git_entry(git_entry);
        let directories = BTreeSet::from([resolve_symlinks(&git_directory), resolve_symlinks(&common_directory)]);
        let is_writable = |path: &PathBuf| {
            writable_paths.iter().any(|writable| path.starts_with(writable) || writable.starts_with(path))
        };
        let list_paths = |names: &'static str| {
            directories.iter().flat_map(move |directory| names.split(' ').map(|name| directory.join(name)))
        };
        let shallow_paths = directories.iter().cloned().chain([git_entry.to_owned()]).filter(is_writable).collect();
        let setting_paths = list_paths(SETTING_NAMES).filter(is_writable).collect();
        // Hooks that are not writable are watched too, because a mode change enables or disables a hook.
        let read_only_hooks = list_paths("hooks").filter(|path| !is_writable(path));
        Self {
            git_entry: git_entry.into(),
            settings: WatchedPaths::capture(shallow_paths, setting_paths, |_, node| Some(node)),
            history: None,
            history_paths: list_paths(HISTORY_NAMES).filter(is_writable).chain(read_only_hooks).collect(),
        }
    }

    /// The old settings would break a repository that was moved or recreated, as by `git mv` or `git submodule`.
    fn has_same_layout(&self) -> bool {
        self.settings.shallow_paths.iter().all(|path| {
            self.settings.snapshot.get(path).map(FileNode::is_directory)
                == FileNode::read(path).map(|node| node.is_directory())
        })
    }

    fn restore_settings(&self, backup_directory: &Path) -> Vec<RestoredSetting> {
        let snapshot = &self.settings.snapshot;
        let is_still_directory =
            |path: &Path| snapshot.get(path).is_some_and(FileNode::is_directory) && is_real_directory(path);
        // Directory modes are restored first, because they can prevent listing and modifying the entries.
        let mut results = Vec::new();
        for (path, node) in snapshot {
            if is_still_directory(path) && FileNode::read(path).as_ref() != Some(node) {
                let error = node.restore_to(path).err().map(|error| (error, None));
                results.push(RestoredSetting { path: path.clone(), modified_copy: None, error });
            }
        }
        if !self.has_same_layout() {
            let error = Some((io::Error::other("the repository was created, moved or removed"), None));
            return vec![RestoredSetting { path: self.git_entry.clone(), modified_copy: None, error }];
        }

        let mut paths = self.settings.find_differences();
        paths.retain(|path| !is_still_directory(path));
        // All paths are removed, innermost first, before any is recreated, outermost first.
        let removals: Vec<_> = paths.iter().rev().map(|path| back_up_and_remove(path, backup_directory)).collect();
        for (path, removal) in paths.into_iter().zip(removals.into_iter().rev()) {
            let original = snapshot.get(&path);
            let modified_copy = removal.as_ref().ok().cloned().flatten();
            let error = removal.and_then(|_| original.map_or(Ok(()), |node| node.restore_to(&path))).err();
            let error =
                error.map(|error| (error, original.and_then(|node| node.write_backup(&path, backup_directory).ok()?)));
            results.push(RestoredSetting { path, modified_copy, error });
        }
        results
    }
}
