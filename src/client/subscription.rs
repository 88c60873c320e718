//! Follows one job through its event log. It starts no thread, and does not need the database while the job runs.

use std::io::BufReader;
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::time::{Duration, Instant};

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};

use super::recovery::{LOCK_POLL_INTERVAL, recover_job};
use crate::config::directories::Directories;
use crate::error::Result;
use crate::ipc;
use crate::job::{EventRecord, Job, JobActivity, JobState, Plan};
use crate::store::{EventReader, JobDirectory, Store};

const UPDATE_INTERVAL: Duration = Duration::from_millis(100);

pub struct EventStream<'a> {
    directories: &'a Directories,
    store: &'a Store,
    job_directory: JobDirectory,
    reader: EventReader,
    /// The state after the events that have been read.
    state: Option<JobState>,
    activity: JobActivity,
    /// The final document once it is known. Until then, the document to show while the log has no events.
    known_job: Job,
    /// Only the client that submitted the job has it.
    connection: Option<BufReader<UnixStream>>,
}

impl<'a> EventStream<'a> {
    pub(super) fn new(
        directories: &'a Directories,
        store: &'a Store,
        job: Job,
        connection: Option<BufReader<UnixStream>>,
    ) -> Self {
        let job_directory = store.get_job_directory(job.summary.id);
        let reader = EventReader::new(job_directory.get_event_log_path());
        Self {
            directories,
            store,
            job_directory,
            reader,
            state: None,
            activity: JobActivity::default(),
            known_job: job,
            connection,
        }
    }

    /// The job as of the latest event that was read. It reads as running until its supervisor has released it.
    pub fn get_job(&self) -> &Job {
        let logged_job = self.state.as_ref().map(JobState::get_document);
        logged_job.filter(|job| job.is_running() && self.known_job.is_running()).unwrap_or(&self.known_job)
    }

    /// As of the latest event that was read.
    pub fn get_activity(&self) -> &JobActivity {
        &self.activity
    }

    pub fn load_plan(&self) -> Result<Plan> {
        self.job_directory.load_plan()
    }

    /// Returns `None` if no further event has been logged yet.
    pub fn read_event(&mut self) -> Result<Option<EventRecord>> {
        let Some(record) = self.reader.read_record()? else { return Ok(None) };
        self.state = JobState::replay_record(self.state.take(), &record);
        self.activity.record_event(&record);
        Ok(Some(record))
    }

    /// Returns when the job has finished, or after a tenth of a second.
    pub fn wait_for_update(&mut self) -> Result<()> {
        let deadline = Instant::now() + UPDATE_INTERVAL;
        if let Some(connection) = &mut self.connection {
            if !wait_until_readable(connection, UPDATE_INTERVAL) {
                return Ok(());
            }
            let response = ipc::read_response(connection);
            self.connection = None;
            if let Ok(Ok(job)) = response {
                self.known_job = job;
            }
        }
        while self.known_job.is_running() && Instant::now() < deadline {
            if self.job_directory.is_supervised() {
                std::thread::sleep(LOCK_POLL_INTERVAL);
            } else {
                self.known_job = recover_job(self.directories, self.store, self.known_job.summary.id)?;
            }
        }
        Ok(())
    }

    /// Reads the new events without waiting for any, and notices a job that has finished.
    pub fn refresh_job(&mut self) -> Result<()> {
        if self.known_job.is_running() && !self.job_directory.is_supervised() {
            self.known_job = recover_job(self.directories, self.store, self.known_job.summary.id)?;
        }
        self.read_new_events()
    }

    fn read_new_events(&mut self) -> Result<()> {
        while self.known_job.is_running() && self.read_event()?.is_some() {}
        Ok(())
    }

    /// Returns the finished job, or the running one as soon as `should_continue` returns false.
    pub fn watch_events(mut self, mut should_continue: impl FnMut(&Self) -> bool) -> Result<Job> {
        while self.known_job.is_running() {
            self.wait_for_update()?;
            self.read_new_events()?;
            if self.known_job.is_running() && !should_continue(&self) {
                break;
            }
        }
        Ok(self.get_job().clone())
    }

    /// Like [`Self::watch_events`], for a caller that needs only the job.
    pub fn watch_job(self, mut should_continue: impl FnMut(&Job) -> bool) -> Result<Job> {
        self.watch_events(|events| should_continue(events.get_job()))
    }

    pub fn wait_for_job(self) -> Result<Job> {
        self.watch_job(|_| true)
    }
}

fn wait_until_readable(connection: &BufReader<UnixStream>, timeout: Duration) -> bool {
    let timeout = PollTimeout::try_from(timeout).unwrap_or(PollTimeout::MAX);
    !connection.buffer().is_empty()
        || poll(&mut [PollFd::new(connection.get_ref().as_fd(), PollFlags::POLLIN)], timeout) == Ok(1)
}
