//! Removes old jobs, with the Kimi sessions and tool caches that only they used. A running job, and a job with an
//! unapplied patch, are never removed.

use std::collections::{BTreeSet, HashSet};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use rusqlite::{Transaction, params};
use serde::Serialize;
use uuid::Uuid;

use super::database::DEFAULT_BUSY_TIMEOUT;
use super::job_store::{JobFilter, Store};
use crate::error::Result;
use crate::fs::{list_tree_metadata, remove_directory_tree};
use crate::job::get_current_time;
use crate::kimi::session_log::SessionLog;

/// Kimi can outlive the last heartbeat of a supervisor that was killed by this long.
const HEARTBEAT_TOLERANCE: Duration = Duration::from_millis(200);

#[derive(Default, Serialize)]
pub struct PruneResult {
    #[serde(rename = "removed")]
    pub job_count: usize,
    #[serde(rename = "removed_sessions")]
    pub session_count: usize,
    pub freed_bytes: u64,
}

struct DeletedRows {
    job_ids: Vec<Uuid>,
    /// Those of the jobs that remain.
    used_session_ids: HashSet<String>,
}

impl Store {
    /// Removes up to `max_count` jobs that finished at least `min_age` ago, except `excluded_id`.
    pub fn prune_jobs(&self, min_age: Duration, max_count: u32, excluded_id: Option<Uuid>) -> Result<PruneResult> {
        let cutoff = get_current_time().as_second() - min_age.as_secs().cast_signed();
        let delete_rows = |transaction: &Transaction| self.delete_rows(transaction, cutoff, max_count, excluded_id);
        let DeletedRows { job_ids, used_session_ids } =
            self.database.run_transaction(DEFAULT_BUSY_TIMEOUT, delete_rows)?;
        let mut result = PruneResult { job_count: job_ids.len(), ..PruneResult::default() };
        for id in job_ids {
            let workers = self.replay_log(id).ok().flatten().map(|state| state.get_snapshot().workers.clone());
            let own_session_ids = workers
                .into_iter()
                .flatten()
                .filter(|worker| !worker.is_session_continued)
                .filter_map(|worker| worker.session_id);
            for session_id in own_session_ids.filter(|session_id| !used_session_ids.contains(session_id)) {
                if let Some(session) =
                    self.find_session(&session_id).filter(|session| !self.is_modified_after_job(session, id))
                {
                    result.session_count += 1;
                    result.freed_bytes += remove_and_measure(&session.directory);
                }
            }
            result.freed_bytes += remove_and_measure(self.get_job_directory(id).get_path());
        }
        result.freed_bytes += remove_and_measure(&self.get_discarded_caches_directory());
        Ok(result)
    }

    fn delete_rows(
        &self,
        transaction: &Transaction,
        cutoff: i64,
        max_count: u32,
        excluded_id: Option<Uuid>,
    ) -> rusqlite::Result<DeletedRows> {
        let mut delete_jobs = transaction.prepare(
            "DELETE FROM jobs
             WHERE seq IN (SELECT seq FROM jobs WHERE finished_at <= ? AND NOT unapplied AND id IS NOT ? LIMIT ?)
             RETURNING id, workspace, head",
        )?;
        let parameters = params![cutoff, excluded_id.map(|id| id.to_string()), max_count];
        let rows = delete_jobs.query_map(parameters, |row| Ok((row.get(0)?, row.get(1)?, row.get(2)?)))?;
        let (ids, workspaces, heads): (Vec<String>, BTreeSet<String>, Vec<String>) =
            rows.collect::<rusqlite::Result<_>>()?;
        let parse_summary =
            |(id, head): (&String, &String)| serde_json::from_str(head).ok().or_else(|| self.read_logged_summary(id));
        self.append_usage_records(ids.iter().zip(&heads).filter_map(parse_summary))
            .map_err(|error| rusqlite::Error::ToSqlConversionFailure(error.into()))?;
        let mut delete_details = transaction.prepare("DELETE FROM bodies WHERE id = ?")?;
        ids.iter().try_for_each(|id| delete_details.execute([id]).map(drop))?;
        for workspace in workspaces {
            if !transaction.prepare_cached("SELECT 1 FROM jobs WHERE workspace = ?")?.exists([&workspace])? {
                self.discard_tool_cache(Path::new(&workspace));
            }
        }
        let mut used_session_ids = HashSet::new();
        if !ids.is_empty() {
            let mut select_sessions = transaction.prepare("SELECT session_id FROM jobs WHERE session_id != ''")?;
            for session_ids in select_sessions.query_map([], |row| row.get::<_, String>(0))? {
                used_session_ids.extend(session_ids?.split_whitespace().map(str::to_owned));
            }
        }
        Ok(DeletedRows { job_ids: ids.iter().filter_map(|id| id.parse().ok()).collect(), used_session_ids })
    }

    /// A rename, because it runs under the write lock, which keeps a new job from starting to use the cache.
    fn discard_tool_cache(&self, workspace: &Path) {
        let (cache, discarded_caches) =
            (self.directories.get_tool_cache_directory(workspace), self.get_discarded_caches_directory());
        if cache.exists() && crate::fs::create_private_directory(&discarded_caches).is_ok() {
            let _ = std::fs::rename(cache, discarded_caches.join(Uuid::new_v4().to_string()));
        }
    }

    fn get_discarded_caches_directory(&self) -> PathBuf {
        self.directories.state.join("discarded-caches")
    }

    fn find_session(&self, session_id: &str) -> Option<SessionLog> {
        SessionLog::find(&self.directories.kimi_home, session_id)
    }

    /// Whether anybody has used the session since job `id` finished.
    pub fn is_session_continued(&self, id: Uuid, session_id: &str) -> bool {
        self.find_session(session_id).is_some_and(|session| self.is_modified_after_job(&session, id))
    }

    fn is_modified_after_job(&self, session: &SessionLog, id: Uuid) -> bool {
        session.is_modified_after(self.get_job_directory(id).get_last_heartbeat() + HEARTBEAT_TOLERANCE)
    }

    /// Moves the WAL into the database, so that the next reader has none to replay. It never waits for another process.
    pub fn checkpoint_database(&self) -> Result<()> {
        // A checkpoint blocks writers while the disk syncs, so only the last job to finish does one.
        if !self.list_jobs(JobFilter::default().with_only_running())?.is_empty() {
            return Ok(());
        }
        self.database.run_query(|connection| {
            connection.busy_timeout(Duration::ZERO)?;
            connection.execute_batch("PRAGMA wal_checkpoint(TRUNCATE)")
        })
    }
}

/// Returns the disk space that was freed. A file with another hard link frees none.
fn remove_and_measure(directory: &Path) -> u64 {
    let measure_tree = || -> u64 {
        let unshared = list_tree_metadata(directory).filter(|metadata| metadata.is_dir() || metadata.nlink() == 1);
        unshared.map(|metadata| metadata.blocks() * 512).sum()
    };
    let used_bytes = measure_tree();
    remove_directory_tree(directory);
    used_bytes.saturating_sub(measure_tree())
}
