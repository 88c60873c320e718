//! File versions, and the transitions between them.

use blake3::Hash;
use serde::{Deserialize, Serialize};

use super::file_stat::{FileKind, FileStat};
use super::path::TreePath;

/// A regular file or symlink at one point in time.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct FileVersion {
    pub kind: FileKind,
    pub content: ContentLocation,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum ContentLocation {
    /// In the content store.
    Stored(Hash),
    /// Only in git's object database. `size` is that of the checked-out file.
    Committed { blob: BlobReference, size: u64 },
    /// Not stored, because the job has not written the file, or it is unreadable.
    Unavailable(FileStat),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct BlobReference {
    /// An index into `TrackedTree::repositories`.
    pub repository_index: usize,
    pub id: Box<str>,
}

/// A version whose content is in the content store.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct StoredVersion {
    pub kind: FileKind,
    pub hash: Hash,
}

impl FileVersion {
    pub fn to_stored(&self) -> Option<StoredVersion> {
        match self.content {
            ContentLocation::Stored(hash) => Some(StoredVersion { kind: self.kind, hash }),
            _ => None,
        }
    }
}

impl From<StoredVersion> for FileVersion {
    fn from(version: StoredVersion) -> Self {
        Self { kind: version.kind, content: ContentLocation::Stored(version.hash) }
    }
}

/// Returns `Some(None)` for an absent file, and `None` for a file whose content is not in the content store.
pub fn to_stored_or_absent(version: &Option<FileVersion>) -> Option<Option<StoredVersion>> {
    version.as_ref().map_or(Some(None), |version| version.to_stored().map(Some))
}

/// One change to a path. `None` means that the path does not exist.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Transition<T> {
    pub path: TreePath,
    pub before: Option<T>,
    pub after: Option<T>,
}

#[derive(Serialize, Deserialize)]
pub enum Delta {
    File(Transition<FileVersion>),
    /// The values are the directory's mode.
    Directory(Transition<u32>),
}

impl Delta {
    pub fn get_path(&self) -> &TreePath {
        match self {
            Self::File(transition) => &transition.path,
            Self::Directory(transition) => &transition.path,
        }
    }
}
