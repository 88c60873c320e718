//! The plan of a job that starts a new Kimi session.

use std::path::{Path, PathBuf};
use std::time::Duration;

use uuid::Uuid;

use super::attachments::load_input;
use super::attempts::{add_attempts, list_model_aliases, plan_new_attempts};
use super::context::InvocationContext;
use super::grants::{get_configured_grants, merge_grants};
use super::preflight::{PreflightResult, ResolvedOptions, run_preflight};
use super::request::{EditRequest, JobRequest, NewJob, RequestKind, RequestedTarget, ReviewJob, RunOverrides};
use super::review::prepare_review;
use super::swarm::{build_lead_prompt, resolve_swarm_spec};
use super::title::create_title;
use crate::config::Config;
use crate::config::directories::is_ci_run;
use crate::error::{Error, Result};
use crate::fs::temp_directory;
use crate::git::RepositoryView;
use crate::job::{
    AgentMode, AttemptSpec, Checkout, JobKind, JobLimits, JobSubmission, LaunchSpec, ModelOptions, Plan, PromptSpec,
    Workflow, WorkspaceSpec,
};
use crate::policy::list_denied_paths;
use crate::review::PullRequest;
use crate::sandbox::SandboxLevel;
use crate::store::Store;

pub fn plan_new_job(
    context: &InvocationContext,
    store: &Store,
    request: &JobRequest,
    job: &NewJob,
    report_progress: fn(&str),
    on_launch_spec: impl FnOnce(&LaunchSpec),
) -> Result<JobSubmission> {
    let kind = job.get_kind();
    require_git_repository(context, kind)?;
    let config = Config::load(&context.directories, &context.workspace)?;
    config.get_standby_timeout()?;
    let attempts = plan_new_attempts(request)?;
    let options = resolve_options(context, &config, request, job, &attempts)?;
    let PreflightResult { mut launch, model, context_tokens, mut warnings } =
        run_preflight(&context.directories, options, report_progress)?;
    if let NewJob::AccountCheck = job {
        (launch.agent.tools, launch.agent.prompt) = (Vec::new(), "Answer in one word.\n".into());
    }
    mount_worktree_if_possible(&mut launch);
    on_launch_spec(&launch);
    let input = load_input(context, request, &launch)?;
    warnings.extend_from_slice(&input.warnings);

    let saved_command = || Some(anchor_at_root(config.verify.as_ref()?, &launch.workspace.subdirectory));
    let verify_command = job.get_edit_request().and_then(|edit| edit.verify_command.clone().or_else(saved_command));
    let create_workflow = |prompt| launch.mode.create_workflow(PromptSpec::new(prompt, verify_command));
    let (title, workflow) = match job {
        NewJob::Review(review) => {
            let spec = prepare_review(context, store, review, &input.format_text(), &model, context_tokens)?;
            if !spec.is_on_disk() {
                launch.workspace.checkout = Checkout::ExportedRevision(choose_checkout_directory(context));
            }
            (spec.subject.clone(), Workflow::Review(Box::new(spec)))
        }
        NewJob::Rescue { review_id_prefix: Some(id_prefix), finding_numbers, .. } => {
            let prompt =
                format!("{}\n\n{}", build_fix_prompt(store, context, id_prefix, finding_numbers)?, input.format_text());
            (format!("findings of {id_prefix} {}", input.prompt), create_workflow(prompt))
        }
        _ => (input.prompt.clone(), create_workflow(build_lead_prompt(&input.format_text(), &launch.mode))),
    };
    let time_budget = request.overrides.time_budget.or(config.budget.map(|budget| budget.0));
    let plan = Plan {
        kind,
        title: create_title(&title),
        workflow: add_attempts(workflow, attempts)?,
        workspace: launch.workspace.clone(),
        model,
        grants: launch.grants.clone(),
        limits: JobLimits {
            token_budget: request.overrides.token_budget.or(config.max_tokens),
            max_concurrency: if let NewJob::Review(review) = job { review.max_concurrency } else { None },
            is_background: request.overrides.is_background,
            ..JobLimits::from_config(&config, time_budget.unwrap_or(get_default_budget(kind)))
        },
        agent_name: launch.agent.name.clone(),
        tools: launch.agent.tools.clone(),
        images: input.images,
        answer_schema: None,
        resume: None,
        fail_on: request.fail_on,
        host_session: context.host_session.clone(),
    };
    Ok(JobSubmission { plan, launch, warnings })
}

/// Returns the launch of a job of `kind` with no options, or `None` if no Kimi would wait for it.
pub fn predict_launch(context: &InvocationContext, kind: JobKind) -> Result<Option<LaunchSpec>> {
    let config = Config::load(&context.directories, &context.workspace)?;
    if config.get_standby_timeout()?.is_zero() || is_ci_run() {
        return Ok(None);
    }
    // A review is launched like a question.
    let job = match kind {
        JobKind::Rescue => NewJob::Rescue {
            edit: EditRequest::default(),
            review_id_prefix: None,
            attempt_count: None,
            finding_numbers: Vec::new(),
        },
        _ => NewJob::Ask { schema_path: None },
    };
    let request = JobRequest::new(RequestKind::New(job.clone()), String::new(), RunOverrides::default());
    let options = resolve_options(context, &config, &request, &job, &plan_new_attempts(&request)?)?;
    Ok(Some(run_preflight(&context.directories, options, |_| {})?.launch))
}

