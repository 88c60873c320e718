//! Starts a job's processes inside its outer sandbox.

use std::cell::{Cell, RefCell};
use std::num::NonZeroU16;
use std::path::Path;
use std::process::Command;
use std::rc::Rc;
use std::sync::Arc;
use std::time::SystemTime;

use uuid::Uuid;

use super::file_view::FileView;
use super::launched_process::LaunchedProcess;
use super::secret_guard::predict_replacements;
use super::waiting_kimi::{SessionOrigin, WaitingKimi};
use crate::error::{Context, Error, ErrorCode, Result};
use crate::fs::{MountTable, create_private_directory, temp_directory, trusted_path, write_atomically_unsynced};
use crate::ipc::ACCESS_TOKEN_VARIABLE;
use crate::job::LaunchSpec;
use crate::kimi::command::{KimiCommand, SessionStart, remove_host_variables};
use crate::kimi::config::KimiConfig;
use crate::kimi::loaded_files::{FileReplacement, require_approved_servers, require_optional};
use crate::kimi::{login, search_filter};
use crate::process::{ManagedProcess, ProcessTag, SignalBarrier};
use crate::sandbox::{self, CoveredFile, SandboxLevel};
use crate::store::RequestQueue;
use crate::supervisor::environment::JobPaths;
use crate::supervisor::environment::list_external_environments;

pub struct Launcher {
    pub paths: JobPaths,
    /// See [`ACCESS_TOKEN_VARIABLE`].
    pub access_token: String,
    /// Shared with the launchers of the job's attempts.
    process_count: Rc<Cell<u16>>,
    start_time: SystemTime,
    prestarted: RefCell<Option<PrestartedKimi>>,
    /// The Kimi that waited for this job in the pool.
    pub(super) waiting_kimi: RefCell<Option<WaitingKimi>>,
}

/// A Kimi that has loaded and waits on stdin for the prompt of a new session.
struct PrestartedKimi {
    launch: LaunchSpec,
    view: FileView,
    launched: LaunchedProcess,
}

/// What can differ between the Kimi processes of one job.
#[derive(Clone, Copy, Default)]
pub struct KimiOverrides<'a> {
    pub resumed_session_id: Option<&'a str>,
    pub model_alias: Option<&'a str>,
    pub is_goal: bool,
}

impl Launcher {
    pub fn new(job_id: Uuid) -> Self {
        Self {
            paths: JobPaths { job_id, attempt_number: None },
            access_token: Uuid::new_v4().to_string(),
            process_count: Rc::default(),
            start_time: SystemTime::now(),
            prestarted: RefCell::new(None),
            waiting_kimi: RefCell::new(None),
        }
    }

    pub fn for_attempt(&self, number: usize) -> Self {
        Self {
            paths: JobPaths { attempt_number: Some(number), ..self.paths },
            access_token: self.access_token.clone(),
            process_count: self.process_count.clone(),
            start_time: self.start_time,
            prestarted: RefCell::new(None),
            waiting_kimi: RefCell::new(None),
        }
    }

    /// Kills the job's processes and removes its temporary directories.
    pub fn clean_up(&self) {
        ProcessTag::for_job(self.paths.job_id).kill_processes();
        self.paths.remove_directories();
    }

    /// Keeps the supervisor from running a program that the job could plant on PATH.
    pub fn exclude_writable_directories(&self, launch: &LaunchSpec) {
        let environments = list_external_environments(launch);
        let directories = launch.grants.allow_write.iter().chain([&launch.workspace.root]).chain(&environments);
        directories.for_each(|directory| trusted_path::exclude_from_path(directory));
    }

    /// Starts Kimi before the prompt is known, if it can wait for one. Does nothing if a matching Kimi is waiting.
    pub fn prestart_kimi(&self, launch: &LaunchSpec) {
        self.exclude_writable_directories(launch);
        let can_wait = launch.capabilities.prompt_on_stdin
            && launch.workspace.get_temporary_checkout().is_none()
            && self.waiting_kimi.borrow().is_none();
        let awaits_proxy = launch.grants.needs_proxy() && launch.proxy_port.is_none();
        // An error recurs, and is reported, when a worker starts Kimi.
        let start = || {
            let view = self.predict_view(launch)?;
            let launched = self.start_kimi(launch, KimiOverrides::default(), &view).ok()?;
            Some(PrestartedKimi { launch: launch.clone(), view, launched })
        };
        self.prestarted.replace((can_wait && !awaits_proxy).then(start).flatten());
    }

