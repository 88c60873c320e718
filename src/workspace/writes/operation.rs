//! The writes that a process can make, and which of them need no record.

use std::collections::HashSet;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::RwLock;

/// A system call that is about to run. Its paths are absolute, with symlinks resolved as the call will resolve them.
#[derive(Debug)]
pub enum WriteOperation {
    /// Opens a file for writing, and may create it.
    Open(PathBuf),
    Truncate(PathBuf),
    ChangeMode(PathBuf),
    CreateDirectory(PathBuf),
    /// Creates a symlink or a special file.
    CreateNode(PathBuf),
    Remove(PathBuf),
    Link {
        source: PathBuf,
        destination: PathBuf,
    },
    Rename {
        source: PathBuf,
        destination: PathBuf,
        is_exchange: bool,
    },
}

impl WriteOperation {
    pub fn iter_paths(&self) -> impl Iterator<Item = &Path> {
        let (first, second) = match self {
            Self::Open(path)
            | Self::Truncate(path)
            | Self::ChangeMode(path)
            | Self::CreateDirectory(path)
            | Self::CreateNode(path)
            | Self::Remove(path) => (path, None),
            Self::Link { source, destination } | Self::Rename { source, destination, .. } => {
                (source, Some(destination))
            }
        };
        [first].into_iter().chain(second).map(PathBuf::as_path)
    }

    #[must_use]
    pub fn map_paths(self, map_path: impl Fn(PathBuf) -> PathBuf) -> Self {
        match self {
            Self::Open(path) => Self::Open(map_path(path)),
            Self::Truncate(path) => Self::Truncate(map_path(path)),
            Self::ChangeMode(path) => Self::ChangeMode(map_path(path)),
            Self::CreateDirectory(path) => Self::CreateDirectory(map_path(path)),
            Self::CreateNode(path) => Self::CreateNode(map_path(path)),
            Self::Remove(path) => Self::Remove(map_path(path)),
            Self::Link { source, destination } => {
                Self::Link { source: map_path(source), destination: map_path(destination) }
            }
            Self::Rename { source, destination, is_exchange } => {
                Self::Rename { source: map_path(source), destination: map_path(destination), is_exchange }
            }
        }
    }

    /// Returns the metadata of the file that this operation modifies in place, if it has other names.
    pub(super) fn find_shared_inode(&self) -> Option<std::fs::Metadata> {
        let (Self::Open(path) | Self::Truncate(path) | Self::ChangeMode(path)) = self else { return None };
        path.symlink_metadata().ok().filter(|metadata| metadata.is_file() && metadata.nlink() > 1)
    }
}

/// The regenerable directories found so far. A listener consults them without waiting for the recorder.
#[derive(Clone)]
pub struct ExemptDirectories {
    root: PathBuf,
    directories: Arc<RwLock<HashSet<PathBuf>>>,
}

impl ExemptDirectories {
    pub(super) fn new(root: &Path) -> Self {
        Self { root: root.into(), directories: Arc::default() }
    }

    pub(super) fn insert_directory(&self, directory: PathBuf) {
        self.directories.write().insert(directory);
    }

    /// Returns whether `path` is outside the workspace or below an exempt directory.
    pub(super) fn covers_path(&self, path: &Path) -> bool {
        let directories = self.directories.read();
        let mut parents =
            path.ancestors().skip(1).take_while(|parent| parent.as_os_str().len() > self.root.as_os_str().len());
        !path.starts_with(&self.root) || parents.any(|parent| directories.contains(parent))
    }

    /// Returns whether `operation` cannot affect a recorded file.
    pub fn covers_operation(&self, operation: &WriteOperation) -> bool {
        operation.iter_paths().all(|path| self.covers_path(path)) && operation.find_shared_inode().is_none()
    }
}
