//! What earlier reviews and the user's dismissals contribute to a review.

use std::cell::LazyCell;
use std::collections::{BTreeSet, HashSet};
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};

use super::cited_file::CitedFiles;
use super::diff::quote_path;
use super::identity::{Dismissal, FindingRecord, KnownFinding};
use super::revision::ReviewedRevision;
use crate::error::Result;
use crate::secrets::Redactor;
use crate::text::truncate_to_line;

const MAX_TITLE_WIDTH: usize = 160;
const MAX_REASON_WIDTH: usize = 1_000;

#[derive(Clone, Debug, Default)]
pub struct FindingHistory {
    pub dismissals: Vec<Dismissal>,
    /// Newest first. An id may occur more than once.
    pub findings: Vec<FindingRecord>,
}

impl FindingHistory {
    pub(super) fn iter_paths(&self) -> impl Iterator<Item = PathBuf> {
        self.dismissals.iter().map(|dismissal| &dismissal.record).chain(&self.findings).map(|it| it.file.clone().into())
    }

    /// Lists the dismissals first. `files` must contain those of [`Self::iter_paths`].
    pub(super) fn resolve_findings(&self, files: &CitedFiles) -> Vec<KnownFinding> {
        let resolve_record = |record: &FindingRecord, reason: Option<&String>| {
            let lines = files.find_anchor(&record.file, record.anchor.as_ref());
            KnownFinding {
                record: record.clone(),
                dismissal_reason: reason.filter(|_| lines.is_some()).cloned(),
                lines,
            }
        };
        let mut seen_ids = HashSet::new();
        let findings = self.findings.iter().filter(|record| seen_ids.insert(&record.id));
        let dismissals = self.dismissals.iter().map(|it| resolve_record(&it.record, Some(&it.reason)));
        dismissals.chain(findings.map(|record| resolve_record(record, None))).collect()
    }
}

/// Returns the lines of each of `dismissals` in the working tree, or `None` for one that has lapsed there.
pub fn locate_dismissals(workspace: &Path, dismissals: &[Dismissal]) -> Result<Vec<Option<RangeInclusive<usize>>>> {
    let paths: BTreeSet<_> = dismissals.iter().map(|dismissal| PathBuf::from(&dismissal.record.file)).collect();
    let mut files = CitedFiles::default();
    files.read_files(&ReviewedRevision::WorkingTree, workspace, &paths, &LazyCell::new(Redactor::default))?;
    Ok(dismissals.iter().map(|it| files.find_anchor(&it.record.file, it.record.anchor.as_ref())).collect())
}

/// Returns the lines for the prompt of `batch_files`: their dismissals, their other findings, and then the dismissals
/// in other files, whose reasons may apply here too.
pub fn format_known_findings(known_findings: &[KnownFinding], batch_files: &[String]) -> Vec<String> {
    let (local, foreign): (Vec<_>, Vec<_>) =
        known_findings.iter().partition(|known| batch_files.contains(&known.record.file));
    let mut seen_ids = HashSet::new();
    let selected = local.into_iter().chain(foreign.into_iter().filter(|known| known.dismissal_reason.is_some()));
    selected.filter(|known| seen_ids.insert(&known.record.id)).map(format_known_finding).collect()
}

fn format_known_finding(KnownFinding { record, lines, dismissal_reason }: &KnownFinding) -> String {
    let location = lines.as_ref().map_or(" (the cited code has changed)".into(), |lines| format!(":{}", lines.start()));
    let dismissal = match dismissal_reason.as_deref() {
        None => String::new(),
        Some("") => " DISMISSED".into(),
        Some(reason) => format!(" DISMISSED: {}", truncate_to_line(reason, MAX_REASON_WIDTH)),
    };
    let (path, title) = (quote_path(record.file.as_ref()), truncate_to_line(&record.title, MAX_TITLE_WIDTH));
    format!("{} {path}{location} [{}] {title}{dismissal}", record.id, record.severity)
}
