//! File metadata for cheap change detection, and file access that never follows a symlink.

use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::{Duration, SystemTime};

use rustix::fs::{AtFlags, FileType, Mode, OFlags, Stat};
use rustix::io::Errno;
use serde::{Deserialize, Serialize};

use super::path::TreePath;

/// An upper bound on the timestamp resolution of file systems that store fractions of a second.
pub const DEFAULT_TICK: Duration = Duration::from_millis(20);
pub const OWNER_PERMISSIONS: u32 = 0o700;
const NANOS_PER_SECOND: i64 = 1_000_000_000;
const READ_FLAGS: OFlags = OFlags::RDONLY.union(OFlags::NOFOLLOW).union(OFlags::CLOEXEC).union(OFlags::NONBLOCK);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum FileKind {
    Regular { mode: u32 },
    Symlink,
}

/// The result of `lstat`. Every write changes it, unless it is in the same timestamp tick as the previous write.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct FileStat {
    pub size: u64,
    mode: u32,
    inode: u64,
    mtime_nanos: i64,
    ctime_nanos: i64,
}

impl From<&fs::Metadata> for FileStat {
    fn from(metadata: &fs::Metadata) -> Self {
        Self {
            size: metadata.len(),
            mode: metadata.mode(),
            inode: metadata.ino(),
            mtime_nanos: to_nanos(metadata.mtime(), metadata.mtime_nsec()),
            ctime_nanos: to_nanos(metadata.ctime(), metadata.ctime_nsec()),
        }
    }
}

impl From<Stat> for FileStat {
    #[allow(clippy::unnecessary_cast, reason = "the field types differ between platforms")]
    fn from(stat: Stat) -> Self {
        Self {
            size: stat.st_size as u64,
            mode: stat.st_mode as u32,
            inode: stat.st_ino as u64,
            mtime_nanos: to_nanos(stat.st_mtime as i64, stat.st_mtime_nsec as i64),
            ctime_nanos: to_nanos(stat.st_ctime as i64, stat.st_ctime_nsec as i64),
        }
    }
}

fn to_nanos(seconds: i64, nanos: i64) -> i64 {
    seconds.wrapping_mul(NANOS_PER_SECOND).wrapping_add(nanos)
}

impl FileStat {
    /// Reads the metadata of the entry `name` in `directory`.
    pub fn read_at(directory: &OwnedFd, name: &OsStr) -> io::Result<Self> {
        Ok(rustix::fs::statat(directory, name, AtFlags::SYMLINK_NOFOLLOW)?.into())
    }

    /// Returns `None` if `path` does not exist or one of its parents is a symlink.
    pub fn read(root: &Path, path: &TreePath) -> io::Result<Option<Self>> {
        ignore_missing(open_parent(root, path).and_then(|directory| Self::read_at(&directory, path.file_name())))
    }

    /// Returns `None` for directories, sockets, FIFOs and devices.
    pub fn get_file_kind(&self) -> Option<FileKind> {
        match FileType::from_raw_mode(self.mode as _) {
            FileType::RegularFile => Some(FileKind::Regular { mode: self.mode & 0o777 }),
            FileType::Symlink => Some(FileKind::Symlink),
            _ => None,
        }
    }

    /// Returns the permission bits of a directory, or `None` for any other file type.
    pub fn get_directory_mode(&self) -> Option<u32> {
        FileType::from_raw_mode(self.mode as _).is_dir().then_some(self.mode & 0o7777)
    }

    pub fn get_ctime(&self) -> SystemTime {
        SystemTime::UNIX_EPOCH + Duration::from_nanos(self.ctime_nanos.max(0).unsigned_abs())
    }

    /// Adding or removing another hard link changes only `ctime`.
    pub fn differs_only_in_ctime(self, other: Self) -> bool {
        self == Self { ctime_nanos: self.ctime_nanos, ..other }
    }

    /// Estimates the timestamp resolution of the file system.
    pub fn get_tick(&self) -> Duration {
        if self.ctime_nanos % NANOS_PER_SECOND == 0 { Duration::from_secs(2) } else { DEFAULT_TICK }
    }

    /// Returns `self` if `ctime` is at least one tick older than `now`, so that any later write changes it.
    pub fn filter_stable(self, now: SystemTime) -> Option<Self> {
        (self.get_ctime() + self.get_tick() <= now).then_some(self)
    }
}

/// Returns the `ctime` of `path` or, if it was deleted, of its nearest existing ancestor.
pub fn read_ctime(root: &Path, path: &TreePath) -> SystemTime {
    let nearest = path.as_path().ancestors().find_map(|ancestor| rustix::fs::lstat(root.join(ancestor)).ok());
    nearest.map_or_else(SystemTime::now, |stat| FileStat::from(stat).get_ctime())
}

/// Returns whether `path` exists and none of its parents is a symlink.
pub fn path_exists(root: &Path, path: &TreePath) -> bool {
    matches!(FileStat::read(root, path), Ok(Some(_)))
}

pub fn is_directory_or_absent(root: &Path, path: &TreePath) -> bool {
    FileStat::read(root, path).is_ok_and(|stat| stat.is_none_or(|stat| stat.get_directory_mode().is_some()))
}

/// Converts `ENOENT`, `ENOTDIR` and `ELOOP` to `None`.
pub fn ignore_missing<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if let Some(Errno::NOENT | Errno::NOTDIR | Errno::LOOP) = Errno::from_io_error(&error) => Ok(None),
        result => result.map(Some),
    }
}

pub fn open_directory(absolute: &Path) -> io::Result<OwnedFd> {
    Ok(rustix::fs::open(absolute, READ_FLAGS | OFlags::DIRECTORY, Mode::empty())?)
}

/// Opens one component at a time, so that a directory replaced by a symlink cannot lead outside `root`.
fn open_parent(root: &Path, path: &TreePath) -> io::Result<OwnedFd> {
    // `O_PATH` needs no read permission on the directory.
    #[cfg(target_os = "linux")]
    const FLAGS: OFlags = READ_FLAGS.union(OFlags::DIRECTORY).union(OFlags::PATH);
    #[cfg(not(target_os = "linux"))]
    const FLAGS: OFlags = READ_FLAGS.union(OFlags::DIRECTORY);
    let root = rustix::fs::open(root.join("."), FLAGS, Mode::empty())?;
    let open_child = |directory, name| rustix::fs::openat(directory, name, FLAGS, Mode::empty());
    Ok(path.parent().as_path().iter().try_fold(root, open_child)?)
}

pub fn open_file(root: &Path, path: &TreePath) -> io::Result<File> {
    Ok(rustix::fs::openat(open_parent(root, path)?, path.file_name(), READ_FLAGS, Mode::empty())?.into())
}

pub fn read_symlink(root: &Path, path: &TreePath) -> io::Result<Vec<u8>> {
    Ok(rustix::fs::readlinkat(open_parent(root, path)?, path.file_name(), [])?.into_bytes())
}

pub struct DirectoryEntry {
    pub name: OsString,
    pub is_directory: bool,
}

pub fn list_directory(directory: &Path) -> io::Result<impl Iterator<Item = DirectoryEntry> + use<>> {
    Ok(fs::read_dir(directory)?.flatten().map(|entry| DirectoryEntry {
        is_directory: entry.file_type().is_ok_and(|file_type| file_type.is_dir()),
        name: entry.file_name(),
    }))
}
