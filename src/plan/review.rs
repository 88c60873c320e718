//! Prepares a review with what the store knows of the repository's earlier ones.

use super::context::InvocationContext;
use super::request::{RequestedTarget, ReviewJob};
use crate::error::Result;
use crate::github;
use crate::job::{JobSummary, ModelOptions};
use crate::review::{self, FindingHistory, FindingRecord, PreviousReview, ReviewRequest, ReviewSpec, ReviewTarget};
use crate::store::{DismissalFile, Store};

/// The number of newest reviews whose findings keep their ids.
const MAX_REMEMBERED_REVIEWS: usize = 30;
const MAX_REMEMBERED_FINDINGS: usize = 500;
/// The number of newest reviews among which `--incremental` looks for the previous one.
const MAX_SEARCHED_REVIEWS: usize = 300;

pub fn prepare_review(
    context: &InvocationContext,
    store: &Store,
    job: &ReviewJob,
    focus: &str,
    model: &ModelOptions,
    context_tokens: u64,
) -> Result<ReviewSpec> {
    let InvocationContext { workspace, cwd, directories, .. } = context;
    let target = match &job.target {
        RequestedTarget::Local(target) => target.clone(),
        RequestedTarget::PullRequest(number) => {
            ReviewTarget::PullRequest(github::fetch_pull_request(workspace, *number)?)
        }
    };
    let posted_reviews = target.get_pull_request().map(github::list_posted_reviews).transpose()?;
    let mut request = ReviewRequest {
        paths: job.paths.clone(),
        mode: job.mode,
        focus: focus.to_owned(),
        context_tokens,
        options: job.options,
        ..ReviewRequest::new(target)
    };
    let model_key = format!("{:?}", (&model.alias, &model.thinking_effort));
    request.series_key = review::compute_series_key(workspace, cwd, &request, &model_key)?;

    let limit = if job.options.is_incremental { MAX_SEARCHED_REVIEWS } else { MAX_REMEMBERED_REVIEWS };
    let summaries = store.list_review_jobs(workspace, Some(limit))?;
    if let Some(series_key) = request.series_key.as_deref().filter(|_| job.options.is_incremental) {
        request.previous = summaries.iter().find_map(|summary| load_previous_review(store, summary, series_key, model));
    }
    let list_records = |review: &review::Review| -> Vec<_> {
        review.iter_all_findings().filter(|finding| !finding.id.is_empty()).map(FindingRecord::from).collect()
    };
    let recent_reviews = summaries.iter().take(MAX_REMEMBERED_REVIEWS).filter_map(|it| store.load_review(it));
    let recent_records = recent_reviews.flat_map(|review| list_records(&review)).take(MAX_REMEMBERED_FINDINGS);
    let previous_records = request.previous.iter().flat_map(|previous| list_records(&previous.review));
    // They come first, so that a posted finding keeps the id under which it was posted.
    let posted_records = posted_reviews.into_iter().flatten().flat_map(|posted| posted.findings);
    request.history = FindingHistory {
        dismissals: DismissalFile::new(directories, workspace).load_dismissals()?,
        findings: posted_records.chain(previous_records).chain(recent_records).collect(),
    };
    Ok(review::prepare(workspace, cwd, &request)?)
}

/// Returns `None` unless the job completed a review with `series_key`, on `model` alone, and with no
/// message from the user.
fn load_previous_review(
    store: &Store,
    summary: &JobSummary,
    series_key: &str,
    model: &ModelOptions,
) -> Option<PreviousReview> {
    let is_same_model = summary.model == model.alias && summary.fallback_model.is_none();
    if !summary.phase.is_completed() || !is_same_model {
        return None;
    }
    let plan = store.get_job_directory(summary.id).load_plan().ok()?;
    let spec = plan.get_review_spec().filter(|spec| spec.series_key.as_deref() == Some(series_key))?;
    if may_have_user_message(store, summary) {
        return None;
    }
    Some(spec.create_previous_review(summary.id, store.load_review(summary)?))
}

/// Returns whether `steer` or `resume` sent a message to the job, or to one whose sessions and answers it inherits.
/// A job that cannot be read may have had one.
fn may_have_user_message(store: &Store, summary: &JobSummary) -> bool {
    let directory = store.get_job_directory(summary.id);
    let check_earlier_job = |id| store.load_job(id).ok().is_none_or(|job| may_have_user_message(store, &job.summary));
    directory.get_steering_queue().was_used()
        || directory.load_plan().ok().is_none_or(|plan| plan.get_resume_message().is_some())
        || summary.resumed_from.is_some_and(check_earlier_job)
}