fn resolve_options(
    context: &InvocationContext,
    config: &Config,
    request: &JobRequest,
    job: &NewJob,
    attempts: &[AttemptSpec],
) -> Result<ResolvedOptions> {
    let (kind, overrides) = (job.get_kind(), request.overrides.clone());
    let checkout = match job.get_edit_request() {
        None => Checkout::ReadOnly,
        Some(edit) if edit.use_worktree || kind == JobKind::SwarmWrite || !attempts.is_empty() => {
            Checkout::Worktree(choose_checkout_directory(context))
        }
        Some(_) => Checkout::InPlace,
    };
    let subdirectory = context.cwd.strip_prefix(&context.workspace).map(PathBuf::from).unwrap_or_default();
    let fallback_alias = overrides.fallback_model.or(config.fallback_model.clone());
    Ok(ResolvedOptions {
        kind,
        is_pull_request: matches!(job, NewJob::Review(ReviewJob { target: RequestedTarget::PullRequest(_), .. })),
        workspace: WorkspaceSpec { root: context.workspace.clone(), subdirectory, checkout },
        mode: match job {
            NewJob::Pursue { goal, .. } => AgentMode::Goal(*goal),
            NewJob::Swarm(swarm) | NewJob::SwarmWrite { swarm, .. } => {
                AgentMode::Swarm(resolve_swarm_spec(swarm, context)?)
            }
            _ => AgentMode::Single,
        },
        model: ModelOptions {
            alias: overrides.models.first().cloned().or(config.model.clone()),
            fallback_alias: fallback_alias.filter(|_| !matches!(job, NewJob::AccountCheck)),
            thinking_effort: overrides.thinking_effort.or(config.thinking.clone()),
        },
        attempt_aliases: list_model_aliases(attempts),
        grants: merge_grants(get_configured_grants(config), &request.origin.get_typed_grants(), context)?,
    })
}

/// A mount at the workspace's path must not hide anything else that the job uses, or that it is denied.
fn mount_worktree_if_possible(launch: &mut LaunchSpec) {
    let Checkout::Worktree(worktree) = &launch.workspace.checkout else { return };
    let mut other_paths = launch.list_required_paths().into_iter().chain(list_denied_paths(&launch.directories));
    if launch.sandbox_level == SandboxLevel::Namespaces
        && temp_directory::supports_overlay_writes()
        && !other_paths.any(|path| path.starts_with(&launch.workspace.root))
    {
        launch.workspace.checkout = Checkout::MountedWorktree(worktree.clone());
    }
}

fn choose_checkout_directory(context: &InvocationContext) -> PathBuf {
    context.directories.get_worktrees_directory().join(Uuid::new_v4().simple().to_string())
}

fn get_default_budget(kind: JobKind) -> Duration {
    Duration::from_mins(match kind {
        JobKind::Ask => 15,
        JobKind::Pursue => 45,
        _ => 30,
    })
}

/// A saved command is written for the repository's root, wherever the job starts. A blank one stays blank.
fn anchor_at_root(command: &str, subdirectory: &Path) -> String {
    let path_to_root = "../".repeat(subdirectory.components().count());
    if path_to_root.is_empty() || command.trim().is_empty() {
        command.to_owned()
    } else {
        format!("cd {path_to_root}; {command}")
    }
}

fn require_git_repository(context: &InvocationContext, kind: JobKind) -> Result<()> {
    let consequence = match kind {
        _ if context.is_git_repository => return Ok(()),
        _ if kind.is_review() => "there is no change to review",
        _ if kind.can_write() => "a job's changes could not be told from yours or undone",
        _ => return Ok(()),
    };
    Err(Error::usage(format!("{} is not in a git repository, so {consequence}.", context.cwd.display()))
        .with_hint("Run `git init` there, or name a repository with -C."))
}

fn build_fix_prompt(store: &Store, context: &InvocationContext, id_prefix: &str, numbers: &[usize]) -> Result<String> {
    let job = store.find_job(id_prefix)?;
    let id = job.get_short_id();
    match &job.details.review {
        _ if job.summary.workspace != context.workspace => {
            Err(Error::usage(format!("Job {id} belongs to {}.", job.summary.workspace.display())))
        }
        Some(review) if !review.findings.is_empty() => {
            if let Some(PullRequest { number, head_commit, .. }) = &review.pull_request
                && !RepositoryView::new(&context.workspace).is_ancestor(head_commit, "HEAD")
            {
                let message = format!(
                    "Job {id} reviewed pull request #{number}, and HEAD does not contain its commit {head_commit}."
                );
                let hint = format!(
                    "If you trust its code, run `gh pr checkout {number}` first. If it has changed since, review it again."
                );
                return Err(Error::usage(message).with_hint(hint));
            }
            review.format_fix_prompt(numbers)
        }
        _ => Err(Error::usage(format!("Job {id} ({}) has no findings to fix.", job.summary.kind))),
    }
}
