//! The recorded changes of finished jobs.

use std::fs::{File, TryLockError};
use std::path::PathBuf;

use jiff::Timestamp;
use uuid::Uuid;

use super::job_directory::JobDirectory;
use super::job_store::Store;
use crate::error::{Context, Error, Result};
use crate::fs::{create_private_directory, lock_file, open_private_file, remove_directory_tree, trusted_path};
use crate::job::{Job, JobEvent, JobSnapshot, JobState};
use crate::workspace;

impl JobDirectory {
    /// Returns the events that record each attempt's changes from its journal, where they are missing, and that select
    /// the best attempt if none is selected. The job's processes must be dead.
    pub fn complete_attempts(&self, state: &JobState) -> Result<Vec<JobEvent>> {
        let mut events = Vec::new();
        for attempt in state.get_document().details.attempts.iter().filter(|it| it.change_report.is_none()) {
            let report = self.recover_changes(Some(attempt.number))?;
            events.extend(report.map(|event| event.attribute_to_attempt(Some(attempt.number))));
        }
        let mut state = state.clone();
        events.iter().for_each(|event| state.apply_event(event, Timestamp::now()));
        let job = state.get_document();
        let best_attempt = job.find_best_attempt().filter(|_| job.details.selected_attempt.is_none());
        events.extend(best_attempt.map(|attempt| JobEvent::AttemptSelected(attempt.number)));
        Ok(events)
    }

    fn recover_changes(&self, attempt_number: Option<usize>) -> Result<Option<JobEvent>> {
        let changes_directory = self.get_attempt_directory(attempt_number).get_changes_directory();
        let report = workspace::recover(&changes_directory, self.get_last_heartbeat())?;
        Ok(report.map(|report| JobEvent::ChangesRecorded(Box::new(report))))
    }
}

impl Store {
    /// The directory with the changes of the job, or of one attempt. A running job's record may be incomplete.
    pub fn open_changes(&self, job: &Job, attempt_number: Option<usize>) -> Result<PathBuf> {
        let (id, attempt) = (job.get_short_id(), job.resolve_attempt(attempt_number)?);
        let attempt_count = job.details.attempts.len();
        if attempt.is_none() && attempt_count > 0 {
            let yet = if job.is_running() { " yet" } else { "" };
            return Err(Error::usage(format!("No attempt of job {id} has been selected{yet}."))
                .with_hint(format!("Name one with --attempt, from 1 to {attempt_count}.")));
        }
        trusted_path::exclude_from_path(&job.summary.workspace);
        let number = attempt.map(|attempt| attempt.number);
        let directory = self.get_job_directory(job.summary.id).get_attempt_directory(number).get_changes_directory();
        if job.is_running() && job.summary.kind.can_write() {
            return Ok(directory);
        }
        let has_record = |job: &Job| match job.resolve_attempt(number) {
            Ok(Some(attempt)) => attempt.change_report.is_some(),
            _ => job.details.change_report.is_some(),
        };
        if !has_record(job) && !has_record(&self.complete_change_record(job)?) {
            return Err(Error::usage(format!("Job {id} ({}) has no change on record.", job.summary.kind)));
        }
        workspace::require_change_set(&directory).map(|()| directory)
    }

    /// If a finished job could not record its changes, as on a full disk, computes them now from its journal.
    /// Returns the job with what is on record.
    pub fn complete_change_record(&self, job: &Job) -> Result<Job> {
        // Whoever uses the record runs git, which must not be one that the job planted.
        trusted_path::exclude_from_path(&job.summary.workspace);
        if job.has_change_record() || !job.summary.kind.can_write() {
            return Ok(job.clone());
        }
        let directory = self.get_job_directory(job.summary.id);
        let state = self.append_events(job.summary.id, |state| {
            let JobSnapshot { document, locked_directory, .. } = state.get_snapshot();
            if document.has_change_record() {
                return Ok(Vec::new());
            }
            locked_directory.iter().try_for_each(|locked_directory| self.require_unlocked(locked_directory))?;
            let events = match document.details.attempts.is_empty() {
                true => Vec::from_iter(directory.recover_changes(None)?),
                false => directory.complete_attempts(state)?,
            };
            if let Some(worktree) =
                locked_directory.as_ref().filter(|_| document.summary.worktree && !events.is_empty())
            {
                remove_directory_tree(worktree);
            }
            Ok(events)
        })?;
        self.release_superseded_patch(&state);
        Ok(state.into_document())
    }

    pub fn set_patch_status(&self, id: Uuid, is_unapplied: bool) -> Result<()> {
        self.append_events(id, |_| Ok(vec![JobEvent::PatchStatusChanged { is_unapplied }])).map(drop)
    }

    /// The patch of a resumed worktree job includes that of the earlier job, which may therefore be pruned.
    pub fn release_superseded_patch(&self, state: &JobState) {
        let JobSnapshot { document, superseded_job_id, superseded_attempt_number, .. } = state.get_snapshot();
        let is_superseded = |job: Job| {
            job.details.selected_attempt.is_none_or(|number| superseded_attempt_number.is_none_or(|it| it == number))
        };
        if let Some(id) =
            superseded_job_id.filter(|&id| document.has_change_record() && self.load_job(id).is_ok_and(is_superseded))
        {
            // After an error the earlier job is only kept for longer.
            let _ = self.set_patch_status(id, false);
        }
    }

    /// `apply` and `undo` have this lock while they write a workspace.
    pub fn lock_for_apply(&self) -> Result<File> {
        lock_file(&self.get_apply_lock_path())
    }

    /// Keeps `apply` and `undo` out while a job reads its starting state. Returns `None` if one is running.
    pub fn try_block_apply(&self) -> Result<Option<File>> {
        create_private_directory(&self.directories.get_store_directory())?;
        let file = open_private_file(&self.get_apply_lock_path())?;
        match file.try_lock_shared() {
            Err(TryLockError::WouldBlock) => Ok(None),
            result => result.map(|()| Some(file)).with_context("wait for `apply` or `undo`"),
        }
    }

    fn get_apply_lock_path(&self) -> PathBuf {
        self.directories.get_store_directory().join("apply.lock")
    }
}
