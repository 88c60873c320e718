//! A question about a finished review.

use std::sync::LazyLock;

use regex::Regex;

use super::finding_format::FindingFormatter;
use super::report::Review;
use super::spec::ReviewSpec;

impl ReviewSpec {
    /// Returns the batch whose session knows the most about `question`: that of the finding which it names by number,
    /// else that of a file which it names, else that of the most severe finding.
    pub fn select_batch(&self, review: &Review, question: &str) -> Option<usize> {
        static FINDING_NUMBER: LazyLock<Regex> =
            LazyLock::new(|| Regex::new(r"(?i-u)(?:findings?\s*|#)([0-9]+)").expect("the pattern is valid"));
        let find_batch =
            |is_match: &dyn Fn(&String) -> bool| self.batches.iter().position(|batch| batch.files.iter().any(is_match));
        let find_finding_batch = |number: usize| {
            let finding = review.findings.get(number.checked_sub(1)?)?;
            find_batch(&|path| *path == finding.file)
        };
        let number = FINDING_NUMBER.captures(question).and_then(|captures| captures[1].parse().ok());
        (number.and_then(find_finding_batch))
            .or_else(|| find_batch(&|path| question.contains(path)))
            .or_else(|| find_finding_batch(1))
    }
}

impl Review {
    /// Lists the findings, because the model has not seen the numbers that they have after merging.
    pub fn format_question_prompt(&self, question: &str) -> String {
        let findings = FindingFormatter::create_plain().format_findings(&self.findings).join("\n\n");
        let findings = if findings.is_empty() { "There were no findings." } else { &findings };
        format!("{}\n{findings}\n\n# The question\n\n{question}", include_str!("prompts/question.md"))
    }
}
