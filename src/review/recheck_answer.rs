//! The validated answer of a recheck worker, as stored in a job's events.

use serde::{Deserialize, Serialize};

use super::report::{Evidence, Finding};
use crate::fs::compute_digest;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RecheckAnswer {
    pub(super) finding_key: String,
    pub(super) result: RecheckResult,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RecheckResult {
    Upheld,
    /// The answer is unreadable, or a refutation without valid evidence.
    Inconclusive,
    Refuted {
        explanation: String,
        evidence: Vec<Evidence>,
    },
}

/// Identifies the exact claim. An id would not: it also stands for other wordings, and can depend on a file that the
/// user edits during the review.
pub fn compute_finding_key(finding: &Finding) -> String {
    let Finding { file, line_start, title, body, .. } = finding;
    compute_digest(serde_json::json!([file, line_start, title, body]).to_string().as_bytes())
}
