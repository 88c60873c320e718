//! Keeps the files of a Kimi that waits, or that was killed, out of the user's way.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde_json::Value;

use super::session_log::SessionLog;
use crate::fs::{create_private_directory, read_regular_file, remove_directory_tree};

/// No Kimi waits this long, so an older hidden session belongs to a supervisor that was killed.
const MAX_HIDDEN_AGE: Duration = Duration::from_hours(1);

/// An empty session that `kimi session list` and `kimi --continue` do not find. Its Kimi must be stopped or dead.
pub struct HiddenSession {
    original_path: PathBuf,
    hidden_path: PathBuf,
}

impl HiddenSession {
    pub fn hide(kimi_home: &Path, session_id: &str) -> Option<Self> {
        let original_path = SessionLog::find(kimi_home, session_id)?.directory;
        // On the same file system, and one level deeper than where Kimi looks for sessions.
        let directory = kimi_home.join("sessions/.kimi-companion/idle");
        create_private_directory(&directory).ok()?;
        let is_stale = |entry: &fs::DirEntry| {
            entry
                .metadata()
                .and_then(|file| file.modified())
                .is_ok_and(|time| time.elapsed().is_ok_and(|age| age > MAX_HIDDEN_AGE))
        };
        fs::read_dir(&directory)
            .ok()?
            .flatten()
            .filter(is_stale)
            .for_each(|entry| remove_directory_tree(&entry.path()));
        let hidden_path = directory.join(session_id);
        fs::rename(&original_path, &hidden_path).ok().map(|()| Self { original_path, hidden_path })
    }

    /// Returns whether the session is back.
    pub fn restore(&self) -> bool {
        fs::rename(&self.hidden_path, &self.original_path).is_ok()
    }

    pub fn remove(self) {
        remove_directory_tree(&self.hidden_path);
    }
}

/// Removes the lock that a killed Kimi had on its session. Kimi would take it over, but only while no process has its pid.
pub fn remove_session_lock(kimi_home: &Path, session_id: &str) {
    let Some(name) = Path::new(session_id).file_name() else { return };
    let path = kimi_home.join("locks/sessions").join(name).with_added_extension("lock");
    let lock: Value =
        read_regular_file(&path).and_then(|bytes| serde_json::from_slice(&bytes).ok()).unwrap_or_default();
    let pid = lock["pid"].as_i64().and_then(|pid| rustix::process::Pid::from_raw(pid.try_into().ok()?));
    if pid.is_some_and(|pid| rustix::process::test_kill_process(pid) == Err(rustix::io::Errno::SRCH)) {
        let _ = fs::remove_file(path);
    }
}
