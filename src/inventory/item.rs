//! One thing that Kimi can load.

use std::path::PathBuf;

use serde::Serialize;

/// How a job treats an item. It is the same for every kind of job.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, strum::Display)]
#[serde(rename_all = "snake_case")]
pub enum JobHandling {
    #[strum(to_string = "sent to the model")]
    Sent,
    #[strum(to_string = "not offered")]
    NotOffered,
    #[strum(to_string = "starts; tools denied")]
    ToolsDenied,
    #[strum(to_string = "runs")]
    Runs,
    #[strum(to_string = "starts if trusted; tools denied")]
    NeedsTrust,
    #[strum(to_string = "disabled")]
    Disabled,
    /// Other tools, or Kimi's predecessor, read this path.
    #[strum(to_string = "not read by Kimi")]
    NotRead,
}

#[derive(Debug, Serialize)]
pub struct InventoryItem {
    pub name: String,
    pub path: PathBuf,
    pub in_jobs: JobHandling,
}
