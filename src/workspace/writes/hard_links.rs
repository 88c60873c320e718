//! Finds the names of a file with several hard links, because a write through one of them changes all.

use std::collections::{BTreeSet, HashMap};
use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use crate::workspace::path::TreePath;

/// The device and inode numbers.
type InodeId = (u64, u64);

#[derive(Default)]
pub struct HardLinkIndex {
    inodes: HashMap<InodeId, KnownLinks>,
    has_scanned: bool,
}

#[derive(Default)]
struct KnownLinks {
    /// The number of links that `paths` and the links outside the recorded tree account for.
    link_count: u64,
    /// May include paths that no longer refer to the inode.
    paths: BTreeSet<TreePath>,
}

fn get_inode_id(metadata: &Metadata) -> InodeId {
    (metadata.dev(), metadata.ino())
}

impl HardLinkIndex {
    /// Returns whether the tree must be scanned to find the links of `metadata`. A package manager links thousands of
    /// unrecorded files to its cache, so these cause one scan at most.
    pub fn needs_scan(&self, metadata: &Metadata, is_recorded_file: bool) -> bool {
        let known_count = self.inodes.get(&get_inode_id(metadata)).map_or(1, |links| links.link_count);
        known_count < metadata.nlink() && (is_recorded_file || !self.has_scanned)
    }

    /// `paths` are all recorded paths of the tree.
    pub fn scan_paths(&mut self, root: &Path, paths: Vec<TreePath>) {
        self.has_scanned = true;
        for path in paths {
            if let Some(metadata) =
                root.join(&path).symlink_metadata().ok().filter(|file| file.is_file() && file.nlink() > 1)
            {
                let links = self.inodes.entry(get_inode_id(&metadata)).or_default();
                links.link_count = metadata.nlink();
                links.paths.insert(path);
            }
        }
    }

    /// Records that the file of `metadata` is about to have the names `paths`, and `added_count` more links.
    pub fn insert_paths(&mut self, metadata: &Metadata, added_count: u64, paths: impl IntoIterator<Item = TreePath>) {
        if metadata.is_file() && metadata.nlink() + added_count > 1 {
            let links = self.inodes.entry(get_inode_id(metadata)).or_default();
            links.link_count = links.link_count.max(1) + added_count;
            links.paths.extend(paths);
        }
    }

    pub fn list_paths(&self, root: &Path, metadata: &Metadata) -> Vec<TreePath> {
        let id = get_inode_id(metadata);
        let is_link = |path: &&TreePath| root.join(path).symlink_metadata().is_ok_and(|file| get_inode_id(&file) == id);
        self.inodes.get(&id).into_iter().flat_map(|links| &links.paths).filter(is_link).cloned().collect()
    }
}
