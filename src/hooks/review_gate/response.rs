//! Converts a review result to the response that the host reads.

use std::cell::LazyCell;
use std::path::Path;

use serde_json::{Map, Value};

use super::relocate::relocate_finding;
use super::state::{CompletedReview, GateState};
use crate::error::Error;
use crate::plan::InvocationContext;
use crate::render::Screen;
use crate::render::review::render_review;
use crate::review::{Finding, Severity, SkipReason, SkippedFile};
use crate::secrets::Redactor;
use crate::text::{format_count, format_name_list, sanitize_text};

const MAX_CONSECUTIVE_BLOCKS: u32 = 2;
const MAX_BLOCKED_TREES: usize = 32;

#[derive(Default)]
pub struct StopHookResponse {
    /// The message that tells the host's agent why it must continue.
    block_reason: Option<String>,
    /// Messages for the user.
    notices: Vec<String>,
}

impl StopHookResponse {
    /// Returns `None` if the response is empty.
    pub fn into_json(self) -> Option<Value> {
        let mut fields = Map::new();
        if let Some(reason) = self.block_reason {
            fields.extend([("decision".into(), "block".into()), ("reason".into(), reason.into())]);
        }
        if !self.notices.is_empty() {
            let lines: Vec<_> = self.notices.iter().map(|notice| format!("Kimi review gate: {notice}")).collect();
            fields.insert("systemMessage".into(), lines.join("\n").into());
        }
        (!fields.is_empty()).then_some(fields.into())
    }

    pub(super) fn is_blocking(&self) -> bool {
        self.block_reason.is_some()
    }

    pub(super) fn add_notice(&mut self, notice: &str) {
        let line = sanitize_text(notice.trim_end());
        if !self.notices.contains(&line) {
            self.notices.push(line);
        }
    }

    /// Adds `other`, which is about the checkout at `root`.
    pub(super) fn add_response(&mut self, other: Self, root: &Path) {
        let add_location = |text: String| sanitize_text(&format!("In {}: {text}", root.display()));
        other.notices.into_iter().for_each(|notice| self.add_notice(&add_location(notice)));
        let reasons = self.block_reason.take().into_iter().chain(other.block_reason.map(add_location));
        self.block_reason = reasons.reduce(|first, second| format!("{first}\n{second}"));
    }

    pub(super) fn add_error(&mut self, error: &Error) {
        self.add_notice(&format!("The change was not reviewed. {error} {}", error.hint.as_deref().unwrap_or_default()));
    }

    /// Removes the pending result from `state`, if any, and reports it as a block or a notice.
    pub(super) fn add_pending_result(&mut self, state: &mut GateState, context: &InvocationContext) {
        std::mem::take(&mut state.pending_notices).iter().for_each(|notice| self.add_notice(notice));
        let CompletedReview { job_id, tree, mut review } = match state.pending_result.take() {
            None => return,
            Some(Err(error)) => return self.add_error(&error),
            Some(Ok(completed)) => completed,
        };
        format_skipped_files(review.coverage.skipped.iter()).iter().for_each(|notice| self.add_notice(notice));
        if let refuted_count @ 1.. = review.iter_severe_refutations().count() {
            let findings = format_count(refuted_count, "high or critical finding");
            self.add_notice(&format!("A recheck refuted {findings}. See `kimi-companion result {job_id}`."));
        }
        let redactor = LazyCell::new(|| Redactor::for_workspace(&context.workspace));
        review
            .findings
            .retain_mut(|finding| !finding.located || relocate_finding(finding, &context.workspace, &redactor));
        let is_severe = |finding: &Finding| finding.located && finding.severity >= Severity::High;
        let exemption = match review.findings.as_slice() {
            [] => return,
            findings if !findings.iter().any(is_severe) => "none is both located and high or critical",
            _ if state.blocked_trees.contains(&tree) => "it has blocked for this change before",
            _ if state.consecutive_blocks >= MAX_CONSECUTIVE_BLOCKS => "it has blocked twice in a row",
            _ => {
                review.findings.retain(is_severe);
                state.blocked_trees.insert(0, tree);
                state.blocked_trees.truncate(MAX_BLOCKED_TREES);
                self.block_reason = Some(format!(
                    "Kimi reviewed your change (job {job_id}). Check each finding against the code; \
                     fix it, or tell the user why it does not hold.\n\n{}",
                    render_review(&review, &context.workspace, &Screen::for_plain_text(&context.cwd))
                ));
                return;
            }
        };
        let findings = format_count(review.findings.len(), "finding");
        self.add_notice(&format!("{findings}; not blocking, as {exemption}. See `kimi-companion result {job_id}`."));
    }
}

/// Leaves out submodules and nested repositories, which the gate handles as checkouts.
pub(super) fn format_skipped_files<'a>(files: impl Iterator<Item = &'a SkippedFile>) -> Option<String> {
    let files = files.filter(|file| ![SkipReason::Submodule, SkipReason::NestedRepository].contains(&file.reason));
    let names: Vec<_> = files.map(|file| format!("{} ({})", file.path, file.reason)).collect();
    (!names.is_empty()).then(|| format!("These files were not reviewed: {}.", format_name_list(&names)))
}
