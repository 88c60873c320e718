//! Checks that this machine can run a job, and derives its [`LaunchSpec`].

use std::path::Path;
use std::sync::Arc;

use super::agent::{AgentRequirements, build_agent_profile};
use crate::certify;
use crate::config::directories::{Directories, is_ci_run};
use crate::error::{Error, Result};
use crate::fs::{MountTable, trusted_path};
use crate::job::{AgentMode, Checkout, Grants, JobKind, LaunchSpec, ModelOptions, WorkspaceSpec};
use crate::kimi::config::KimiConfig;
use crate::kimi::program::KimiProgram;
use crate::kimi::{instructions, loaded_files};
use crate::policy::{self, PathPolicy};
use crate::sandbox::{self, SandboxLevel};
use crate::store;
use crate::supervisor::fingerprint_environment;

/// For a model whose config does not state its context size.
const DEFAULT_CONTEXT_TOKENS: u64 = 128_000;

/// The result of combining the request, the config and any earlier job.
pub struct ResolvedOptions {
    pub kind: JobKind,
    /// The job reviews someone else's code.
    pub is_pull_request: bool,
    pub workspace: WorkspaceSpec,
    pub mode: AgentMode,
    pub model: ModelOptions,
    /// The models of the job's attempts.
    pub attempt_aliases: Vec<String>,
    pub grants: Grants,
}

pub struct PreflightResult {
    pub launch: LaunchSpec,
    /// With Kimi's default model filled in.
    pub model: ModelOptions,
    /// The smaller context size of the job's models.
    pub context_tokens: u64,
    pub warnings: Vec<String>,
}

pub fn run_preflight(
    directories: &Directories,
    options: ResolvedOptions,
    report_progress: fn(&str),
) -> Result<PreflightResult> {
    let ResolvedOptions { kind, is_pull_request, workspace, mode, mut model, attempt_aliases, grants } = options;
    trusted_path::exclude_from_path(&workspace.root);
    // A resumed worktree job's directory may no longer exist in the user's checkout.
    let project_directory = Some(workspace.root.join(&workspace.subdirectory)).filter(|directory| directory.is_dir());
    let program = KimiProgram::find(directories, project_directory.as_ref().unwrap_or(&workspace.root))?;
    store::require_writable_state(directories)?;
    let environment_fingerprint = fingerprint_environment(directories, &workspace);
    let kimi_config = KimiConfig::load(&directories.get_kimi_config_path())?;
    certify::require_working_hooks(directories, &program, &kimi_config)?;
    let main_model = kimi_config.resolve_model(model.alias.as_deref())?;
    let fallback_model =
        model.fallback_alias.as_ref().map(|alias| kimi_config.resolve_model(Some(alias))).transpose()?;
    model.alias = Some(main_model.alias.clone());
    let attempt_models = attempt_aliases.iter().map(|alias| kimi_config.resolve_model(Some(alias)));
    let initial_models = [Ok(main_model)].into_iter().chain(attempt_models).collect::<Result<Vec<_>>>()?;
    if let Some(effort) = &model.thinking_effort {
        initial_models.iter().try_for_each(|config| config.thinking.require_valid_effort(effort))?;
    }
    let model_configs: Vec<_> = initial_models.iter().chain(&fallback_model).collect();
    // The plan keeps the requested effort, since a resumed job may have another model.
    let thinking_effort =
        model_configs.iter().fold(model.thinking_effort.clone(), |effort, config| config.thinking.adapt_effort(effort));
    let certificate = certify::load_or_certify(directories, &program, report_progress)?;
    certificate.require_kind(kind)?;
    certificate.require_no_plan_mode(&kimi_config)?;

    let can_write = kind.can_write();
    let grants =
        if can_write { grants } else { Grants { web: grants.web, allow_read: grants.allow_read, ..Grants::default() } };
    let is_untrusted_review = is_pull_request || (kind.is_review() && is_ci_run());
    let may_have_shell = can_write || (!is_untrusted_review && certificate.are_commands_confined());
    let (sandbox_level, has_shell) = select_sandbox_level(can_write, may_have_shell, &grants)?;
    if grants.needs_proxy() && !sandbox::can_restrict_addresses(sandbox_level) {
        let message =
            format!("--allow-host (`allow_host`) cannot be enforced at this machine's sandbox level, {sandbox_level}.");
        return Err(Error::not_ready(message).with_hint(
            "It needs Linux with user namespaces, or Linux 6.7 with seccomp notification and pidfd_getfd. \
             --network allows every host.",
        ));
    }
    let (has_web_access, accepts_images) = (grants.web, initial_models.iter().all(|config| config.accepts_images));
    let mut agent =
        build_agent_profile(&AgentRequirements { can_write, has_shell, has_web_access, accepts_images, mode: &mode });
    if mode.get_swarm_spec().is_some() && !certificate.capabilities.obeys_replaced_input {
        agent.prompt += &format!("- The lead sets `subagent_type` to `{}`.\n", agent.name);
    }
    let launch = LaunchSpec {
        directories: directories.clone(),
        program,
        certified_version: certificate.version.clone(),
        capabilities: certificate.capabilities,
        environment_fingerprint,
        key_variables: kimi_config.list_key_variables(),
        workspace,
        mode,
        agent,
        model_alias: model.alias.clone(),
        thinking_effort,
        grants,
        sandbox_level,
        proxy_port: None,
    };
    launch.grants.allow_write.iter().for_each(|directory| trusted_path::exclude_from_path(directory));
    require_safe_paths(&launch)?;
    let context_sizes = model_configs.iter().filter_map(|model| model.context_size);
    let context_tokens = context_sizes.min().unwrap_or(DEFAULT_CONTEXT_TOKENS);
    Ok(PreflightResult { warnings: list_warnings(&launch), launch, model, context_tokens })
}

