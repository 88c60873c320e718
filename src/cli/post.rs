//! `--post`, the only option that writes to a service. It is not stored with a job, so `resume` and `wait` never post.

use crate::error::{Error, ExitCode, Result};
use crate::github::{DiffLines, SubmitReviewError, list_posted_reviews, read_diff_lines, submit_review};
use crate::job::Job;
use crate::render::job::render_error;
use crate::render::review_comment::CommentRenderer;
use crate::review::{PullRequest, Review};
use crate::text::{format_count, print_diagnostic};

pub fn create_no_pull_request_error() -> Error {
    Error::usage("--post needs a review of a pull request.").with_hint("Run: kimi-companion review --pr N --post")
}

pub fn get_pull_request_review(job: &Job) -> Option<(&Review, &PullRequest)> {
    job.details.review.as_ref().and_then(|review| Some((review, review.pull_request.as_ref()?)))
}

/// Publishes the review of `job`, whose result has been printed with `exit_code`. Returns the command's exit code.
pub fn post_job(job: &Job, exit_code: ExitCode) -> ExitCode {
    let format_command = |id: &str| format!("kimi-companion result {id} --post");
    let is_completed = job.summary.phase.is_completed();
    let Some((review, pull_request)) = get_pull_request_review(job).filter(|_| is_completed) else {
        // A resumed job has a new id.
        let command = format_command(&if job.is_running() { job.get_short_id() } else { "ID".into() });
        print_diagnostic(&format!("Nothing was posted, as the review has not completed. Once it has, run: {command}"));
        return exit_code;
    };
    match post_review(&CommentRenderer::new(job, review), pull_request) {
        Ok(message) => {
            print_diagnostic(&message);
            exit_code
        }
        Err(error) => {
            print_diagnostic(&render_error("error", &error));
            print_diagnostic(&format!("The review is kept. To post it, run: {}", format_command(&job.get_short_id())));
            error.code.to_exit_code()
        }
    }
}

/// Returns what it did, for the user.
fn post_review(renderer: &CommentRenderer, pull_request: &PullRequest) -> Result<String> {
    let mut diff_lines = read_diff_lines(pull_request)?.unwrap_or_else(|| {
        print_diagnostic("note: The pull request has commits that were not reviewed, so no comment is inline.");
        DiffLines::default()
    });
    loop {
        let Some(submission) = renderer.render_submission(&list_posted_reviews(pull_request)?, &diff_lines) else {
            return Ok(format!("Nothing was posted: {} already has this review's findings.", pull_request.url));
        };
        match submit_review(pull_request, &submission.body, &submission.comments) {
            Ok(url) => {
                return Ok(format!(
                    "Posted a review with {}: {url}",
                    format_count(submission.finding_count, "new finding")
                ));
            }
            Err(SubmitReviewError::InvalidContent(error)) if !submission.comments.is_empty() => {
                print_diagnostic(&format!("note: Retrying without inline comments. {error}"));
                diff_lines = DiffLines::default();
            }
            Err(error) => return Err(error.into()),
        }
    }
}
