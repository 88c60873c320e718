//! Detects that a file is open for writing, and that a process outside the job has written it.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::mem::MaybeUninit;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use nix::errno::Errno;
use nix::libc;
use rustix::fs::inotify::{self, CreateFlags, ReadFlags, WatchFlags};

use crate::workspace::file_stat::open_file;
use crate::workspace::path::TreePath;

/// Returns whether any process has the regular file `path` open or mapped for writing. Returns `None` if the file
/// system has no leases or another user owns the file.
pub fn has_open_writer(root: &Path, path: &TreePath) -> Option<bool> {
    const F_SETSIG: libc::c_int = 10;
    let file = open_file(root, path).ok()?;
    // SAFETY: the descriptor is open, and these commands take an integer.
    let control =
        |command, argument: libc::c_int| Errno::result(unsafe { libc::fcntl(file.as_raw_fd(), command, argument) });
    // A writer that arrives during the lease raises a signal. SIGURG is ignored; the default, SIGIO, would be fatal.
    control(F_SETSIG, libc::SIGURG).ok()?;
    match control(libc::F_SETLEASE, libc::F_RDLCK) {
        Ok(_) => control(libc::F_SETLEASE, libc::F_UNLCK).ok().map(|_| false),
        Err(errno) => (errno == Errno::EAGAIN).then_some(true),
    }
}

/// Counts of the inotify events of one path. A job's calls cause a known number at most, so any excess is external.
#[derive(Clone, Copy, Default)]
pub struct EventCounts {
    /// A descriptor that was open for writing was closed.
    pub close_count: u32,
    /// The name was removed, or was the source or destination of a rename.
    pub name_change_count: u32,
}

impl EventCounts {
    pub const CLOSE: Self = Self { close_count: 1, name_change_count: 0 };
    pub const NAME_CHANGE: Self = Self { close_count: 0, name_change_count: 1 };
    pub const UNLIMITED: Self = Self { close_count: u32::MAX, name_change_count: u32::MAX };

    pub fn add_counts(&mut self, other: Self) {
        self.close_count = self.close_count.saturating_add(other.close_count);
        self.name_change_count = self.name_change_count.saturating_add(other.name_change_count);
    }

    pub fn exceeds(self, expected: Self) -> bool {
        self.close_count > expected.close_count || self.name_change_count > expected.name_change_count
    }
}

/// Reports nothing once the user's inotify limits are reached.
#[derive(Default)]
pub struct DirectoryWatcher {
    descriptor: Option<OwnedFd>,
    directories: HashMap<i32, TreePath>,
}

impl DirectoryWatcher {
    pub fn watch_directory(&mut self, root: &Path, directory: TreePath) {
        if self.descriptor.is_none() {
            self.descriptor = inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK).ok();
        }
        // The kernel merges identical consecutive events, so `OPEN` is requested to separate two closes.
        let events = WatchFlags::OPEN | WatchFlags::CLOSE_WRITE | WatchFlags::MOVE | WatchFlags::DELETE;
        let flags = events | WatchFlags::EXCL_UNLINK | WatchFlags::ONLYDIR | WatchFlags::DONT_FOLLOW;
        let add_watch = |descriptor| inotify::add_watch(descriptor, root.join(&directory), flags).ok();
        if let Some(watch_id) = self.descriptor.as_ref().and_then(add_watch) {
            self.directories.insert(watch_id, directory);
        }
    }

    pub fn remove_watches(&mut self) {
        for (watch_id, _) in self.directories.drain() {
            let _ = self.descriptor.as_ref().map(|descriptor| inotify::remove_watch(descriptor, watch_id));
        }
    }

    pub fn read_events(&self, mut handle_event: impl FnMut(TreePath, EventCounts)) {
        let Some(descriptor) = &self.descriptor else { return };
        let mut buffer = [MaybeUninit::uninit(); 4096];
        let mut reader = inotify::Reader::new(descriptor, &mut buffer);
        while let Ok(event) = reader.next() {
            if let (Some(directory), Some(name)) = (self.directories.get(&event.wd()), event.file_name())
                && !event.events().intersects(ReadFlags::OPEN | ReadFlags::ISDIR)
            {
                let is_close = event.events().contains(ReadFlags::CLOSE_WRITE);
                let counts = if is_close { EventCounts::CLOSE } else { EventCounts::NAME_CHANGE };
                handle_event(directory.join(OsStr::from_bytes(name.to_bytes())), counts);
            }
        }
    }
}
