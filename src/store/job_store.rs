//! Listing, inserting and updating jobs.

use std::cell::RefCell;
use std::collections::HashMap;
use std::path::Path;
use std::time::Duration;

use jiff::Timestamp;
use rusqlite::{Connection, params_from_iter};
use uuid::Uuid;

use super::database::{DEFAULT_BUSY_TIMEOUT, Database};
use super::event_log::{EventReader, EventWriter};
use super::job_directory::JobDirectory;
use super::rows::{self, JobLocks, Overwrite};
use crate::config::directories::Directories;
use crate::error::{Error, Result};
use crate::job::{Job, JobEvent, JobKind, JobPhase, JobSnapshot, JobState, JobSummary, shorten_id};

/// Any command may finish a job whose row says `running`, so none needs to wait long for the write lock to do it.
const RECOVERY_BUSY_TIMEOUT: Duration = Duration::from_millis(500);

pub struct Store {
    pub(super) database: Database,
    pub(super) directories: Directories,
    /// Finished jobs whose rows still say `running`, because the rows could not be written.
    unindexed_jobs: RefCell<HashMap<Uuid, Job>>,
}

/// The default matches every job.
#[derive(Clone, Copy, Default)]
pub struct JobFilter<'a> {
    pub workspace: Option<&'a Path>,
    pub host_session: Option<&'a str>,
    /// Empty for every kind.
    pub kinds: &'a [JobKind],
    pub only_running: bool,
    pub only_unapplied: bool,
    pub limit: Option<usize>,
}

impl JobFilter<'_> {
    #[must_use]
    pub fn with_only_running(self) -> Self {
        Self { only_running: true, ..self }
    }
}

impl Store {
    /// Does no I/O. `report_warning` is told when the database had to be rebuilt, or could not be migrated.
    pub fn new(directories: &Directories, report_warning: fn(&str)) -> Self {
        let directory = directories.get_store_directory();
        let database = Database::new(directory.join("jobs.db"), directory.join("jobs"), report_warning);
        Self { database, directories: directories.clone(), unindexed_jobs: RefCell::default() }
    }

    pub fn get_job_directory(&self, id: Uuid) -> JobDirectory {
        JobDirectory::new(self.directories.get_store_directory().join("jobs").join(id.to_string()))
    }

    /// Newest first.
    pub fn list_jobs(&self, filter: JobFilter) -> Result<Vec<JobSummary>> {
        let mut conditions = vec![if filter.only_running { "finished_at IS NULL" } else { "1" }.to_owned()];
        let mut parameters = Vec::new();
        for (column, value) in
            [("workspace", filter.workspace.and_then(Path::to_str)), ("host_session", filter.host_session)]
        {
            conditions.extend(value.map(|_| format!("{column} = ?")));
            parameters.extend(value.map(str::to_owned));
        }
        conditions.extend(filter.only_unapplied.then(|| "unapplied".to_owned()));
        if !filter.kinds.is_empty() {
            conditions.push(format!("kind IN ({})", vec!["?"; filter.kinds.len()].join(", ")));
            parameters.extend(filter.kinds.iter().map(JobKind::to_string));
        }
        let limit = filter.limit.map_or(String::new(), |limit| format!("LIMIT {limit}"));
        let mut summaries =
            self.select_summaries(&format!("{} ORDER BY seq DESC {limit}", conditions.join(" AND ")), &parameters)?;
        summaries.retain(|summary| !filter.only_running || summary.phase == JobPhase::Running);
        Ok(summaries)
    }

    fn select_summaries(&self, condition: &str, parameters: &[String]) -> Result<Vec<JobSummary>> {
        if self.database.is_unused() {
            return Ok(Vec::new());
        }
        let select = |connection: &mut _| rows::select_summaries(connection, condition, params_from_iter(parameters));
        let unindexed_jobs = self.unindexed_jobs.borrow();
        let get_latest = |row: JobSummary| unindexed_jobs.get(&row.id).map_or(row, |job| job.summary.clone());
        let read_from_log = |id: String| self.read_logged_summary(&id);
        let summaries =
            self.database.run_query(select)?.into_iter().filter_map(|row| row.map_or_else(read_from_log, Some));
        Ok(summaries.map(get_latest).collect())
    }

    /// For a job whose row does not parse.
    pub(super) fn read_logged_summary(&self, id: &str) -> Option<JobSummary> {
        Some(self.replay_log(id.parse().ok()?).ok()??.into_document().summary)
    }

    /// The one job whose id starts with `id_prefix`.
    pub fn find_job(&self, id_prefix: &str) -> Result<Job> {
        let condition = "id >= ?1 AND id < ?1 || '~' AND ?1 != '' LIMIT 6";
        match self.select_summaries(condition, &[id_prefix.to_lowercase()])?.as_slice() {
            [summary] => self.load_job(summary.id),
            [] => Err(Error::usage(format!("No job matches `{id_prefix}`."))
                .with_hint("`kimi-companion status --all` lists the jobs.")),
            summaries => {
                let ids: Vec<_> = summaries.iter().map(|summary| summary.id.to_string()).collect();
                Err(Error::usage(format!("`{id_prefix}` matches several jobs: {}", ids.join(" ")))
                    .with_hint("Give more of the id."))
            }
        }
    }

    pub fn load_job(&self, id: Uuid) -> Result<Job> {
        let unindexed_job = self.unindexed_jobs.borrow().get(&id).cloned();
        let read_from_log = |row_error| Ok(self.replay_log(id)?.ok_or(row_error)?.into_document());
        unindexed_job.map_or_else(|| self.read_row(id).map(|row| row.document).or_else(read_from_log), Ok)
    }

