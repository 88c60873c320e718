//! A prepared review, as stored in a job's plan.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::batch::ReviewBatch;
use super::file_snapshot::FileSnapshot;
use super::identity::KnownFinding;
use super::incremental::{ChangeDigests, IncrementalSpec, PreviousReview};
use super::report::{PullRequest, Review, SkippedFile};
use super::request::ReviewOptions;
use super::revision::ReviewedRevision;
use crate::error::Result;

/// The prompts to send, and the data needed to validate the answers later, in another process.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ReviewSpec {
    /// A one-line description of the reviewed change.
    pub subject: String,
    /// Set for `--pr`, where the reviewed code may be a stranger's.
    #[serde(default)]
    pub pull_request: Option<PullRequest>,
    /// Empty if there is nothing to send.
    pub batches: Vec<ReviewBatch>,
    #[serde(rename = "version")]
    pub(super) revision: ReviewedRevision,
    /// The model's working directory, relative to the workspace.
    #[serde(rename = "start_folder")]
    pub(super) start_directory: OsString,
    #[serde(rename = "skipped")]
    pub(super) skipped_files: Vec<SkippedFile>,
    #[serde(rename = "masked")]
    pub(super) masked_paths: Vec<String>,
    /// By path, how many secrets are masked in the prompts.
    #[serde(default)]
    pub masked_counts: BTreeMap<String, usize>,
    #[serde(default)]
    pub(super) malformed_paths: Vec<String>,
    /// Instruction files that Kimi would load by itself, in the version that the change wrote.
    #[serde(default)]
    pub(super) hidden_paths: Vec<OsString>,
    #[serde(rename = "withheld")]
    pub(super) withheld_paths: Vec<OsString>,
    /// By path, for each file sent from the working tree, which the user may edit during the review.
    #[serde(default)]
    pub(super) file_snapshots: BTreeMap<String, FileSnapshot>,
    pub(super) notes: Vec<String>,
    #[serde(default)]
    pub(super) options: ReviewOptions,
    #[serde(default)]
    pub(super) known_findings: Vec<KnownFinding>,
    /// An incremental review continues the last one that has the same key.
    #[serde(default)]
    pub series_key: Option<String>,
    #[serde(default)]
    pub change_digests: ChangeDigests,
    #[serde(default)]
    pub(super) incremental: Option<IncrementalSpec>,
}

impl ReviewSpec {
    /// Returns whether the model can read the working tree, as it was when the review was prepared.
    pub fn is_on_disk(&self) -> bool {
        self.revision.is_on_disk() && self.hidden_paths.is_empty()
    }

    /// Writes the reviewed revision into the empty directory `destination`, and creates the model's working directory
    /// in it. Runs no filter and modifies no index. A symlink becomes a regular file that contains its target.
    pub fn export_revision(&self, workspace: &Path, destination: &Path) -> Result<()> {
        self.revision.export_files(workspace, destination, Path::new(&self.start_directory), &self.hidden_paths)
    }

    /// Returns the base for a later incremental review. `review` is the result of this spec.
    pub fn create_previous_review(&self, job_id: Uuid, review: Review) -> PreviousReview {
        let dismissed = self.known_findings.iter().filter(|known| known.dismissal_reason.is_some());
        let dismissed_records = dismissed.map(|known| known.record.clone()).collect();
        PreviousReview { job_id, review, change_digests: self.change_digests.clone(), dismissed_records }
    }

    /// Returns the workspace-relative files that were withheld from the model.
    pub fn get_withheld_paths(&self) -> Vec<PathBuf> {
        self.withheld_paths.iter().map(PathBuf::from).collect()
    }
}
