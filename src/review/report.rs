//! The result of a review. The field names are part of the job's public JSON.

use std::num::NonZeroU32;
use std::ops::RangeInclusive;
use std::path::Path;

use serde::{Deserialize, Serialize};
use strum::Display;
use uuid::Uuid;

use super::anchor::CodeAnchor;

/// Formats a workspace-relative path as it appears in prompts and reviews.
pub fn format_path(path: &Path) -> String {
    path.display().to_string()
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Review {
    pub subject: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pull_request: Option<PullRequest>,
    pub verdict: Verdict,
    pub summary: String,
    /// Sorted by descending severity.
    pub findings: Vec<Finding>,
    /// The findings that do not count, in the same order.
    #[serde(default)]
    pub suppressed: Vec<SuppressedFinding>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub incremental: Option<IncrementalReport>,
    pub coverage: Coverage,
    /// Warnings for the user, such as that REVIEW.md was not used.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub notes: Vec<String>,
}

impl Review {
    /// Yields `findings`, then those of `suppressed`.
    pub fn iter_all_findings(&self) -> impl Iterator<Item = &Finding> {
        self.findings.iter().chain(self.suppressed.iter().map(|suppressed| &suppressed.finding))
    }

    /// Yields the refuted high and critical findings, which a reader should be able to verify.
    pub fn iter_severe_refutations(&self) -> impl Iterator<Item = &SuppressedFinding> {
        let refuted = self.suppressed.iter().filter(|suppressed| suppressed.reason == SuppressionReason::Refuted);
        refuted.filter(|suppressed| suppressed.finding.severity >= Severity::High)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct PullRequest {
    pub number: NonZeroU32,
    pub url: String,
    pub base_commit: String,
    pub head_commit: String,
}

impl PullRequest {
    pub fn get_repository_url(&self) -> &str {
        self.url.rsplit_once("/pull/").map_or(&self.url, |(repository_url, _)| repository_url)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct IncrementalReport {
    /// `None` if there was no review to continue.
    pub previous_job: Option<Uuid>,
    /// The findings of `previous_job` that the change no longer has.
    pub fixed: Vec<Finding>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Display, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Verdict {
    Approve,
    NeedsAttention,
    /// Files changed, and all of them were skipped.
    NotReviewed,
}

#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Display,
    Serialize,
    Deserialize,
    strum::IntoStaticStr,
    strum::VariantArray,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Severity {
    Low,
    #[default]
    Medium,
    High,
    Critical,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Finding {
    /// Empty in the reviews of earlier releases. In a batch's answer, the earlier finding that the model names, if any.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub id: String,
    pub severity: Severity,
    pub title: String,
    pub body: String,
    pub recommendation: String,
    pub confidence: Option<f64>,
    /// Relative to the workspace when the file exists; otherwise as the model wrote it, which may be empty.
    pub file: String,
    pub line_start: Option<usize>,
    pub line_end: Option<usize>,
    /// Whether the file and lines exist in the reviewed revision.
    pub located: bool,
    pub excerpt: Option<Excerpt>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub anchor: Option<CodeAnchor>,
    /// `None` if no recheck has finished.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub recheck: Option<RecheckStatus>,
    /// Only in an incremental review.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub state: Option<FindingState>,
}

impl Finding {
    pub fn get_line_range(&self) -> Option<RangeInclusive<usize>> {
        self.line_start.map(|start| start..=self.line_end.unwrap_or(start))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Display, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum RecheckStatus {
    #[strum(to_string = "upheld on recheck")]
    Upheld,
    #[strum(to_string = "recheck inconclusive")]
    Inconclusive,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Display, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum FindingState {
    #[strum(to_string = "new")]
    New,
    #[strum(to_string = "still open")]
    Open,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SuppressedFinding {
    #[serde(flatten)]
    pub finding: Finding,
    pub reason: SuppressionReason,
    /// The refutation, the floor, or the user's reason, which may be empty.
    pub explanation: String,
    /// The code that a refutation cites.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub evidence: Vec<Evidence>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Display, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum SuppressionReason {
    #[strum(to_string = "refuted")]
    Refuted,
    #[strum(to_string = "under the confidence floor")]
    LowConfidence,
    #[strum(to_string = "dismissed")]
    Dismissed,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Evidence {
    pub file: String,
    pub line_start: usize,
    pub line_end: usize,
    pub anchor: CodeAnchor,
}

/// Consecutive lines of the reviewed revision, with secrets masked. `first_line` is 1-based.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Excerpt {
    pub first_line: usize,
    pub lines: Vec<String>,
}

impl Excerpt {
    /// Returns those of `lines` that are in the 1-based `cited_range`.
    pub fn get_cited_lines(&self, cited_range: &RangeInclusive<usize>) -> &[String] {
        let lines = self.lines.get(cited_range.start().saturating_sub(self.first_line)..).unwrap_or_default();
        &lines[..lines.len().min(cited_range.end() - cited_range.start() + 1)]
    }

    /// Returns where the lines of `cited_range` are in `text`, a later version of the file: their nearest occurrence.
    pub fn find_cited_lines(&self, cited_range: &RangeInclusive<usize>, text: &str) -> Option<RangeInclusive<usize>> {
        // An excerpt truncates long lines with an ellipsis.
        let is_same_line = |(cited, line): (&String, &&str)| {
            cited.strip_suffix('…').map_or(cited.trim_end() == line.trim_end(), |prefix| line.starts_with(prefix))
        };
        let (cited_lines, lines) = (self.get_cited_lines(cited_range), text.lines().collect::<Vec<_>>());
        let windows = lines.windows(cited_lines.len().max(1)).zip(1..);
        let matches = windows.filter(|(window, _)| cited_lines.iter().zip(*window).all(is_same_line));
        let start = matches.map(|(_, line)| line).min_by_key(|line: &usize| line.abs_diff(*cited_range.start()))?;
        Some(start..=start + cited_range.end() - cited_range.start())
    }
}

/// Every changed file is reviewed, unchanged or skipped.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Coverage {
    pub reviewed: Vec<String>,
    /// The files that an incremental review did not send, because the previous review had the same change to them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub unchanged: Vec<String>,
    pub skipped: Vec<SkippedFile>,
    /// The files in which a secret was masked before they were sent.
    pub masked: Vec<String>,
    /// The files that were sent with escaped bytes.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub not_utf8: Vec<String>,
}

impl Coverage {
    /// Returns false if a batch failed or did not run.
    pub fn is_complete(&self) -> bool {
        self.skipped.iter().all(|file| file.reason != SkipReason::Unanswered)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SkippedFile {
    pub path: String,
    pub reason: SkipReason,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum SkipReason {
    /// A batch that contains all or part of the file failed or did not run.
    Unanswered,
    Secret,
    #[serde(rename = "too large")]
    TooLarge,
    Unreadable,
    Conflict,
    Binary,
    #[serde(rename = "lock file")]
    LockFile,
    Generated,
    Submodule,
    #[serde(rename = "nested repository")]
    NestedRepository,
    #[serde(rename = "special file")]
    SpecialFile,
}

impl std::fmt::Display for SkipReason {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        self.serialize(formatter)
    }
}
