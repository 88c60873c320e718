//! Builds the review prompts. The constant instructions come first, so that providers cache them, and the diff last.

use std::collections::HashSet;
use std::path::Path;

use super::batch::{DiffChunk, ReviewBatch, RuleSection, compute_min_chunk_bytes, pack_diffs};
use super::collect::CollectedChange;
use super::diff::{FileDiff, quote_path};
use super::error::PrepareError;
use super::history::format_known_findings;
use super::identity::KnownFinding;
use super::limits::check_batch_count;
use super::report::format_path;
use super::request::{DEFAULT_MIN_CONFIDENCE, ReviewMode, ReviewRequest};
use super::rules::{RuleFile, format_unused_note};
use super::selection::ReviewTarget;
use crate::error::Error;
use crate::fs::get_relative_path;
use crate::prompt_text::{truncate_middle, wrap_in_tags};
use crate::secrets::Redactor;
use crate::text;

const RULES_HEADING: &str = include_str!("prompts/guidance.md");
const KNOWN_FINDINGS_HEADING: &str = include_str!("prompts/known_findings.md");
/// Models miss more in longer prompts, and Linux limits one argument to 128 KiB.
const MAX_PROMPT_BYTES: u64 = 120_000;
/// Reserved for the tags around each section, the batch number and the closing instructions.
const OVERHEAD_BYTES: usize = 800;

/// On the low side for source code, so that sizes in tokens are not underestimated.
pub const BYTES_PER_TOKEN: u64 = 3;

/// Returns about half of the context window. The rest is for file reads, thinking and the
/// answer.
pub fn compute_max_prompt_bytes(context_tokens: u64) -> usize {
    (context_tokens.saturating_mul(BYTES_PER_TOKEN) / 2).min(MAX_PROMPT_BYTES) as usize
}

/// Returns the text with which every prompt of `request` starts.
pub fn build_instructions(request: &ReviewRequest) -> String {
    let task = match request.mode {
        ReviewMode::Review => include_str!("prompts/review.md"),
        ReviewMode::Challenge => include_str!("prompts/challenge.md"),
    };
    let floor = request.options.min_confidence.map_or(DEFAULT_MIN_CONFIDENCE, |it| it.min(DEFAULT_MIN_CONFIDENCE));
    format!("{task}\n{}", include_str!("prompts/contract.md").replace("{floor}", &floor.to_string()))
}

pub struct PromptBuilder<'a> {
    change: &'a CollectedChange,
    /// The text with which every prompt starts. A batch's rules are inserted at `rules_offset`.
    preamble: String,
    rules_offset: usize,
    rules: Vec<&'a RuleFile>,
    max_prompt_bytes: usize,
}

impl<'a> PromptBuilder<'a> {
    pub fn new(request: &ReviewRequest, change: &'a CollectedChange, start_directory: &Path) -> Self {
        let mut preamble = build_instructions(request);
        let rules_offset = preamble.len();
        let max_prompt_bytes = compute_max_prompt_bytes(request.context_tokens);
        if !request.focus.is_empty() {
            preamble += &format!("\n{}\n{}\n", include_str!("prompts/focus.md"), request.focus);
        }
        preamble += &format_intent(&request.target, &change.redactor, max_prompt_bytes / 8);
        preamble += "\n# The change\n\n";
        if start_directory != Path::new("") {
            preamble += &format!(
                "Your tools start in the subdirectory {}, so put {}/ before a path of the change to read it.\n",
                quote_path(start_directory),
                get_relative_path(start_directory, Path::new("")).display()
            );
        }
        // Kimi itself sends the AGENTS.md of each directory down to its working directory. An export has no symlinks.
        let changed_instructions = &change.rules.changed_instructions;
        let is_exported = !change.revision.is_on_disk() || !changed_instructions.is_empty();
        let is_sent_by_kimi = |rule: &RuleFile| {
            rule.is_agents_file()
                && start_directory.starts_with(rule.get_scope())
                && !changed_instructions.contains(&rule.path)
                && !(rule.is_symlink && is_exported)
        };
        let rules = change.rules.files.iter().filter(|rule| !is_sent_by_kimi(rule)).collect();
        Self { change, preamble, rules_offset, rules, max_prompt_bytes }
    }

