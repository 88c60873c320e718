//! Watches and backs up the `.git` directories that no mount or profile protects.
//!
//! A listener refuses the job's writes to them, so a change is presumably the user's and is only reported. Without a
//! listener, a change during a command fails the job, and git's settings are restored.

use std::path::PathBuf;

use crate::error::{Error, ErrorCode, Result};
use crate::fs::resolve_symlinks;
use crate::job::{JobEvent, StopReason};
use crate::sandbox::{InnerSandbox, SandboxLevel};
use crate::workspace::{GitBackup, GitState, RestoredSetting};

const MAX_LISTED_PATHS: usize = 10;

#[derive(Default)]
pub struct GitGuard {
    unprotected_entries: Vec<PathBuf>,
    writable_paths: Vec<PathBuf>,
    /// Present while a command, or a background process that one started, could make a change.
    baseline: Option<GitState>,
    running_command_count: usize,
    can_detect_background_processes: bool,
    has_background_processes: bool,
    has_listener: bool,
    backup_directory: PathBuf,
    /// The user's repositories, until they are backed up before the first command.
    pending_backups: Vec<PathBuf>,
    backups: Vec<GitBackup>,
}

impl GitGuard {
    pub fn new(sandbox: &InnerSandbox, git_entries: &[PathBuf], backup_directory: PathBuf) -> Self {
        let is_protected = |entry: &PathBuf| {
            sandbox.level.supports_read_only_subpaths()
                && git_entries.iter().any(|ancestor| entry.starts_with(ancestor) && ancestor.exists())
        };
        let unprotected =
            git_entries.iter().filter(|entry| sandbox.level != SandboxLevel::None && !is_protected(entry));
        let is_user_repository = |entry: &&PathBuf| entry.join("objects").is_dir();
        Self {
            pending_backups: unprotected.clone().filter(is_user_repository).cloned().collect(),
            has_listener: sandbox.has_listener,
            backup_directory,
            unprotected_entries: unprotected.cloned().collect(),
            writable_paths: sandbox.write_access.allowed_paths.iter().map(|path| resolve_symlinks(path)).collect(),
            can_detect_background_processes: sandbox.level == SandboxLevel::Landlock,
            ..Self::default()
        }
    }

    pub fn record_command_start(&mut self) -> Result<()> {
        for (index, git_directory) in self.pending_backups.drain(..).enumerate() {
            let backup_directory = self.backup_directory.join(format!("repository-{index}.git"));
            self.backups.push(GitBackup::create(&git_directory, &backup_directory)?);
        }
        self.running_command_count += 1;
        let capture = || GitState::capture(&self.unprotected_entries, &self.writable_paths);
        let baseline = self.baseline.get_or_insert_with(capture);
        if self.has_listener {
            baseline.unwatch_history()
        } else {
            baseline.watch_history()
        }
        Ok(())
    }

    pub fn record_command_end(&mut self, has_no_background_processes: bool) -> Result<()> {
        self.running_command_count -= 1;
        self.has_background_processes |= self.can_detect_background_processes && !has_no_background_processes;
        if self.running_command_count > 0 || self.has_listener {
            return Ok(());
        }
        self.require_unchanged()?;
        // The user may commit between commands, even while a server that the job started is running.
        match &mut self.baseline {
            Some(baseline) if self.has_background_processes => baseline.unwatch_history(),
            baseline => *baseline = None,
        }
        Ok(())
    }

    /// The job's processes must be dead. Returns the events that report a change, if there was one.
    pub fn finish(self) -> Vec<JobEvent> {
        let mut events = if self.has_listener { self.report_changed_settings() } else { self.restore_settings() };
        for backup in self.backups {
            if !backup.has_lost_commits() {
                backup.remove();
                continue;
            }
            events.push(JobEvent::WarningRaised(format!(
                "Commits or stashes left {} while the job ran. If you did not remove them, its earlier state is kept in {}.",
                backup.git_directory.display(),
                backup.backup_directory.display()
            )));
        }
        events
    }

    fn report_changed_settings(&self) -> Vec<JobEvent> {
        let describe =
            |paths| format!("Git's settings changed while the job ran. If you did not change them, inspect {paths}.");
        self.list_changed_paths().map(describe).map(JobEvent::WarningRaised).into_iter().collect()
    }

    fn restore_settings(&self) -> Vec<JobEvent> {
        let (Err(error), Some(baseline)) = (self.require_unchanged(), &self.baseline) else { return Vec::new() };
        let (restored, failed): (Vec<_>, Vec<_>) =
            baseline.restore_settings(&self.backup_directory).into_iter().partition(|setting| setting.error.is_none());
        let listed = [failed, restored].into_iter().flat_map(|settings| settings.into_iter().take(MAX_LISTED_PATHS));
        let warnings = listed.map(describe_restored_setting).map(JobEvent::WarningRaised);
        [JobEvent::StopRequested(StopReason::Error(error))].into_iter().chain(warnings).collect()
    }

    fn list_changed_paths(&self) -> Option<String> {
        let changed_paths = self.baseline.iter().flat_map(GitState::find_differences);
        let names: Vec<_> = changed_paths.take(MAX_LISTED_PATHS).map(|path| path.display().to_string()).collect();
        (!names.is_empty()).then(|| names.join(", "))
    }

    fn require_unchanged(&self) -> Result<()> {
        let Some(paths) = self.list_changed_paths() else { return Ok(()) };
        let message =
            format!("Git's own files changed while a command ran, which this sandbox cannot prevent: {paths}");
        Err(Error::new(ErrorCode::Enforcement, message)
            .with_hint("Before you run git here, inspect those that were not restored; `undo` does not restore them."))
    }
}

fn describe_restored_setting(RestoredSetting { path, modified_copy, error }: RestoredSetting) -> String {
    let (outcome, original_copy) = match error {
        None => ("was restored".to_owned(), None),
        Some((error, original_copy)) => (format!("could not be restored: {error}"), original_copy),
    };
    let copies = [("changed file", modified_copy), ("original", original_copy)].into_iter();
    let copies: String =
        copies.filter_map(|(name, copy)| Some(format!(" The {name} is kept as {}.", copy?.display()))).collect();
    format!("{} {outcome}.{copies}", path.display())
}
