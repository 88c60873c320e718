//! A question about a review, which continues one of the review's sessions as an `ask` job.

use super::request::{JobRequest, NewJob};
use crate::error::{Error, Result};
use crate::job::{Job, JobKind, Plan, PromptSpec, Workflow};

/// Returns true for `ask --resume`, and for `resume` with a question when nothing depends on getting findings.
pub fn is_review_question(request: &JobRequest, earlier_job: &Job) -> bool {
    let needs_findings = request.requires_review || request.fail_on.is_some();
    earlier_job.summary.kind.is_review()
        && match request.kind.get_new_job() {
            Some(job) => matches!(job, NewJob::Ask { .. }),
            None => {
                earlier_job.summary.phase.is_completed()
                    && !needs_findings
                    && request.prompt.trim_end().ends_with(['?', '？'])
            }
        }
}

/// Converts `plan`, which would resume the review `earlier_job`, to one that asks `question`.
pub fn convert_to_question(mut plan: Plan, earlier_job: &Job, question: &str) -> Result<Plan> {
    let id = earlier_job.get_short_id();
    if question.trim().is_empty() {
        return Err(Error::usage(format!("The question about review {id} is empty."))
            .with_hint(format!("Give it as words, or continue the review with `kimi-companion resume {id}`.")));
    }
    let create_error = || Error::usage(format!("Review {id} sent nothing to the model, so it has no session."));
    let (Workflow::Review(spec), Some(resume), Some(review)) =
        (&plan.workflow, &mut plan.resume, &earlier_job.details.review)
    else {
        return Err(create_error());
    };
    let has_session = |index: &usize| resume.workers.get(*index).is_some_and(|worker| worker.session_id.is_some());
    let mut batch_indices = spec.select_batch(review, question).into_iter().chain(0..spec.batches.len());
    let batch_index = batch_indices.find(has_session).ok_or_else(create_error)?;

    resume.workers = vec![resume.workers.swap_remove(batch_index)];
    resume.workers[0].output = None;
    resume.message = Some(review.format_question_prompt(question));
    let mut stored_spec = spec.clone();
    let prompt = std::mem::take(&mut stored_spec.batches).swap_remove(batch_index).prompt;
    resume.review = Some(stored_spec);
    Ok(Plan { kind: JobKind::Ask, workflow: Workflow::Prompt(PromptSpec::new(prompt, None)), fail_on: None, ..plan })
}
