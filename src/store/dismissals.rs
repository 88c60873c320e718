//! The findings that the user has dismissed, in one file for a repository and its worktrees. Pruning leaves them alone.

use std::path::{Path, PathBuf};

use crate::config::directories::Directories;
use crate::error::{Context, Result};
use crate::fs::{compute_digest, create_private_directory, lock_file, read_file_if_exists, write_atomically};
use crate::git::worktrees::find_main_checkout;
use crate::review::Dismissal;

pub struct DismissalFile {
    path: PathBuf,
}

impl DismissalFile {
    pub fn new(directories: &Directories, workspace: &Path) -> Self {
        let root = find_main_checkout(workspace).unwrap_or_else(|| workspace.to_owned());
        let name = compute_digest(root.as_os_str().as_encoded_bytes()) + ".json";
        Self { path: directories.get_store_directory().join("dismissals").join(name) }
    }

    /// Newest first.
    pub fn load_dismissals(&self) -> Result<Vec<Dismissal>> {
        let Some(bytes) = read_file_if_exists(&self.path)? else { return Ok(Vec::new()) };
        serde_json::from_slice(&bytes)
            .with_context(format_args!("read {}", self.path.display()))
            .map_err(|error| error.with_hint("Repair that file, or delete it to remove this repository's dismissals."))
    }

    /// Saves the list as `update` leaves it, unless that fails. Concurrent calls are serialized.
    pub fn update_dismissals<T>(&self, update: impl FnOnce(&mut Vec<Dismissal>) -> Result<T>) -> Result<T> {
        create_private_directory(self.path.parent().expect("the file is in the store"))?;
        let _lock = lock_file(&self.path.with_extension("lock"))?;
        let mut dismissals = self.load_dismissals()?;
        let result = update(&mut dismissals)?;
        write_atomically(&self.path, &serde_json::to_vec_pretty(&dismissals).with_context("write JSON")?)?;
        Ok(result)
    }
}
