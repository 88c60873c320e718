//! What to review, and how.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::history::FindingHistory;
use super::incremental::PreviousReview;
use super::selection::ReviewTarget;

/// It applies only to low and medium findings.
pub const DEFAULT_MIN_CONFIDENCE: f64 = 0.5;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ReviewMode {
    /// Find bugs.
    Review,
    /// Question the design and its assumptions.
    Challenge,
}

/// Which of the findings that fail a review are rechecked.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RecheckScope {
    #[default]
    Disabled,
    /// For the review gate, which no other finding blocks.
    LocatedFindings,
    AllFindings,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct ReviewOptions {
    pub recheck: RecheckScope,
    /// From 0 to 1, for findings of every severity. `None` means [`DEFAULT_MIN_CONFIDENCE`].
    pub min_confidence: Option<f64>,
    pub is_incremental: bool,
}

#[derive(Clone, Debug)]
pub struct ReviewRequest {
    pub target: ReviewTarget,
    /// The files and directories to review, absolute or relative to the working directory. Empty means all.
    pub paths: Vec<PathBuf>,
    pub mode: ReviewMode,
    /// The user's instructions, sent to the model verbatim. May be empty.
    pub focus: String,
    /// The size of the model's context window.
    pub context_tokens: u64,
    pub options: ReviewOptions,
    pub history: FindingHistory,
    /// The result of `compute_series_key`, if a later review may continue this one.
    pub series_key: Option<String>,
    /// The review that an incremental one continues.
    pub previous: Option<PreviousReview>,
}

impl ReviewRequest {
    /// Requests a review of all of `target`, without a focus, for a model with an unlimited context window.
    pub fn new(target: ReviewTarget) -> Self {
        Self {
            target,
            paths: Vec::new(),
            mode: ReviewMode::Review,
            focus: String::new(),
            context_tokens: u64::MAX,
            options: ReviewOptions::default(),
            history: FindingHistory::default(),
            series_key: None,
            previous: None,
        }
    }
}
