//! The second opinion on a finding: which findings get one, its prompt, and the validation of its answer.

use std::ops::RangeInclusive;
use std::path::Path;
use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

use super::answer::{find_field, get_field_text, normalize_key, parse_location};
use super::batch::ReviewBatch;
use super::comments::strip_comments;
use super::finding_format::FindingFormatter;
use super::json_repair::find_objects;
use super::locate::locate_findings;
use super::recheck_answer::{RecheckAnswer, RecheckResult, compute_finding_key};
use super::report::{Evidence, Finding, Review, Severity};
use super::request::RecheckScope;
use super::spec::ReviewSpec;
use crate::prompt_text::wrap_in_tags;

const MAX_EVIDENCE_COUNT: usize = 10;

/// The work of one recheck worker.
#[derive(Clone)]
pub struct RecheckTask {
    pub prompt: String,
    finding: Finding,
}

impl ReviewSpec {
    /// Returns a task for each finding of `review` that fails it and has not been rechecked, the most severe first.
    pub fn list_recheck_tasks(&self, review: &Review, fail_on: Option<Severity>) -> Vec<RecheckTask> {
        let findings = review.findings.iter().filter(|finding| self.needs_recheck(finding, fail_on));
        let create_task =
            |finding| RecheckTask { prompt: self.build_recheck_prompt(finding), finding: finding.clone() };
        findings.map(create_task).collect()
    }

    /// Returns whether the job may send anything to the model.
    pub fn needs_model(&self, fail_on: Option<Severity>) -> bool {
        let has_unchecked_finding = self.incremental.as_ref().is_some_and(|incremental| {
            incremental.iter_unchecked_findings().any(|finding| self.needs_recheck(finding, fail_on))
        });
        !self.batches.is_empty() || has_unchecked_finding
    }

    fn needs_recheck(&self, finding: &Finding, fail_on: Option<Severity>) -> bool {
        let is_in_scope = match self.options.recheck {
            RecheckScope::Disabled => false,
            RecheckScope::LocatedFindings => finding.located,
            RecheckScope::AllFindings => true,
        };
        // Only a recheck can close such a finding if it was fixed outside its cited lines.
        let is_unconfirmed = || self.incremental.as_ref().is_some_and(|it| it.is_unconfirmed(finding));
        is_in_scope
            && finding.recheck.is_none()
            && (finding.severity >= fail_on.unwrap_or(Severity::High) || is_unconfirmed())
    }

    fn build_recheck_prompt(&self, finding: &Finding) -> String {
        let carried_batches = self.incremental.iter().flat_map(|incremental| &incremental.context_batches);
        let batches: Vec<_> = self.batches.iter().chain(carried_batches).collect();
        let (context, diff) = select_diff(&batches, finding).unwrap_or_default();
        let claim = FindingFormatter::create_plain().format_finding("Claim:", finding);
        let (diff, claim) = (wrap_in_tags("change", diff), wrap_in_tags("finding", &claim));
        let (instructions, closing) = (include_str!("prompts/recheck.md"), include_str!("prompts/recheck_closing.md"));
        format!("{instructions}{context}{diff}\n# The finding\n\n{claim}\n{closing}")
    }

