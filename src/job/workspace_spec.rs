//! Where a job runs, and whether it may write there. It is stored as a part of the plan.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct WorkspaceSpec {
    /// The user's git root, or the starting directory outside git.
    pub root: PathBuf,
    /// Kimi's working directory, relative to the root.
    pub subdirectory: PathBuf,
    pub checkout: Checkout,
}

/// The files that a job sees, and whether it may write them.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Checkout {
    ReadOnly,
    InPlace,
    /// A writable copy of the workspace in this directory.
    Worktree(PathBuf),
    /// Like `Worktree`, but the job sees the copy at the path of the workspace.
    MountedWorktree(PathBuf),
    /// A read-only export of the reviewed revision in this directory.
    ExportedRevision(PathBuf),
}

impl WorkspaceSpec {
    pub fn is_writable(&self) -> bool {
        self.checkout == Checkout::InPlace || self.get_worktree().is_some()
    }

    pub fn get_worktree(&self) -> Option<&Path> {
        self.get_temporary_checkout().filter(|_| !matches!(self.checkout, Checkout::ExportedRevision(_)))
    }

    /// The directory that is created for the job and removed after it, if any.
    pub fn get_temporary_checkout(&self) -> Option<&Path> {
        match &self.checkout {
            Checkout::Worktree(directory)
            | Checkout::MountedWorktree(directory)
            | Checkout::ExportedRevision(directory) => Some(directory),
            Checkout::ReadOnly | Checkout::InPlace => None,
        }
    }

    /// The host's directory with the files that the job sees.
    pub fn get_checkout_root(&self) -> &Path {
        self.get_temporary_checkout().unwrap_or(&self.root)
    }

    pub fn get_working_directory(&self) -> PathBuf {
        self.get_checkout_root().components().chain(self.subdirectory.components()).collect()
    }

    /// The path at which the job sees [`Self::get_checkout_root`].
    pub fn get_visible_root(&self) -> &Path {
        if matches!(self.checkout, Checkout::MountedWorktree(_)) { &self.root } else { self.get_checkout_root() }
    }

    /// The path at which the job sees [`Self::get_working_directory`].
    pub fn get_visible_working_directory(&self) -> PathBuf {
        self.get_visible_root().components().chain(self.subdirectory.components()).collect()
    }

    /// Moves those of `paths` that are in the user's checkout to the one that the job sees.
    pub fn relocate_paths(&self, paths: impl IntoIterator<Item = PathBuf>) -> Vec<PathBuf> {
        let relocate_path = |path: PathBuf| match path.strip_prefix(&self.root) {
            Ok(relative) => self.get_visible_root().components().chain(relative.components()).collect(),
            Err(_) => path,
        };
        paths.into_iter().map(relocate_path).collect()
    }

    /// The directory that no other job may use while this one runs.
    pub fn get_locked_directory(&self) -> Option<&Path> {
        (self.checkout != Checkout::ReadOnly).then(|| self.get_checkout_root())
    }
}