/// Also returns whether the job has a shell.
fn select_sandbox_level(can_write: bool, may_have_shell: bool, grants: &Grants) -> Result<(SandboxLevel, bool)> {
    if grants.no_sandbox {
        return Ok((SandboxLevel::None, true));
    }
    match sandbox::detect_best_level(may_have_shell)? {
        SandboxLevel::None if may_have_shell && !can_write => Ok((sandbox::detect_best_level(false)?, false)),
        level => Ok((level, may_have_shell && level != SandboxLevel::None)),
    }
}

fn list_warnings(launch: &LaunchSpec) -> Vec<String> {
    let sandbox_warning = match (launch.sandbox_level, launch.grants.no_sandbox, launch.workspace.is_writable()) {
        (SandboxLevel::None, true, _) if launch.workspace.get_worktree().is_some() => Some(
            "Commands run without a sandbox (--no-sandbox), so a test with an absolute path can run your code instead of the worktree's.",
        ),
        (SandboxLevel::None, true, _) => Some("Commands run without a sandbox (--no-sandbox)."),
        (SandboxLevel::None, false, true) => {
            Some("This machine has no sandbox, so Kimi may edit files but not run commands. --no-sandbox lets it.")
        }
        (SandboxLevel::None, false, false) => Some(
            "This machine has no sandbox, so only Kimi's hooks keep this job read-only. `kimi-companion doctor` says why.",
        ),
        _ => None,
    };
    let unset_variables = launch.grants.env.iter().filter(|variable| variable.resolve_value().is_none());
    let variable_warnings =
        unset_variables.map(|variable| format!("{} is not set, so --env cannot pass it to commands.", variable.name));
    sandbox_warning.into_iter().map(str::to_owned).chain(variable_warnings).collect()
}

fn require_safe_paths(launch: &LaunchSpec) -> Result<()> {
    let LaunchSpec { workspace, grants, .. } = launch;
    let denied_paths = policy::list_denied_paths(&launch.directories);
    let writable_paths: Vec<&Path> = grants
        .allow_write
        .iter()
        .chain(workspace.is_writable().then_some(&workspace.root))
        .map(AsRef::as_ref)
        .collect();
    for path in grants.allow_write.iter().chain(&grants.allow_read).chain([&workspace.root]) {
        if let Some(denied_path) = denied_paths.iter().find(|denied_path| path.starts_with(denied_path)) {
            return Err(Error::usage(format!(
                "{} is in {}, which is denied to every job.",
                path.display(),
                denied_path.display()
            )));
        }
    }
    let is_writable =
        |denied_path: &Path| denied_path.exists() && writable_paths.iter().any(|path| denied_path.starts_with(path));
    if launch.sandbox_level == SandboxLevel::Landlock
        && let Some(denied_path) = denied_paths.iter().find(|path| is_writable(path))
    {
        let message = format!("The job could write {}, and Landlock alone cannot prevent that.", denied_path.display());
        return Err(Error::usage(message).with_hint("Run the job in a narrower directory, or narrow --allow-write."));
    }
    let readable = grants.allow_read.iter().chain([&workspace.root]).cloned().collect();
    let path_policy = PathPolicy { readable, denied: denied_paths, ..PathPolicy::default() };
    let working_directory = workspace.root.join(&workspace.subdirectory);
    let mounts = &MountTable::default();
    instructions::require_readable(mounts, &workspace.root, &working_directory, |path| {
        path_policy.allows_reading(path)
    })?;
    // An exported revision has other files. The supervisor checks again, with the workspace's known secrets.
    if launch.sandbox_level == SandboxLevel::Namespaces || matches!(workspace.checkout, Checkout::ExportedRevision(_)) {
        return Ok(());
    }
    let allows_reading = |path: &Path| path_policy.allows_reading(path);
    let replacements =
        loaded_files::list_replacements(&launch.directories, mounts, &working_directory, Arc::default, allows_reading);
    loaded_files::require_optional(&replacements)
}
