//! Stops a job before it fills a disk, while there is still room to record what it did.

use std::path::{Path, PathBuf};

use crate::error::{Error, ErrorCode, Result};
use crate::job::LaunchSpec;

/// More than a command can write between two checks.
const MIN_FREE_BYTES: u64 = 512 << 20;

pub struct FreeSpaceMonitor {
    /// Each directory with the free space that its file system must keep.
    floors: Vec<(PathBuf, u64)>,
}

impl FreeSpaceMonitor {
    /// On a disk that is already nearly full, a job may use half of what is free at its start.
    pub fn new(launch: &LaunchSpec) -> Self {
        let mut directories = vec![launch.directories.state.clone(), launch.directories.kimi_home.clone()];
        if launch.workspace.is_writable() {
            directories.extend([launch.workspace.root.clone(), crate::fs::temp_directory::get_temp_root()]);
            directories.extend(launch.grants.allow_write.iter().cloned());
        }
        let compute_floor = |directory: PathBuf| {
            get_free_bytes(&directory).map(|free_bytes| (directory, MIN_FREE_BYTES.min(free_bytes / 2)))
        };
        Self { floors: directories.into_iter().filter_map(compute_floor).collect() }
    }

    pub fn require_free_space(&self) -> Result<()> {
        let is_below_floor =
            |(directory, floor): &&(PathBuf, u64)| get_free_bytes(directory).is_some_and(|free| free < *floor);
        let Some((directory, floor)) = self.floors.iter().find(is_below_floor) else { return Ok(()) };
        let message = format!(
            "The disk of {} has less than {} of free space.",
            directory.display(),
            indicatif::BinaryBytes(*floor)
        );
        Err(Error::new(ErrorCode::Interrupted, message).with_hint("Free disk space there."))
    }
}

fn get_free_bytes(directory: &Path) -> Option<u64> {
    rustix::fs::statvfs(directory).ok().map(|statistics| statistics.f_bavail.saturating_mul(statistics.f_frsize))
}
