//! The hook process: decides whether the host may stop.

use std::path::{Path, PathBuf};
use std::time::{Instant, UNIX_EPOCH};

use super::checkouts::create_checkout_context;
use super::conversation::HostConversation;
use super::deadline::run_with_deadline;
use super::response::StopHookResponse;
use super::reviewer::spawn_reviewer;
use super::state::{GateDirectory, GateState, ReviewerInput};
use crate::client::JobClient;
use crate::config::Config;
use crate::config::directories::read_env_var;
use crate::error::Result;
use crate::git::worktrees::list_other_worktrees;
use crate::plan::InvocationContext;
use crate::{process, text};

const MAX_REPORTED_CHECKOUTS: usize = 256;
const STILL_RUNNING_NOTICE: &str =
    "The change was not reviewed in time. The review continues, and reports at the next stop.";

/// Reads the host's payload from stdin, unless `cwd_override` replaces the directory in it.
pub fn handle_stop_hook(cwd_override: Option<PathBuf>) -> StopHookResponse {
    let (start_time, mut response) = (Instant::now(), StopHookResponse::default());
    if read_env_var(process::JOB_VARIABLE).is_some() {
        return response;
    }
    let conversation = if cwd_override.is_none() { HostConversation::read_from_stdin() } else { Default::default() };
    let result =
        InvocationContext::discover(cwd_override.as_deref().or(conversation.cwd.as_deref())).and_then(|context| {
            let config = Config::load(&context.directories, &context.workspace)?;
            let deadline = start_time + config.get_review_gate_timeout();
            let is_enabled = config.review_gate && context.is_git_repository;
            let stop = HostStop { context: &context, config: &config, conversation: &conversation, deadline };
            if is_enabled { stop.check_project(&mut response) } else { Ok(()) }
        });
    if let Err(error) = result {
        response.add_error(&error);
    }
    response
}

struct HostStop<'a> {
    /// That of the host's working directory.
    context: &'a InvocationContext,
    config: &'a Config,
    conversation: &'a HostConversation,
    deadline: Instant,
}

