//! The detached process that reviews the changes since the last checkpoint.

use std::collections::HashSet;
use std::fs::{self, File};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Stdio};

use super::fingerprint::WorkspaceFingerprint;
use super::history::{CheckoutHistory, resolve_tree};
use super::response::format_skipped_files;
use super::state::{CompletedReview, GateDirectory, GateState, ReviewCheckpoint, ReviewerInput};
use crate::client::{Attachment, JobClient};
use crate::config::directories::get_current_executable;
use crate::error::{Context, Error, ErrorCode, Result};
use crate::git::RepositoryView;
use crate::git::objects::list_reachable_ids;
use crate::job::Job;
use crate::plan::{InvocationContext, JobRequest, NewJob, RequestKind, RequestedTarget, ReviewJob, RunOverrides};
use crate::review::{self, PrepareError, RecheckScope, ReviewMode, ReviewOptions, ReviewRequest, ReviewTarget};
use crate::sandbox;
use crate::text::print_diagnostic;

pub const REVIEWER_SUBCOMMAND: &str = "__gate";

/// Why a change was not reviewed, by what the gate does next.
enum GateReviewError {
    /// The cause can be fixed without editing the change, so the next stop reviews it again.
    Retry(Error),
    /// The change is too large or the user cancelled its review, so the checkpoint moves past it.
    Skip(Error),
}

/// The reviewer inherits `lock` as its stdin, so the lock is held continuously until the reviewer exits.
pub fn spawn_reviewer(context: &InvocationContext, state: GateState, lock: File) -> Result<()> {
    // The reviewer overwrites this result, unless it is killed.
    let pending_result = Some(Err(Error::new(ErrorCode::Interrupted, "The review was interrupted.")));
    GateDirectory::new(context).save_state(&GateState { pending_result, ..state })?;
    let mut command = Command::new(get_current_executable()?);
    command.arg(REVIEWER_SUBCOMMAND).current_dir(&context.workspace).process_group(0);
    command.stdin(lock).stdout(Stdio::null()).stderr(Stdio::null()).spawn().map(drop).with_context("start the review")
}

pub fn run_reviewer() -> Result<u8> {
    // Its jobs have their own host session, so a subcommand without an id does not select them.
    let context = InvocationContext { host_session: Some("review-gate".into()), ..InvocationContext::discover(None)? };
    // The result is cached, so the probe is over by the time that the job is planned.
    std::thread::spawn(|| sandbox::detect_best_level(true));
    let directory = GateDirectory::new(&context);
    let mut state = directory.load_state();
    state.pending_result = review_new_changes(&context, &directory.get_object_directory(), &mut state).transpose();
    directory.save_state(&state).map(|()| 0)
}

/// Reviews the changes since the checkpoint of `state`, and updates it. Returns `None` if there are none.
fn review_new_changes(
    context: &InvocationContext,
    object_directory: &Path,
    state: &mut GateState,
) -> Result<Option<CompletedReview>> {
    let input = state.reviewer_input.take().unwrap_or_default();
    let repository = RepositoryView::new(&context.workspace).with_object_directory(object_directory);
    // Most objects of a snapshot are in the repository, which may since have been pruned or replaced.
    let checkpoint_ids = state.checkpoint.as_ref().and_then(|it| list_reachable_ids(repository, &it.tree).ok());
    let is_checkpoint_intact = checkpoint_ids.is_some();
    if let Some(ids) = checkpoint_ids {
        prune_loose_objects(object_directory, &ids.into_iter().collect());
    }
    // Captured before the snapshot, so that the next stop detects an edit made in between.
    let fingerprint = WorkspaceFingerprint::capture(&context.workspace)?;
    let snapshot = match review::write_snapshot(&context.workspace, object_directory) {
        Ok((tree, omitted_files)) => {
            let new_files = omitted_files.iter().filter(|file| !state.omitted_files.contains(file));
            state.pending_notices.extend(format_skipped_files(new_files));
            state.omitted_files = omitted_files;
            Ok(tree)
        }
        Err(PrepareError::ChangeTooLarge(error)) => Err(error),
        Err(PrepareError::Other(error)) => return Err(error),
    };
    let history = CheckoutHistory::read(repository);
    let base_tree = find_base_tree(repository, &history, state, is_checkpoint_intact, &fingerprint, input.start_time)?;
    // A squash or a soft reset moves HEAD, and leaves the reviewed files as they are.
    let unchanged_tree = state.checkpoint.as_ref().filter(|old| snapshot.as_ref().is_ok_and(|tree| *tree == old.tree));
    let base_tree = unchanged_tree.map_or(base_tree, |old| old.tree.clone());
    let create_checkpoint =
        |fingerprint, tree| ReviewCheckpoint { fingerprint, tree, reflog_marker: history.get_newest_marker() };
    let tree = snapshot.inspect_err(|_| {
        // The error is reported once, and the change is reviewed after the next edit, such as one to .gitignore.
        state.checkpoint = Some(create_checkpoint(fingerprint.clone(), base_tree.clone()));
    })?;

    let result =
        (base_tree != tree).then(|| review_trees(context, &base_tree, &tree, object_directory, input)).transpose();
    state.checkpoint = Some(match result {
        Err(GateReviewError::Retry(_)) => create_checkpoint(fingerprint.into_stale(), base_tree),
        Ok(_) | Err(GateReviewError::Skip(_)) => create_checkpoint(fingerprint, tree),
    });
    result.map_err(|(GateReviewError::Retry(error) | GateReviewError::Skip(error))| error)
}

