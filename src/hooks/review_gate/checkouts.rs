//! The checkouts of a project, each of which has its own gate state.

use std::path::Path;
use std::time::Instant;

use super::fingerprint::WorkspaceFingerprint;
use super::history::{CheckoutHistory, resolve_tree};
use super::state::{GateDirectory, ReviewCheckpoint};
use crate::error::Result;
use crate::fs::trusted_path;
use crate::git::RepositoryView;
use crate::git::worktrees::list_other_worktrees;
use crate::plan::InvocationContext;

pub fn create_checkout_context(context: &InvocationContext, root: &Path) -> InvocationContext {
    trusted_path::exclude_from_path(root);
    InvocationContext { workspace: root.into(), cwd: root.into(), ..context.clone() }
}

fn list_worktree_contexts(context: &InvocationContext) -> Vec<InvocationContext> {
    let roots = list_other_worktrees(&context.workspace);
    roots.iter().chain([&context.workspace]).map(|root| create_checkout_context(context, root)).collect()
}

/// Deletes the gate's state and snapshots for each worktree of the repository, and for their submodules.
pub fn reset_state(context: &InvocationContext) {
    for context in list_worktree_contexts(context) {
        let directory = GateDirectory::new(&context);
        let checkpoint = directory.load_state().checkpoint;
        directory.remove_state();
        for root in checkpoint.iter().flat_map(|checkpoint| checkpoint.fingerprint.list_submodules(&context.workspace))
        {
            reset_state(&create_checkout_context(&context, &root));
        }
    }
}

/// Records HEAD of each worktree that has no checkpoint, so that its first review includes the commits after it.
pub fn record_baselines(context: &InvocationContext) -> Result<()> {
    for context in list_worktree_contexts(context).iter().filter(|context| context.is_git_repository) {
        let directory = GateDirectory::new(context);
        let Some(_lock) = directory.acquire_lock(Instant::now())? else { continue };
        let mut state = directory.load_state();
        if state.checkpoint.is_none() {
            let repository = RepositoryView::new(&context.workspace);
            let fingerprint = WorkspaceFingerprint::capture(&context.workspace)?.into_stale();
            let tree = resolve_tree(repository, fingerprint.head.as_deref())?;
            let reflog_marker = CheckoutHistory::read(repository).get_newest_marker();
            state.checkpoint = Some(ReviewCheckpoint { fingerprint, tree, reflog_marker });
            directory.save_state(&state)?;
        }
    }
    Ok(())
}
