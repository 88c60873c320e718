//! The last steps of every job, run by its supervisor or by the process that finds the supervisor dead.

use std::collections::BTreeSet;
use std::path::Path;

use jiff::Timestamp;
use nix::unistd::Pid;

use super::environment::JobPaths;
use super::kept_files::keep_named_files;
use super::workflows::merge_outputs;
use crate::config::directories::Directories;
use crate::error::{Error, ErrorCode, ExitCode, Result};
use crate::fs::{remove_directory_tree, trusted_path};
use crate::job::{JobEvent, JobOutcome, JobState, Plan, StopReason, Workflow};
use crate::process::ProcessTag;
use crate::review::Review;
use crate::store::JobDirectory;
use crate::workspace::{self, ChangeReport};

/// Kills the job's processes, records its changes and removes its temporary files. Returns the job's last events.
///
/// `record_changes` runs once the tagged processes are dead. It may add events, and also returns the pids of any
/// untagged processes that it could not kill.
pub fn finalize_job(
    directories: &Directories,
    job_directory: &JobDirectory,
    plan: Result<&Plan, &Error>,
    mut state: JobState,
    workflow_result: Result<()>,
    record_changes: impl FnOnce(&mut Vec<JobEvent>) -> (Vec<Pid>, Result<Option<ChangeReport>>),
) -> Vec<JobEvent> {
    let job_id = state.get_document().summary.id;
    let tagged_survivors = ProcessTag::for_job(job_id).kill_processes();
    job_directory.release_disk_reserve();
    let mut events: Vec<_> =
        plan.err().map(|error| JobEvent::WarningRaised(error.message.clone())).into_iter().collect();
    let (untagged_survivors, report) = record_changes(&mut events);
    events.extend(describe_survivors(tagged_survivors.into_iter().chain(untagged_survivors).collect()));
    events.iter().for_each(|event| state.apply_event(event, Timestamp::now()));

    let mut outcome = state.resolve_outcome(workflow_result);
    let locked_directory = state.get_snapshot().locked_directory.as_deref();
    match report.and_then(|report| Ok((report, job_directory.complete_attempts(&state)?))) {
        Ok((report, attempt_events)) => {
            events.extend(report.map(|report| JobEvent::ChangesRecorded(Box::new(report))));
            events.extend(attempt_events);
            let is_temporary = |directory: &&Path| *directory != state.get_document().summary.workspace;
            locked_directory.filter(is_temporary).into_iter().for_each(|path| remove_checkout(directories, path));
        }
        Err(error) => {
            let directory = locked_directory.unwrap_or(&state.get_document().summary.workspace).display();
            let message = format!("The job's changes are in {directory} but could not be recorded. {error}");
            let id = state.get_document().get_short_id();
            let hint =
                format!("Once that is fixed, `kimi-companion diff {id}`, `apply` and `undo` complete the record.");
            let hint = error.hint.map_or(hint.clone(), |specific_hint| format!("{specific_hint} {hint}"));
            outcome = JobOutcome::Error(Error { code: error.code, message, hint: Some(hint) });
        }
    }
    let (paths, details) = (JobPaths { job_id, attempt_number: None }, &state.get_document().details);
    events.extend(keep_remaining_work(job_directory, paths, &details.answer));
    for attempt in &details.attempts {
        let paths = JobPaths { attempt_number: Some(attempt.number), ..paths };
        events.extend(keep_remaining_work(job_directory, paths, &attempt.answer));
    }
    paths.remove_directories();
    if let Ok(Plan { workflow: Workflow::Swarm(..), agent_name, .. }) = plan {
        let _ = std::fs::remove_file(JobPaths::get_shared_profile_path(directories, agent_name));
    }
    let review = plan.ok().and_then(|plan| merge_review(plan, &state)).map(Box::new);
    events.push(JobEvent::JobFinished { outcome: adapt_outcome(outcome, &state), review });
    events
}

