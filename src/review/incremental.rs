//! `--incremental`: which files need no new review, and what becomes of the previous review's findings.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::batch::ReviewBatch;
use super::cited_file::CitedFiles;
use super::file_snapshot::FileSnapshot;
use super::identity::{Dismissal, FindingRecord, KnownFinding};
use super::recheck_answer::{RecheckAnswer, RecheckResult, compute_finding_key};
use super::report::{
    Coverage, Finding, FindingState, IncrementalReport, RecheckStatus, Review, SkippedFile, SuppressionReason, Verdict,
};

/// By path, a digest of both versions of a changed file and of the rules for it.
pub type ChangeDigests = BTreeMap<String, String>;

/// The last completed review of the same target, with the same model and instructions.
#[derive(Clone, Debug)]
pub struct PreviousReview {
    pub job_id: Uuid,
    pub review: Review,
    pub change_digests: ChangeDigests,
    /// The findings that its model was told to leave out.
    pub dismissed_records: Vec<FindingRecord>,
}

/// The change under review, as far as the previous findings depend on it.
pub struct CurrentChange<'a> {
    pub digests: &'a ChangeDigests,
    pub skipped_files: &'a [SkippedFile],
    pub files: &'a CitedFiles,
    pub known_findings: &'a [KnownFinding],
    pub dismissals: &'a [Dismissal],
}

/// What becomes of a previous finding.
enum FindingOutcome {
    /// It holds without a new answer.
    Carried,
    /// The new answer decides.
    Superseded,
    /// Its cited code is unchanged, but its file is no longer in the change.
    LeftChange,
    /// It was suppressed, and the reason may no longer hold.
    Dropped,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct IncrementalSpec {
    /// `None` if there is no previous review, so that every file is sent.
    previous_job_id: Option<Uuid>,
    pub unchanged_paths: BTreeSet<String>,
    /// The previous findings that hold without a new answer, suppressed ones included, at their current lines.
    carried_findings: Vec<Finding>,
    /// The other previous findings that counted. Each is fixed unless it is reported again or still `located`.
    superseded_findings: Vec<Finding>,
    previous_ids: BTreeSet<String>,
    was_rejected: bool,
    /// The previous answers that still apply to `carried_findings`.
    pub rechecks: Vec<RecheckAnswer>,
    /// The diffs of unchanged files, for rechecking `carried_findings`. They are never sent as batches.
    pub context_batches: Vec<ReviewBatch>,
}

impl PreviousReview {
    /// Yields the files that [`IncrementalSpec::new`] reads.
    pub(super) fn iter_paths(&self) -> impl Iterator<Item = PathBuf> {
        let evidence = self.review.suppressed.iter().flat_map(|suppressed| &suppressed.evidence);
        let finding_paths = self.review.iter_all_findings().map(|finding| &finding.file);
        finding_paths.chain(evidence.map(|evidence| &evidence.file)).map(PathBuf::from)
    }

    /// Returns the paths of `change_digests` that need no new review.
    fn select_unchanged_paths(&self, change_digests: &ChangeDigests, dismissals: &[Dismissal]) -> BTreeSet<String> {
        // This review may lack a finding whose dismissal has since been undone.
        let undone = self.dismissed_records.iter().filter(|record| dismissals.iter().all(|it| it.record != **record));
        let undone_paths: BTreeSet<_> = undone.map(|record| &record.file).collect();
        // Any file may be the cause of a finding outside the change.
        let needs_full_review = undone_paths.iter().any(|path| !change_digests.contains_key(*path))
            || (self.change_digests != *change_digests
                && self.review.findings.iter().any(|it| !it.located && self.is_outside_change(it, change_digests)));
        let paths = change_digests.keys().filter(|path| !needs_full_review && !undone_paths.contains(path));
        paths.filter(|path| self.has_same_change(path, change_digests)).cloned().collect()
    }

    fn has_same_change(&self, path: &str, change_digests: &ChangeDigests) -> bool {
        change_digests.get(path).is_some_and(|digest| self.change_digests.get(path) == Some(digest))
    }

    fn is_outside_change(&self, finding: &Finding, change_digests: &ChangeDigests) -> bool {
        !change_digests.contains_key(&finding.file) && !self.change_digests.contains_key(&finding.file)
    }

    /// `finding` is `original` at its current lines. Its file is not one for which `has_same_change` holds.
    fn classify_finding(
        &self,
        original: &Finding,
        finding: &Finding,
        current: &CurrentChange,
        is_same_change: bool,
    ) -> FindingOutcome {
        let CurrentChange { digests, skipped_files, known_findings, .. } = *current;
        let is_skipped = skipped_files.iter().any(|file| file.path == finding.file);
        // If no batch can show the fault, the absence of a new report does not show that it is fixed.
        let is_uncovered = match (self.is_outside_change(original, digests), original.located) {
            (true, true) => is_skipped || (finding.located && !digests.is_empty()),
            (true, false) => {
                is_same_change || skipped_files.iter().any(|file| self.change_digests.contains_key(&file.path))
            }
            (false, _) => is_skipped,
        };
        // The model is told to leave out a dismissed finding.
        let is_dismissed = known_findings.iter().any(|known| known.get_dismissal_reason(finding).is_some());
        let suppressed = self.review.suppressed.iter().find(|it| it.finding.id == original.id);
        if is_uncovered || is_dismissed {
            FindingOutcome::Carried
        } else if suppressed.is_some_and(|it| it.reason != SuppressionReason::Dismissed || !finding.located) {
            FindingOutcome::Dropped
        } else if finding.located && !digests.contains_key(&finding.file) {
            FindingOutcome::LeftChange
        } else {
            FindingOutcome::Superseded
        }
    }

