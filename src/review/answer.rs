//! Parses the model's reply to one batch.

use std::sync::LazyLock;

use regex::Regex;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::json_repair::find_objects;
use super::report::{Finding, Severity, Verdict};
use crate::{secrets, text};

/// The follow-up prompt to send when [`parse_answer`] returns `None`.
pub const RETRY_PROMPT: &str = include_str!("prompts/ask_again.md");
/// The follow-up prompt to send when [`BatchAnswer::lacks_findings`].
pub const FINDINGS_PROMPT: &str = include_str!("prompts/ask_for_findings.md");

const TITLE_KEYS: &[&str] = &["title", "headline", "issue", "summary"];
const BODY_KEYS: &[&str] = &["body", "description", "details", "detail", "explanation", "message"];
const FILE_KEYS: &[&str] = &["file", "path", "filepath", "filename", "location"];
const SEVERITY_KEYS: &[&str] = &["severity", "priority", "level"];

/// The model's review of one batch. Its findings are not yet located.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct BatchAnswer {
    pub(super) verdict: Verdict,
    pub(super) summary: String,
    pub(super) findings: Vec<Finding>,
}

impl BatchAnswer {
    /// Returns whether the answer rejects the change without a finding, which `--fail-on` would pass.
    pub fn lacks_findings(&self) -> bool {
        self.verdict != Verdict::Approve && self.findings.is_empty()
    }

    /// Adds the findings of `reply`, the response to [`FINDINGS_PROMPT`]. Returns `None` if it has none.
    pub fn add_findings(self, reply: &str) -> Option<Self> {
        Some(Self { findings: parse_answer(reply)?.findings, ..self }).filter(|answer| !answer.lacks_findings())
    }
}

/// Accepts variations in syntax, structure and key names, and combines all objects of the reply. Never parses an
/// ambiguous reply as approval. Runs in linear time.
pub fn parse_answer(reply: &str) -> Option<BatchAnswer> {
    static ANSWER_KEY: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#"(?i-u)["'](verdict|summary|findings|severity)["']\s*:"#).expect("the pattern is valid")
    });
    let mut collector = AnswerCollector::default();
    for object in find_objects(reply, &ANSWER_KEY, parse_object)?.iter().filter(|object| !is_prompt_example(object)) {
        collector.visit_value(object, FindingContext::default());
    }
    let AnswerCollector { verdicts, findings } = collector;
    let is_approved = match verdicts.as_slice() {
        [] if findings.is_empty() => return None,
        [] => false,
        verdicts => verdicts.iter().all(|(verdict, _)| *verdict == Verdict::Approve),
    };
    let verdict = if is_approved { Verdict::Approve } else { Verdict::NeedsAttention };
    let summaries = verdicts.into_iter().filter(|(stated, summary)| *stated == verdict && !summary.is_empty());
    let mut summaries: Vec<_> = summaries.map(|(_, summary)| summary).collect();
    summaries.dedup();
    Some(BatchAnswer { verdict, summary: summaries.join("\n"), findings })
}

/// Rejects a repeated `findings` key, of which a [`Value`] would keep only the last.
fn parse_object(json: &str) -> serde_json::Result<Value> {
    #[derive(Deserialize)]
    struct UniqueKeys {
        #[serde(rename = "findings")]
        _findings: Option<serde::de::IgnoredAny>,
    }
    serde_json::from_str::<UniqueKeys>(json).and_then(|_| serde_json::from_str(json))
}

/// Returns whether `object` repeats the example in the prompt.
fn is_prompt_example(object: &Value) -> bool {
    static EXAMPLES: LazyLock<Vec<Value>> = LazyLock::new(|| {
        let example =
            include_str!("prompts/contract.md").split("```").nth(1).and_then(|block| block.strip_prefix("json"));
        example.into_iter().flat_map(serde_json::from_str).collect()
    });
    EXAMPLES.contains(object)
}

#[derive(Default)]
struct AnswerCollector {
    /// The verdict and the summary of each object that is a review.
    verdicts: Vec<(Verdict, String)>,
    findings: Vec<Finding>,
}

/// What the enclosing objects say about a value, as when findings are grouped by file or by severity.
#[derive(Clone, Copy, Default)]
struct FindingContext<'a> {
    is_in_findings: bool,
    file: &'a str,
    severity: &'a str,
}

