//! Where a job's session can be continued in Kimi itself.

use std::path::PathBuf;

use super::job_client::JobClient;
use crate::job::Job;
use crate::kimi::session_log::SessionLog;

impl JobClient {
    /// The directory to start Kimi in. `None` while the job uses its session, and if the session or its directory is gone.
    pub fn find_session_directory(&self, job: &Job) -> Option<PathBuf> {
        let has_one_session = job.details.attempts.is_empty() || job.details.selected_attempt.is_some();
        let session_id = job.summary.session_id.as_ref().filter(|_| has_one_session && !job.is_running())?;
        SessionLog::find(&self.context.directories.kimi_home, session_id)?;
        let plan = self.store.get_job_directory(job.summary.id).load_plan().ok()?;
        Some(plan.workspace.get_visible_working_directory()).filter(|directory| directory.is_dir())
    }
}
