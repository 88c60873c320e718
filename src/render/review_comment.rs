//! A review as Markdown for GitHub: one comment, or a summary with inline comments.

use percent_encoding::utf8_percent_encode;

use super::markdown_escape::{escape_line, escape_paragraphs, format_code_block};
use super::review::{describe_findings, describe_suppressed, has_verdict};
use super::sarif::ESCAPED_IN_URI;
use crate::fs::compute_digest;
use crate::github::{DiffLines, InlineComment, PostedReview};
use crate::job::{Job, JobStatus};
use crate::review::{Finding, FindingRecord, Review, SuppressedFinding};
use crate::secrets::Redactor;
use crate::text::{format_count, format_name_list};

/// With the limits below, a body stays under the 65,536 characters that GitHub accepts.
const MAX_FINDINGS_BYTES: usize = 44_000;
const MAX_DETAILS_BYTES: usize = 8_000;
const MAX_LINE_BYTES: usize = 600;
const MAX_PARAGRAPHS_BYTES: usize = 3_000;
const MAX_RECORDED_BYTES: usize = 300;
/// Many comments in one request run into GitHub's secondary rate limits.
const MAX_INLINE_COMMENTS: usize = 50;

pub struct CommentRenderer<'a> {
    job: &'a Job,
    review: &'a Review,
    redactor: Redactor,
}

pub struct RenderedSubmission {
    pub body: String,
    pub comments: Vec<InlineComment>,
    /// The number of findings in `body` and `comments`.
    pub finding_count: usize,
}

impl<'a> CommentRenderer<'a> {
    pub fn new(job: &'a Job, review: &'a Review) -> Self {
        Self { job, review, redactor: Redactor::for_workspace(&job.summary.workspace) }
    }

    pub fn render_comment(&self) -> String {
        let findings = self.review.findings.iter().map(|finding| self.render_finding(finding, true));
        let mut sections = take_within_limit(findings, MAX_FINDINGS_BYTES);
        if let omitted_count @ 1.. = self.review.findings.len() - sections.len() {
            sections.push(format!("{} did not fit in this comment.", format_count(omitted_count, "more finding")));
        }
        self.render_body(sections) + "\n"
    }

    /// Omits the findings in `posted_reviews`. Returns `None` if that leaves nothing new. A finding outside `diff_lines`
    /// goes to the body.
    pub fn render_submission(
        &self,
        posted_reviews: &[PostedReview],
        diff_lines: &DiffLines,
    ) -> Option<RenderedSubmission> {
        let key = compute_digest(format!("{} {}", self.job.summary.kind, self.review.subject).as_bytes());
        let is_posted = |finding: &&Finding| {
            let record = self.create_record(finding);
            posted_reviews.iter().flat_map(|posted| &posted.findings).any(|posted| posted.is_repeated_by(&record))
        };
        let (posted_findings, new_findings): (Vec<_>, Vec<_>) = self.review.findings.iter().partition(is_posted);
        if new_findings.is_empty() && posted_reviews.iter().any(|posted| posted.key == key) {
            return None;
        }
        let mut record = PostedReview { key, findings: Vec::new() };
        let (mut sections, mut comments) = (Vec::<String>::new(), Vec::new());
        for finding in &new_findings {
            let lines = diff_lines.find_comment_lines(finding).filter(|_| comments.len() < MAX_INLINE_COMMENTS);
            let text = self.render_finding(finding, lines.is_none());
            record.findings.push(self.create_record(finding));
            let body_bytes: usize = sections.iter().chain(lines.is_none().then_some(&text)).map(String::len).sum();
            if body_bytes + record.format_marker().len() > MAX_FINDINGS_BYTES {
                record.findings.pop();
                break;
            }
            match lines {
                Some(lines) => comments.push(InlineComment { path: finding.file.clone(), lines, body: text }),
                None => sections.push(text),
            }
        }
        let finding_count = record.findings.len();
        let counts = [
            (comments.len(), "in inline comments"),
            (sections.len(), "below"),
            (posted_findings.len(), "posted earlier"),
            (new_findings.len() - finding_count, "that did not fit, for the next run to post"),
        ];
        let parts: Vec<_> =
            counts.iter().filter(|(count, _)| *count > 0).map(|(count, it)| format!("{count} {it}")).collect();
        sections.splice(0..0, (!parts.is_empty()).then(|| format!("Findings: {}.", parts.join(", "))));
        let body = format!("{}\n\n{}", self.render_body(sections), record.format_marker());
        Some(RenderedSubmission { body, comments, finding_count })
    }

    fn create_record(&self, finding: &Finding) -> FindingRecord {
        let [file, title, body] =
            [&finding.file, &finding.title, &finding.body].map(|text| self.redact_text(text, MAX_RECORDED_BYTES));
        FindingRecord { file, title, body, ..finding.into() }
    }