impl AnswerCollector {
    fn visit_value(&mut self, value: &Value, context: FindingContext) {
        match value {
            Value::Array(items) => items.iter().for_each(|item| self.visit_value(item, context)),
            Value::Object(fields) => self.visit_object(value, fields, context),
            _ if context.is_in_findings && !["", "none"].contains(&normalize_key(&to_masked_text(value)).as_str()) => {
                self.findings.extend(parse_finding(value, context));
            }
            _ => {}
        }
    }

    fn visit_object(&mut self, object: &Value, fields: &Map<String, Value>, context: FindingContext) {
        let has_field = |keys: &[&str]| find_field(object, keys).is_some();
        let (has_text, earlier_count) = (has_field(TITLE_KEYS) || has_field(BODY_KEYS), self.findings.len());
        let file = find_field(object, FILE_KEYS).and_then(Value::as_str).unwrap_or(context.file);
        let list_keys: &[&str] = match has_field(&["verdict"]) || (context.is_in_findings && !has_text) {
            true => &["findings", "issues", "problems", "comments"],
            false => &["findings"],
        };
        let list = find_field(object, list_keys);
        for (key, value) in fields {
            let is_file = key.contains(['.', '/']);
            let is_severity = ["critical", "high", "medium", "low"].contains(&normalize_key(key).as_str());
            let is_group = context.is_in_findings && !has_text && (is_file || is_severity);
            let child_context = FindingContext {
                is_in_findings: is_group || list.is_some_and(|list| std::ptr::eq(list, value)),
                file: if is_file { key } else { file },
                severity: if is_severity { key } else { context.severity },
            };
            self.visit_value(value, child_context);
        }

        let has_nested_findings = self.findings.len() > earlier_count;
        // `None` if the key is missing, `Some(None)` if its value is not recognized.
        let stated_verdict = find_field(object, &["verdict"]).map(|value| parse_verdict(&to_masked_text(value)));
        let verdict = match stated_verdict {
            Some(Some(verdict)) => Some(verdict),
            _ if !has_nested_findings && !list.is_some_and(Value::is_array) => None,
            None if list.is_none() => None,
            None if !has_nested_findings => Some(Verdict::Approve),
            _ => Some(Verdict::NeedsAttention),
        };
        self.verdicts.extend(verdict.map(|verdict| (verdict, get_field_text(object, &["summary"]))));
        let is_finding = match has_text {
            true => context.is_in_findings || has_field(&["severity"]),
            false => context.is_in_findings && !has_nested_findings,
        };
        if is_finding && list.is_none() && verdict != Some(Verdict::Approve) {
            self.findings.extend(parse_finding(object, context));
        }
    }
}

fn parse_verdict(text: &str) -> Option<Verdict> {
    match normalize_key(text).as_str() {
        "approve" | "approved" | "lgtm" | "pass" => Some(Verdict::Approve),
        "needsattention" | "requestchanges" | "changesrequested" | "reject" => Some(Verdict::NeedsAttention),
        _ => None,
    }
}

fn parse_finding(item: &Value, context: FindingContext) -> Option<Finding> {
    let mut title = get_field_text(item, TITLE_KEYS);
    let mut body = get_field_text(item, BODY_KEYS);
    if title.is_empty() && body.is_empty() {
        body = to_masked_text(item).trim().to_owned();
    }
    if title.is_empty() {
        title = text::truncate_to_line(&body, 100);
    }
    let severity = find_field(item, SEVERITY_KEYS).map_or_else(|| context.severity.to_owned(), to_masked_text);
    (!title.is_empty()).then(|| Finding {
        id: get_field_text(item, &["sameas"]),
        severity: parse_severity(&severity),
        title,
        body,
        recommendation: get_field_text(item, &["recommendation", "suggestion", "fix"]),
        confidence: parse_confidence(&get_field_text(item, &["confidence"])),
        ..parse_location(item, context.file)
    })
}

