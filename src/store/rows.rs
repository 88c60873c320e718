//! Conversion between a job and its database rows.

use std::path::{Path, PathBuf};

use rusqlite::types::Type;
use rusqlite::{Connection, OptionalExtension, Row, named_params};
use serde::Serialize;
use serde::de::DeserializeOwned;
use uuid::Uuid;

use crate::job::{Job, JobSnapshot, JobSummary, WorkerProgress};

/// Which existing row a write replaces.
#[derive(Clone, Copy)]
pub enum Overwrite {
    Always,
    /// A supervisor's delayed write must not replace what another process recorded after it.
    IfRunning,
}

fn serialize_column(value: &impl Serialize) -> rusqlite::Result<String> {
    serde_json::to_string(value).map_err(|error| rusqlite::Error::ToSqlConversionFailure(error.into()))
}

fn parse_column<T: DeserializeOwned>(row: &Row, index: usize) -> rusqlite::Result<T> {
    serde_json::from_str(row.get_ref(index)?.as_str()?)
        .map_err(|error| rusqlite::Error::FromSqlConversionFailure(index, Type::Text, error.into()))
}

/// Call this inside a transaction.
pub fn write_snapshot(connection: &Connection, snapshot: &JobSnapshot, overwrite: Overwrite) -> rusqlite::Result<()> {
    let Job { summary, details } = &snapshot.document;
    let session_ids: Vec<_> = snapshot.workers.iter().filter_map(|worker| worker.session_id.as_deref()).collect();
    let id = summary.id.to_string();
    let changed_count = connection
        .prepare_cached(
            "INSERT INTO jobs (id, workspace, kind, host_session, session_id, claim, finished_at, unapplied, head)
             VALUES (:id, :workspace, :kind, :host_session, :sessions, :claim, :finished_at, :unapplied, :head)
             ON CONFLICT (id) DO UPDATE
             SET session_id = :sessions, finished_at = :finished_at, unapplied = :unapplied, head = :head
             WHERE :always OR finished_at IS NULL",
        )?
        .execute(named_params! {
            ":id": id,
            ":workspace": summary.workspace.to_string_lossy(),
            ":kind": summary.kind.to_string(),
            ":host_session": snapshot.host_session,
            ":sessions": session_ids.join(" "),
            ":claim": snapshot.locked_directory.as_deref().map(Path::to_string_lossy),
            ":finished_at": summary.phase.get_finish_time().map(|at| at.as_second()),
            ":unapplied": snapshot.has_unapplied_patch,
            ":head": serialize_column(summary)?,
            ":always": matches!(overwrite, Overwrite::Always),
        })?;
    if changed_count > 0 {
        connection
            .prepare_cached("INSERT OR REPLACE INTO bodies VALUES (?, ?)")?
            .execute([id, serialize_column(details)?])?;
    }
    Ok(())
}

/// The part of a snapshot that the rows contain: all but the progress of a review's workers and the superseded job.
pub fn read_snapshot(connection: &Connection, id: Uuid) -> rusqlite::Result<Option<JobSnapshot>> {
    let query = "SELECT head, body, host_session, claim, unapplied FROM jobs JOIN bodies USING (id) WHERE id = ?";
    let parse_row = |row: &Row| {
        let document = Job { summary: parse_column(row, 0)?, details: parse_column(row, 1)? };
        let is_session_continued = document.summary.resumed_from.is_some();
        let session_ids = match document.details.attempts.as_slice() {
            _ if document.summary.kind.is_review() => Vec::new(),
            [] => vec![document.summary.session_id.clone()],
            attempts => attempts.iter().map(|attempt| attempt.session_id.clone()).collect(),
        };
        let create_worker = |session_id| WorkerProgress { session_id, output: None, is_session_continued };
        Ok(JobSnapshot {
            workers: session_ids.into_iter().map(create_worker).collect(),
            document,
            host_session: row.get(2)?,
            locked_directory: row.get::<_, Option<String>>(3)?.map(PathBuf::from),
            has_unapplied_patch: row.get(4)?,
            superseded_job_id: None,
            superseded_attempt_number: None,
        })
    };
    connection.query_row(query, [id.to_string()], parse_row).optional()
}

/// For a row that does not parse, returns its id as the error.
pub fn select_summaries(
    connection: &Connection,
    condition: &str,
    parameters: impl rusqlite::Params,
) -> rusqlite::Result<Vec<Result<JobSummary, String>>> {
    let mut statement = connection.prepare(&format!("SELECT head, id FROM jobs WHERE {condition}"))?;
    statement.query_map(parameters, |row| parse_column(row, 0).map(Ok).or_else(|_| row.get(1).map(Err)))?.collect()
}

/// What a job whose row says `running` has exclusive use of.
pub struct JobLocks {
    pub job_id: Uuid,
    pub kind: String,
    pub workspace: String,
    pub directory: Option<PathBuf>,
    pub session_ids: Vec<String>,
}

pub fn select_locks(connection: &Connection) -> rusqlite::Result<Vec<JobLocks>> {
    let parse_row = |row: &Row| {
        let session_ids = row.get::<_, Option<String>>(2)?.unwrap_or_default();
        Ok(JobLocks {
            job_id: row.get_ref(0)?.as_str()?.parse().unwrap_or_default(),
            kind: row.get(3)?,
            workspace: row.get(4)?,
            directory: row.get::<_, Option<String>>(1)?.map(PathBuf::from),
            session_ids: session_ids.split_whitespace().map(str::to_owned).collect(),
        })
    };
    let mut statement =
        connection.prepare("SELECT id, claim, session_id, kind, workspace FROM jobs WHERE finished_at IS NULL")?;
    statement.query_map([], parse_row)?.collect()
}