    /// `diffs` are some of the change's. Adds a note to `notes` for each rule file that does not fit.
    pub fn build_batches(
        &self,
        diffs: &[&FileDiff],
        known_findings: &[KnownFinding],
        notes: &mut Vec<String>,
    ) -> Result<Vec<ReviewBatch>, PrepareError> {
        let CollectedChange { subject, commit_messages, .. } = self.change;
        if diffs.is_empty() {
            return Ok(Vec::new());
        }
        let available_bytes =
            self.max_prompt_bytes.saturating_sub(self.preamble.len() + subject.len() + OVERHEAD_BYTES);
        // The commit messages and the list of other files get one section each.
        let section_bytes = available_bytes / 20;
        let known_bytes = if known_findings.is_empty() { 0 } else { KNOWN_FINDINGS_HEADING.len() + 2 * section_bytes };
        let chunk_bytes = available_bytes.saturating_sub(2 * section_bytes + known_bytes);
        let Some(spare_bytes) = chunk_bytes.checked_sub(compute_min_chunk_bytes(diffs)) else {
            let message = format!(
                "The instructions and the focus leave no space for the change in a prompt of {} bytes.",
                self.max_prompt_bytes
            );
            let hint = "Shorten the focus, or choose a model with a larger context with --model.";
            return Err(Error::usage(message).with_hint(hint).into());
        };
        let rules = self.format_rules(spare_bytes * 3 / 4, notes);
        let heading_bytes = if rules.is_empty() { 0 } else { RULES_HEADING.len() + 1 };
        let chunks = pack_diffs(diffs, &rules, chunk_bytes - heading_bytes);
        let (instructions, context) = self.preamble.split_at(self.rules_offset);
        let batch_count = chunks.len();
        check_batch_count(batch_count)?;

        let messages = text::sanitize_text(&self.change.redactor.mask_text(commit_messages));
        let message_lines = messages.lines().filter(|line| !line.is_empty());
        let messages = format_section("Commit messages, newest first", message_lines, section_bytes);
        let build_batch = |(DiffChunk { text, files, file_ranges, rule_indices }, number): (DiffChunk, usize)| {
            let position = match batch_count {
                1 => String::new(),
                _ => format!(
                    "This is part {number} of {batch_count}. Other reviewers have the other parts: judge only yours.\n"
                ),
            };
            let other_files =
                format_section("Also changed, not shown here", self.list_other_files(&files), section_bytes);
            let introduction = format!("Under review: {subject}\n{messages}{other_files}");
            let change = wrap_in_tags("change", &format!("{introduction}{text}"));
            let heading = if rule_indices.is_empty() { String::new() } else { format!("\n{RULES_HEADING}") };
            let rules: String = rule_indices.into_iter().map(|index| rules[index].text.as_str()).collect();
            let mut prompt = instructions.to_owned();
            prompt += &self.format_known_section(known_findings, &files, 2 * section_bytes);
            let context_start = prompt.len();
            prompt.extend([&heading, &rules, context]);
            let context_range = context_start..prompt.len();
            prompt += &position;
            let opening_tag_bytes = change.find('\n').map_or(0, |offset| offset + 1);
            let diff_start = prompt.len() + opening_tag_bytes + introduction.len();
            prompt.extend([&change, "\n", include_str!("prompts/closing.md")]);
            let diff_ranges = file_ranges.iter().map(|it| diff_start + it.start..diff_start + it.end).collect();
            ReviewBatch { prompt, files, context_range, diff_ranges }
        };
        Ok(chunks.into_iter().zip(1..).map(build_batch).collect())
    }

