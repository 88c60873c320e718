//! The write restrictions that Landlock cannot express, with the errors that the mounts of level `namespaces` give.

use std::path::{Path, PathBuf};

use nix::errno::Errno;

use crate::fs::resolve_symlinks;
use crate::sandbox::InnerSandbox;
use crate::sandbox::linux::list_writable_paths;
use crate::workspace::WriteOperation;

pub struct WriteProtection {
    writable_paths: Vec<PathBuf>,
    read_only_paths: Vec<PathBuf>,
    /// Neither these paths nor their ancestors can be removed or renamed.
    pinned_paths: Vec<PathBuf>,
}

impl WriteProtection {
    pub fn new(sandbox: &InnerSandbox) -> Self {
        let resolve_all = |paths: &[PathBuf]| paths.iter().map(|path| resolve_symlinks(path)).collect::<Vec<_>>();
        let writable_paths = resolve_all(&list_writable_paths(&sandbox.write_access));
        let entries = &sandbox.write_access.read_only_paths;
        // If an entry is a symlink, both it and its target are protected.
        let mut read_only_paths = [entries.clone(), resolve_all(entries)].concat();
        read_only_paths
            .retain(|path| writable_paths.iter().any(|writable| path.starts_with(writable) && path != writable));
        read_only_paths.sort();
        read_only_paths.dedup();
        let existing = read_only_paths.iter().filter(|path| path.exists()).cloned();
        let pinned_paths = existing.chain([resolve_symlinks(&sandbox.kimi_cwd)]).collect();
        Self { writable_paths, read_only_paths, pinned_paths }
    }

    pub fn check_operation(&self, operation: &WriteOperation) -> Result<(), Errno> {
        let is_below =
            |path: &Path, directories: &[PathBuf]| directories.iter().any(|directory| path.starts_with(directory));
        let is_pinned = |path: &Path| self.pinned_paths.iter().any(|pinned| pinned.starts_with(path));
        match operation {
            WriteOperation::Link { source, .. } if is_below(source, &self.read_only_paths) => Err(Errno::EXDEV),
            _ if operation.iter_paths().any(|path| is_below(path, &self.read_only_paths)) => Err(Errno::EROFS),
            // A pipe or a deleted file has no path that exists.
            WriteOperation::ChangeMode(path)
                if !is_below(path, &self.writable_paths) && path.is_absolute() && path.exists() =>
            {
                Err(Errno::EROFS)
            }
            WriteOperation::Remove(_) | WriteOperation::Rename { .. } if operation.iter_paths().any(is_pinned) => {
                Err(Errno::EBUSY)
            }
            _ => Ok(()),
        }
    }
}