/// Returns the tree that the checkout would have without the work done in it since its checkpoint, or else since
/// `start_time`. Adds to `state` a notice for any work that the working tree no longer has.
fn find_base_tree(
    repository: RepositoryView,
    history: &CheckoutHistory,
    state: &mut GateState,
    is_checkpoint_intact: bool,
    fingerprint: &WorkspaceFingerprint,
    start_time: Option<u64>,
) -> Result<String> {
    let checkpoint = state.checkpoint.as_ref().filter(|_| is_checkpoint_intact);
    let (entry_count, head, tree) = match checkpoint {
        Some(ReviewCheckpoint { fingerprint: previous, tree, reflog_marker }) => {
            match history.count_reviewed_entries(reflog_marker.as_ref(), previous.head.as_deref()) {
                Some(entry_count) => (entry_count, previous.head.clone(), tree.clone()),
                None if is_same_history(previous, fingerprint, repository.root) => return Ok(tree.clone()),
                None => {
                    let notice = "HEAD moved to other history and has no reflog, so new commits were not reviewed.";
                    state.pending_notices.push(notice.into());
                    return resolve_tree(repository, fingerprint.head.as_deref());
                }
            }
        }
        None => {
            let start_time = start_time.filter(|_| state.checkpoint.is_none()).unwrap_or(u64::MAX);
            let (entry_count, head) = history.find_start(start_time, fingerprint.head.clone());
            let tree = resolve_tree(repository, head.as_deref())?;
            (entry_count, head, tree)
        }
    };
    for branch in history.list_abandoned_branches(entry_count)? {
        state.pending_notices.push(format!(
            "The new commits on {branch} were not reviewed, as it is not checked out. \
             Run `kimi-companion review --range HEAD..{}`.",
            shlex::try_quote(&branch).unwrap_or_default()
        ));
    }
    history.add_received_changes(tree, head.as_deref(), entry_count)
}

/// Returns false after a switch to a diverged commit on another branch, whose differences are not new work.
fn is_same_history(previous: &WorkspaceFingerprint, current: &WorkspaceFingerprint, workspace: &Path) -> bool {
    let (Some(old_head), Some(new_head)) = (&previous.head, &current.head) else { return previous.head.is_none() };
    old_head == new_head
        || (current.branch.is_some() && current.branch == previous.branch)
        || RepositoryView::new(workspace).is_ancestor(old_head, new_head)
}

fn review_trees(
    context: &InvocationContext,
    base_tree: &str,
    tree: &str,
    object_directory: &Path,
    ReviewerInput { task, model, .. }: ReviewerInput,
) -> Result<CompletedReview, GateReviewError> {
    let target = ReviewTarget::Snapshots {
        from: base_tree.into(),
        to: tree.into(),
        object_directory: object_directory.into(),
        task,
    };
    let job =
        run_review_job(context, target.clone(), model).map_err(|error| classify_start_error(context, target, error))?;
    let (job_id, phase) = (job.get_short_id(), job.summary.phase);
    match (job.details.review, phase.get_error()) {
        (Some(review), _) if phase.is_completed() => Ok(CompletedReview { job_id, tree: tree.into(), review }),
        (_, Some(error)) => Err(GateReviewError::Retry(error.clone())),
        _ => Err(GateReviewError::Skip(Error::usage(format!("Job {job_id} was cancelled.")))),
    }
}

/// Skips `target` only if it exceeds a limit with any model. Every other cause of `error` is in the user's setup.
fn classify_start_error(context: &InvocationContext, target: ReviewTarget, error: Error) -> GateReviewError {
    match review::prepare(&context.workspace, &context.cwd, &ReviewRequest::new(target)) {
        Err(PrepareError::ChangeTooLarge(limit_error)) => GateReviewError::Skip(limit_error),
        Ok(_) | Err(PrepareError::Other(_)) => GateReviewError::Retry(error),
    }
}

/// Submits a review of `target` and waits until the job finishes.
fn run_review_job(context: &InvocationContext, target: ReviewTarget, model: Option<String>) -> Result<Job> {
    let target = RequestedTarget::Local(target);
    let options = ReviewOptions { recheck: RecheckScope::LocatedFindings, ..ReviewOptions::default() };
    let new_job = NewJob::Review(ReviewJob {
        mode: ReviewMode::Review,
        target,
        paths: Vec::new(),
        max_concurrency: None,
        options,
    });
    let overrides =
        RunOverrides { models: Vec::from_iter(model), thinking_effort: Some("off".into()), ..RunOverrides::default() };
    let request = JobRequest::new(RequestKind::New(new_job), String::new(), overrides);
    JobClient::open(context.clone(), print_diagnostic)?.submit_job(&request, Attachment::Detached)?.wait_for_job()
}

/// Removes the loose objects that are not in `retained_ids`, so that `object_directory` has at most two snapshots.
fn prune_loose_objects(object_directory: &Path, retained_ids: &HashSet<String>) {
    let list_entries = |directory: &Path| fs::read_dir(directory).into_iter().flatten().flatten();
    for prefix_directory in list_entries(object_directory).filter(|entry| entry.file_name().len() == 2) {
        for object in list_entries(&prefix_directory.path()) {
            let id = format!("{}{}", prefix_directory.file_name().display(), object.file_name().display());
            if !retained_ids.contains(&id) {
                let _ = fs::remove_file(object.path());
            }
        }
    }
}
