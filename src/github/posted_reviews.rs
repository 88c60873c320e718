//! The record of what `--post` has published: an HTML comment on the last line of each review's body.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::command::PullRequestAddress;
use crate::error::Result;
use crate::review::{FindingRecord, PullRequest};

const MARKER_PREFIX: &str = "<!-- kimi-companion ";
const MARKER_SUFFIX: &str = " -->";
/// In a marker they could end the comment, or trigger a bot that reads the raw body.
const ESCAPED_CHARACTERS: [char; 6] = ['-', '<', '>', '@', '#', '/'];
const QUERY: &str = "query($owner: String!, $repository: String!, $number: Int!, $endCursor: String) { \
    repository(owner: $owner, name: $repository) { pullRequest(number: $number) { \
    reviews(first: 100, after: $endCursor) { nodes { viewerDidAuthor body } pageInfo { hasNextPage endCursor } } } } }";

/// Later releases must be able to read it.
#[derive(Serialize, Deserialize)]
pub struct PostedReview {
    /// Equal for reviews of the same kind, commits and paths.
    pub key: String,
    pub findings: Vec<FindingRecord>,
}

impl PostedReview {
    pub fn format_marker(&self) -> String {
        // The JSON has no negative number, so these characters occur only in its strings.
        let escape_character =
            |json: String, character| json.replace(character, &format!("\\u{:04x}", character as u32));
        let json = ESCAPED_CHARACTERS.into_iter().fold(serde_json::json!(self).to_string(), escape_character);
        format!("{MARKER_PREFIX}{json}{MARKER_SUFFIX}")
    }

    fn parse_marker(body: &str) -> Option<Self> {
        let last_line = body.trim_end().lines().next_back()?;
        serde_json::from_str(last_line.strip_prefix(MARKER_PREFIX)?.strip_suffix(MARKER_SUFFIX)?).ok()
    }
}

/// Newest first. Only those of the current account count, so that nobody else can mark a finding as posted.
pub fn list_posted_reviews(pull_request: &PullRequest) -> Result<Vec<PostedReview>> {
    let address = PullRequestAddress::parse(&pull_request.url)?;
    let fields = [
        format!("--raw-field=query={QUERY}"),
        format!("--raw-field=owner={}", address.owner),
        format!("--raw-field=repository={}", address.repository),
        format!("--field=number={}", address.number),
    ];
    let arguments: Vec<_> = ["graphql", "--paginate"].into_iter().chain(fields.iter().map(String::as_str)).collect();
    let pages: Vec<Value> = address.call_api(&arguments, None)?;
    let reviews =
        pages.iter().filter_map(|page| page["data"]["repository"]["pullRequest"]["reviews"]["nodes"].as_array());
    let own_reviews = reviews.flatten().filter(|review| review["viewerDidAuthor"] == true);
    Ok(own_reviews.rev().filter_map(|review| PostedReview::parse_marker(review["body"].as_str()?)).collect())
}