    fn predict_view(&self, launch: &LaunchSpec) -> Option<FileView> {
        let mounts = self.paths.create_mount_table(launch, &[]);
        Some(FileView { replacements: predict_replacements(launch, &mounts).ok()?, mounts })
    }

    /// Starts a Kimi for a job that does not exist yet, unless it would load a file that a job may have planted.
    pub fn start_idle_kimi(&self, launch: &LaunchSpec) -> Option<WaitingKimi> {
        self.exclude_writable_directories(launch);
        let can_replace_files = launch.sandbox_level == SandboxLevel::Namespaces;
        let view = self.predict_view(launch).filter(|view| can_replace_files || view.replacements.is_empty())?;
        self.start_waiting_kimi(launch, KimiOverrides::default(), view)
    }

    /// An error recurs, and is reported, when a worker starts Kimi.
    pub(super) fn start_waiting_kimi(
        &self,
        launch: &LaunchSpec,
        overrides: KimiOverrides,
        view: FileView,
    ) -> Option<WaitingKimi> {
        let launch = &LaunchSpec { capabilities: launch.capabilities.without_stdin(), ..launch.clone() };
        let launched = self.spawn_kimi(launch, overrides, &view).ok()?;
        let origin = if overrides.resumed_session_id.is_some() { SessionOrigin::Resumed } else { SessionOrigin::New };
        Some(WaitingKimi::new(launched, launch, view, origin))
    }

    pub fn set_waiting_kimi(&self, kimi: WaitingKimi) {
        self.waiting_kimi.replace(Some(kimi));
    }

    /// Kimi may refresh its token while it loads, so an unused one is killed like any other.
    pub async fn discard_prestarted(&self) {
        if let Some(PrestartedKimi { launched, .. }) = self.prestarted.take() {
            launched.process.kill_and_wait().await;
        }
        if let Some(kimi) = self.waiting_kimi.take() {
            kimi.discard().await;
        }
    }

    fn take_prestarted(&self, launch: &LaunchSpec, view: &FileView) -> Option<LaunchedProcess> {
        let kimi = self.prestarted.take()?;
        (kimi.launch == *launch && kimi.view == *view && kimi.launched.process.is_alive()).then_some(kimi.launched)
    }

    pub fn start_kimi(
        &self,
        launch: &LaunchSpec,
        overrides: KimiOverrides,
        view: &FileView,
    ) -> Result<LaunchedProcess> {
        let is_default = overrides.resumed_session_id.is_none() && overrides.model_alias.is_none();
        let prestarted = self.take_prestarted(launch, view).filter(|_| is_default);
        prestarted.map_or_else(|| self.spawn_kimi(launch, overrides, view), Ok)
    }

    fn spawn_kimi(&self, launch: &LaunchSpec, overrides: KimiOverrides, view: &FileView) -> Result<LaunchedProcess> {
        let kimi_config = KimiConfig::load(&launch.directories.get_kimi_config_path())?;
        let is_new_session = overrides.resumed_session_id.is_none();
        // The environment's model is Kimi's default, so a new session does not depend on its undocumented alias.
        let model_alias = overrides
            .model_alias
            .or(launch.model_alias.as_deref())
            .filter(|alias| !(is_new_session && kimi_config.is_environment_model(alias)));
        let read_provider_limit = || {
            let queue = RequestQueue::new(&launch.directories, &kimi_config.get_account_id(model_alias));
            queue.read_limit().and_then(|limit| limit.try_into().ok()).unwrap_or(u32::MAX)
        };
        let kimi_home = launch.directories.kimi_home.clone();
        let barrier: SignalBarrier = Arc::new(move || login::wait_for_token_refresh(&kimi_home));
        self.spawn_process(launch, &launch.program.path, view, Some(barrier), |command, control_directory| {
            let swarm = launch.mode.get_swarm_spec();
            let agent_file = match (overrides.resumed_session_id, swarm) {
                (Some(_), Some(_)) => JobPaths::get_shared_profile_path(&launch.directories, &launch.agent.name),
                _ => control_directory.join("agent.md"),
            };
            create_private_directory(agent_file.parent().unwrap_or(control_directory))?;
            std::fs::write(&agent_file, launch.agent.render_file(launch.capabilities.needs_placeholders))
                .with_context(format_args!("write {}", agent_file.display()))?;
            let kimi_command = KimiCommand {
                directories: &launch.directories,
                capabilities: launch.capabilities,
                start: SessionStart::new(overrides.resumed_session_id, &agent_file),
                is_goal: overrides.is_goal,
                model: model_alias.map(|alias| kimi_config.to_kimi_alias(alias)),
                thinking: launch.thinking_effort.as_deref(),
                swarm_concurrency: swarm.map(|swarm| swarm.max_concurrency.min(read_provider_limit())),
                key_variables: &launch.key_variables,
                has_default_environment: kimi_config.has_default_environment(),
            };
            kimi_command.configure_command(command);
            launch.program.select_node(command);
            if let Some(ripgrep) = search_filter::find_ripgrep(&launch.directories) {
                let visible_directory = self.paths.get_protected_control_path(&view.mounts, control_directory);
                search_filter::install_filter(command, &ripgrep, control_directory, &visible_directory)?;
                // Kimi starts a login shell to extend PATH, which can take seconds. Only builds need that.
                command.envs((!launch.has_shell() || launch.has_read_only_shell()).then_some(("SHELL", "/dev/null")));
            }
            Ok(())
        })
    }

