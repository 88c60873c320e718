//! The state of the tracked files as of the last scan.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::file_stat::FileStat;
use super::path::TreePath;
use super::repository::TrackedRepository;
use super::version::{ContentLocation, FileVersion};

/// The entry of a deleted file is retained, so that the file is tracked if it is recreated, even if git ignores it.
#[derive(Serialize, Deserialize)]
pub struct TrackedTree {
    root: OsString,
    /// Outermost first.
    pub repositories: Vec<TrackedRepository>,
    pub directories: BTreeMap<TreePath, TrackedDirectory>,
}

#[derive(Default, Serialize, Deserialize)]
pub struct TrackedDirectory {
    /// `None` while the directory does not exist.
    pub mode: Option<u32>,
    /// The directory's metadata at its last listing. While it is unchanged, no entry was added or removed.
    pub listing_stat: Option<FileStat>,
    pub is_ignored: bool,
    pub files: BTreeMap<OsString, TrackedFile>,
    /// The ignored entries that are not tracked.
    pub excluded_names: BTreeSet<OsString>,
}

#[derive(Default, Serialize, Deserialize)]
pub struct TrackedFile {
    pub git_status: GitTrackingStatus,
    pub state: FileState,
}

/// The status of a file in git when it was first scanned.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub enum GitTrackingStatus {
    Indexed,
    #[default]
    Untracked,
    Ignored,
}

#[derive(Default, Serialize, Deserialize)]
pub enum FileState {
    #[default]
    Absent,
    /// Not scanned yet, but known to have this content unless it was modified after the scan started.
    Expected(ContentLocation),
    /// If `stat` is `None`, the file must be read to detect a change.
    Present { stat: Option<FileStat>, version: FileVersion },
}

/// A directory entry on disk that is not in the [`TrackedTree`].
pub struct UntrackedEntry {
    pub path: TreePath,
    pub is_directory: bool,
}

impl FileState {
    pub fn new(version: Option<FileVersion>, stat: Option<FileStat>) -> Self {
        version.map_or(Self::Absent, |version| Self::Present { stat, version })
    }

    pub fn get_version(&self) -> Option<&FileVersion> {
        match self {
            Self::Present { version, .. } => Some(version),
            _ => None,
        }
    }
}

impl TrackedTree {
    pub fn new(root: &Path) -> Self {
        Self { root: root.into(), repositories: Vec::new(), directories: BTreeMap::from([Default::default()]) }
    }

    pub fn get_root(&self) -> &Path {
        self.root.as_ref()
    }

    pub fn get_file(&self, path: &TreePath) -> Option<&TrackedFile> {
        self.directories.get(&path.parent())?.files.get(path.file_name())
    }

    /// Returns whether `path` is excluded because git ignores it or one of its parents.
    pub fn is_excluded(&self, path: &TreePath) -> bool {
        match self.directories.get(&path.parent()) {
            Some(parent) => parent.is_ignored || parent.excluded_names.contains(path.file_name()),
            None => self.is_excluded(&path.parent()),
        }
    }

    /// Returns whether scans of the whole tree skip `path`, unless it has been inserted.
    pub fn is_skipped(&self, path: &TreePath) -> bool {
        path.iter_with_parents().any(|path| {
            self.directories.get(&path.parent()).is_some_and(|parent| parent.excluded_names.contains(path.file_name()))
        })
    }

    pub fn has_indexed_file_in(&self, directory: &TreePath) -> bool {
        let descendants = self.directories.range(directory.get_descendant_range()).map(|(_, descendant)| descendant);
        let mut files =
            self.directories.get(directory).into_iter().chain(descendants).flat_map(|entry| entry.files.values());
        files.any(|file| file.git_status == GitTrackingStatus::Indexed)
    }

    /// Also inserts the missing parents of `path`.
    pub fn get_or_insert_directory(&mut self, path: &TreePath) -> &mut TrackedDirectory {
        if !self.directories.contains_key(path) {
            self.get_or_insert_directory(&path.parent());
            let directory = TrackedDirectory { is_ignored: self.is_excluded(path), ..TrackedDirectory::default() };
            self.directories.insert(path.clone(), directory);
        }
        self.directories.get_mut(path).expect("the directory was just inserted")
    }

    pub fn get_or_insert_file(&mut self, path: &TreePath) -> &mut TrackedFile {
        let git_status = if self.is_excluded(path) { GitTrackingStatus::Ignored } else { GitTrackingStatus::Untracked };
        let files = &mut self.get_or_insert_directory(&path.parent()).files;
        files.entry(path.file_name().into()).or_insert(TrackedFile { git_status, state: FileState::Absent })
    }

    pub fn exclude_path(&mut self, path: &TreePath) {
        self.get_or_insert_directory(&path.parent()).excluded_names.insert(path.file_name().into());
    }

    /// Sets the version of `path` without reading the disk. The next scan compares it with the file.
    pub fn set_unverified_version(&mut self, path: &TreePath, version: Option<FileVersion>) {
        self.get_or_insert_file(path).state = FileState::new(version, None);
        self.get_or_insert_directory(&path.parent()).listing_stat = None;
    }
}
