//! A copy of a `.git` directory that the sandbox cannot protect, from which lost commits and stashes can be fetched.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use super::content_store::MIB;
use super::file_stat::{ignore_missing, list_directory};
use super::repository::create_offline_command;
use crate::error::{Context, Result};
use crate::fs::remove_directory_tree;

/// Applies to the files that cannot be hard-linked. The smallest are copied first, as they contain the unpushed work.
const MAX_COPIED_BYTES: u64 = 256 * MIB;

pub struct GitBackup {
    pub git_directory: PathBuf,
    pub backup_directory: PathBuf,
}

impl GitBackup {
    pub fn create(git_directory: &Path, backup_directory: &Path) -> Result<Self> {
        let action = format_args!("copy {} to {}", git_directory.display(), backup_directory.display());
        copy_git_directory(git_directory, backup_directory).with_context(action)?;
        Ok(Self { git_directory: git_directory.into(), backup_directory: backup_directory.into() })
    }

    /// Returns whether a commit that a ref or a stash had is no longer reachable from any ref or reflog.
    pub fn has_lost_commits(&self) -> bool {
        let create_command = |git_directory| create_offline_command(&self.backup_directory, git_directory, "rev-list");
        let list_tips =
            |options: &[&str]| create_command(&self.backup_directory).args(options).read_bytes().unwrap_or_default();
        let tips = [list_tips(&["--no-walk", "--all"]), list_tips(&["--walk-reflogs", "refs/stash", "--"])].concat();
        let options = ["--max-count=1", "--stdin", "--not", "--all", "--reflog"];
        !tips.is_empty()
            && !create_command(&self.git_directory)
                .args(options)
                .with_stdin(tips)
                .read_bytes()
                .is_ok_and(|lost| lost.is_empty())
    }

    pub fn remove(self) {
        remove_directory_tree(&self.backup_directory);
    }
}

/// Objects are hard-linked, because git never modifies one. A file that git removes meanwhile is skipped.
fn copy_git_directory(source: &Path, destination: &Path) -> io::Result<()> {
    let (mut pending, mut files_to_copy) = (vec![PathBuf::new()], Vec::new());
    while let Some(directory) = pending.pop() {
        fs::create_dir_all(destination.join(&directory))?;
        let has_objects = directory.iter().any(|name| name == "objects");
        for entry in ignore_missing(list_directory(&source.join(&directory)))?.into_iter().flatten() {
            let path = directory.join(entry.name);
            if entry.is_directory {
                pending.push(path);
            } else if !(has_objects && fs::hard_link(source.join(&path), destination.join(&path)).is_ok()) {
                let metadata = source.join(&path).symlink_metadata().ok().filter(fs::Metadata::is_file);
                files_to_copy.extend(metadata.map(|metadata| (metadata.len(), path)));
            }
        }
    }
    files_to_copy.sort();
    let mut copied_bytes = 0;
    for (size, path) in files_to_copy {
        copied_bytes += size;
        if copied_bytes > MAX_COPIED_BYTES {
            break;
        }
        ignore_missing(fs::copy(source.join(&path), destination.join(&path)))?;
    }
    Ok(())
}
