//! Separates the findings that count from those that are dismissed, under the confidence floor or refuted.

use super::recheck_answer::{RecheckAnswer, RecheckResult, compute_finding_key};
use super::report::{Finding, RecheckStatus, Severity, SuppressedFinding, SuppressionReason};
use super::request::DEFAULT_MIN_CONFIDENCE;
use super::spec::ReviewSpec;

impl ReviewSpec {
    /// Returns the findings that count, and the others.
    pub(super) fn suppress_findings(
        &self,
        findings: Vec<Finding>,
        rechecks: &[RecheckAnswer],
    ) -> (Vec<Finding>, Vec<SuppressedFinding>) {
        let carried_rechecks = self.incremental.iter().flat_map(|incremental| &incremental.rechecks);
        let (mut retained, mut suppressed) = (Vec::new(), Vec::new());
        for mut finding in findings {
            let key = compute_finding_key(&finding);
            let recheck = rechecks.iter().chain(carried_rechecks.clone()).find(|answer| answer.finding_key == key);
            let dismissal_reason = self.known_findings.iter().find_map(|known| known.get_dismissal_reason(&finding));
            let (reason, explanation, evidence) =
                match (dismissal_reason, self.describe_low_confidence(&finding), recheck.map(|it| &it.result)) {
                    (Some(reason), ..) => (SuppressionReason::Dismissed, reason.to_owned(), Vec::new()),
                    (_, Some(description), _) => (SuppressionReason::LowConfidence, description, Vec::new()),
                    (_, _, Some(RecheckResult::Refuted { explanation, evidence })) => {
                        (SuppressionReason::Refuted, explanation.clone(), evidence.clone())
                    }
                    (_, _, result) => {
                        finding.recheck = result.map(|result| match result {
                            RecheckResult::Upheld => RecheckStatus::Upheld,
                            _ => RecheckStatus::Inconclusive,
                        });
                        retained.push(finding);
                        continue;
                    }
                };
            suppressed.push(SuppressedFinding {
                finding: Finding { state: None, ..finding },
                reason,
                explanation,
                evidence,
            });
        }
        (retained, suppressed)
    }

    /// Returns `None` unless `finding` is under the floor.
    fn describe_low_confidence(&self, finding: &Finding) -> Option<String> {
        let default_floor = (finding.severity < Severity::High).then_some(DEFAULT_MIN_CONFIDENCE);
        let (confidence, floor) = finding.confidence.zip(self.options.min_confidence.or(default_floor))?;
        (confidence < floor).then(|| format!("Its confidence of {confidence} is under the floor of {floor}."))
    }
}
