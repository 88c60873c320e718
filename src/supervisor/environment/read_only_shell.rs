//! The command sandbox of a read-only job. The code that it runs may be hostile, and masking does not stop a program
//! that encodes what it prints, so files with credentials cannot be read at all.

use std::collections::BTreeSet;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::job_paths::JobPaths;
use crate::error::{Context, Error, ErrorCode, Result};
use crate::fs::{create_private_directory, read_regular_file, resolve_symlinks, write_atomically_unsynced};
use crate::git::{GitCommand, GitDirectories};
use crate::job::LaunchSpec;
use crate::sandbox::{InnerSandbox, SandboxLevel};
use crate::secrets::{CredentialFiles, list_files_with_credentials, remove_credentials};
use crate::workspace::BorrowedPaths;

impl JobPaths {
    /// Searches the workspace. `withheld_paths` are hidden too.
    pub fn create_read_only_sandbox(self, launch: &LaunchSpec, withheld_paths: &[PathBuf]) -> Result<InnerSandbox> {
        let no_shell = || Error::new(ErrorCode::Enforcement, "A command ran in a job without a shell.");
        let mut sandbox = self.create_inner_sandbox(launch, &[], &BorrowedPaths::default())?.ok_or_else(no_shell)?;
        let workspace = &launch.workspace;
        let roots = [workspace.root.as_path()]
            .into_iter()
            .chain(workspace.get_temporary_checkout())
            .chain(launch.grants.allow_read.iter().map(PathBuf::as_path));
        let CredentialFiles { mut secret_files, git_configs } = list_files_with_credentials(roots);
        secret_files.extend(withheld_paths.iter().map(|path| resolve_symlinks(path)));

        if launch.sandbox_level == SandboxLevel::Namespaces {
            let directory = self.get_temp_directory().join("replacements");
            create_private_directory(&directory)?;
            for (index, path) in git_configs.into_iter().enumerate() {
                let content = read_regular_file(&path).unwrap_or_default();
                let copy_path = directory.join(format!("config-{index}"));
                write_atomically_unsynced(
                    &copy_path,
                    remove_credentials(&String::from_utf8_lossy(&content)).as_bytes(),
                )?;
                sandbox.replaced_files.push((path, copy_path));
            }
            // Without it, only `git diff` fails.
            sandbox.replaced_files.extend(copy_index(&workspace.root, &secret_files, &directory).ok().flatten());
        } else {
            sandbox.hidden_paths.extend(git_configs);
        }
        sandbox.hidden_paths.extend(secret_files);
        sandbox.passed_variables.extend(std::env::var_os("SHELL").map(|shell| ("SHELL".into(), shell)));
        Ok(sandbox)
    }
}

/// Git fails on a tracked file that a mount hides. Returns the index and a copy in which git skips those files, if
/// there are any.
fn copy_index(root: &Path, hidden_paths: &BTreeSet<PathBuf>, directory: &Path) -> Result<Option<(PathBuf, PathBuf)>> {
    let names: Vec<_> = hidden_paths.iter().filter_map(|path| path.strip_prefix(root).ok()).collect();
    if names.is_empty() {
        return Ok(None);
    }
    let tracked_names = GitCommand::new(root, "ls-files").arg("-z").read_bytes()?;
    let is_hidden =
        |entry: &&[u8]| names.iter().any(|name| entry.strip_suffix(b"\0") == Some(name.as_os_str().as_bytes()));
    let skipped_names: Vec<_> = tracked_names.split_inclusive(|&byte| byte == 0).filter(is_hidden).collect();
    if skipped_names.is_empty() {
        return Ok(None);
    }
    let (index_path, copy_path) =
        (GitDirectories::from_git_entry(&root.join(".git")).get_index_path(), directory.join("index"));
    std::fs::copy(&index_path, &copy_path).with_context("copy git's index")?;
    let command = GitCommand::new(root, "update-index").env("GIT_INDEX_FILE", &copy_path);
    command
        .args(["--no-split-index", "--skip-worktree", "-z", "--stdin"])
        .with_stdin(skipped_names.concat())
        .read_bytes()?;
    Ok(Some((resolve_symlinks(&index_path), copy_path)))
}
