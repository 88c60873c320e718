//! The record of each idle supervisor: a file that it has locked. Removing the file asks it to exit, whatever its version.

use std::fmt;
use std::fs::{self, File, TryLockError};
use std::io::Write;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::config::directories::Directories;
use crate::error::{Context, Result};
use crate::fs::{create_private_directory, lock_file, open_private_file};

const SLOT_COUNT: usize = 2;
const STOP_TIMEOUT: Duration = Duration::from_secs(15);
const POLL_INTERVAL: Duration = Duration::from_millis(5);

#[derive(Serialize, Deserialize)]
pub struct PoolEntry {
    pub key: String,
    pub socket_path: PathBuf,
    /// A sandboxed process may be able to connect to the socket, but cannot read this.
    pub access_token: String,
    pub workspace: PathBuf,
    pub is_writable: bool,
    pub expires_at: Timestamp,
}

impl fmt::Display for PoolEntry {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let kind = if self.is_writable { "rescue" } else { "read-only job" };
        let minutes = (Timestamp::now().duration_until(self.expires_at).as_secs().max(1).cast_unsigned()).div_ceil(60);
        write!(formatter, "a Kimi waits up to {minutes}m for the next {kind} in {}", self.workspace.display())
    }
}

pub struct SupervisorPool(PathBuf);

/// The slot is free once this is dropped, which the kernel does if the supervisor is killed.
pub(super) struct PoolSlot {
    path: PathBuf,
    file: File,
}

impl PoolSlot {
    pub fn is_stop_requested(&self) -> bool {
        self.path.metadata().map(|file| file.ino()).ok() != self.file.metadata().map(|file| file.ino()).ok()
    }
}

fn is_locked(file: &File) -> bool {
    matches!(file.try_lock_shared().map(|()| file.unlock()), Err(TryLockError::WouldBlock))
}

fn read_entry(path: &Path) -> Option<PoolEntry> {
    serde_json::from_reader(std::io::BufReader::new(File::open(path).ok().filter(is_locked)?)).ok()
}

/// Returns once the slot's Kimi is dead, unless its supervisor is hung.
fn stop_owner(path: &Path) {
    let (file, started_at) = (File::open(path).ok().filter(is_locked), Instant::now());
    let _ = fs::remove_file(path);
    while file.as_ref().is_some_and(is_locked) && started_at.elapsed() < STOP_TIMEOUT {
        std::thread::sleep(POLL_INTERVAL);
    }
}

impl SupervisorPool {
    pub fn new(directories: &Directories) -> Self {
        Self(directories.get_store_directory().join("pool"))
    }

    fn list_slot_paths(&self) -> [PathBuf; SLOT_COUNT] {
        std::array::from_fn(|index| self.0.join(format!("slot-{index}.json")))
    }

    pub fn list_entries(&self) -> Vec<PoolEntry> {
        self.list_slot_paths().iter().filter_map(|path| read_entry(path)).collect()
    }

    pub fn stop_supervisors(&self) {
        self.list_slot_paths().iter().for_each(|path| stop_owner(path));
    }

    /// Stops the supervisor that expires first if no slot is free. Returns `None` if one has the same key.
    pub(super) fn acquire_slot(&self, entry: &PoolEntry) -> Result<Option<PoolSlot>> {
        create_private_directory(&self.0)?;
        let _lock = lock_file(&self.0.join("lock"))?;
        let slots = self.list_slot_paths().map(|path| (read_entry(&path), path));
        if slots.iter().flat_map(|(other, _)| other).any(|other| other.key == entry.key) {
            return Ok(None);
        }
        let slot = slots.into_iter().min_by_key(|(other, _)| other.as_ref().map(|other| other.expires_at));
        let (_, path) = slot.expect("there are slots");
        stop_owner(&path);
        let mut file = open_private_file(&path)?;
        let content = serde_json::to_vec(entry).with_context("serialize the pool's entry")?;
        file.write_all(&content).and_then(|()| file.lock()).with_context(format_args!("write {}", path.display()))?;
        Ok(Some(PoolSlot { path, file }))
    }
}
