//! Snapshots of files in `.git`. No operation follows a symlink, which a job's command may have created.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsStr;
use std::fs::{self, Permissions};
use std::io::{self, Write};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use rustix::fs::FileType;

use super::file_stat::list_directory;
use crate::fs::{compute_digest, resolve_symlinks};

/// A snapshot of a fixed set of paths. A modified `.git` file therefore cannot redirect it to another repository.
pub struct WatchedPaths<T> {
    /// Watched without their descendants.
    pub shallow_paths: BTreeSet<PathBuf>,
    recursive_paths: BTreeSet<PathBuf>,
    summarize: fn(&Path, FileNode) -> Option<T>,
    pub snapshot: BTreeMap<PathBuf, T>,
}

impl<T: PartialEq> WatchedPaths<T> {
    /// `summarize` returns the value to compare for a path, or `None` to ignore the path.
    pub fn capture(
        shallow_paths: BTreeSet<PathBuf>,
        recursive_paths: BTreeSet<PathBuf>,
        summarize: fn(&Path, FileNode) -> Option<T>,
    ) -> Self {
        let watched = Self { shallow_paths, recursive_paths, summarize, snapshot: BTreeMap::new() };
        Self { snapshot: watched.read_current_state(), ..watched }
    }

    fn read_current_state(&self) -> BTreeMap<PathBuf, T> {
        let mut state = BTreeMap::new();
        let mut pending = Vec::from_iter(self.shallow_paths.union(&self.recursive_paths).cloned());
        while let Some(path) = pending.pop() {
            let Some(node) = FileNode::read(&path) else { continue };
            if node.is_directory() && !self.shallow_paths.contains(&path) {
                pending.extend(list_directory(&path).into_iter().flatten().map(|entry| path.join(entry.name)));
            }
            state.extend((self.summarize)(&path, node).map(|summary| (path, summary)));
        }
        state
    }

    /// Returns the paths that were added, modified or removed since the snapshot. A directory precedes its entries.
    pub fn find_differences(&self) -> Vec<PathBuf> {
        let current = self.read_current_state();
        let paths: BTreeSet<_> = self.snapshot.keys().chain(current.keys()).collect();
        paths.into_iter().filter(|path| self.snapshot.get(*path) != current.get(*path)).cloned().collect()
    }
}

#[derive(PartialEq)]
pub struct FileNode {
    pub mode: u32,
    /// For a symlink, its target. `None` for a directory, an unreadable file, and a FIFO, on which a read would block.
    pub content: Option<Vec<u8>>,
}

impl FileNode {
    pub fn read(path: &Path) -> Option<Self> {
        let metadata = path.symlink_metadata().ok()?;
        let content = if metadata.is_symlink() {
            fs::read_link(path).ok().map(|target| target.into_os_string().into_vec())
        } else {
            metadata.is_file().then(|| fs::read(path).ok()).flatten()
        };
        Some(Self { mode: metadata.mode(), content })
    }

    fn get_file_type(&self) -> FileType {
        FileType::from_raw_mode(self.mode as _)
    }

    pub fn is_directory(&self) -> bool {
        self.get_file_type().is_dir()
    }

    /// Creates this node at `path`, which must not exist unless both are directories.
    pub fn restore_to(&self, path: &Path) -> io::Result<()> {
        require_no_symlink_parent(path)?;
        let permissions = Permissions::from_mode(self.mode & 0o7777);
        if self.is_directory() {
            if !is_real_directory(path) {
                fs::create_dir(path)?;
            }
            return fs::set_permissions(path, permissions);
        }
        let content = self.content.as_ref().ok_or_else(|| io::Error::other("the original was unreadable"))?;
        if self.get_file_type().is_symlink() {
            return symlink(OsStr::from_bytes(content), path);
        }
        let mut file = fs::File::create_new(path)?;
        file.set_permissions(permissions)?;
        file.write_all(content)
    }

    /// Writes the content, if any, to a regular file in `backup_directory`, and returns the path of that file.
    pub fn write_backup(&self, original_path: &Path, backup_directory: &Path) -> io::Result<Option<PathBuf>> {
        let Some(content) = &self.content else { return Ok(None) };
        fs::create_dir_all(backup_directory)?;
        // Without a prefix, the backup of a `.git` file would turn `backup_directory` into a repository.
        let prefix = &compute_digest(&[original_path.as_os_str().as_bytes(), content].concat())[..8];
        let name = original_path.file_name().unwrap_or_default();
        let backup_path = backup_directory.join(format!("{prefix}-{}", name.display()));
        fs::write(&backup_path, content).map(|()| Some(backup_path))
    }
}

/// Returns false for a symlink to a directory.
pub fn is_real_directory(path: &Path) -> bool {
    path.symlink_metadata().is_ok_and(|metadata| metadata.is_dir())
}

/// Removes the file or empty directory at `path`, and returns the path of its backup in `backup_directory`.
pub fn back_up_and_remove(path: &Path, backup_directory: &Path) -> io::Result<Option<PathBuf>> {
    // A file reached through a symlink is not the watched file.
    let Some(node) = require_no_symlink_parent(path).ok().and_then(|()| FileNode::read(path)) else { return Ok(None) };
    let backup_path = node.write_backup(path, backup_directory)?;
    if node.is_directory() { fs::remove_dir(path) } else { fs::remove_file(path) }.map(|()| backup_path)
}

/// This process is not sandboxed, so it must not write through a symlink.
fn require_no_symlink_parent(path: &Path) -> io::Result<()> {
    let is_resolved = path.parent().is_some_and(|parent| resolve_symlinks(parent) == parent);
    if is_resolved { Ok(()) } else { Err(io::Error::other("one of its parents is a symlink")) }
}
