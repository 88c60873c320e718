//! The files that a job works on: its checkout, and the tracking of each edit and command.

use std::path::PathBuf;
use std::sync::Arc;

use parking_lot::Mutex;

use super::environment::JobPaths;
use super::git_guard::GitGuard;
use crate::error::{Context, Error, ErrorCode, Result};
use crate::fs::{create_private_directory, remove_directory_tree};
use crate::ipc::CommandResult;
use crate::job::{JobEvent, LaunchSpec, Plan};
use crate::policy::Policy;
use crate::process::DescriptorCallback;
use crate::sandbox::{InnerSandbox, WriteMonitor};
use crate::store::{JobDirectory, Store};
use crate::text::format_name_list;
use crate::workspace::{BackupMode, ChangeReport, ChangeTracker, EarlierWork};

/// The workspace of a job that can write.
pub struct JobWorkspace {
    tracker: Arc<Mutex<ChangeTracker>>,
    /// `None` if the job has no shell.
    sandbox: Option<InnerSandbox>,
    /// Without it, the whole tree is scanned before and after each command.
    write_monitor: Option<WriteMonitor>,
    git_guard: GitGuard,
}

/// Why the sandbox denied something that a command did.
pub enum CommandDenial {
    Observed(String),
    /// Derived from the command's output.
    Inferred(String),
}

impl JobWorkspace {
    /// Creates the plan's temporary checkout, if it has one. A worktree is filled by [`Self::start`].
    pub fn create_checkout(plan: &Plan) -> Result<()> {
        let Some(directory) = plan.workspace.get_temporary_checkout() else { return Ok(()) };
        remove_directory_tree(directory);
        create_private_directory(directory)?;
        match plan.get_review_spec() {
            Some(spec) => spec.export_revision(&plan.workspace.root, directory),
            None => create_private_directory(&directory.join(".git")),
        }
    }

    /// Captures the baseline.
    pub fn start(launch: &LaunchSpec, plan: &Plan, job_directory: &JobDirectory, paths: JobPaths) -> Result<Self> {
        let spec = &plan.workspace;
        let (resume, store) = (plan.resume.as_ref(), Store::new(&launch.directories, |_| {}));
        let job_directory = &job_directory.get_attempt_directory(paths.attempt_number);
        let earlier_attempt_number = resume.and_then(|resume| resume.changes_attempt_number);
        let get_changes_directory = |job_id| {
            store.get_job_directory(job_id).get_attempt_directory(earlier_attempt_number).get_changes_directory()
        };
        let has_listener = launch.has_shell() && WriteMonitor::is_available(launch.sandbox_level);
        let backup_mode = if has_listener || !launch.has_shell() { BackupMode::OnWrite } else { BackupMode::AtStart };
        let changes_directory = &job_directory.get_changes_directory();
        let tracker = match spec.get_worktree() {
            Some(worktree) => {
                let layout = &paths.select_worktree_layout(launch);
                let earlier_changes = resume.and_then(|resume| resume.changes_job_id).map(get_changes_directory);
                ChangeTracker::start_in_worktree(
                    &spec.root,
                    worktree,
                    layout,
                    changes_directory,
                    earlier_changes.as_deref(),
                )?
            }
            None => {
                let earlier_work = resume.and_then(|resume| {
                    Some(EarlierWork::load(resume.last_sync_time?, &get_changes_directory(resume.job_id)))
                });
                ChangeTracker::start_in_place(&spec.root, changes_directory, backup_mode)?
                    .with_earlier_work(earlier_work)
            }
        };
        let git_entries = tracker.get_git_entries();
        let sandbox = paths.create_inner_sandbox(launch, &git_entries, &tracker.get_borrowed_paths())?;
        let sandbox = sandbox.map(|sandbox| InnerSandbox { has_listener, ..sandbox });
        let create_guard = |sandbox| GitGuard::new(sandbox, &git_entries, job_directory.get_git_backup_directory());
        let git_guard = sandbox.as_ref().map(create_guard).unwrap_or_default();
        let tracker = Arc::new(Mutex::new(tracker));
        let write_monitor =
            sandbox.as_ref().filter(|_| has_listener).map(|sandbox| WriteMonitor::start(tracker.clone(), sandbox));
        let write_monitor = write_monitor.transpose().with_context("start the write listener")?;
        Ok(Self { tracker, sandbox, write_monitor, git_guard })
    }

    pub fn list_dirty_paths(&self) -> Vec<String> {
        self.tracker.lock().list_dirty_paths()
    }

    pub fn create_policy(&self, launch: &LaunchSpec, paths: JobPaths) -> Policy {
        paths.create_policy(launch, &self.tracker.lock().get_borrowed_paths(), self.sandbox.as_ref())
    }

