//! The job store, and what jobs have left behind.

use std::path::{Path, PathBuf};

use super::diagnostic::Diagnostic;
use crate::client::{JobClient, SupervisorPool};
use crate::config::directories::Directories;
use crate::error::Result;
use crate::job::{JobPhase, JobSummary, shorten_id};
use crate::store::{self, JobFilter};
use crate::text::format_count;

pub fn check_state(
    directories: &Directories,
    open_client: impl FnOnce() -> Result<JobClient>,
) -> [(&'static str, Diagnostic); 3] {
    // Listed before the jobs, so that the worktree of a job that starts meanwhile is not reported as stale.
    let worktrees = list_entries(&directories.get_worktrees_directory());
    let run_checks = || -> Result<[Diagnostic; 3]> {
        store::require_writable_state(directories)?;
        let client = open_client()?;
        let jobs = client.store.list_jobs(JobFilter::default())?;
        let running_jobs: Vec<_> = jobs.iter().filter(|job| job.phase == JobPhase::Running).collect();
        Ok([
            check_store(directories, jobs.len()),
            check_jobs(&client, running_jobs.len()),
            check_worktrees(&client, &running_jobs, worktrees),
        ])
    };
    let skip_check = || Diagnostic::not_checked("The store cannot be used.");
    let [store, jobs, worktrees] =
        run_checks().unwrap_or_else(|error| [Diagnostic::from(&error), skip_check(), skip_check()]);
    [("store", store), ("jobs", jobs), ("worktrees", worktrees)]
}

pub fn check_standby(directories: &Directories) -> Diagnostic {
    let entries: Vec<_> = SupervisorPool::new(directories).list_entries().iter().map(ToString::to_string).collect();
    Diagnostic::ok(if entries.is_empty() { "no Kimi is waiting".into() } else { entries.join("; ") })
}

fn list_entries(directory: &Path) -> Vec<PathBuf> {
    std::fs::read_dir(directory).into_iter().flatten().flatten().map(|entry| entry.path()).collect()
}

fn check_store(directories: &Directories, job_count: usize) -> Diagnostic {
    let store_directory = directories.get_store_directory();
    let is_corrupt_copy = |path: &PathBuf| {
        path.extension().is_some_and(|extension| extension.as_encoded_bytes().starts_with(b"corrupt-"))
    };
    match list_entries(&store_directory).into_iter().find(is_corrupt_copy) {
        Some(path) => Diagnostic::warning(
            format!("A corrupt database was renamed to {}.", path.display()),
            "The store was rebuilt from the job directories, so you can remove that file.",
        ),
        None => Diagnostic::ok(format!("{} in {}", format_count(job_count, "job"), store_directory.display())),
    }
}

fn check_jobs(client: &JobClient, running_count: usize) -> Diagnostic {
    let recovered_ids: Vec<_> = client.recovered_ids.iter().copied().map(shorten_id).collect();
    match recovered_ids.as_slice() {
        [] => Diagnostic::ok(format!("{running_count} running, none stale")),
        ids => Diagnostic::warning(
            format!("These had lost their supervisor, and are now stopped: {}", ids.join(" ")),
            "`kimi-companion resume ID` continues one.",
        ),
    }
}

fn check_worktrees(client: &JobClient, running_jobs: &[&JobSummary], mut worktrees: Vec<PathBuf>) -> Diagnostic {
    let states = running_jobs.iter().filter_map(|job| client.store.load_state(job.id).ok());
    let used_directories: Vec<_> = states.filter_map(|state| state.get_snapshot().locked_directory.clone()).collect();
    worktrees.retain(|worktree| worktree.is_dir() && !used_directories.contains(worktree));
    match worktrees.first() {
        None => Diagnostic::ok("none left behind"),
        Some(first) => Diagnostic::warning(
            format!("{} left behind, such as {}", format_count(worktrees.len(), "worktree"), first.display()),
            "Copy out any work that you want, then remove the directory.",
        ),
    }
}
