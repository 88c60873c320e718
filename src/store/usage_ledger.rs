//! The token counts of pruned jobs. They are in a file, because the database can be rebuilt only from job directories.

use std::collections::{BTreeMap, HashSet};
use std::io::Write;
use std::path::PathBuf;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::job_store::{JobFilter, Store};
use crate::error::{Context, Result};
use crate::fs::{open_private_file, read_file_if_exists};
use crate::job::{JobKind, JobSummary};
use crate::kimi::token_usage::TokenUsage;

const UNKNOWN_MODEL: &str = "unknown";

/// One line of `usage.jsonl`, which later releases must be able to read.
#[derive(Serialize, Deserialize)]
pub struct UsageRecord {
    pub id: Uuid,
    pub created_at: Timestamp,
    pub kind: JobKind,
    pub workspace: PathBuf,
    pub usage_by_model: BTreeMap<String, TokenUsage>,
}

impl UsageRecord {
    /// Returns `None` for a job that used no tokens.
    fn from_summary(summary: JobSummary) -> Option<Self> {
        let JobSummary { id, created_at, kind, workspace, model, usage, mut usage_by_model, .. } = summary;
        let unattributed_usage = usage - usage_by_model.values().copied().sum();
        if unattributed_usage != TokenUsage::default() {
            *usage_by_model.entry(model.unwrap_or(UNKNOWN_MODEL.into())).or_default() += unattributed_usage;
        }
        (!usage_by_model.is_empty()).then_some(Self { id, created_at, kind, workspace, usage_by_model })
    }
}

impl Store {
    fn get_usage_ledger_path(&self) -> PathBuf {
        self.directories.get_store_directory().join("usage.jsonl")
    }

    /// Call this with the database's write lock, before the jobs' deletion is committed.
    pub(super) fn append_usage_records(&self, summaries: impl Iterator<Item = JobSummary>) -> Result<()> {
        let records: Vec<_> = summaries.filter_map(UsageRecord::from_summary).collect();
        if records.is_empty() {
            return Ok(());
        }
        let path = self.get_usage_ledger_path();
        let action = format!("write {}", path.display());
        let mut lines = Vec::new();
        for record in records {
            // The line ending comes first, because an interrupted write may have left half a line.
            lines.push(b'\n');
            serde_json::to_writer(&mut lines, &record).with_context(&action)?;
        }
        let mut file = open_private_file(&path)?;
        file.write_all(&lines).and_then(|()| file.sync_data()).with_context(&action)
    }

    /// One record for each job that has used tokens, pruned or not.
    pub fn list_usage_records(&self) -> Result<Vec<UsageRecord>> {
        // In this order, a job that is pruned meanwhile is found twice instead of not at all.
        let stored_records = self.list_jobs(JobFilter::default())?.into_iter().filter_map(UsageRecord::from_summary);
        let ledger = read_file_if_exists(&self.get_usage_ledger_path())?.unwrap_or_default();
        let pruned_records = ledger.rsplit(|&byte| byte == b'\n').filter_map(|line| serde_json::from_slice(line).ok());
        // The newest record of a job counts.
        let mut seen_ids = HashSet::new();
        Ok(stored_records.chain(pruned_records).filter(|record| seen_ids.insert(record.id)).collect())
    }
}
