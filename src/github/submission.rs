//! Creates a review on a pull request.

use std::ops::RangeInclusive;

use serde_json::{Value, json};

use super::command::{GhError, PullRequestAddress};
use crate::error::Error;
use crate::review::PullRequest;

pub struct InlineComment {
    pub path: String,
    /// 1-based, in the new version, and within one hunk.
    pub lines: RangeInclusive<usize>,
    pub body: String,
}

pub enum SubmitReviewError {
    /// GitHub refused the content, as it does for a comment on a line outside its diff.
    InvalidContent(Error),
    Other(Error),
}

impl From<SubmitReviewError> for Error {
    fn from((SubmitReviewError::InvalidContent(error) | SubmitReviewError::Other(error)): SubmitReviewError) -> Self {
        error
    }
}

/// Returns the review's URL. The review only comments: it never approves or requests changes in the user's name.
pub fn submit_review(
    pull_request: &PullRequest,
    body: &str,
    comments: &[InlineComment],
) -> Result<String, SubmitReviewError> {
    let convert_comment = |InlineComment { path, lines, body }: &InlineComment| {
        let mut comment = json!({ "path": path, "line": lines.end(), "side": "RIGHT", "body": body });
        if lines.start() < lines.end() {
            (comment["start_line"], comment["start_side"]) = (json!(lines.start()), json!("RIGHT"));
        }
        comment
    };
    let comments = Value::from_iter(comments.iter().map(convert_comment));
    let request =
        json!({ "commit_id": pull_request.head_commit, "event": "COMMENT", "body": body, "comments": comments });
    let address = PullRequestAddress::parse(&pull_request.url).map_err(SubmitReviewError::Other)?;
    let arguments = ["--method=POST", "--input=-", &address.format_endpoint("/reviews")];
    match address.call_api::<Value>(&arguments, Some(&request)) {
        Ok(responses) => {
            Ok(responses.iter().find_map(|it| it["html_url"].as_str()).unwrap_or(&pull_request.url).to_owned())
        }
        Err(GhError { http_status: Some(422), error }) => Err(SubmitReviewError::InvalidContent(error)),
        Err(GhError { http_status: Some(403 | 404), error }) => Err(SubmitReviewError::Other(
            error.with_hint("Unless that is a rate limit, the token needs write access to pull requests."),
        )),
        Err(GhError { error, .. }) => Err(SubmitReviewError::Other(error)),
    }
}
