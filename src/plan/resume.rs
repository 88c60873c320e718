//! The plan of a job that continues an earlier one. It has the same kind, workspace, model and grants, unless the
//! request says otherwise.

use super::agent::WEB_TOOLS;
use super::attachments::load_input;
use super::attempts::{add_attempts, find_continued_attempt, list_model_aliases, plan_resumed_attempts};
use super::context::InvocationContext;
use super::grants::{merge_grants, require_configured_grants};
use super::preflight::{PreflightResult, ResolvedOptions, run_preflight};
use super::request::{JobRequest, NewJob, RequestKind, RequestOrigin};
use super::review_question::{convert_to_question, is_review_question};
use super::title::create_title;
use crate::config::Config;
use crate::error::{Error, Result};
use crate::job::{
    AgentMode, Checkout, ChildStatus, Job, JobLimits, JobSubmission, ModelOptions, Plan, PromptSpec, ResumeSpec,
    WorkspaceSpec,
};
use crate::sandbox::SandboxLevel;
use crate::store::Store;

pub fn plan_resumed_job(
    context: &InvocationContext,
    store: &Store,
    request: &JobRequest,
    earlier_job: &Job,
    report_progress: fn(&str),
) -> Result<JobSubmission> {
    let (id, overrides) = (earlier_job.get_short_id(), request.overrides.clone());
    let has_message = !request.prompt.trim().is_empty() || request.has_named_attachment();
    let verify_command = get_verify_command(&request.kind);
    require_compatible_request(earlier_job, request, has_message, verify_command.is_some())?;
    let mut earlier_plan = store.get_job_directory(earlier_job.summary.id).load_plan()?;
    let is_worktree = earlier_job.summary.worktree;
    let earlier_job = &if is_worktree { store.complete_change_record(earlier_job)? } else { earlier_job.clone() };
    let attempt = find_continued_attempt(request, earlier_job)?;
    let has_changes = match attempt {
        Some(attempt) => {
            earlier_plan = earlier_plan.extract_attempt(attempt.number);
            attempt.change_report.is_some()
        }
        None => is_worktree && earlier_job.has_change_record(),
    };
    let attempts = plan_resumed_attempts(request, earlier_job, &earlier_plan)?;
    require_usable_workspace(&earlier_plan.workspace, &id, has_changes)?;
    let config = Config::load(&context.directories, &earlier_plan.workspace.root)?;
    if matches!(request.origin, RequestOrigin::Program) {
        require_configured_grants(context, &earlier_plan, "resume", &id)?;
    }

    let typed_grants = request.origin.get_typed_grants();
    let options = ResolvedOptions {
        kind: earlier_plan.kind,
        // A review of one had no shell, and a session cannot gain tools.
        is_pull_request: earlier_plan.get_review_spec().is_some_and(|spec| spec.pull_request.is_some()),
        workspace: earlier_plan.workspace.clone(),
        mode: match request.kind.get_new_job() {
            Some(NewJob::Pursue { goal, .. }) if goal.max_turns.is_some() => AgentMode::Goal(*goal),
            _ => AgentMode::from_workflow(&earlier_plan.workflow),
        },
        model: ModelOptions {
            alias: overrides.models.first().cloned().or(earlier_plan.model.alias.clone()),
            fallback_alias: overrides.fallback_model.or(earlier_plan.model.fallback_alias.clone()),
            thinking_effort: overrides.thinking_effort.or(earlier_plan.model.thinking_effort.clone()),
        },
        attempt_aliases: list_model_aliases(&attempts),
        grants: merge_grants(earlier_plan.grants.clone(), &typed_grants, context)?,
    };
    let PreflightResult { mut launch, model, mut warnings, .. } =
        run_preflight(&context.directories, options, report_progress)?;
    // Kimi resumes a session in its directory, which without the mount is the user's own checkout.
    if matches!(launch.workspace.checkout, Checkout::MountedWorktree(_))
        && launch.sandbox_level != SandboxLevel::Namespaces
    {
        let message = format!(
            "The worktree of job {id} needs the `namespaces` sandbox, and this job would have `{}`.",
            launch.sandbox_level
        );
        return Err(Error::usage(message).with_hint(format!("Run `kimi-companion apply {id}`, and start a new job.")));
    }
    let is_granted_tool = |tool: &str| match tool {
        "Bash" => typed_grants.no_sandbox,
        _ => typed_grants.web && WEB_TOOLS.contains(&tool),
    };
    let new_tool = launch.agent.tools.iter().find(|tool| !earlier_plan.tools.contains(tool) && is_granted_tool(tool));
    if let Some(tool) = new_tool {
        return Err(Error::usage(format!("A Kimi session cannot gain tools, and job {id} had no {tool}."))
            .with_hint("Start a new job."));
    }
    launch.agent.tools.retain(|tool| earlier_plan.tools.contains(tool));
    launch.agent.name.clone_from(&earlier_plan.agent_name);

    let input = load_input(context, request, &launch)?;
    warnings.extend_from_slice(&input.warnings);
    let title = if input.prompt.trim().is_empty() { earlier_plan.title.clone() } else { create_title(&input.prompt) };
    let message = Some(input.format_text()).filter(|text| !text.trim().is_empty());
    let resume =
        build_resume_spec(store, earlier_job, &earlier_plan, message, has_changes, attempt.map(|it| it.number))?;
    let workflow = match earlier_plan.workflow.get_prompt_spec().cloned() {
        Some(spec) => launch.mode.create_workflow(PromptSpec::new(spec.prompt, verify_command.or(spec.verify_command))),
        None => earlier_plan.workflow,
    };
    let needs_task = resume.workers.len() < workflow.list_prompts().len()
        || resume.workers.iter().any(|worker| worker.session_id.is_none());
    let earlier_images = earlier_plan.images.into_iter().filter(|path| needs_task && path.is_file());
    let plan = Plan {
        title,
        workflow: add_attempts(workflow, attempts)?,
        model,
        grants: launch.grants.clone(),
        limits: JobLimits {
            token_budget: overrides.token_budget.or(earlier_plan.limits.token_budget).or(config.max_tokens),
            max_concurrency: earlier_plan.limits.max_concurrency,
            is_background: overrides.is_background,
            ..JobLimits::from_config(&config, overrides.time_budget.unwrap_or(earlier_plan.limits.time_budget))
        },
        tools: launch.agent.tools.clone(),
        images: earlier_images.chain(input.images.clone()).collect(),
        resume: Some(resume),
        fail_on: request.fail_on.or(earlier_plan.fail_on),
        host_session: context.host_session.clone(),
        ..earlier_plan
    };
    let plan = match is_review_question(request, earlier_job) {
        true => convert_to_question(plan, earlier_job, &input.format_text())?,
        false => plan,
    };
    Ok(JobSubmission { plan, launch, warnings })
}

