//! Gives each finding an id, which is that of an earlier finding if both describe the same fault.

use std::collections::HashSet;
use std::ops::RangeInclusive;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::anchor::CodeAnchor;
use super::answer::normalize_key;
use super::report::{Finding, Severity};
use super::wording::FindingWording;
use crate::fs::compute_digest;

/// Longer than the short id of a job, so that users can tell them apart.
const ID_LENGTH: usize = 10;

/// What a later review needs to recognize a finding.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FindingRecord {
    pub id: String,
    pub severity: Severity,
    pub file: String,
    pub title: String,
    pub body: String,
    pub anchor: Option<CodeAnchor>,
}

impl From<&Finding> for FindingRecord {
    fn from(finding: &Finding) -> Self {
        let Finding { id, severity, file, title, body, anchor, .. } = finding.clone();
        Self { id, severity, file, title, body, anchor }
    }
}

impl FindingRecord {
    /// Returns whether `other` adds nothing to this finding: it is at the same location, and [`Self::covers_fault`].
    pub fn is_repeated_by(&self, other: &Self) -> bool {
        (self.id == other.id || (self.anchor.is_some() && self.anchor == other.anchor)) && self.covers_fault(other)
    }

    /// Returns whether `other` is certainly the same fault, and no more severe. An equal id does not show that: it may
    /// come from the cited code alone, or from a wrong `same_as`.
    fn covers_fault(&self, other: &Self) -> bool {
        self.file == other.file
            && other.severity <= self.severity
            && self.parse_wording().is_equivalent(&other.parse_wording())
    }

    fn parse_wording(&self) -> FindingWording {
        FindingWording::new(&self.file, &self.title, &self.body)
    }
}

/// A finding that the user has rejected. The field names are public, in `dismiss --list --json`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Dismissal {
    #[serde(flatten)]
    pub record: FindingRecord,
    /// May be empty.
    pub reason: String,
    pub dismissed_at: Timestamp,
}

/// An earlier finding, resolved against the revision under review.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct KnownFinding {
    pub record: FindingRecord,
    /// `None` if the cited code has changed.
    pub lines: Option<RangeInclusive<usize>>,
    /// `None` unless the finding is dismissed and `lines` exist.
    pub dismissal_reason: Option<String>,
}

/// Why a finding is taken for a known one, the strongest reason first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum MatchKind {
    NamedByModel,
    SameCodeAndWording,
    SameWordingOnChangedCode,
}

impl KnownFinding {
    /// Returns the reason if this is a dismissal of `finding`.
    pub fn get_dismissal_reason(&self, finding: &Finding) -> Option<&str> {
        self.dismissal_reason
            .as_deref()
            .filter(|_| self.has_overlap(finding) && self.record.covers_fault(&finding.into()))
    }

    fn has_overlap(&self, finding: &Finding) -> bool {
        let ranges = self.lines.as_ref().zip(finding.get_line_range().filter(|_| finding.located));
        ranges.is_some_and(|(left, right)| left.start() <= right.end() && right.start() <= left.end())
    }

    fn match_finding(&self, finding: &Finding) -> Option<MatchKind> {
        let FindingRecord { id, file, .. } = &self.record;
        if *file != finding.file {
            return None;
        }
        let (known_wording, wording) =
            (self.record.parse_wording(), FindingWording::new(file, &finding.title, &finding.body));
        // Taking the id of a finding whose code is still there would drop it from an incremental review.
        let is_claim_plausible = || match self.lines.is_some() && !self.has_overlap(finding) {
            true => wording.is_similar(&known_wording),
            false => wording.is_related(&known_wording),
        };
        if *id == finding.id && is_claim_plausible() {
            Some(MatchKind::NamedByModel)
        } else if !wording.is_similar(&known_wording) {
            None
        } else if self.has_overlap(finding) {
            Some(MatchKind::SameCodeAndWording)
        } else {
            self.lines.is_none().then_some(MatchKind::SameWordingOnChangedCode)
        }
    }
}

/// Replaces the `id` of each of `findings`, which is the model's claim or empty, with a unique one.
pub fn assign_ids(findings: &mut [Finding], known_findings: &[KnownFinding]) {
    let mut matches = Vec::new();
    for (index, finding) in findings.iter().enumerate() {
        let known_matches = known_findings.iter().filter_map(|known| Some((known.match_finding(finding)?, known)));
        matches.extend(known_matches.map(|(kind, known)| (kind, index, &known.record.id)));
    }
    matches.sort_by_key(|(kind, ..)| *kind);
    findings.iter_mut().for_each(|finding| finding.id.clear());
    let mut used_ids = HashSet::new();
    for (_, index, id) in matches {
        if findings[index].id.is_empty() && used_ids.insert(id.clone()) {
            findings[index].id.clone_from(id);
        }
    }
    used_ids.extend(known_findings.iter().map(|known| known.record.id.clone()));
    for finding in findings.iter_mut().filter(|finding| finding.id.is_empty()) {
        let unused_id = iter_candidate_ids(finding).find(|id| used_ids.insert(id.clone()));
        finding.id = unused_id.expect("the candidates are unbounded");
    }
}

/// The first id of a located finding depends only on its code, so it is stable on a machine without earlier reviews.
fn iter_candidate_ids(finding: &Finding) -> impl Iterator<Item = String> {
    let location = format!("{}\0{}", finding.file, finding.anchor.clone().map(String::from).unwrap_or_default());
    let first_key = finding.anchor.is_some().then(|| location.clone());
    let title_key = normalize_key(&finding.title);
    let keys = first_key.into_iter().chain((0..).map(move |index: u64| format!("{location}\0{title_key}\0{index}")));
    keys.map(|key| compute_digest(key.as_bytes())[..ID_LENGTH].to_owned())
}
