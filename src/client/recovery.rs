//! Finishes jobs whose supervisor is dead or hung.

use std::time::{Duration, Instant};

use rustix::process::{Signal, kill_process};
use uuid::Uuid;

use crate::config::directories::Directories;
use crate::error::Result;
use crate::job::Job;
use crate::process::ProcessTag;
use crate::store::{JobDirectory, Store};
use crate::supervisor::finalize_abandoned_job;

/// A live supervisor records a heartbeat twenty times a second.
pub const HEARTBEAT_TIMEOUT: Duration = Duration::from_secs(3);
pub const LOCK_POLL_INTERVAL: Duration = Duration::from_millis(5);

/// Returns the final document of a job whose supervisor has exited, and finalizes the job if the supervisor did not.
pub fn recover_job(directories: &Directories, store: &Store, id: Uuid) -> Result<Job> {
    let job = store.load_job(id)?;
    if !job.is_running() {
        return Ok(job);
    }
    let job_directory = store.get_job_directory(id);
    // Appending to the log may need the space.
    job_directory.release_disk_reserve();
    let state = store.append_events(id, |state| Ok(finalize_abandoned_job(directories, &job_directory, state)))?;
    store.release_superseded_patch(&state);
    Ok(state.into_document())
}

/// Waits for the supervisor of a cancelled job to exit, and kills it if its heartbeat stops.
pub fn wait_or_kill_supervisor(job_directory: &JobDirectory, job_id: Uuid) {
    let (mut last_heartbeat, mut last_change) = (job_directory.get_last_heartbeat(), Instant::now());
    while job_directory.is_supervised() {
        std::thread::sleep(LOCK_POLL_INTERVAL);
        let heartbeat = job_directory.get_last_heartbeat();
        if heartbeat != last_heartbeat {
            (last_heartbeat, last_change) = (heartbeat, Instant::now());
        } else if last_change.elapsed() > 2 * HEARTBEAT_TIMEOUT {
            // It is in another pid namespace, or in uninterruptible sleep.
            return;
        } else if last_change.elapsed() > HEARTBEAT_TIMEOUT {
            let _ = job_directory.find_supervisor_pid().map(|pid| kill_process(pid, Signal::KILL));
            ProcessTag::for_job(job_id).kill_processes();
        }
    }
}
