//! The state of the login that `kimi login` saves. No token is returned, stored or shown.

use std::fs;
use std::path::Path;
use std::time::{Duration, Instant};

use serde_json::Value;

use crate::fs::read_regular_file;

const MAX_REFRESH_WAIT: Duration = Duration::from_secs(5);
/// Kimi touches its lock more often than this, and takes over an older one.
const STALE_LOCK_AGE: Duration = Duration::from_secs(5);
const POLL_INTERVAL: Duration = Duration::from_millis(5);

pub enum LoginState {
    Present,
    /// The provider rejected a refresh, after which Kimi keeps the file with empty tokens.
    Revoked,
    Missing,
}

pub fn read_login_state(credential_path: &Path) -> LoginState {
    let credential: Value =
        read_regular_file(credential_path).and_then(|bytes| serde_json::from_slice(&bytes).ok()).unwrap_or_default();
    match credential["access_token"].as_str() {
        None => LoginState::Missing,
        Some("") => LoginState::Revoked,
        Some(_) => LoginState::Present,
    }
}

/// Blocks while any Kimi is refreshing a token. A refresh token is valid once, and Kimi does not wait for the new one
/// after a signal, so killing it meanwhile would log the user out.
pub fn wait_for_token_refresh(kimi_home: &Path) {
    let started_at = Instant::now();
    while is_refreshing_token(kimi_home) && started_at.elapsed() < MAX_REFRESH_WAIT {
        std::thread::sleep(POLL_INTERVAL);
    }
}

fn is_refreshing_token(kimi_home: &Path) -> bool {
    let entries = fs::read_dir(kimi_home.join("oauth")).into_iter().flatten().flatten();
    let locks = entries.filter(|entry| entry.path().extension().is_some_and(|extension| extension == "lock"));
    let mut modification_times = locks.filter_map(|lock| lock.metadata().ok()?.modified().ok());
    modification_times.any(|time| time.elapsed().unwrap_or_default() < STALE_LOCK_AGE)
}

#[cfg(test)]
mod tests {
    use std::time::SystemTime;

    use super::*;

    #[test]
    fn only_a_fresh_lock_means_a_refresh() {
        let kimi_home = tempfile::tempdir().unwrap();
        let lock_path = kimi_home.path().join("oauth/kimi-code.lock");
        fs::create_dir_all(kimi_home.path().join("oauth/kimi-code")).unwrap();
        assert!(!is_refreshing_token(kimi_home.path()));
        fs::create_dir(&lock_path).unwrap();
        let set_lock_time = |time| fs::File::open(&lock_path).unwrap().set_modified(time).unwrap();
        set_lock_time(SystemTime::now() + Duration::from_mins(1));
        assert!(is_refreshing_token(kimi_home.path()));
        set_lock_time(SystemTime::now() - 2 * STALE_LOCK_AGE);
        assert!(!is_refreshing_token(kimi_home.path()));
    }
}
