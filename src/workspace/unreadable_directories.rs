//! Directories that a job made unreadable. Their permissions are restored when it ends, so that they hide no edit.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, Metadata, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::Path;

use super::content_store::ContentStore;
use super::file_stat::OWNER_PERMISSIONS;
use super::path::TreePath;
use crate::error::Result;

const RECORD_NAME: &str = "closed";

/// The device and inode numbers, which identify a directory after a rename.
type DirectoryId = (u64, u64);

pub struct UnreadableDirectories {
    /// For each directory that any scan found unreadable: whether the job made it so.
    caused_by_job: BTreeMap<DirectoryId, bool>,
    /// The directories that the last scan found unreadable.
    current: Vec<(TreePath, Metadata)>,
    restored: BTreeSet<TreePath>,
}

fn get_directory_id(metadata: &Metadata) -> DirectoryId {
    (metadata.dev(), metadata.ino())
}

impl UnreadableDirectories {
    pub fn load(store: &ContentStore) -> Result<Self> {
        let caused_by_job = store.read_record(RECORD_NAME)?.unwrap_or_default();
        Ok(Self { caused_by_job, current: Vec::new(), restored: BTreeSet::new() })
    }

    /// `directories` are those that a scan found unreadable, each with whether a change to it is attributed to the job.
    pub fn record_scan(&mut self, root: &Path, directories: Vec<(TreePath, bool)>, store: &ContentStore) -> Result<()> {
        let previous_count = self.caused_by_job.len();
        self.current.clear();
        for (path, is_caused_by_job) in directories {
            if let Some(metadata) = root.join(&path).symlink_metadata().ok().filter(Metadata::is_dir) {
                self.caused_by_job.entry(get_directory_id(&metadata)).or_insert(is_caused_by_job);
                self.current.push((path, metadata));
            }
        }
        if self.caused_by_job.len() == previous_count {
            Ok(())
        } else {
            store.write_record(RECORD_NAME, &self.caused_by_job)
        }
    }

    /// Restores the owner's permissions, once, on each directory that the job made unreadable. Returns whether any
    /// mode changed.
    pub fn restore_permissions(&mut self, root: &Path) -> bool {
        let mut has_changed = false;
        for (path, metadata) in &self.current {
            if self.caused_by_job[&get_directory_id(metadata)] && self.restored.insert(path.clone()) {
                let permissions = Permissions::from_mode(metadata.mode() | OWNER_PERMISSIONS);
                has_changed |= fs::set_permissions(root.join(path), permissions).is_ok();
            }
        }
        has_changed
    }

    /// Returns whether `path` was inaccessible before [`Self::restore_permissions`].
    pub fn was_inaccessible(&self, path: &TreePath) -> bool {
        self.restored.iter().any(|directory| path.starts_with(directory))
    }
}