    fn render_body(&self, finding_sections: Vec<String>) -> String {
        let (review, summary) = (self.review, &self.job.summary);
        let verdict = match summary.phase.get_status() {
            JobStatus::Completed if has_verdict(review) => {
                format!("{} ({})", review.verdict, describe_findings(review))
            }
            JobStatus::Completed => "nothing was reviewed".into(),
            status => format!("did not finish ({status})"),
        };
        let mut sections = vec![
            format!("## Kimi {}: {verdict}", summary.kind),
            format!("Of {}.", self.render_line(&review.subject)),
            self.render_paragraphs(&review.summary),
        ];
        sections.extend(finding_sections);
        sections.extend(describe_suppressed(review).map(|text| text + "."));
        let refutations = review.iter_severe_refutations().map(|refuted| self.render_refutation(refuted));
        let fixed_findings = review.incremental.iter().flat_map(|incremental| &incremental.fixed);
        let fixed = fixed_findings.map(|finding| format!("Fixed: {}", self.render_title(finding)));
        let notes = review.notes.iter().map(|note| self.render_line(note));
        sections.extend(take_within_limit(refutations.chain(fixed).chain(notes), MAX_DETAILS_BYTES));
        sections.push(self.render_coverage());
        sections.retain(|section| !section.is_empty());
        sections.join("\n\n")
    }

    fn render_coverage(&self) -> String {
        let coverage = &self.review.coverage;
        let mut text = format!("Reviewed {}.", format_count(coverage.reviewed.len(), "file"));
        if !coverage.unchanged.is_empty() {
            text +=
                &format!(" Unchanged since the previous review: {}.", format_count(coverage.unchanged.len(), "file"));
        }
        let skipped: Vec<_> = coverage.skipped.iter().map(|file| format!("{} ({})", file.path, file.reason)).collect();
        if !skipped.is_empty() {
            text += &format!(" Skipped: {}.", self.render_line(&format_name_list(&skipped)));
        }
        text
    }

    /// An inline comment needs no location or excerpt, because GitHub shows its lines.
    fn render_finding(&self, finding: &Finding, has_location: bool) -> String {
        let location = has_location.then(|| self.render_location(finding));
        let details: Vec<_> = location.into_iter().chain(finding.list_details()).collect();
        let mut sections = vec![self.render_title(finding), details.join(" · ")];
        if let Some((excerpt, lines)) = finding.excerpt.as_ref().zip(finding.get_line_range()).filter(|_| has_location)
        {
            let code = excerpt.get_cited_lines(&lines).join("\n");
            let code = self.redact_text(&code, MAX_PARAGRAPHS_BYTES);
            sections.extend((!code.trim().is_empty()).then(|| format_code_block(&code)));
        }
        sections.extend((finding.body != finding.title).then(|| self.render_paragraphs(&finding.body)));
        match self.render_paragraphs(&finding.recommendation) {
            fix if fix.is_empty() => {}
            // A fence opens a block only at the start of a line.
            fix if fix.starts_with("```") => sections.push(format!("**Fix:**\n{fix}")),
            fix => sections.push(format!("**Fix:** {fix}")),
        }
        sections.retain(|section| !section.is_empty());
        sections.join("\n\n")
    }

    fn render_refutation(
        &self,
        SuppressedFinding { finding, explanation, evidence, .. }: &SuppressedFinding,
    ) -> String {
        let evidence: Vec<_> = evidence.iter().map(|it| format!("{}:{}", it.file, it.line_start)).collect();
        let (title, location) = (self.render_title(finding), self.render_location(finding));
        let (explanation, evidence) = (self.render_line(explanation), self.render_line(&evidence.join(", ")));
        format!("Refuted: {title} ({location}). {explanation} Evidence: {evidence}")
    }

    fn render_title(&self, finding: &Finding) -> String {
        format!("**{}:** {}", finding.severity, self.render_line(&finding.title))
    }

    fn render_location(&self, finding: &Finding) -> String {
        let line = finding.line_start.map(|line| format!(":{line}")).unwrap_or_default();
        let label = self.render_line(&format!("{}{line}", finding.file));
        match (finding.get_line_range().filter(|_| finding.located), &self.review.pull_request) {
            (None, _) => format!("{label} (not located)").trim_start().to_owned(),
            (Some(_), None) => label,
            (Some(lines), Some(pull_request)) => format!(
                "[{label}]({}/blob/{}/{}#L{}-L{})",
                pull_request.get_repository_url(),
                pull_request.head_commit,
                utf8_percent_encode(&self.redact_text(&finding.file, MAX_LINE_BYTES), ESCAPED_IN_URI),
                lines.start(),
                lines.end()
            ),
        }
    }

    fn render_line(&self, text: &str) -> String {
        escape_line(&self.redact_text(text, MAX_LINE_BYTES))
    }

    fn render_paragraphs(&self, text: &str) -> String {
        escape_paragraphs(&self.redact_text(text, MAX_PARAGRAPHS_BYTES))
    }

    /// Masks before it truncates, because part of a secret would not be recognized.
    fn redact_text(&self, text: &str, max_bytes: usize) -> String {
        let text = self.redactor.mask_text(text);
        match text.split_at(text.floor_char_boundary(max_bytes)) {
            (text, "") => text.to_owned(),
            (prefix, _) => format!("{prefix}…"),
        }
    }
}

/// Returns the leading `sections` whose total size is at most `max_bytes`.
fn take_within_limit(sections: impl Iterator<Item = String>, max_bytes: usize) -> Vec<String> {
    let mut total_bytes = 0;
    let is_within_limit = |section: &String| {
        total_bytes += section.len() + "\n\n".len();
        total_bytes <= max_bytes
    };
    sections.take_while(is_within_limit).collect()
}