    fn read_row(&self, id: Uuid) -> Result<JobSnapshot> {
        let snapshot = self.database.run_query(|connection| rows::read_snapshot(connection, id))?;
        snapshot.ok_or_else(|| Error::usage(format!("Job {} is no longer in the store.", shorten_id(id))))
    }

    pub fn load_state(&self, id: Uuid) -> Result<JobState> {
        let logged_state = self.replay_log(id)?;
        Ok(self.find_newer_row(id, logged_state.as_ref())?.map(JobState::from).or(logged_state).expect("one exists"))
    }

    pub(super) fn replay_log(&self, id: Uuid) -> Result<Option<JobState>> {
        EventReader::new(self.get_job_directory(id).get_event_log_path()).replay_records()
    }

    /// The row knows more than the log only if the log was lost, or its last events did not fit on the disk.
    fn find_newer_row(&self, id: Uuid, logged_state: Option<&JobState>) -> Result<Option<JobSnapshot>> {
        let Some(logged) = logged_state.map(JobState::get_snapshot) else { return self.read_row(id).map(Some) };
        let row = logged.document.is_running().then(|| self.read_row(id).ok()).flatten();
        let finished_row = row.filter(|row| !row.document.is_running());
        Ok(finished_row.map(|row| JobSnapshot { workers: logged.workers.clone(), ..row }))
    }

    /// Inserts the row of a new job, unless a running job uses its directory or one of its sessions.
    pub fn insert_job(&self, snapshot: &JobSnapshot) -> Result<()> {
        let session_ids: Vec<_> = snapshot.workers.iter().filter_map(|worker| worker.session_id.as_deref()).collect();
        self.database.run_transaction(DEFAULT_BUSY_TIMEOUT, |transaction| {
            let conflict = self.find_conflict(transaction, snapshot.locked_directory.as_deref(), &session_ids)?;
            match conflict {
                Some(error) => Ok(Err(error)),
                None => rows::write_snapshot(transaction, snapshot, Overwrite::IfRunning).map(Ok),
            }
        })?
    }

    /// Fails while a running job uses `directory`, or one inside or around it.
    pub fn require_unlocked(&self, directory: &Path) -> Result<()> {
        self.database.run_query(|connection| self.find_conflict(connection, Some(directory), &[]))?.map_or(Ok(()), Err)
    }

    fn find_conflict(
        &self,
        connection: &Connection,
        directory: Option<&Path>,
        session_ids: &[&str],
    ) -> rusqlite::Result<Option<Error>> {
        let describe_conflict =
            |JobLocks { job_id, kind, workspace, directory: locked_directory, session_ids: locked_ids }| {
                let id = shorten_id(job_id);
                let hint = format!("Run `kimi-companion wait {id}` or `kimi-companion cancel {id}` first");
                let error = if locked_ids.iter().any(|locked_id| session_ids.contains(&locked_id.as_str())) {
                    Error::usage(format!("That Kimi session is in use by job {id} ({kind})."))
                        .with_hint(format!("{hint}."))
                } else if directory.zip(locked_directory).is_some_and(|(a, b)| a.starts_with(&b) || b.starts_with(a)) {
                    Error::usage(format!("Job {id} ({kind}) is writing {workspace}."))
                        .with_hint(format!("{hint}, or start jobs with --worktree to run several at once."))
                } else {
                    return None;
                };
                // A row can lag behind its log.
                let logged_state = self.replay_log(job_id).ok().flatten();
                logged_state.is_none_or(|state| state.get_document().is_running()).then_some(error)
            };
        Ok(rows::select_locks(connection)?.into_iter().find_map(describe_conflict))
    }

    /// For the job's supervisor, which has already logged the events.
    pub fn update_row(&self, snapshot: &JobSnapshot) -> Result<()> {
        let write =
            |transaction: &rusqlite::Transaction| rows::write_snapshot(transaction, snapshot, Overwrite::IfRunning);
        self.database.run_transaction(DEFAULT_BUSY_TIMEOUT, write)
    }

    /// Appends events to a job whose supervisor has exited, and updates its row. Concurrent calls are serialized, and
    /// `create_events` sees the effect of the earlier ones.
    pub fn append_events(
        &self,
        id: Uuid,
        create_events: impl FnOnce(&JobState) -> Result<Vec<JobEvent>>,
    ) -> Result<JobState> {
        let directory = self.get_job_directory(id);
        let _update_lock = directory.lock_for_update()?;
        let (mut writer, logged_state) = EventWriter::open(&directory.get_event_log_path())?;
        let newer_row = self.find_newer_row(id, logged_state.as_ref())?;
        let mut state = newer_row.clone().map(JobState::from).or(logged_state).expect("one exists");
        let is_row_running = self.read_row(id).is_ok_and(|row| row.document.is_running());
        let snapshot_event = newer_row.map(|row| JobEvent::SnapshotSaved(Box::new(row)));
        for event in snapshot_event.into_iter().chain(create_events(&state)?) {
            let now = Timestamp::now();
            writer.append_event(&event, now)?;
            state.apply_event(&event, now);
        }
        let busy_timeout = if is_row_running { RECOVERY_BUSY_TIMEOUT } else { DEFAULT_BUSY_TIMEOUT };
        let write = |transaction: &rusqlite::Transaction| {
            rows::write_snapshot(transaction, state.get_snapshot(), Overwrite::Always)
        };
        match self.database.run_transaction(busy_timeout, write) {
            Err(_) if is_row_running => _ = self.unindexed_jobs.borrow_mut().insert(id, state.get_document().clone()),
            result => result?,
        }
        Ok(state)
    }
}
