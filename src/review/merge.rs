//! Combines the answers to all batches into one review.

use std::cmp::Reverse;
use std::collections::{BTreeSet, HashMap, HashSet};
use std::path::Path;

use super::answer::{BatchAnswer, normalize_key};
use super::identity::assign_ids;
use super::locate::locate_findings;
use super::recheck_answer::RecheckAnswer;
use super::report::{Coverage, Finding, Review, Severity, SkipReason, SkippedFile, Verdict};
use super::spec::ReviewSpec;
use crate::text::format_count;

const MAX_SUMMARIES: usize = 5;

impl ReviewSpec {
    /// `answers[i]` is the answer to `batches[i]`, or `None` if that batch failed or did not run. The verdict is then
    /// never `approve`, and no file of that batch counts as reviewed.
    pub fn merge_answers(
        &self,
        workspace: &Path,
        answers: &[Option<BatchAnswer>],
        rechecks: &[RecheckAnswer],
    ) -> Review {
        let answers: Vec<_> =
            (0..self.batches.len()).map(|index| answers.get(index).and_then(Option::as_ref)).collect();
        let received: Vec<&BatchAnswer> = answers.iter().copied().flatten().collect();
        let mut findings: Vec<_> = received.iter().flat_map(|answer| answer.findings.iter().cloned()).collect();
        let mut notes = self.notes.clone();
        if let Err(error) = locate_findings(self, workspace, &mut findings) {
            notes.push(format!("Some findings could not be checked against the reviewed files. {error}"));
        }
        let mut findings = sort_and_deduplicate(findings);
        assign_ids(&mut findings, &self.known_findings);
        let coverage = self.compute_coverage(&answers);
        let incremental = self.incremental.as_ref().map(|it| it.add_open_findings(&mut findings, &coverage));
        sort_findings(&mut findings);
        let (findings, suppressed) = self.suppress_findings(findings, rechecks);

        let has_rejection = received.iter().any(|answer| !is_approval(answer));
        let is_overruled = has_rejection && findings.is_empty() && !suppressed.is_empty();
        let is_still_rejected = self.incremental.as_ref().is_some_and(|it| it.is_still_rejected(&findings));
        let verdict = if received.len() < answers.len()
            || (has_rejection && !is_overruled)
            || is_still_rejected
            || findings.iter().any(|finding| finding.severity >= Severity::High)
        {
            Verdict::NeedsAttention
        } else if self.batches.is_empty() && coverage.unchanged.is_empty() && !self.skipped_files.is_empty() {
            Verdict::NotReviewed
        } else {
            Verdict::Approve
        };
        let preface = if is_overruled {
            "Every finding is suppressed. Before that, the reviewer wrote:\n"
        } else if is_still_rejected && !received.is_empty() {
            "Earlier findings are still open. Of the files reviewed now:\n"
        } else {
            ""
        };
        let summary = preface.to_owned() + &self.merge_summaries(&received, &coverage);
        Review {
            subject: self.subject.clone(),
            pull_request: self.pull_request.clone(),
            verdict,
            summary,
            findings,
            suppressed,
            incremental,
            coverage,
            notes,
        }
    }

    fn compute_coverage(&self, answers: &[Option<&BatchAnswer>]) -> Coverage {
        let [answered, unanswered] = [true, false].map(|is_answered| -> BTreeSet<&String> {
            let batches = self.batches.iter().zip(answers).filter(|(_, answer)| answer.is_some() == is_answered);
            batches.flat_map(|(batch, _)| &batch.files).collect()
        });
        let unanswered_files =
            unanswered.iter().map(|&path| SkippedFile { path: path.clone(), reason: SkipReason::Unanswered });
        Coverage {
            reviewed: answered.difference(&unanswered).map(|&path| path.clone()).collect(),
            unchanged: self.incremental.iter().flat_map(|it| it.unchanged_paths.iter().cloned()).collect(),
            skipped: unanswered_files.chain(self.skipped_files.iter().cloned()).collect(),
            masked: self.masked_paths.clone(),
            not_utf8: self.malformed_paths.clone(),
        }
    }

    fn merge_summaries(&self, answers: &[&BatchAnswer], coverage: &Coverage) -> String {
        let batch_count = self.batches.len();
        if batch_count == 0 {
            return match self.skipped_files.len() {
                _ if !coverage.unchanged.is_empty() => "No file's change differs from the previous review.".into(),
                0 => "Nothing to review: there are no changes.".into(),
                count => format!(
                    "Nothing to review: {} changed, and none could be sent to the model.",
                    format_count(count, "file")
                ),
            };
        }
        let mut lines = Vec::new();
        if let missing_count @ 1.. = batch_count - answers.len() {
            lines.push(format!("The review is incomplete: no answer for {missing_count} of {batch_count} batches."));
        }
        // If any batch is not approved, the summaries of the approved ones would be misleading.
        let are_all_approvals = answers.iter().all(|answer| is_approval(answer));
        let mut relevant: Vec<_> = answers.iter().filter(|answer| is_approval(answer) == are_all_approvals).collect();
        relevant.sort_by_key(|answer| Reverse(answer.findings.iter().map(|finding| finding.severity).max()));
        let mut seen = HashSet::from([""]);
        let summaries: Vec<_> =
            relevant.iter().map(|answer| &answer.summary).filter(|summary| seen.insert(summary)).collect();
        lines.extend(summaries.iter().take(MAX_SUMMARIES).map(|&summary| summary.clone()));
        if summaries.len() > MAX_SUMMARIES {
            lines.push(format!(
                "(These are {MAX_SUMMARIES} of {} summaries; every finding is listed.)",
                summaries.len()
            ));
        }
        lines.join("\n")
    }
}

/// An `approve` verdict does not count if the answer has a high or critical finding.
fn is_approval(answer: &BatchAnswer) -> bool {
    answer.verdict == Verdict::Approve && answer.findings.iter().all(|finding| finding.severity < Severity::High)
}

fn sort_findings(findings: &mut [Finding]) {
    fn get_sort_key(finding: &Finding) -> (Reverse<Severity>, bool, &str, Option<usize>) {
        (Reverse(finding.severity), !finding.located, &finding.file, finding.line_start)
    }
    findings.sort_by(|left, right| get_sort_key(left).cmp(&get_sort_key(right)));
}

/// Of findings with the same title and overlapping lines in one file, only the most severe is kept. It gets their
/// highest confidence, so that the floor does not suppress a fault that one report was sure of.
fn sort_and_deduplicate(mut findings: Vec<Finding>) -> Vec<Finding> {
    sort_findings(&mut findings);
    let get_bounds = |finding: &Finding| finding.get_line_range().map_or((0, 0), |lines| lines.into_inner());
    let (mut retained, mut indices_by_key) = (Vec::<Finding>::new(), HashMap::<_, Vec<usize>>::new());
    for finding in findings {
        let indices = indices_by_key.entry((finding.file.clone(), normalize_key(&finding.title))).or_default();
        let (start, end) = get_bounds(&finding);
        let has_overlap = |&index: &usize| {
            let (other_start, other_end) = get_bounds(&retained[index]);
            start <= other_end && other_start <= end
        };
        if let Some(index) = indices.iter().copied().find(has_overlap) {
            let confidence = &mut retained[index].confidence;
            *confidence = confidence.zip(finding.confidence).map(|(left, right)| left.max(right));
        } else {
            indices.push(retained.len());
            retained.push(finding);
        }
    }
    retained
}
