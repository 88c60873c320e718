//! Packs diffs into chunks of a maximum size: whole files if possible, else whole hunks, else single rows.

use std::collections::BTreeSet;
use std::ops::Range;
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::diff::{FileDiff, MAX_ROW_BYTES};
use super::report::format_path;

const SPLIT_NOTE: &str = " [split: the rest of this file's diff is in other parts]";

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ReviewBatch {
    /// The complete user message.
    pub prompt: String,
    /// The paths whose diff is wholly or partly in `prompt`.
    pub files: Vec<String>,
    /// The bytes of `prompt` with the rules, the focus and the author's task.
    #[serde(default)]
    pub(super) context_range: Range<usize>,
    /// The bytes of `prompt` with the diff of each of `files`.
    #[serde(default)]
    pub(super) diff_ranges: Vec<Range<usize>>,
}

impl ReviewBatch {
    pub(super) fn get_context(&self) -> &str {
        self.prompt.get(self.context_range.clone()).unwrap_or_default()
    }

    pub(super) fn get_file_diff(&self, path: &str) -> Option<&str> {
        self.prompt.get(self.diff_ranges.get(self.files.iter().position(|file| file == path)?)?.clone())
    }

    pub(super) fn get_diff(&self) -> &str {
        let ranges = self.diff_ranges.first().zip(self.diff_ranges.last());
        ranges.and_then(|(first, last)| self.prompt.get(first.start..last.end)).unwrap_or_default()
    }
}

#[derive(Default)]
pub struct DiffChunk {
    pub text: String,
    pub files: Vec<String>,
    /// The bytes of `text` for each of `files`.
    pub file_ranges: Vec<Range<usize>>,
    /// The rules that apply to `files`.
    pub rule_indices: BTreeSet<usize>,
}

/// A rule file as it appears in each prompt that has a file under `scope`.
pub struct RuleSection<'a> {
    pub scope: &'a Path,
    pub text: String,
}

/// Returns the smallest chunk size that can contain any row of `diffs` with its file heading.
pub fn compute_min_chunk_bytes(diffs: &[&FileDiff]) -> usize {
    diffs.iter().map(|diff| format_heading(diff, SPLIT_NOTE).len()).max().unwrap_or(0) + 2 * MAX_ROW_BYTES
}

/// Puts every row in exactly one chunk, in order. `max_bytes` includes a chunk's `rules`, and must leave
/// [`compute_min_chunk_bytes`] beside those of any one file.
pub fn pack_diffs(diffs: &[&FileDiff], rules: &[RuleSection], max_bytes: usize) -> Vec<DiffChunk> {
    let count_rule_bytes =
        |indices: &BTreeSet<usize>| indices.iter().map(|&index| rules[index].text.len()).sum::<usize>();
    let mut chunks: Vec<DiffChunk> = Vec::new();
    for diff in diffs {
        let rule_indices = (0..rules.len()).filter(|&index| diff.path.starts_with(rules[index].scope)).collect();
        let max_diff_bytes = max_bytes - count_rule_bytes(&rule_indices);
        let mut heading = format_heading(diff, "");
        let mut segments = vec![diff.hunks.iter().map(String::as_str).collect()];
        if heading.len() + diff.hunks.iter().map(String::len).sum::<usize>() > max_diff_bytes {
            heading = format_heading(diff, SPLIT_NOTE);
            segments = split_hunks(&diff.hunks, max_diff_bytes - heading.len());
        }
        for segment in segments {
            let size = heading.len() + segment.iter().map(|rows| rows.len()).sum::<usize>();
            let has_space = |last: &mut DiffChunk| {
                last.text.len() + size + count_rule_bytes(&(&last.rule_indices | &rule_indices)) <= max_bytes
            };
            let mut chunk = chunks.pop_if(has_space).unwrap_or_default();
            chunk.rule_indices.extend(&rule_indices);
            chunk.file_ranges.push(chunk.text.len()..chunk.text.len() + size);
            chunk.text.push_str(&heading);
            chunk.text.extend(segment);
            chunk.files.push(format_path(&diff.path));
            chunks.push(chunk);
        }
    }
    chunks
}

fn format_heading(diff: &FileDiff, note: &str) -> String {
    format!("\n=== {}{note}\n", diff.heading)
}

/// Groups `hunks` into segments of at most `max_bytes`. A larger hunk is split between rows.
fn split_hunks(hunks: &[String], max_bytes: usize) -> Vec<Vec<&str>> {
    let units = hunks.iter().flat_map(|hunk| match hunk.len() <= max_bytes {
        true => vec![hunk.as_str()],
        false => hunk.split_inclusive('\n').collect(),
    });
    let (mut segments, mut segment_bytes) = (vec![Vec::new()], 0);
    for unit in units {
        if segment_bytes + unit.len() > max_bytes {
            segments.push(Vec::new());
            segment_bytes = 0;
        }
        segment_bytes += unit.len();
        segments.last_mut().expect("segments is never empty").push(unit);
    }
    segments
}
