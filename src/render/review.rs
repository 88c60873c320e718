//! A review as text.

use std::collections::BTreeMap;
use std::path::Path;

use super::screen::Screen;
use crate::fs::strip_root;
use crate::job::shorten_id;
use crate::review::{Finding, FindingFormatter, FindingState, Review, Severity, TextRole, Verdict, format_inline};
use crate::text::{format_count, sanitize_text};

const MAX_LISTED_FILES: usize = 20;

/// The first line names the reviewed change. Paths are relative to `screen.cwd`, so that a terminal can open them.
pub fn render_review(review: &Review, workspace: &Path, screen: &Screen) -> String {
    let base_directory = strip_root(workspace, &screen.cwd).unwrap_or_default();
    let formatter = FindingFormatter {
        base_directory: &base_directory,
        apply_style: &|role, text| apply_style(screen, role, text),
    };
    let mut paragraphs = vec![render_heading(review, screen), sanitize_text(&review.summary)];
    paragraphs.extend(formatter.format_findings(&review.findings));
    paragraphs.extend(review.iter_severe_refutations().map(|refuted| formatter.format_refutation(refuted)));
    let render_fixed = |finding: &Finding| {
        let path = formatter.format_relative_path(&finding.file);
        format!("{} ({path})", formatter.format_title("Fixed:", finding))
    };
    let fixed_lines = review.incremental.iter().flat_map(|incremental| &incremental.fixed).map(render_fixed);
    paragraphs.push(fixed_lines.collect::<Vec<_>>().join("\n"));
    paragraphs.extend(describe_suppressed(review).map(|text| format!("{text} (--json lists them)")));
    paragraphs.push(render_coverage(review, &formatter));
    paragraphs.extend(review.notes.iter().map(|note| sanitize_text(note)));
    paragraphs.retain(|paragraph| !paragraph.is_empty());
    paragraphs.join("\n\n") + "\n"
}

fn apply_style(screen: &Screen, role: TextRole, text: String) -> String {
    let style = screen.create_style();
    let style = match role {
        TextRole::Severity(Severity::Critical | Severity::High) => style.bold().red(),
        TextRole::Severity(Severity::Medium) => style.bold().yellow(),
        TextRole::Severity(Severity::Low) => style.bold().cyan(),
        TextRole::Title => style.bold(),
        TextRole::Location => style.underlined(),
        TextRole::Secondary => style.dim(),
    };
    style.apply_to(text).to_string()
}

fn render_heading(review: &Review, screen: &Screen) -> String {
    let title = apply_style(screen, TextRole::Title, format!("Review of {}", format_inline(&review.subject)));
    if !has_verdict(review) {
        return title;
    }
    let bold = screen.create_style().bold();
    let style = if review.verdict == Verdict::Approve { bold.green() } else { bold.red() };
    format!("{title}\nVerdict: {} ({})", style.apply_to(review.verdict), describe_findings(review))
}

/// Returns false if there was nothing to send, so that the verdict is not mistaken for an approval.
pub(super) fn has_verdict(Review { coverage, findings, .. }: &Review) -> bool {
    !(coverage.reviewed.is_empty() && coverage.unchanged.is_empty() && findings.is_empty() && coverage.is_complete())
}

/// Such as `2 findings`, or `2 findings: 1 new, 1 still open; 3 fixed`.
pub(super) fn describe_findings(review: &Review) -> String {
    let total = format_count(review.findings.len(), "finding");
    let Some(incremental) = review.incremental.as_ref().filter(|it| it.previous_job.is_some()) else { return total };
    let [new_count, open_count] = [FindingState::New, FindingState::Open]
        .map(|state| review.findings.iter().filter(|finding| finding.state == Some(state)).count());
    format!("{total}: {new_count} new, {open_count} still open; {} fixed", incremental.fixed.len())
}

/// Such as `Suppressed 3 findings: 1 refuted, 2 dismissed`.
pub(super) fn describe_suppressed(review: &Review) -> Option<String> {
    let mut counts = BTreeMap::<_, usize>::new();
    review.suppressed.iter().for_each(|suppressed| *counts.entry(suppressed.reason).or_default() += 1);
    let parts: Vec<_> = counts.iter().map(|(reason, count)| format!("{count} {reason}")).collect();
    let total = format_count(review.suppressed.len(), "finding");
    (!parts.is_empty()).then(|| format!("Suppressed {total}: {}", parts.join(", ")))
}

fn render_coverage(Review { coverage, incremental, .. }: &Review, formatter: &FindingFormatter) -> String {
    let mut paths_by_reason = BTreeMap::<_, Vec<_>>::new();
    for file in &coverage.skipped {
        paths_by_reason.entry(file.reason).or_default().push(file.path.clone());
    }
    let reviewed = (format!("Reviewed {}", format_count(coverage.reviewed.len(), "file")), &coverage.reviewed);
    let skipped = paths_by_reason.iter().map(|(reason, paths)| (format!("Skipped ({reason})"), paths));
    let groups = [reviewed].into_iter().chain(skipped).chain([
        ("Secrets masked in".to_owned(), &coverage.masked),
        ("Not UTF-8, so sent with escaped bytes (set working-tree-encoding)".to_owned(), &coverage.not_utf8),
    ]);
    let lines = groups.filter(|(_, paths)| !paths.is_empty()).map(|(label, paths)| {
        let mut items: Vec<_> =
            paths.iter().take(MAX_LISTED_FILES).map(|path| formatter.format_relative_path(path)).collect();
        if paths.len() > items.len() {
            items.push(format!("and {} more (--json lists all)", paths.len() - items.len()));
        }
        format!("{label}: {}", items.join(", "))
    });
    let previous_job = incremental.as_ref().and_then(|it| it.previous_job).filter(|_| !coverage.unchanged.is_empty());
    let unchanged_line = previous_job.map(|id| {
        format!("Unchanged since review {}: {}", shorten_id(id), format_count(coverage.unchanged.len(), "file"))
    });
    lines.chain(unchanged_line).collect::<Vec<_>>().join("\n")
}