    /// Converts `reply` to an answer. Anything but an unambiguous refutation with evidence leaves the finding in place.
    pub fn evaluate_recheck(&self, workspace: &Path, task: &RecheckTask, reply: &str) -> RecheckAnswer {
        static VERDICT_KEY: LazyLock<Regex> =
            LazyLock::new(|| Regex::new(r#"(?i-u)["']verdict["']\s*:"#).expect("the pattern is valid"));
        let mut objects = find_objects(reply, &VERDICT_KEY, |json| serde_json::from_str(json)).unwrap_or_default();
        objects.retain(|object| find_field(object, &["verdict"]).is_some());
        let has_verdict = |expected: &str| {
            objects.iter().all(|object| normalize_key(&get_field_text(object, &["verdict"])) == expected)
        };
        let result = match objects.last() {
            Some(_) if has_verdict("upheld") => Some(RecheckResult::Upheld),
            Some(object) if has_verdict("refuted") => self.parse_refutation(workspace, &task.finding, object),
            _ => None,
        };
        RecheckAnswer {
            finding_key: compute_finding_key(&task.finding),
            result: result.unwrap_or(RecheckResult::Inconclusive),
        }
    }

    fn parse_refutation(&self, workspace: &Path, finding: &Finding, object: &Value) -> Option<RecheckResult> {
        let explanation = Some(get_field_text(object, &["reason"])).filter(|reason| !reason.is_empty())?;
        let items = match find_field(object, &["evidence"])? {
            Value::Array(items) => &items[..items.len().min(MAX_EVIDENCE_COUNT)],
            item => std::slice::from_ref(item),
        };
        let mut citations: Vec<_> = items.iter().map(|item| parse_location(item, "")).collect();
        let files = locate_findings(self, workspace, &mut citations).ok()?;
        let validate_citation = |(citation, item): (Finding, &Value)| {
            // A withheld file has no excerpt, and one that was edited during the review may have no anchor.
            let (anchor, _) = citation.anchor.zip(citation.excerpt)?;
            let (path, file) = (Path::new(&citation.file), files.get_file(&citation.file)?);
            let lines = file.line_hashes.find_anchor(&anchor)?;
            let mut code_lines = strip_comments(path, &file.text);
            if let Some(finding_lines) = finding.get_line_range().filter(|_| finding.file == citation.file) {
                clear_if_commented(&mut code_lines, &file.text, finding_lines);
            }
            let code = code_lines.get(lines.start() - 1..*lines.end())?.join("\n");
            let (line_start, line_end) = (citation.line_start?, citation.line_end?);
            contains_whole_lines(&code, &get_field_text(item, &["quote"])).then_some(Evidence {
                file: citation.file,
                line_start,
                line_end,
                anchor,
            })
        };
        let evidence: Vec<_> = citations.into_iter().zip(items).filter_map(validate_citation).collect();
        (!evidence.is_empty()).then_some(RecheckResult::Refuted { explanation, evidence })
    }
}

/// Clears the 1-based `finding_lines` of `code_lines` if `text` has a comment on or directly above them. Otherwise a
/// refutation could rest on that comment, and quote the faulty code itself as its evidence.
fn clear_if_commented(code_lines: &mut [String], text: &str, finding_lines: RangeInclusive<usize>) {
    let (start, end) = (*finding_lines.start(), *finding_lines.end());
    if text.lines().zip(&*code_lines).take(end).skip(start.saturating_sub(2)).any(|(line, code)| line != code) {
        code_lines.iter_mut().take(end).skip(start.saturating_sub(1)).for_each(String::clear);
    }
}

/// Returns whether `quote` is consecutive whole lines of `code`, ignoring whitespace. `code` has no comments, so a
/// quote with one does not match.
fn contains_whole_lines(code: &str, quote: &str) -> bool {
    let [code_lines, quoted_lines] = [code, quote].map(|text| -> Vec<String> {
        text.lines().map(|line| line.split_whitespace().collect::<String>()).filter(|line| !line.is_empty()).collect()
    });
    quote.contains(char::is_alphanumeric) && code_lines.windows(quoted_lines.len()).any(|lines| lines == quoted_lines)
}

/// Returns the reviewer's context, and the part of the diff that `finding` is about: that of its file, or else a whole
/// batch, preferably one with a file that the finding names.
fn select_diff<'a>(batches: &[&'a ReviewBatch], finding: &Finding) -> Option<(&'a str, &'a str)> {
    let sections = batches.iter().filter_map(|batch| Some((batch.get_context(), batch.get_file_diff(&finding.file)?)));
    let rows = finding.line_start.map(|line| [format!("\n+{line}|"), format!("\n {line}|")]);
    let has_cited_row = |(_, diff): &(&str, &str)| rows.iter().flatten().any(|row| diff.contains(row));
    sections.clone().find(has_cited_row).or_else(|| sections.clone().next()).or_else(|| {
        let is_named = |batch: &&&ReviewBatch| batch.files.iter().any(|path| finding.body.contains(path));
        batches.iter().find(is_named).or(batches.first()).map(|batch| (batch.get_context(), batch.get_diff()))
    })
}
