//! Prepares the workspace of a job, or of one attempt, and the context in which its workers run.

use std::sync::Arc;
use std::time::Duration;

use tokio::task::spawn_blocking;
use tokio_util::sync::CancellationToken;

use super::environment::{CommandVariables, JobPaths};
use super::event_sender::EventSender;
use super::job_workspace::{JobWorkspace, WorkspaceHandle};
use super::proxy::{IncidentLog, start_proxy};
use super::worker::{JobBriefing, JobContext, Launcher, ReadOnlyCommands, SecretGuard, SteeringInbox, WorkerError};
use crate::error::{Context, Result};
use crate::job::{LaunchSpec, Plan, shorten_id};
use crate::kimi::config::KimiConfig;
use crate::policy::Policy;
use crate::store::{JobDirectory, Store};

const APPLY_POLL_INTERVAL: Duration = Duration::from_millis(10);

/// What the attempts of a job have in common.
#[derive(Clone)]
pub struct ContextBuilder<'a> {
    pub job_directory: &'a JobDirectory,
    pub steering: &'a SteeringInbox,
    pub events: EventSender,
    pub cancellation: CancellationToken,
}

impl<'a> ContextBuilder<'a> {
    /// Fills `workspace` if the job can write.
    pub async fn build_context(
        &self,
        launcher: &'a Launcher,
        plan: &Arc<Plan>,
        launch: &'a Arc<LaunchSpec>,
        workspace: &WorkspaceHandle,
        proxy_incidents: IncidentLog,
    ) -> Result<JobContext<'a>> {
        let Self { job_directory, steering, events, cancellation } = self.clone();
        let secrets = SecretGuard::start(launch, launcher.paths, launcher.access_token.clone(), events.clone()).await?;
        let (policy, mut briefing) =
            prepare_workspace(workspace, plan, launch, launcher.paths, job_directory, &cancellation).await?;
        briefing.describe_steering(steering);
        Ok(JobContext {
            launch,
            launcher,
            policy,
            briefing,
            secrets,
            proxy_incidents,
            variables: CommandVariables::for_job(launch),
            workspace: workspace.clone(),
            read_only_commands: ReadOnlyCommands::default(),
            steering,
            job_directory: job_directory.clone(),
            events,
            cancellation,
            stall_timeout: plan.limits.stall_timeout,
            token_budget: plan.limits.token_budget,
            is_background: plan.limits.is_background,
            kimi_config: KimiConfig::load(&launch.directories.get_kimi_config_path())?,
            fallback_model: plan.model.fallback_alias.clone(),
            session_title: format!(
                "kimi-companion {} {}: {}",
                plan.kind,
                shorten_id(launcher.paths.job_id),
                plan.title
            ),
        })
    }
}

/// Sets the `proxy_port` of `launch`.
pub async fn start_proxy_if_needed(launch: &mut LaunchSpec) -> Result<IncidentLog> {
    let incidents = IncidentLog::default();
    if launch.grants.needs_proxy() {
        let port = start_proxy(launch.grants.allow_host.clone(), incidents.clone()).await;
        launch.proxy_port = Some(port.with_context("start the proxy for --allow-host")?);
    }
    Ok(incidents)
}

/// Returns the policy and the briefing, which depend on what the checkout contains.
async fn prepare_workspace(
    workspace: &WorkspaceHandle,
    plan: &Arc<Plan>,
    launch: &Arc<LaunchSpec>,
    paths: JobPaths,
    job_directory: &JobDirectory,
    cancellation: &CancellationToken,
) -> Result<(Policy, JobBriefing)> {
    let store = Store::new(&launch.directories, |_| {});
    // A job must not take a half-applied change for its starting state.
    let _apply_lock = loop {
        if let Some(lock) = store.try_block_apply()? {
            break lock;
        }
        cancellation
            .run_until_cancelled(tokio::time::sleep(APPLY_POLL_INTERVAL))
            .await
            .ok_or(WorkerError::Cancelled)?;
    };
    let (workspace, plan, launch) = (workspace.clone(), plan.clone(), launch.clone());
    let job_directory = job_directory.clone();
    let prepare = move || {
        let checkout_root = plan.workspace.get_checkout_root();
        JobWorkspace::create_checkout(&plan)?;
        let start_tracking = || JobWorkspace::start(&launch, &plan, &job_directory, paths);
        let tracked = plan.workspace.is_writable().then(start_tracking).transpose()?;
        let mut policy = match &tracked {
            Some(tracked) => tracked.create_policy(&launch, paths),
            None => paths.create_policy(&launch, &Default::default(), None),
        };
        if let Some(spec) = plan.get_review_spec() {
            policy.path_policy.withheld =
                spec.get_withheld_paths().iter().map(|path| checkout_root.join(path)).collect();
        }
        let dirty_paths = tracked.as_ref().map(JobWorkspace::list_dirty_paths).unwrap_or_default();
        let mut briefing = JobBriefing::new(
            &plan,
            &launch,
            &policy.path_policy.mounts,
            &paths.get_visible_temp_directory(&policy.path_policy.mounts),
            &dirty_paths,
        );
        tracked.into_iter().for_each(|tracked| workspace.set(tracked));
        briefing.attach_images(&plan.images, &paths.get_masked_copy_directory())?;
        if plan.workspace.get_temporary_checkout().is_some() {
            let working_directory = plan.workspace.get_working_directory();
            std::fs::create_dir_all(&working_directory)
                .with_context(format_args!("create {}", working_directory.display()))?;
        }
        Ok((policy, briefing))
    };
    spawn_blocking(prepare).await.with_context("prepare the workspace")?
}
