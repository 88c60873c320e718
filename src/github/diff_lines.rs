//! The lines of a pull request that accept an inline comment. GitHub refuses a whole review for one on another line.

use std::collections::HashMap;
use std::ops::RangeInclusive;

use serde::Deserialize;
use serde_json::Value;

use super::command::PullRequestAddress;
use crate::error::Result;
use crate::review::{Finding, PullRequest};

/// By path, the 1-based lines of the new version that each hunk shows.
#[derive(Default)]
pub struct DiffLines(HashMap<String, Vec<RangeInclusive<usize>>>);

#[derive(Deserialize)]
struct PullRequestFile {
    filename: String,
    /// Absent for a binary or very large file.
    patch: Option<String>,
}

/// Returns `None` if the pull request has a new head, whose lines are not those that were reviewed.
pub fn read_diff_lines(pull_request: &PullRequest) -> Result<Option<DiffLines>> {
    let address = PullRequestAddress::parse(&pull_request.url)?;
    let pages: Vec<Vec<PullRequestFile>> =
        address.call_api(&["--paginate", &address.format_endpoint("/files?per_page=100")], None)?;
    // Read last, so that a push during the paging is detected.
    let current: Vec<Value> = address.call_api(&[&address.format_endpoint("")], None)?;
    let files = pages.into_iter().flatten();
    let hunks =
        files.filter_map(|file| Some((file.filename, file.patch?.lines().filter_map(parse_hunk_header).collect())));
    Ok(current.iter().any(|it| it["head"]["sha"] == pull_request.head_commit).then(|| DiffLines(hunks.collect())))
}

/// Parses the new lines of `@@ -7,2 +8,3 @@`, where a count of 1 may be omitted.
fn parse_hunk_header(line: &str) -> Option<RangeInclusive<usize>> {
    let range = line.strip_prefix("@@ -")?.split(' ').nth(1)?.strip_prefix('+')?;
    let (start, count) = range.split_once(',').unwrap_or((range, "1"));
    let (start, count): (usize, usize) = (start.parse().ok()?, count.parse().ok()?);
    Some(start..=start.checked_add(count.checked_sub(1)?)?)
}

impl DiffLines {
    /// Returns the lines of `finding` in the first hunk that has any, because a comment cannot span two hunks.
    pub fn find_comment_lines(&self, finding: &Finding) -> Option<RangeInclusive<usize>> {
        let (start, end) = finding.get_line_range().filter(|_| finding.located)?.into_inner();
        let mut overlaps =
            self.0.get(&finding.file)?.iter().map(|hunk| start.max(*hunk.start())..=end.min(*hunk.end()));
        overlaps.find(|lines| !lines.is_empty())
    }
}