    /// Returns the result of the recheck of `finding`, unless code that it cites as evidence has changed.
    fn get_recheck_result(&self, finding: &Finding, files: &CitedFiles) -> Option<RecheckResult> {
        let Some(suppressed) = self.review.suppressed.iter().find(|it| it.finding.id == finding.id) else {
            return (finding.recheck == Some(RecheckStatus::Upheld)).then_some(RecheckResult::Upheld);
        };
        let mut evidence = suppressed.evidence.clone();
        for item in &mut evidence {
            (item.line_start, item.line_end) = files.find_anchor(&item.file, Some(&item.anchor))?.into_inner();
        }
        (suppressed.reason == SuppressionReason::Refuted)
            .then(|| RecheckResult::Refuted { explanation: suppressed.explanation.clone(), evidence })
    }
}

impl IncrementalSpec {
    /// Adds a note to `notes` for each finding that is neither open nor fixed.
    pub fn new(previous: &PreviousReview, current: &CurrentChange, notes: &mut Vec<String>) -> Self {
        let mut spec = Self {
            previous_job_id: Some(previous.job_id),
            unchanged_paths: previous.select_unchanged_paths(current.digests, current.dismissals),
            previous_ids: previous.review.iter_all_findings().map(|finding| finding.id.clone()).collect(),
            was_rejected: previous.review.verdict == Verdict::NeedsAttention,
            ..Self::default()
        };
        let is_same_change = previous.change_digests == *current.digests;
        for original in previous.review.iter_all_findings() {
            let is_unchanged = previous.has_same_change(&original.file, current.digests);
            let finding = Finding { recheck: None, state: None, ..original.clone() };
            let (outcome, finding) = if is_unchanged {
                (FindingOutcome::Carried, finding)
            } else {
                let finding = move_to_current_lines(finding, current.files);
                (previous.classify_finding(original, &finding, current, is_same_change), finding)
            };
            match outcome {
                FindingOutcome::Carried => {
                    let result = previous.get_recheck_result(original, current.files);
                    let (result, finding_key) =
                        (result.filter(|_| is_unchanged || is_same_change), compute_finding_key(&finding));
                    spec.rechecks.extend(result.map(|result| RecheckAnswer { finding_key, result }));
                    spec.carried_findings.push(finding);
                }
                FindingOutcome::Superseded => spec.superseded_findings.push(finding),
                FindingOutcome::LeftChange => notes.push(format!(
                    "Finding {} is not carried over: its cited code is unchanged, but {} is not in the change.",
                    finding.id, finding.file
                )),
                FindingOutcome::Dropped => {}
            }
        }
        spec
    }

    pub fn iter_unchecked_findings(&self) -> impl Iterator<Item = &Finding> {
        self.carried_findings.iter().filter(|finding| {
            let key = compute_finding_key(finding);
            self.rechecks.iter().all(|answer| answer.finding_key != key)
        })
    }

    /// Returns whether `finding` is a previous one whose file is reviewed again and whose cited code is unchanged.
    pub fn is_unconfirmed(&self, finding: &Finding) -> bool {
        let mut candidates = self.superseded_findings.iter().filter(|it| it.located && it.id == finding.id);
        candidates.any(|it| compute_finding_key(it) == compute_finding_key(finding))
    }

    /// Adds the previous findings that are still open to `findings`, whose ids are assigned, and sets each `state`.
    pub fn add_open_findings(&self, findings: &mut Vec<Finding>, coverage: &Coverage) -> IncrementalReport {
        let reported_ids: BTreeSet<_> = findings.iter().map(|finding| finding.id.clone()).collect();
        let is_unreported = |finding: &&Finding| !reported_ids.contains(&finding.id);
        let is_unanswered = |finding: &Finding| !coverage.is_complete() && !coverage.reviewed.contains(&finding.file);
        let unreported = self.superseded_findings.iter().filter(is_unreported).cloned();
        let (open, fixed): (Vec<_>, _) = unreported.partition(|finding| finding.located || is_unanswered(finding));
        findings.extend(self.carried_findings.iter().filter(is_unreported).cloned().chain(open));
        for finding in findings {
            let is_open = self.previous_ids.contains(&finding.id);
            finding.state = Some(if is_open { FindingState::Open } else { FindingState::New });
        }
        IncrementalReport { previous_job: self.previous_job_id, fixed }
    }

    /// Returns whether the previous review rejected the change, and one of `findings` is carried over from it.
    pub fn is_still_rejected(&self, findings: &[Finding]) -> bool {
        let is_carried = |finding: &Finding| self.carried_findings.iter().any(|it| it.id == finding.id);
        self.was_rejected && findings.iter().any(|finding| is_carried(finding) || self.is_unconfirmed(finding))
    }
}

/// A finding whose cited code has changed is no longer located.
fn move_to_current_lines(finding: Finding, files: &CitedFiles) -> Finding {
    let Some(lines) = files.find_anchor(&finding.file, finding.anchor.as_ref()) else {
        return Finding { located: false, excerpt: None, anchor: None, ..finding };
    };
    let file = files.get_file(&finding.file).filter(|_| finding.excerpt.is_some());
    let excerpt = file.and_then(|file| FileSnapshot::capture_all(&file.text).get_excerpt(lines.clone()));
    Finding { line_start: Some(*lines.start()), line_end: Some(*lines.end()), excerpt, ..finding }
}
