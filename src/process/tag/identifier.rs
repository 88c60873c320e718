//! The value of a process tag.

use std::num::NonZeroU16;

use uuid::Uuid;

/// Set in every process of a job. It also keeps a job from starting other jobs.
pub const JOB_VARIABLE: &str = "KIMI_COMPANION_JOB";
const PROCESS_INDEX_VARIABLE: &str = "KIMI_COMPANION_PROCESS";

#[derive(Clone, Copy, Debug)]
pub struct ProcessTag {
    pub job_id: Uuid,
    /// Selects one process that the supervisor started, with its descendants. `None` selects the whole job.
    pub process_index: Option<NonZeroU16>,
}

impl ProcessTag {
    pub fn for_job(job_id: Uuid) -> Self {
        Self { job_id, process_index: None }
    }

    pub(super) fn list_variables(self) -> impl Iterator<Item = (&'static str, String)> {
        let index_variable = self.process_index.map(|index| (PROCESS_INDEX_VARIABLE, index.to_string()));
        [(JOB_VARIABLE, self.job_id.to_string())].into_iter().chain(index_variable)
    }

    /// `has_entry` tests a process's environment for a `NAME=value` entry.
    pub(super) fn matches_environment(self, has_entry: impl Fn(&str) -> bool) -> bool {
        self.list_variables().all(|(name, value)| has_entry(&format!("{name}={value}")))
    }
}