    /// Runs `script` through the same wrapper as Kimi's commands, with stderr merged into stdout.
    pub fn start_shell(&self, launch: &LaunchSpec, mounts: &MountTable, script: &str) -> Result<LaunchedProcess> {
        let bash = trusted_path::find_program("bash").ok_or_else(|| Error::not_ready("bash was not found on PATH."))?;
        let view = FileView { mounts: mounts.clone(), replacements: Vec::new() };
        self.spawn_process(launch, &bash, &view, None, |command, _| {
            remove_host_variables(command.arg("-c").arg(format!("exec 2>&1; {script}")), &[]);
            Ok(())
        })
    }

    /// `configure` gets the command and the process's control directory.
    fn spawn_process(
        &self,
        launch: &LaunchSpec,
        program: &Path,
        view: &FileView,
        barrier: Option<SignalBarrier>,
        configure: impl FnOnce(&mut Command, &Path) -> Result<()>,
    ) -> Result<LaunchedProcess> {
        let index = NonZeroU16::new(self.process_count.get().wrapping_add(1))
            .ok_or_else(|| Error::system(format!("A job can start at most {} processes.", u16::MAX)))?;
        self.process_count.set(index.get());
        temp_directory::create_temp_root()?;
        let control_directory = self.paths.get_control_directory().join(index.to_string());
        create_private_directory(&control_directory)?;

        let covered_files = write_replacements(launch, &view.replacements, self.start_time, &control_directory)?;
        let mut command =
            self.paths.create_outer_sandbox(launch, &view.mounts, covered_files)?.create_command(program)?;
        command
            .current_dir(launch.workspace.get_working_directory())
            .env("PWD", launch.workspace.get_visible_working_directory());
        if launch.workspace.get_worktree().is_some() {
            // Commands can write the worktree's git config, which must not make Kimi's own git run a program.
            command.env("GIT_DIR", "/dev/null");
        }
        command.env("TMPDIR", self.paths.get_temp_directory()).env(ACCESS_TOKEN_VARIABLE, &self.access_token);
        if launch.has_shell() {
            let visible_directory = self.paths.get_protected_control_path(&view.mounts, &control_directory);
            sandbox::command::route_through_wrapper(&mut command, &control_directory, &visible_directory)?;
        }
        configure(&mut command, &control_directory)?;
        let tag = ProcessTag { job_id: self.paths.job_id, process_index: Some(index) };
        Ok(LaunchedProcess { process: ManagedProcess::spawn(command, tag, &control_directory, barrier)?, index })
    }
}

/// Fails if a replacement is necessary and the sandbox cannot mount it.
fn write_replacements(
    launch: &LaunchSpec,
    replacements: &[FileReplacement],
    job_start_time: SystemTime,
    directory: &Path,
) -> Result<Vec<CoveredFile>> {
    if launch.sandbox_level != SandboxLevel::Namespaces {
        let has_sandboxed_commands = launch.has_shell() && launch.workspace.is_writable() && !launch.grants.no_sandbox;
        let check_servers =
            |()| if has_sandboxed_commands { require_approved_servers(replacements, job_start_time) } else { Ok(()) };
        require_optional(replacements)
            .and_then(check_servers)
            .map_err(|error| Error { code: ErrorCode::Enforcement, ..error })?;
        return Ok(Vec::new());
    }
    let write_file = |name: String, content: &[u8]| {
        let path = directory.join(name);
        write_atomically_unsynced(&path, content).map(|()| path)
    };
    let write_replacement = |(index, replacement): (usize, &FileReplacement)| {
        Ok(CoveredFile {
            path: replacement.path.clone(),
            replacement_path: write_file(format!("replacement-{index}"), &replacement.content)?,
            original_mount_point: write_file(format!("original-{index}"), &[])?,
        })
    };
    replacements.iter().enumerate().map(write_replacement).collect()
}