fn get_verify_command(kind: &RequestKind) -> Option<String> {
    match kind {
        RequestKind::Resume { verify_command, .. } => verify_command.clone(),
        _ => kind.get_new_job()?.get_edit_request()?.verify_command.clone(),
    }
}

fn build_resume_spec(
    store: &Store,
    earlier_job: &Job,
    earlier_plan: &Plan,
    message: Option<String>,
    has_changes: bool,
    attempt_number: Option<usize>,
) -> Result<ResumeSpec> {
    let (job_id, earlier_resume) = (earlier_job.summary.id, earlier_plan.resume.as_ref());
    // A completed job is asked something new, so none of its work counts as done.
    let keeps_results = !earlier_job.summary.phase.is_completed();
    let mut workers = store.load_state(job_id)?.get_snapshot().workers.clone();
    if let Some(number) = attempt_number {
        workers = Vec::from_iter(workers.into_iter().nth(number - 1));
    }
    // The single worker of any other job has an output even if the job then stopped, as when a swarm is incomplete.
    let keeps_passed_attempts = message.is_none() && !earlier_plan.workflow.get_attempts().is_empty();
    if !keeps_results || !(earlier_plan.kind.is_review() || keeps_passed_attempts) {
        workers.iter_mut().for_each(|worker| worker.output = None);
    }
    for worker in &mut workers {
        worker.is_session_continued |=
            worker.session_id.as_ref().is_some_and(|id| store.is_session_continued(job_id, id));
    }
    let last_sync_time = earlier_resume.and_then(|resume| resume.last_sync_time);
    Ok(ResumeSpec {
        last_sync_time: last_sync_time.or(earlier_job.summary.created_at.try_into().ok()),
        job_id,
        // The earlier job may never have delivered its message.
        message: message.or(earlier_plan.get_resume_message().map(str::to_owned)),
        changes_job_id: has_changes.then_some(job_id).or(earlier_resume.and_then(|resume| resume.changes_job_id)),
        changes_attempt_number: match has_changes {
            true => attempt_number,
            false => earlier_resume.and_then(|resume| resume.changes_attempt_number),
        },
        completed_children: earlier_job
            .list_children(ChildStatus::Completed)
            .filter(|_| keeps_results)
            .cloned()
            .collect(),
        workers,
        review: earlier_resume.and_then(|resume| resume.review.clone()),
    })
}

