//! The layout of a finding in the `rescue --from` prompt. The terminal output uses the same layout with colors.

use std::path::Path;

use super::report::{Finding, Review, Severity, SuppressedFinding, format_path};
use crate::error::{Error, Result};
use crate::fs::get_relative_path;
use crate::text::{format_count, sanitize_text};

/// What a span of text is, for the purpose of styling it.
#[derive(Clone, Copy)]
pub enum TextRole {
    Severity(Severity),
    Title,
    Location,
    /// The details of a finding, and the context lines of an excerpt.
    Secondary,
}

pub struct FindingFormatter<'a> {
    /// Paths are shown relative to this workspace-relative directory.
    pub base_directory: &'a Path,
    pub apply_style: &'a dyn Fn(TextRole, String) -> String,
}

impl Finding {
    /// Lists those that it has of its confidence, state, recheck status and id, for display.
    pub fn list_details(&self) -> Vec<String> {
        let details = [
            self.confidence.map(|fraction| format!("confidence {:.0}%", fraction * 100.0)),
            self.state.map(|state| state.to_string()),
            self.recheck.map(|status| status.to_string()),
            (!self.id.is_empty()).then(|| format!("id {}", self.id)),
        ];
        details.into_iter().flatten().collect()
    }
}

impl Review {
    /// Returns the prompt that asks a model to fix the findings with these 1-based `numbers`, or all if there are none.
    pub fn format_fix_prompt(&self, numbers: &[usize]) -> Result<String> {
        let finding_count = self.findings.len();
        if let Some(number) = numbers.iter().find(|number| !(1..=finding_count).contains(number)) {
            let message =
                format!("There is no finding {number}: the review has {}.", format_count(finding_count, "finding"));
            return Err(
                Error::usage(message).with_hint("Pass the number that the review prints before a finding's title.")
            );
        }
        let mut paragraphs = vec![include_str!("prompts/fix.md").trim_end().to_owned()];
        let subject = format_inline(&self.subject);
        // The summary may describe findings that are not to be fixed.
        paragraphs.push(match numbers.is_empty() && self.suppressed.is_empty() {
            true => format!("The review was of {subject}. Its summary:\n{}", indent_text(&self.summary)),
            false => format!("The review was of {subject}. Fix only the findings listed here."),
        });
        let findings = FindingFormatter::create_plain().format_findings(&self.findings).into_iter().zip(1..);
        let selected = findings.filter(|(_, number)| numbers.is_empty() || numbers.contains(number));
        paragraphs.extend(selected.map(|(paragraph, _)| paragraph));
        Ok(paragraphs.join("\n\n") + "\n")
    }
}

impl FindingFormatter<'_> {
    /// For a prompt: no styles, and paths from the repository root.
    pub fn create_plain() -> Self {
        Self { base_directory: Path::new(""), apply_style: &|_, text| text }
    }

    /// Returns one numbered paragraph for each of `findings`.
    pub fn format_findings(&self, findings: &[Finding]) -> Vec<String> {
        findings.iter().zip(1..).map(|(finding, number)| self.format_finding(&format!("{number}."), finding)).collect()
    }

    /// Formats the workspace-relative `path` relative to `base_directory`.
    pub fn format_relative_path(&self, path: &str) -> String {
        format_inline(&format_path(&get_relative_path(self.base_directory, Path::new(path))))
    }

    /// Returns the title and the location of `refuted`, and its refutation.
    pub fn format_refutation(&self, refuted: &SuppressedFinding) -> String {
        let evidence =
            refuted.evidence.iter().map(|it| format!("{}:{}", self.format_relative_path(&it.file), it.line_start));
        let lines = [
            self.format_title("Refuted:", &refuted.finding),
            self.format_location(&refuted.finding),
            indent_text(&refuted.explanation),
            format!("   Evidence: {}", evidence.collect::<Vec<_>>().join(", ")),
        ];
        lines.join("\n")
    }

    pub fn format_title(&self, label: &str, finding: &Finding) -> String {
        let severity = (self.apply_style)(TextRole::Severity(finding.severity), format!("[{}]", finding.severity));
        format!("{label} {severity} {}", (self.apply_style)(TextRole::Title, format_inline(&finding.title)))
    }

    pub(super) fn format_finding(&self, label: &str, finding: &Finding) -> String {
        let mut lines = vec![self.format_title(label, finding), self.format_location(finding)];
        lines.extend(self.format_excerpt(finding));
        if !finding.body.is_empty() && finding.body != finding.title {
            lines.push(indent_text(&finding.body));
        }
        if !finding.recommendation.is_empty() {
            lines.push(indent_text(&format!("Fix: {}", finding.recommendation)));
        }
        lines.join("\n")
    }

    fn format_location(&self, finding: &Finding) -> String {
        let line = finding.line_start.map(|line| format!(":{line}")).unwrap_or_default();
        let location = match (finding.located, finding.file.is_empty()) {
            (true, _) => (self.apply_style)(TextRole::Location, self.format_relative_path(&finding.file) + &line),
            (false, true) => "(not located: no file was named)".to_owned(),
            (false, false) => format!("{}{line} (not located in the reviewed version)", format_inline(&finding.file)),
        };
        let details: String = finding.list_details().iter().map(|detail| format!("  {detail}")).collect();
        format!("   {location}{}", (self.apply_style)(TextRole::Secondary, details))
    }

    fn format_excerpt(&self, finding: &Finding) -> Vec<String> {
        let Some((excerpt, cited_lines)) = finding.excerpt.as_ref().zip(finding.get_line_range()) else {
            return Vec::new();
        };
        let width = (excerpt.first_line + excerpt.lines.len()).saturating_sub(1).to_string().len();
        let format_line = |(line, number): (&String, usize)| {
            let is_cited = cited_lines.contains(&number);
            let marker = if is_cited { '>' } else { ' ' };
            let text = format!("   {marker} {number:>width$} | {}", sanitize_text(line)).trim_end().to_owned();
            if is_cited { text } else { (self.apply_style)(TextRole::Secondary, text) }
        };
        excerpt.lines.iter().zip(excerpt.first_line..).map(format_line).collect()
    }
}

/// Sanitizes `text` to one line. Unlike `truncate_to_line`, it preserves spaces, so that a path remains valid.
pub fn format_inline(text: &str) -> String {
    sanitize_text(text).replace('\n', " ")
}

fn indent_text(text: &str) -> String {
    sanitize_text(text).lines().map(|line| format!("   {line}").trim_end().to_owned()).collect::<Vec<_>>().join("\n")
}
