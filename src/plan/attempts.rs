//! The attempts of `rescue --attempts`, in a new job and in a resumed one.

use super::request::{JobRequest, NewJob, RequestKind};
use crate::error::{Error, Result};
use crate::job::{Attempt, AttemptSpec, Job, Plan, Workflow};

/// Each attempt is a Kimi process and a copy of the workspace.
const MAX_ATTEMPT_COUNT: usize = 16;

/// `None` unless the request has `--attempts`.
fn get_attempt_count(request: &JobRequest) -> Option<usize> {
    match request.kind.get_new_job()? {
        NewJob::Rescue { attempt_count, .. } => *attempt_count,
        _ => None,
    }
}

pub fn validate_attempt_count(request: &JobRequest) -> Result<()> {
    match (get_attempt_count(request), &request.kind) {
        (Some(count), _) if !(1..=MAX_ATTEMPT_COUNT).contains(&count) => {
            Err(Error::usage(format!("--attempts must be from 1 to {MAX_ATTEMPT_COUNT}, not {count}.")))
        }
        (Some(_), RequestKind::Continue { .. }) => {
            Err(Error::usage("--attempts starts a new job; it cannot continue one.")
                .with_hint("`kimi-companion resume ID` continues a job's attempts."))
        }
        _ => Ok(()),
    }
}

/// Returns `attempts` with the request's models, in turn. Without any, each keeps its own.
fn assign_models(request: &JobRequest, mut attempts: Vec<AttemptSpec>) -> Result<Vec<AttemptSpec>> {
    let models = &request.overrides.models;
    if models.len() > attempts.len().max(1) {
        return Err(Error::usage(format!("{} models were given, and each needs an attempt of its own.", models.len()))
            .with_hint("Give one --model, or start `rescue` with as many --attempts."));
    }
    for (attempt, alias) in attempts.iter_mut().zip(models.iter().cycle()) {
        attempt.model_alias = Some(alias.clone());
    }
    Ok(attempts)
}

/// Empty without `--attempts`.
pub fn plan_new_attempts(request: &JobRequest) -> Result<Vec<AttemptSpec>> {
    let attempt = AttemptSpec { model_alias: None, changes_job_id: None };
    assign_models(request, vec![attempt; get_attempt_count(request).unwrap_or_default()])
}

/// Empty unless `earlier_plan` has attempts.
pub fn plan_resumed_attempts(request: &JobRequest, earlier_job: &Job, earlier_plan: &Plan) -> Result<Vec<AttemptSpec>> {
    let continue_attempt = |(spec, attempt): (&AttemptSpec, &Attempt)| AttemptSpec {
        changes_job_id: attempt.change_report.as_ref().map(|_| earlier_job.summary.id).or(spec.changes_job_id),
        ..spec.clone()
    };
    let attempts = earlier_plan.workflow.get_attempts().iter().zip(&earlier_job.details.attempts);
    assign_models(request, attempts.map(continue_attempt).collect())
}

/// The one attempt that a resumed job continues: the one that the user names, or a completed job's selected one.
pub fn find_continued_attempt<'a>(request: &JobRequest, earlier_job: &'a Job) -> Result<Option<&'a Attempt>> {
    let number = if let RequestKind::Resume { attempt_number, .. } = request.kind { attempt_number } else { None };
    let is_completed = earlier_job.summary.phase.is_completed();
    Ok(earlier_job.resolve_attempt(number)?.filter(|_| number.is_some() || is_completed))
}

pub fn list_model_aliases(attempts: &[AttemptSpec]) -> Vec<String> {
    attempts.iter().filter_map(|attempt| attempt.model_alias.clone()).collect()
}

/// Returns `workflow` unchanged if `attempts` is empty.
pub fn add_attempts(workflow: Workflow, attempts: Vec<AttemptSpec>) -> Result<Workflow> {
    match workflow {
        Workflow::Prompt(spec) if !attempts.is_empty() => match spec.verify_command {
            Some(_) => Ok(Workflow::Attempts(spec, attempts)),
            None => Err(Error::usage("--attempts needs a --verify command, which decides between the attempts.")
                .with_hint("For example: kimi-companion rescue --attempts 3 --verify 'npm test' PROMPT")),
        },
        workflow => Ok(workflow),
    }
}
