//! The checks that apply to every request.

use super::answer_schema::load_schema;
use super::attempts::validate_attempt_count;
use super::context::{InvocationContext, find_newest_job};
use super::new_job::plan_new_job;
use super::request::{JobRequest, MAX_PROMPT_BYTES, NewJob, RequestKind, create_prompt_too_long_error};
use super::resume::plan_resumed_job;
use crate::config::directories::read_env_var;
use crate::error::{Error, Result};
use crate::job::{GoalSpec, JobSubmission, LaunchSpec};
use crate::process::JOB_VARIABLE;
use crate::store::Store;

/// `report_progress` is told when Kimi must be certified first. `on_launch_spec` is called before the slow part of
/// planning a new job, so that Kimi can load meanwhile.
pub fn build_plan(
    context: &InvocationContext,
    store: &Store,
    request: &JobRequest,
    report_progress: fn(&str),
    on_launch_spec: impl FnOnce(&LaunchSpec),
) -> Result<JobSubmission> {
    validate_request(request)?;
    let plan_resume = |earlier_job| plan_resumed_job(context, store, request, &earlier_job, report_progress);
    let mut submission = match &request.kind {
        RequestKind::New(job) => plan_new_job(context, store, request, job, report_progress, on_launch_spec)?,
        RequestKind::Resume { id_prefix, .. } | RequestKind::Continue { id_prefix: Some(id_prefix), .. } => {
            plan_resume(store.find_job(id_prefix)?)?
        }
        RequestKind::Continue { job, id_prefix: None } => {
            plan_resume(find_newest_job(store, context.create_session_filter(&[job.get_kind()]))?)?
        }
    };
    let JobSubmission { plan, launch, .. } = &mut submission;
    // `resume` keeps the earlier job's schema, and `ask -r` has only its own.
    if let Some(NewJob::Ask { schema_path }) = request.kind.get_new_job() {
        let load = |path| load_schema(&context.cwd.join(path), launch, &request.origin);
        plan.answer_schema = schema_path.as_ref().map(load).transpose()?;
    }
    if plan.limits.time_budget.is_zero() {
        return Err(Error::usage("The budget must be more than zero."));
    }
    if plan.workflow.get_prompt_spec().is_some_and(|spec| spec.verify_command.is_some()) && !launch.has_shell() {
        return Err(Error::not_ready("--verify runs a command, and this machine has no sandbox for commands.")
            .with_hint("`kimi-companion doctor` says why; --no-sandbox runs commands unconfined."));
    }
    Ok(submission)
}

fn validate_request(request: &JobRequest) -> Result<()> {
    if read_env_var(JOB_VARIABLE).is_some() {
        return Err(Error::usage("A job cannot start another job."));
    }
    if request.prompt.len() > MAX_PROMPT_BYTES {
        return Err(create_prompt_too_long_error("its own text"));
    }
    if matches!(request.kind.get_new_job(), Some(NewJob::Pursue { goal: GoalSpec { max_turns: Some(0) }, .. })) {
        return Err(Error::usage("turns must be at least 1."));
    }
    validate_attempt_count(request)?;
    if let Some(NewJob::Rescue { review_id_prefix: None, finding_numbers, .. }) = request.kind.get_new_job()
        && !finding_numbers.is_empty()
    {
        return Err(
            Error::usage("--finding selects findings of a review.").with_hint("Name the review with --from ID.")
        );
    }
    if request.kind.requires_prompt() && request.prompt.trim().is_empty() {
        return Err(
            Error::usage("The prompt is empty.").with_hint("Give it as words, on stdin, or with --prompt-file.")
        );
    }
    Ok(())
}