impl HostStop<'_> {
    /// Checks the host's own checkout, and meanwhile the other worktrees that its agent may have changed.
    fn check_project(&self, response: &mut StopHookResponse) -> Result<()> {
        let InvocationContext { workspace, directories, .. } = self.context;
        let worktrees = list_other_worktrees(workspace);
        let is_pending = |context: &InvocationContext| {
            let state = GateDirectory::new(context).load_state();
            let submodules = state.checkpoint.iter().flat_map(|it| it.fingerprint.list_submodules(&context.workspace));
            let has_submodules = submodules.count() > 0;
            (has_submodules
                || state.pending_result.is_some()
                || state.consecutive_blocks > 0
                || may_have_changed(&context.workspace, &state, self.deadline))
                && Config::load(directories, &context.workspace).is_ok_and(|config| config.review_gate)
        };
        // A worktree that the conversation never names is someone else's, and so are its findings.
        let (used, unused): (Vec<_>, Vec<_>) =
            (worktrees.iter().map(|root| create_checkout_context(self.context, root)))
                .filter(is_pending)
                .partition(|context| self.conversation.may_have_used(&context.workspace, workspace));
        let mut nested_roots = Vec::new();
        self.check_concurrently(&used, response, |response| nested_roots = self.check_checkout(self.context, response));

        nested_roots.retain(|root| !worktrees.contains(root));
        let unused =
            unused.into_iter().map(|context| (context.workspace, "this conversation never names that worktree"));
        // Running git there would run the filters that its config names, outside the agent's sandbox.
        let nested = nested_roots.into_iter().map(|root| (root, "it is a separate repository"));
        self.report_unreviewed(unused.chain(nested).collect(), response)
    }

    /// Checks each of `contexts` on its own thread, and runs `operation` on this one.
    fn check_concurrently(
        &self,
        contexts: &[InvocationContext],
        response: &mut StopHookResponse,
        operation: impl FnOnce(&mut StopHookResponse),
    ) {
        let check = |context: &InvocationContext| {
            let mut response = StopHookResponse::default();
            self.check_checkout(context, &mut response);
            response
        };
        std::thread::scope(|scope| {
            let threads: Vec<_> =
                contexts.iter().map(|context| (context, scope.spawn(move || check(context)))).collect();
            operation(response);
            for (context, thread) in threads {
                let other_response = thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
                response.add_response(other_response, &context.workspace);
            }
        });
    }

    /// Checks the checkout of `context` and its submodules. Returns the roots of the other repositories in it.
    fn check_checkout(&self, context: &InvocationContext, response: &mut StopHookResponse) -> Vec<PathBuf> {
        let state = self.review_checkout(context, response).inspect_err(|error| response.add_error(error));
        let Some(checkpoint) = state.ok().and_then(|state| state.checkpoint) else { return Vec::new() };
        let submodules = checkpoint.fingerprint.list_submodules(&context.workspace);
        let contexts: Vec<_> = submodules.iter().map(|root| create_checkout_context(context, root)).collect();
        self.check_concurrently(&contexts, response, |_| {});
        let nested_paths = checkpoint.fingerprint.nested_repositories;
        nested_paths.iter().map(|path| context.workspace.join(path.trim_end_matches('/'))).collect()
    }

    /// Returns the last state that it read.
    fn review_checkout(&self, context: &InvocationContext, response: &mut StopHookResponse) -> Result<GateState> {
        let (directory, deadline) = (GateDirectory::new(context), self.deadline);
        let mut has_spawned_reviewer = false;
        // The first iteration reports a pending result and spawns a reviewer; the second reports that reviewer's result.
        loop {
            let Some(lock) = directory.acquire_lock(deadline)? else {
                response.add_notice(STILL_RUNNING_NOTICE);
                return Ok(directory.load_state());
            };
            let mut state = directory.load_state();
            let has_result =
                has_spawned_reviewer || state.pending_result.is_some() || !state.pending_notices.is_empty();
            if !has_result && !may_have_changed(&context.workspace, &state, deadline) {
                if std::mem::take(&mut state.consecutive_blocks) > 0 {
                    directory.save_state(&state)?;
                }
                return Ok(state);
            }
            JobClient::open(context.clone(), text::print_diagnostic)?.store.require_unlocked(&context.workspace)?;
            response.add_pending_result(&mut state, context);
            if response.is_blocking()
                || has_spawned_reviewer
                || (has_result && !may_have_changed(&context.workspace, &state, deadline))
            {
                state.consecutive_blocks = if response.is_blocking() { state.consecutive_blocks + 1 } else { 0 };
                return directory.save_state(&state).map(|()| state);
            }
            spawn_reviewer(context, GateState { reviewer_input: Some(self.create_input(context)), ..state }, lock)?;
            has_spawned_reviewer = true;
        }
    }

    fn create_input(&self, context: &InvocationContext) -> ReviewerInput {
        // The gate was turned on no later than the config's last edit.
        let read_config_time = || self.context.directories.get_config_path().metadata().ok()?.modified().ok();
        let start_time = self.conversation.get_start_time().or_else(read_config_time);
        // A reflog has whole seconds. Within the second of the start, only another checkout is likely to be new work.
        let margin = u64::from(context.workspace == self.context.workspace);
        ReviewerInput {
            task: self.conversation.extract_task(),
            model: self.config.review_gate_model.clone().or(self.config.model.clone()),
            start_time: start_time.and_then(|time| Some(time.duration_since(UNIX_EPOCH).ok()?.as_secs() + margin)),
        }
    }

    /// Names each of `checkouts` with its reason, once in a host session.
    fn report_unreviewed(&self, checkouts: Vec<(PathBuf, &str)>, response: &mut StopHookResponse) -> Result<()> {
        if checkouts.is_empty() {
            return Ok(());
        }
        let directory = GateDirectory::new(self.context);
        let Some(_lock) = directory.acquire_lock(self.deadline)? else { return Ok(()) };
        let mut state = directory.load_state();
        let known_count = state.reported_checkouts.len();
        for (root, reason) in checkouts {
            let key = (self.conversation.session_id.clone(), root.display().to_string());
            if !state.reported_checkouts.contains(&key) {
                response.add_notice(&format!("Work in {} is not reviewed, as {reason}.", key.1));
                state.reported_checkouts.insert(0, key);
            }
        }
        if state.reported_checkouts.len() == known_count {
            return Ok(());
        }
        state.reported_checkouts.truncate(MAX_REPORTED_CHECKOUTS);
        directory.save_state(&state)
    }
}

/// Also returns true if the fingerprint check does not finish by `deadline`; the reviewer then compares the trees.
fn may_have_changed(workspace: &Path, state: &GateState, deadline: Instant) -> bool {
    let Some(checkpoint) = &state.checkpoint else { return true };
    let (fingerprint, workspace) = (checkpoint.fingerprint.clone(), workspace.to_owned());
    run_with_deadline(deadline, move || fingerprint.is_current(&workspace)) != Some(true)
}