/// Returns a finding that has only the file and the lines that `item` cites.
pub fn parse_location(item: &Value, default_file: &str) -> Finding {
    let location = find_field(item, &["location"]).filter(|location| location.is_object()).unwrap_or(item);
    let location_text =
        find_field(location, FILE_KEYS).map_or_else(|| to_masked_text(&default_file.into()), to_masked_text);
    let (file, line_suffix) = split_location(location_text.trim_matches('`'));
    let (line_start, line_end) = parse_line_range(location, line_suffix).unzip();
    Finding { file: file.to_owned(), line_start, line_end, ..Finding::default() }
}

/// Splits `src/a.rs:4-6`, `src/a.rs:4:17` or `src/a.rs#L4` into the path and the line suffix.
fn split_location(location: &str) -> (&str, &str) {
    let path = location.trim_end_matches(|character: char| character.is_ascii_digit() || ":#L-".contains(character));
    match location[path.len()..].find([':', '#']).map(|offset| location.split_at(path.len() + offset)) {
        Some((path, suffix)) => (path, &suffix[1..]),
        None => (location, ""),
    }
}

/// Returns the first and last line from the fields of `location`, or else from `line_suffix`.
fn parse_line_range(location: &Value, line_suffix: &str) -> Option<(usize, usize)> {
    let start_value = find_field(location, &["linestart", "startline", "line", "lines", "linenumber", "linerange"]);
    let start_text = start_value.map_or_else(|| line_suffix.to_owned(), to_masked_text);
    // In `41:7`, 7 is a column.
    let lines = start_text.split(':').map(parse_line_numbers).find(|lines| !lines.is_empty())?;
    let end = parse_line_numbers(&get_field_text(location, &["lineend", "endline"])).pop().or(lines.last().copied())?;
    Some((lines[0].min(end), lines[0].max(end)))
}

/// Parses the line numbers in `41`, `41.0`, `L41-L44` or `41, 44`.
fn parse_line_numbers(text: &str) -> Vec<usize> {
    let digit_runs = text.split(|character: char| !character.is_ascii_digit());
    digit_runs.filter_map(|digits| digits.parse().ok()).filter(|&line| line > 0 && !text.starts_with('-')).collect()
}

fn parse_severity(text: &str) -> Severity {
    let first_word = text.split(|character: char| !character.is_alphanumeric()).find(|word| !word.is_empty());
    match first_word.unwrap_or_default().to_lowercase().as_str() {
        "critical" | "blocker" | "fatal" | "p0" | "严重" | "致命" => Severity::Critical,
        "high" | "major" | "error" | "severe" | "important" | "p1" | "高" => Severity::High,
        "low" | "minor" | "nit" | "info" | "note" | "trivial" | "suggestion" | "p3" | "低" => Severity::Low,
        _ => Severity::Medium,
    }
}

/// Accepts a fraction or a percentage, and returns a fraction.
fn parse_confidence(text: &str) -> Option<f64> {
    let number: f64 = text.trim_end_matches('%').trim().parse().ok()?;
    let fraction = if number > 1.0 || text.ends_with('%') { number / 100.0 } else { number };
    (0.0..=1.0).contains(&fraction).then_some(fraction)
}

/// Returns the non-null value of the first of `keys` that `object` has. Keys are compared after [`normalize_key`].
pub fn find_field<'a>(object: &'a Value, keys: &[&str]) -> Option<&'a Value> {
    let iter_fields = || object.as_object().into_iter().flatten().filter(|(_, value)| !value.is_null());
    keys.iter()
        .find_map(|expected| iter_fields().find(|(key, _)| normalize_key(key) == *expected))
        .map(|(_, value)| value)
}

pub fn get_field_text(object: &Value, keys: &[&str]) -> String {
    find_field(object, keys).map(to_masked_text).unwrap_or_default()
}

/// Flattens `value` to text. Secrets are masked, because the model may quote a token from a file that it read.
fn to_masked_text(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => secrets::mask_secrets(text.trim()).into_owned(),
        Value::Array(items) => items.iter().map(to_masked_text).collect::<Vec<_>>().join("\n"),
        Value::Object(fields) => fields.values().map(to_masked_text).collect::<Vec<_>>().join("\n"),
        other => other.to_string(),
    }
}

/// Returns the letters and digits of `text`, in lowercase.
pub fn normalize_key(text: &str) -> String {
    text.chars().filter(|character| character.is_alphanumeric()).flat_map(char::to_lowercase).collect()
}
