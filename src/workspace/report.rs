//! The summary of a job's changes. The field names are part of the job's public JSON.

use serde::{Deserialize, Serialize};

/// Also stored in a positional record: read `ContentStore::write_record` before adding a field.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ChangeReport {
    /// The job's own changes.
    pub changes: Vec<FileChange>,
    /// The files that were modified, staged or untracked before the job started.
    pub already_dirty: Vec<String>,
    /// The files that changed while the job ran, in edits that are not attributed to it.
    pub unattributed: Vec<String>,
    /// The files in which the job's edits conflict with external ones. They are not in `changes`.
    pub entangled: Vec<String>,
    /// The files in `changes` whose old or new content is not stored. The patch, `apply` and `undo` skip them.
    pub unsaved: Vec<String>,
    /// The ignored paths that were deleted and have no backup.
    pub vanished_ignored: Vec<String>,
    /// The changed files from which an agent host loads hooks or servers.
    pub host_files_changed: Vec<String>,
    pub written_by_several: Vec<MultiAgentFile>,
    /// The files in `changes` that an external process may have written instead of the job, or as well.
    #[serde(default)]
    pub uncertain: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FileChange {
    pub path: String,
    pub change: ChangeKind,
    /// Whether git ignores the file. The patch excludes ignored files.
    pub ignored: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum ChangeKind {
    Added,
    Modified,
    Deleted,
}

/// A file that more than one agent of a swarm wrote.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct MultiAgentFile {
    pub path: String,
    pub agents: Vec<String>,
}
