//! The job loop's storage: the event log, the supervisor lock, and a background writer for the database row.

use std::time::Duration;

use jiff::Timestamp;
use tokio::sync::{oneshot, watch};
use tokio::task::{JoinHandle, spawn_blocking};

use super::free_space::FreeSpaceMonitor;
use super::job_loop::JobStorage;
use crate::error::Result;
use crate::fs::remove_directory_tree;
use crate::job::{JobEvent, JobState, LaunchSpec, Plan};
use crate::store::{EventWriter, JobDirectory, Store, SupervisorLock};

const MIN_ROW_UPDATE_INTERVAL: Duration = Duration::from_millis(200);
/// If the final row takes longer, the result is reported without it, and readers take it from the event log.
const FINAL_ROW_TIMEOUT: Duration = Duration::from_secs(1);
const MAX_JOBS_PRUNED_PER_JOB: u32 = 50;

pub struct JobRecorder {
    directory: JobDirectory,
    lock: SupervisorLock,
    event_writer: EventWriter,
    disk_space_hint: String,
    free_space: FreeSpaceMonitor,
    /// Keeps only the newest state, so a blocked database never blocks the loop.
    latest_state: watch::Sender<JobState>,
    final_row_written: oneshot::Receiver<()>,
    row_writer: JoinHandle<Option<()>>,
}

impl JobRecorder {
    /// Stores a new job. Fails, and leaves nothing behind, if it conflicts with a running one.
    pub fn create(launch: &LaunchSpec, plan: &Plan, state: &JobState) -> Result<Self> {
        let directories = &launch.directories;
        let store = Store::new(directories, |warning| tracing::warn!(warning));
        let directory = store.get_job_directory(state.get_document().summary.id);
        let create_files = || {
            let lock = directory.create(plan)?;
            let (event_writer, _) = EventWriter::open(&directory.get_event_log_path())?;
            store.insert_job(state.get_snapshot()).map(|()| (lock, event_writer))
        };
        let (lock, event_writer) = create_files().inspect_err(|_| remove_directory_tree(directory.get_path()))?;
        let (latest_state, states) = watch::channel(state.clone());
        let (on_final_row, final_row_written) = oneshot::channel();
        let row_writer = tokio::spawn(write_rows(store, states, plan.limits.retention_period, on_final_row));
        let disk_space_hint = format!("Free disk space in {}.", directories.state.display());
        let free_space = FreeSpaceMonitor::new(launch);
        Ok(Self {
            directory,
            lock,
            event_writer,
            disk_space_hint,
            free_space,
            latest_state,
            final_row_written,
            row_writer,
        })
    }

    pub fn get_directory(&self) -> &JobDirectory {
        &self.directory
    }

    /// Writes the final row and releases the supervisor lock. Returns the cleanup that is still running.
    pub async fn close(self, final_state: &JobState) -> JoinHandle<Option<()>> {
        self.latest_state.send_replace(final_state.clone());
        let _ = tokio::time::timeout(FINAL_ROW_TIMEOUT, self.final_row_written).await;
        self.row_writer
    }
}

impl JobStorage for JobRecorder {
    fn append_event(&mut self, event: &JobEvent, at: Timestamp) -> Result<()> {
        self.event_writer.append_event(event, at).map_err(|error| error.with_hint(&self.disk_space_hint))
    }

    fn publish_state(&mut self, state: &JobState) {
        self.latest_state.send_replace(state.clone());
    }

    fn record_heartbeat(&self) {
        self.lock.record_heartbeat();
    }

    fn require_free_space(&self) -> Result<()> {
        self.free_space.require_free_space()
    }

    fn is_cancel_requested(&self) -> bool {
        self.directory.is_cancel_requested()
    }
}

/// The row is only an index, so an error here never affects the job.
async fn write_rows(
    mut store: Store,
    mut states: watch::Receiver<JobState>,
    retention_period: Duration,
    on_final_row: oneshot::Sender<()>,
) -> Option<()> {
    let final_state = loop {
        states.changed().await.ok()?;
        let state = states.borrow_and_update().clone();
        if !state.get_document().is_running() {
            break state;
        }
        store = spawn_blocking(move || {
            update_row(&store, &state);
            store
        })
        .await
        .ok()?;
        let mut final_states = states.clone();
        let job_finished = final_states.wait_for(|state| !state.get_document().is_running());
        let _ = tokio::time::timeout(MIN_ROW_UPDATE_INTERVAL, job_finished).await;
    };
    let write_final_row = move || {
        update_row(&store, &final_state);
        store.release_superseded_patch(&final_state);
        let job_id = final_state.get_document().summary.id;
        let _ = store.prune_jobs(retention_period, MAX_JOBS_PRUNED_PER_JOB, Some(job_id));
        let _ = on_final_row.send(());
        let _ = store.checkpoint_database();
    };
    spawn_blocking(write_final_row).await.ok()
}

fn update_row(store: &Store, state: &JobState) {
    if let Err(error) = store.update_row(state.get_snapshot()) {
        tracing::warn!(%error, "the job's row was not updated");
    }
}
