//! The finished reviews of a repository and its worktrees.

use std::cmp::Reverse;
use std::path::Path;

use super::job_store::{JobFilter, Store};
use crate::error::Result;
use crate::git::worktrees::list_other_worktrees;
use crate::job::{JobKind, JobPhase, JobSummary};
use crate::review::Review;

impl Store {
    /// Newest first, and at most `limit` for each worktree.
    pub fn list_review_jobs(&self, workspace: &Path, limit: Option<usize>) -> Result<Vec<JobSummary>> {
        let (kinds, mut summaries) = (&JobKind::REVIEWING, Vec::new());
        for root in [workspace.to_owned()].into_iter().chain(list_other_worktrees(workspace)) {
            summaries.extend(self.list_jobs(JobFilter {
                workspace: Some(&root),
                kinds,
                limit,
                ..JobFilter::default()
            })?);
        }
        summaries.retain(|summary| summary.phase != JobPhase::Running);
        summaries.sort_by_key(|summary| Reverse(summary.created_at));
        Ok(summaries)
    }

    /// Returns `None` if the job has no review, or was pruned meanwhile.
    pub fn load_review(&self, summary: &JobSummary) -> Option<Review> {
        self.load_job(summary.id).ok()?.details.review
    }
}
