//! Pull requests on GitHub, through the user's `gh`. Only [`submit_review`] writes to the service.

mod command;
mod diff_lines;
mod fetch;
mod posted_reviews;
mod submission;

pub use self::diff_lines::{DiffLines, read_diff_lines};
pub use self::fetch::fetch_pull_request;
pub use self::posted_reviews::{PostedReview, list_posted_reviews};
pub use self::submission::{InlineComment, SubmitReviewError, submit_review};