    fn format_known_section(&self, known_findings: &[KnownFinding], files: &[String], max_bytes: usize) -> String {
        let lines = format_known_findings(known_findings, files);
        let lines = lines.iter().map(|line| self.change.redactor.mask_text(line));
        match format_section("Findings", lines, max_bytes).trim_start() {
            "" => String::new(),
            section => format!("\n{KNOWN_FINDINGS_HEADING}\n{}", wrap_in_tags("earlier", section)),
        }
    }

    /// Omits a file if the rules for its directory would then exceed `max_bytes`.
    fn format_rules(&self, max_bytes: usize, notes: &mut Vec<String>) -> Vec<RuleSection<'a>> {
        let mut sections: Vec<RuleSection> = Vec::new();
        for &rule in &self.rules {
            let scope = rule.get_scope();
            let scope_name =
                if scope.as_os_str().is_empty() { "the whole repository".into() } else { quote_path(&scope.join("")) };
            let text =
                format!("\n{} (scope: {scope_name})\n{}", quote_path(&rule.path), wrap_in_tags("guidance", &rule.text));
            let inherited = sections.iter().filter(|section| scope.starts_with(section.scope));
            if RULES_HEADING.len() + text.len() + inherited.map(|section| section.text.len()).sum::<usize>() < max_bytes
            {
                sections.push(RuleSection { scope, text });
            } else {
                notes.push(format_unused_note(&rule.path, "it leaves too little of a prompt for the change"));
            }
        }
        sections
    }

    /// Yields a line for each changed file that is not in `batch_files`.
    fn list_other_files(&self, batch_files: &[String]) -> impl Iterator<Item = String> {
        let batch_files: HashSet<_> = batch_files.iter().collect();
        let other_diffs = self.change.diffs.iter().filter(move |diff| !batch_files.contains(&format_path(&diff.path)));
        let skipped_files = self.change.skipped_files.iter();
        let skipped_lines =
            skipped_files.map(|file| format!("{} (skipped: {})", quote_path(file.path.as_ref()), file.reason));
        other_diffs.map(|diff| diff.heading.clone()).chain(skipped_lines)
    }
}

/// Formats what the author of `target` says about it. The messages share `max_bytes`, and a longer one loses its middle.
fn format_intent(target: &ReviewTarget, redactor: &Redactor, max_bytes: usize) -> String {
    let (heading, mut messages) = match target {
        ReviewTarget::Snapshots { task, .. } => {
            let requests = task.requests.iter().map(|request| ("request", request));
            (include_str!("prompts/task.md"), requests.chain([("agent-message", &task.last_message)]).collect())
        }
        ReviewTarget::PullRequest(target) => (
            include_str!("prompts/pull_request.md"),
            vec![("title", &target.title), ("description", &target.description)],
        ),
        _ => return String::new(),
    };
    messages.retain(|(_, text)| !text.trim().is_empty());
    let Some(max_message_bytes) = max_bytes.checked_div(messages.len()) else { return String::new() };
    let format_message = |(label, message): (&str, &String)| {
        wrap_in_tags(label, &truncate_middle(&text::sanitize_text(&redactor.mask_text(message)), max_message_bytes))
    };
    format!("\n{heading}\n{}", messages.into_iter().map(format_message).collect::<String>())
}

/// Formats context that is not itself under review, and so may be truncated to `max_bytes`.
fn format_section(title: &str, lines: impl Iterator<Item = impl AsRef<str>>, max_bytes: usize) -> String {
    const TRUNCATION_NOTE: &str = "    [and more]\n";
    let mut section = String::new();
    for line in lines {
        if section.is_empty() {
            section = format!("\n{title}:\n");
        }
        let line = format!("    {}\n", line.as_ref());
        if section.len() + line.len() + TRUNCATION_NOTE.len() > max_bytes {
            return section + TRUNCATION_NOTE;
        }
        section += &line;
    }
    section
}
