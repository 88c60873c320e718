//! Showing, applying and undoing a job's changes.

use std::path::PathBuf;

use super::job_client::JobClient;
use crate::error::{Error, Result};
use crate::fs::strip_root;
use crate::job::{Job, JobKind};
use crate::plan::find_newest_job;
use crate::store::JobFilter;
use crate::workspace::{self, ApplyResult, LineCounts};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ApplyDirection {
    Apply,
    Undo,
}

/// A part of a job's changes. The default is all of them.
#[derive(Default)]
pub struct ChangeSelection {
    /// `None` means the selected attempt, if the job has attempts.
    pub attempt_number: Option<usize>,
    /// As the user gave them.
    pub paths: Vec<PathBuf>,
}

impl JobClient {
    pub fn create_patch(&self, job: &Job, selection: &ChangeSelection) -> Result<Vec<u8>> {
        let (changes_directory, paths) = self.open_selection(job, selection)?;
        workspace::create_patch(&changes_directory, &paths)
    }

    pub fn count_changed_lines(&self, job: &Job, selection: &ChangeSelection) -> Result<Vec<LineCounts>> {
        let (changes_directory, paths) = self.open_selection(job, selection)?;
        workspace::count_changed_lines(&changes_directory, &paths)
    }

    /// Returns the directory of the changes, and the selected paths relative to the job's workspace.
    fn open_selection(&self, job: &Job, selection: &ChangeSelection) -> Result<(PathBuf, Vec<PathBuf>)> {
        let root = &job.summary.workspace;
        let base = if self.context.cwd.starts_with(root) { &self.context.cwd } else { root };
        let resolve_path = |path: &PathBuf| {
            strip_root(root, &base.join(path)).ok_or_else(|| {
                Error::usage(format!("--path {} is outside the job's workspace, {}.", path.display(), root.display()))
            })
        };
        let paths = selection.paths.iter().map(resolve_path).collect::<Result<_>>()?;
        Ok((self.store.open_changes(job, selection.attempt_number)?, paths))
    }

    /// Without `id_prefix`, only the jobs of this host session count, and `apply` prefers an unapplied patch.
    pub fn resolve_job_to_apply(&self, id_prefix: Option<&str>, direction: ApplyDirection) -> Result<Job> {
        if let Some(id_prefix) = id_prefix {
            return self.store.find_job(id_prefix);
        }
        let filter = self.context.create_session_filter(&JobKind::WRITING);
        find_newest_job(&self.store, JobFilter { only_unapplied: direction == ApplyDirection::Apply, ..filter })
            .or_else(|_| find_newest_job(&self.store, filter))
    }

    pub fn apply_changes(
        &self,
        job: &Job,
        selection: &ChangeSelection,
        direction: ApplyDirection,
    ) -> Result<ApplyResult> {
        let (id, root) = (job.get_short_id(), &job.summary.workspace);
        if job.is_running() {
            return Err(Error::usage(format!("Job {id} is still running."))
                .with_hint(format!("Run `kimi-companion wait {id}` first.")));
        }
        let (changes_directory, paths) = self.open_selection(job, selection)?;
        let _apply_lock = self.store.lock_for_apply()?;
        self.store.require_unlocked(root)?;
        let result = match direction {
            ApplyDirection::Apply => workspace::apply_changes(root, &changes_directory, &paths)?,
            ApplyDirection::Undo => workspace::undo_changes(root, &changes_directory, &paths)?,
        };
        let is_unapplied = match direction {
            // Also if it found nothing to do, or this job would remain the next one to apply.
            ApplyDirection::Apply => result.remaining_paths.is_empty().then_some(false),
            ApplyDirection::Undo => (!result.paths.is_empty()).then_some(true),
        };
        if let Some(is_unapplied) = is_unapplied.filter(|_| job.summary.worktree) {
            self.store.set_patch_status(job.summary.id, is_unapplied)?;
        }
        Ok(result)
    }
}
