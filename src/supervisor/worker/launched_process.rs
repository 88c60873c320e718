//! A process that the launcher has started.

use std::num::NonZeroU16;

use crate::process::ManagedProcess;

pub struct LaunchedProcess {
    pub process: ManagedProcess,
    /// From 1, among all processes of the job.
    pub index: NonZeroU16,
}
