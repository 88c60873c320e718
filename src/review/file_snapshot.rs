//! The part of a file's masked text that is needed to locate findings and quote their lines.

use std::ops::{Range, RangeInclusive};

use serde::{Deserialize, Serialize};

use super::report::Excerpt;
use crate::fs::compute_digest;

const EXCERPT_CONTEXT_LINES: usize = 2;
const MAX_EXCERPT_LINES: usize = 14;
const MAX_EXCERPT_LINE_BYTES: usize = 240;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct FileSnapshot {
    /// The digest of the whole text.
    pub digest: String,
    pub line_count: usize,
    segments: Vec<Excerpt>,
}

impl FileSnapshot {
    /// Retains the lines for the excerpt of any finding that starts in one of the 0-based `line_ranges`.
    pub fn capture(text: &str, line_ranges: impl IntoIterator<Item = Range<usize>>) -> Self {
        let lines: Vec<_> = text.lines().collect();
        let create_segment = |range: Range<usize>| {
            let start = range.start.saturating_sub(EXCERPT_CONTEXT_LINES);
            let end = range.end.saturating_add(MAX_EXCERPT_LINES).min(lines.len());
            Excerpt { first_line: start + 1, lines: lines[start..end].iter().map(|line| truncate_line(line)).collect() }
        };
        let segments = line_ranges.into_iter().map(create_segment).collect();
        Self { digest: compute_digest(text.as_bytes()), line_count: lines.len(), segments }
    }

    pub fn capture_all(text: &str) -> Self {
        Self::capture(text, std::iter::once(0..usize::MAX))
    }

    /// Returns the 1-based `cited_lines` with their context, or `None` if they were not retained.
    pub fn get_excerpt(&self, cited_lines: RangeInclusive<usize>) -> Option<Excerpt> {
        let first_line = cited_lines.start().saturating_sub(EXCERPT_CONTEXT_LINES).max(1);
        let last_line = cited_lines.end().saturating_add(EXCERPT_CONTEXT_LINES).min(self.line_count);
        let length = (last_line.checked_sub(first_line)? + 1).min(MAX_EXCERPT_LINES);
        let lines = self
            .segments
            .iter()
            .find_map(|segment| segment.lines.get(first_line.checked_sub(segment.first_line)?..)?.get(..length))?;
        Some(Excerpt { first_line, lines: lines.to_vec() })
    }
}

fn truncate_line(line: &str) -> String {
    match line.split_at(line.floor_char_boundary(MAX_EXCERPT_LINE_BYTES)) {
        (line, "") => line.to_owned(),
        (prefix, _) => format!("{prefix}…"),
    }
}