fn require_compatible_request(
    earlier_job: &Job,
    request: &JobRequest,
    has_message: bool,
    has_verify_command: bool,
) -> Result<()> {
    let (id, kind) = (earlier_job.get_short_id(), earlier_job.summary.kind);
    let error = match request.kind.get_new_job() {
        _ if earlier_job.is_running() => Error::usage(format!("Job {id} is still running, so its session is in use."))
            .with_hint(format!("Run `kimi-companion wait {id}` or `kimi-companion cancel {id}` first.")),
        Some(job) if job.get_kind() != kind && !is_review_question(request, earlier_job) => {
            Error::usage(format!("Job {id} is of kind {kind}, and a session keeps its kind."))
                .with_hint(format!("Use `kimi-companion resume {id}`, or start a new job."))
        }
        Some(job) if job.get_edit_request().is_some_and(|edit| edit.use_worktree) && !earlier_job.summary.worktree => {
            Error::usage(format!("Job {id} ran in the workspace itself, and a session keeps its directory."))
        }
        Some(NewJob::Rescue { review_id_prefix: Some(_), .. }) => {
            Error::usage("--from starts a new job; it cannot continue one.")
        }
        _ if request.requires_review && !kind.is_review() => Error::usage(format!(
            "Job {id} ({kind}) is not a review, so it has no SARIF or Markdown. Nothing was started."
        )),
        _ if has_verify_command && !kind.can_write() => {
            Error::usage(format!("Job {id} only reads, so there is nothing to verify."))
        }
        _ if !has_message && earlier_job.summary.phase.is_completed() => Error::usage(format!("Job {id} is complete."))
            .with_hint(format!("Say what to do next: kimi-companion resume {id} PROMPT")),
        _ => return Ok(()),
    };
    Err(error)
}

fn require_usable_workspace(workspace: &WorkspaceSpec, id: &str, has_changes: bool) -> Result<()> {
    let required_directory = match workspace.get_temporary_checkout() {
        Some(_) => workspace.root.clone(),
        None => workspace.get_working_directory(),
    };
    if !required_directory.is_dir() {
        return Err(Error::usage(format!("Job {id} ran in {}, which was deleted.", required_directory.display())));
    }
    match workspace.get_worktree() {
        Some(worktree) if !has_changes && worktree.exists() => {
            let message =
                format!("{} is in use, or contains changes of job {id} that were not recorded.", worktree.display());
            Err(Error::usage(message)
                .with_hint("When no job is running in it, copy what you need from it and remove it."))
        }
        _ => Ok(()),
    }
}