    /// The job's processes must be dead. Adds to `events` the last refused writes, and what the git guard found.
    pub fn finish(self, events: &mut Vec<JobEvent>) -> Result<ChangeReport> {
        if let Some(write_monitor) = self.write_monitor {
            events.extend(describe_denied_writes(&write_monitor).map(JobEvent::WarningRaised));
            write_monitor.stop();
        }
        events.extend(self.git_guard.finish());
        let omitted_paths = self.tracker.lock().get_borrowed_paths().omitted_paths;
        if !omitted_paths.is_empty() {
            events.push(JobEvent::WarningRaised(format!(
                "The worktree lacked these ignored entries, which are too large or are repositories: {}. If a test needs one, \
                 run the job without --worktree.",
                format_name_list(&omitted_paths)
            )));
        }
        Arc::into_inner(self.tracker).expect("the write monitor has stopped").into_inner().finish()
    }
}

fn describe_denied_writes(write_monitor: &WriteMonitor) -> Option<String> {
    let denial_reasons = write_monitor.flush_writes();
    (!denial_reasons.is_empty())
        .then(|| format!("A write was refused because it could not be undone. {}", denial_reasons.join("\n")))
}

/// Runs operations on the workspace on a blocking thread, because a scan of a large tree takes long.
#[derive(Clone, Default)]
pub struct WorkspaceHandle(Arc<Mutex<Option<JobWorkspace>>>);

impl WorkspaceHandle {
    pub fn set(&self, workspace: JobWorkspace) {
        *self.0.lock() = Some(workspace);
    }

    /// Waits for an operation that is still running.
    pub fn take(&self) -> Option<JobWorkspace> {
        self.0.lock().take()
    }

    pub async fn record_read(&self, path: PathBuf, agent: Option<String>) -> Result<()> {
        // A file that cannot be scanned can still be read. The error recurs if it is written.
        self.run_operation(move |workspace| Ok(workspace.tracker.lock().record_tool_read(&path, agent.as_deref())))
            .await
            .map(drop)
    }

    /// Returns the reason if the edit must be denied.
    pub async fn start_edit(&self, path: PathBuf, agent: Option<String>) -> Result<Option<String>> {
        self.run_operation(move |workspace| {
            Ok(workspace.tracker.lock().record_tool_start(&path, agent.as_deref()).err().map(|error| error.message))
        })
        .await
    }

    pub async fn end_edit(&self, path: PathBuf, agent: Option<String>) -> Result<()> {
        self.run_operation(move |workspace| workspace.tracker.lock().record_tool_end(&path, agent.as_deref())).await
    }

    /// Returns the command's sandbox, and the receiver of its listener if it has one.
    pub async fn start_command(
        &self,
        command_id: u64,
        agent: Option<String>,
    ) -> Result<(InnerSandbox, Option<DescriptorCallback>)> {
        self.run_operation(move |workspace| {
            let no_shell = || Error::new(ErrorCode::Enforcement, "A command ran in a job without a shell.");
            let sandbox = workspace.sandbox.clone().ok_or_else(no_shell)?;
            let listener_callback: Option<DescriptorCallback> = match &workspace.write_monitor {
                Some(write_monitor) => Some(Box::new(write_monitor.create_listener_callback(agent))),
                None => workspace.tracker.lock().record_command_start(command_id, agent.as_deref()).map(|()| None)?,
            };
            workspace.git_guard.record_command_start()?;
            Ok((sandbox, listener_callback))
        })
        .await
    }

    pub async fn end_command(&self, command_id: u64, result: CommandResult) -> Result<Option<CommandDenial>> {
        self.run_operation(move |workspace| {
            let denial_reasons = match &workspace.write_monitor {
                Some(write_monitor) => describe_denied_writes(write_monitor),
                None => workspace.tracker.lock().record_command_end(command_id).map(|()| None)?,
            };
            workspace.git_guard.record_command_end(result.has_no_background_processes)?;
            let infer_denial =
                || workspace.sandbox.as_ref()?.explain_denial(&result.output_tail).map(CommandDenial::Inferred);
            Ok(denial_reasons.map(CommandDenial::Observed).or_else(infer_denial))
        })
        .await
    }

    async fn run_operation<T: Send + 'static>(
        &self,
        operation: impl FnOnce(&mut JobWorkspace) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let shared = self.0.clone();
        let read_only = || Error::new(ErrorCode::Enforcement, "A read-only job started an edit or a command.");
        let run = move || operation(shared.lock().as_mut().ok_or_else(read_only)?);
        tokio::task::spawn_blocking(run).await.with_context("track the job's changes")?
    }
}