/// Finalizes a job whose log says `running` and whose supervisor is dead. Returns no events if the log says otherwise.
pub fn finalize_abandoned_job(
    directories: &Directories,
    job_directory: &JobDirectory,
    state: &JobState,
) -> Vec<JobEvent> {
    let job = state.get_document();
    if !job.is_running() {
        return Vec::new();
    }
    let plan = job_directory.load_plan();
    let writable_directories = plan.iter().flat_map(|plan| &plan.grants.allow_write).chain([&job.summary.workspace]);
    writable_directories.for_each(|directory| trusted_path::exclude_from_path(directory));
    let error = Error::new(ErrorCode::Interrupted, "The job's supervisor was killed, or the machine restarted.");
    finalize_job(directories, job_directory, plan.as_ref(), state.clone(), Err(error), |events| {
        events.extend(job_directory.is_cancel_requested().then_some(JobEvent::StopRequested(StopReason::Cancelled)));
        let recover = || workspace::recover(&job_directory.get_changes_directory(), job_directory.get_last_heartbeat());
        (Vec::new(), if job.summary.kind.can_write() { recover() } else { Ok(None) })
    })
}

fn remove_checkout(directories: &Directories, checkout: &Path) {
    remove_directory_tree(checkout);
    // A job that continues one attempt has its worktree inside the directory of all attempts.
    if let Some(parent) = checkout.parent().filter(|parent| *parent != directories.get_worktrees_directory()) {
        let _ = std::fs::remove_dir(parent);
    }
}

/// Keeps the temporary files that `answer` names. Returns a warning for each, and for work that is only in git.
fn keep_remaining_work(job_directory: &JobDirectory, paths: JobPaths, answer: &str) -> Vec<JobEvent> {
    let directory = job_directory.get_attempt_directory(paths.attempt_number);
    let repository_note = workspace::find_kept_repository(&directory.get_changes_directory()).map(|path| {
        format!(
            "The job left a stash or another branch, which its patch does not contain; a stash can also hold your uncommitted \
             changes, which the patch then removes. `resume` restores them, and `git fetch` can read them from {}.",
            path.display()
        )
    });
    let file_notes =
        keep_named_files(answer, &paths.get_command_temp_directory(), &directory.get_kept_files_directory());
    let warnings = repository_note.into_iter().chain(file_notes).map(JobEvent::WarningRaised);
    warnings.map(|warning| warning.attribute_to_attempt(paths.attempt_number)).collect()
}

fn describe_survivors(pids: BTreeSet<Pid>) -> Option<JobEvent> {
    let pids: Vec<_> = pids.iter().map(Pid::to_string).collect();
    let warning = format!("These processes of the job are still alive after SIGKILL: pid {}.", pids.join(", "));
    (!pids.is_empty()).then_some(JobEvent::WarningRaised(warning))
}

fn merge_review(plan: &Plan, state: &JobState) -> Option<Review> {
    let Workflow::Review(spec) = &plan.workflow else { return None };
    Some(merge_outputs(spec, &plan.workspace.root, &state.get_snapshot().workers))
}

/// Fits an error to a job that has started: it cannot be a usage error, and a stopped job can be resumed.
fn adapt_outcome(outcome: JobOutcome, state: &JobState) -> JobOutcome {
    let JobOutcome::Error(error) = outcome else { return outcome };
    JobOutcome::Error(match error.code.to_exit_code() {
        ExitCode::Usage => Error { code: ErrorCode::System, ..error },
        ExitCode::Stopped => {
            let resume_hint =
                format!("To continue, run: kimi-companion resume {}", state.get_document().get_short_id());
            let hint = error.hint.as_ref().map_or(resume_hint.clone(), |hint| format!("{hint} {resume_hint}"));
            error.with_hint(hint)
        }
        _ => error,
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::job::test_data::{create_plan, create_state};
    use crate::store::Store;

    #[test]
    fn a_process_that_survives_sigkill_is_reported_with_the_result() {
        let temp_directory = tempfile::tempdir().unwrap();
        let directories = Directories { state: temp_directory.path().into(), ..Directories::discover().unwrap() };
        let plan = create_plan();
        let get_notes = |surviving_pids: Vec<Pid>| {
            let mut state = create_state(&plan);
            let job_directory = Store::new(&directories, |_| {}).get_job_directory(state.get_document().summary.id);
            let record_changes = |_: &mut _| (surviving_pids, Ok(None));
            let events = finalize_job(&directories, &job_directory, Ok(&plan), state.clone(), Ok(()), record_changes);
            events.iter().for_each(|event| state.apply_event(event, Timestamp::now()));
            state.into_document().details.notes
        };
        assert!(get_notes(Vec::new()).is_empty());
        let notes = get_notes(vec![Pid::from_raw(4242)]);
        assert_eq!(notes, ["These processes of the job are still alive after SIGKILL: pid 4242."]);
    }
}
