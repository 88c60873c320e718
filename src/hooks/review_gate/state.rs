//! The gate's persistent state for one workspace. Only the process that holds its lock writes it.

use std::fs::File;
use std::path::PathBuf;
use std::time::Instant;

use serde::{Deserialize, Serialize};

use super::deadline::run_with_deadline;
use super::fingerprint::WorkspaceFingerprint;
use super::history::ReflogMarker;
use crate::error::{Context, Result};
use crate::fs::{
    compute_digest, create_private_directory, lock_file, open_private_file, remove_directory_tree, write_atomically,
};
use crate::plan::InvocationContext;
use crate::review::{AgentTask, Review, SkippedFile};

#[derive(Default, Serialize, Deserialize)]
pub struct GateState {
    /// The base of the next review.
    #[serde(rename = "last_look")]
    pub checkpoint: Option<ReviewCheckpoint>,
    /// The result of the last review, until a stop reports it.
    #[serde(rename = "unreported")]
    pub pending_result: Option<Result<CompletedReview>>,
    #[serde(rename = "blocks_in_a_row")]
    pub consecutive_blocks: u32,
    /// The ids of the trees for which the gate most recently blocked, newest first.
    #[serde(rename = "blocked")]
    pub blocked_trees: Vec<String>,
    /// From the stop that spawns a reviewer, until that reviewer finishes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reviewer_input: Option<ReviewerInput>,
    /// What the last reviewer could not review, until a stop reports it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub pending_notices: Vec<String>,
    /// The files that the last snapshot omitted, which are reported only when they first appear.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub omitted_files: Vec<SkippedFile>,
    /// The host session and the path of each other checkout that was most recently reported as not reviewed.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub reported_checkouts: Vec<(Option<String>, String)>,
}

#[derive(Default, Serialize, Deserialize)]
pub struct ReviewerInput {
    pub task: AgentTask,
    pub model: Option<String>,
    /// Without a checkpoint, the commits made from this Unix time on are reviewed. `None` means none.
    pub start_time: Option<u64>,
}

#[derive(Serialize, Deserialize)]
pub struct ReviewCheckpoint {
    /// While it is current, there is nothing new to review.
    #[serde(rename = "glance")]
    pub fingerprint: WorkspaceFingerprint,
    pub tree: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reflog_marker: Option<ReflogMarker>,
}

#[derive(Serialize, Deserialize)]
pub struct CompletedReview {
    #[serde(rename = "job")]
    pub job_id: String,
    pub tree: String,
    pub review: Review,
}

pub struct GateDirectory(PathBuf);

impl GateDirectory {
    pub fn new(context: &InvocationContext) -> Self {
        let workspace_digest = compute_digest(context.workspace.as_os_str().as_encoded_bytes());
        Self(context.directories.get_store_directory().join("gate").join(workspace_digest))
    }

    pub fn remove_state(&self) {
        remove_directory_tree(&self.0);
    }

    /// Returns the git object directory of the snapshots.
    pub fn get_object_directory(&self) -> PathBuf {
        self.0.join("objects")
    }

    /// Returns `None` if a reviewer still holds the lock at `deadline`.
    pub fn acquire_lock(&self, deadline: Instant) -> Result<Option<File>> {
        create_private_directory(&self.0)?;
        let path = self.0.join("lock");
        let file = open_private_file(&path)?;
        if file.try_lock().is_ok() {
            Ok(Some(file))
        } else {
            run_with_deadline(deadline, move || lock_file(&path)).transpose()
        }
    }

    fn get_state_path(&self) -> PathBuf {
        self.0.join("ledger.json")
    }

    /// Returns the default state if the file is missing or invalid.
    pub fn load_state(&self) -> GateState {
        serde_json::from_slice(&std::fs::read(self.get_state_path()).unwrap_or_default()).unwrap_or_default()
    }

    pub fn save_state(&self, state: &GateState) -> Result<()> {
        write_atomically(
            &self.get_state_path(),
            &serde_json::to_vec(state).with_context("save the review gate's state")?,
        )
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn every_field_of_format_1_is_preserved() {
        let fingerprint = json!({
            "head": "1a", "branch": "main", "unreviewed": [".git", "lib/"], "nested": ["lib/"], "stamps": vec![7; 32],
        });
        let coverage = json!({ "reviewed": ["app.py"], "skipped": [], "masked": [] });
        let review = json!({ "subject": "s", "verdict": "approve", "summary": "", "findings": [], "suppressed": [], "coverage": coverage });
        let error = json!({ "code": "interrupted", "message": "The review was interrupted.", "hint": null });
        for result in [json!({ "Ok": { "job": "3f9c1a7e", "tree": "2b", "review": review } }), json!({ "Err": error })]
        {
            let stored = json!({
                "last_look": { "glance": fingerprint, "tree": "2b" },
                "unreported": result,
                "blocks_in_a_row": 1,
                "blocked": ["3c"],
            });
            assert_eq!(json!(serde_json::from_value::<GateState>(stored.clone()).unwrap()), stored);
        }
    }
}
