//! A review as SARIF 2.1.0, for code scanning and reviewdog.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};

use crate::job::JobStatus;
use crate::review::{Coverage, Finding, Review, Severity, SkipReason};
use crate::text::sanitize_text;

const SCHEMA_URL: &str = "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json";
pub(super) const ESCAPED_IN_URI: &AsciiSet =
    &NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'-').remove(b'_').remove(b'~');
const UNFINISHED_RULE_ID: &str = "review/unfinished";
const FINDING_HELP: &str = "A model reported this finding, so check it against the code. If it does not hold, run \
    `kimi-companion dismiss` with its id on the machine that runs the review.";
const UNFINISHED_HELP: &str = "Run the review again, or continue it with `kimi-companion resume`.";

/// `status` is that of the review's job. Suppressed findings are left out, as code scanning would show them as alerts.
pub fn render_sarif(review: &Review, status: JobStatus) -> Value {
    let severity_rules = [Severity::Critical, Severity::High, Severity::Medium, Severity::Low].map(|severity| {
        let title = format!("Review finding of {severity} severity");
        render_rule(&format_rule_id(severity), get_level(severity), [&title, describe_severity(severity), FINDING_HELP])
    });
    let unfinished_description = "The review stopped early, so the absence of a finding shows nothing.";
    let unfinished_rule = render_rule(
        UNFINISHED_RULE_ID,
        "error",
        ["The review did not finish", unfinished_description, UNFINISHED_HELP],
    );
    let rules = Value::from_iter(severity_rules.into_iter().chain([unfinished_rule]));
    let is_finished = status == JobStatus::Completed && review.coverage.is_complete();
    let notifications = review.coverage.skipped.iter().map(|file| {
        json!({
            "level": if file.reason == SkipReason::Unanswered { "error" } else { "note" },
            "message": render_message(&format!("{} was not reviewed: {}", file.path, file.reason)),
        })
    });
    let results = review.findings.iter().map(|finding| render_result(finding, &review.coverage));
    // Many consumers read only the results, and would take an empty list for a clean review.
    let results = results.chain((!is_finished).then(|| render_unfinished_result(&review.coverage, status)));
    json!({
        "$schema": SCHEMA_URL,
        "version": "2.1.0",
        "runs": [{
            "tool": {"driver": {"name": env!("CARGO_PKG_NAME"), "version": env!("CARGO_PKG_VERSION"), "rules": rules}},
            "invocations": [{
                "executionSuccessful": is_finished,
                "toolExecutionNotifications": Value::from_iter(notifications),
            }],
            "results": Value::from_iter(results),
            "properties": {
                "subject": review.subject,
                "verdict": review.verdict,
                "summary": review.summary,
                "coverage": review.coverage,
                "notes": review.notes,
                "suppressed": review.suppressed,
            },
        }],
    })
}

fn render_rule(id: &str, level: &str, [title, description, help]: [&str; 3]) -> Value {
    json!({
        "id": id,
        "shortDescription": {"text": title},
        "fullDescription": {"text": description},
        "help": {"text": format!("{description} {help}")},
        "defaultConfiguration": {"level": level},
    })
}

fn render_unfinished_result(coverage: &Coverage, status: JobStatus) -> Value {
    let unanswered_file = coverage.skipped.iter().find(|file| file.reason == SkipReason::Unanswered);
    let path = unanswered_file.map(|file| &file.path).or_else(|| iter_changed_paths(coverage).next());
    json!({
        "ruleId": UNFINISHED_RULE_ID,
        "level": "error",
        "message": render_message(&format!("The review did not finish ({status}). {UNFINISHED_HELP}")),
        "locations": path.map(|path| render_location(path, (1, 1))).as_slice(),
        "partialFingerprints": render_fingerprints(UNFINISHED_RULE_ID),
    })
}

fn render_result(finding: &Finding, coverage: &Coverage) -> Value {
    let mut paragraphs = vec![finding.title.clone(), finding.body.clone()];
    if !finding.recommendation.is_empty() {
        paragraphs.push(format!("Fix: {}", finding.recommendation));
    }
    // Code scanning rejects an upload if any result has no location, so an unlocated finding gets a changed file.
    let (path, lines) = match finding.get_line_range().filter(|_| finding.located) {
        Some(lines) => (Some(&finding.file), lines.into_inner()),
        None => {
            let line = finding.line_start.map(|line| format!(":{line}")).unwrap_or_default();
            let cited = if finding.file.is_empty() { "no file".to_owned() } else { finding.file.clone() + &line };
            paragraphs.push(format!("Not located: the reviewer cited {cited}. This is not its exact location."));
            let mut changed_paths = iter_changed_paths(coverage);
            (changed_paths.clone().find(|path| **path == finding.file).or_else(|| changed_paths.next()), (1, 1))
        }
    };
    paragraphs.extend((!finding.id.is_empty()).then(|| format!("Finding id: {}", finding.id)));
    paragraphs.retain(|paragraph| !paragraph.is_empty());
    paragraphs.dedup();
    let mut result = json!({
        "ruleId": format_rule_id(finding.severity),
        "level": get_level(finding.severity),
        "message": render_message(&paragraphs.join("\n\n")),
        "locations": path.map(|path| render_location(path, lines)).as_slice(),
        "properties": {"severity": finding.severity, "confidence": finding.confidence, "located": finding.located},
    });
    if !finding.id.is_empty() {
        result["partialFingerprints"] = render_fingerprints(&finding.id);
    }
    result
}

fn iter_changed_paths(coverage: &Coverage) -> impl Iterator<Item = &String> + Clone {
    coverage.reviewed.iter().chain(&coverage.unchanged).chain(coverage.skipped.iter().map(|file| &file.path))
}

fn render_location(path: &str, (start_line, end_line): (usize, usize)) -> Value {
    json!({"physicalLocation": {
        "artifactLocation": {"uri": utf8_percent_encode(path, ESCAPED_IN_URI).to_string(), "uriBaseId": "%SRCROOT%"},
        "region": {"startLine": start_line, "endLine": end_line},
    }})
}

/// Code scanning reads only `primaryLocationLineHash`.
fn render_fingerprints(id: &str) -> Value {
    json!({"primaryLocationLineHash": id, "findingId/v1": id})
}

/// In a SARIF message, `{0}` is a placeholder and `[text](target)` a link. Other brackets need no escape.
fn render_message(text: &str) -> Value {
    let mut text = sanitize_text(text).replace('{', "{{").replace('}', "}}");
    if text.contains("](") {
        text = text.replace('\\', r"\\").replace('[', r"\[").replace(']', r"\]");
    }
    json!({"text": text})
}

fn format_rule_id(severity: Severity) -> String {
    format!("review/{severity}")
}

fn describe_severity(severity: Severity) -> &'static str {
    match severity {
        Severity::Critical => "The change can cause data loss, a security breach or an outage in ordinary use.",
        Severity::High => "The change causes a wrong result, a crash or a weakness that real use will meet.",
        Severity::Medium => "The change causes a wrong result, a crash or a weakness that is rare or easy to avoid.",
        Severity::Low => "The change has a small defect that is still worth fixing.",
    }
}

fn get_level(severity: Severity) -> &'static str {
    match severity {
        Severity::Critical | Severity::High => "error",
        Severity::Medium => "warning",
        Severity::Low => "note",
    }
}
