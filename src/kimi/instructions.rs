//! The instruction files that Kimi sends to the model without any tool call.

use std::path::{Path, PathBuf};

use crate::config::directories::Directories;
use crate::error::{Error, Result};
use crate::fs::MountTable;

/// Lists the user's own files that exist.
pub fn list_personal_files(directories: &Directories) -> Vec<PathBuf> {
    let shared_files = ["AGENTS.md", "agents.md"].map(|name| directories.home.join(".agents").join(name));
    [directories.kimi_home.join("AGENTS.md")].into_iter().chain(shared_files).filter(|file| file.exists()).collect()
}

pub const FALLBACK_NAME: &str = "CLAUDE.md";
const PROJECT_NAMES: [&str; 3] = [".kimi-code/AGENTS.md", "AGENTS.md", "agents.md"];

fn list_directories<'a>(root: &Path, cwd: &'a Path) -> impl Iterator<Item = &'a Path> {
    Vec::from_iter(cwd.ancestors().take_while(|directory| directory.starts_with(root))).into_iter().rev()
}

fn list_existing_files(mounts: &MountTable, directory: &Path, names: &[&str]) -> Vec<PathBuf> {
    names.iter().map(|name| directory.join(name)).filter(|file| mounts.resolve_to_host_path(file).exists()).collect()
}

/// Lists the files that exist from `root` down to `cwd`, in the order in which Kimi reads them.
pub fn list_project_files(mounts: &MountTable, root: &Path, cwd: &Path) -> Vec<PathBuf> {
    list_directories(root, cwd).flat_map(|directory| list_existing_files(mounts, directory, &PROJECT_NAMES)).collect()
}

/// Lists Claude Code's files in those directories that have none of Kimi's. Kimi ignores them, so a job sends them.
pub fn list_fallback_files(mounts: &MountTable, root: &Path, cwd: &Path) -> Vec<PathBuf> {
    list_directories(root, cwd)
        .filter(|directory| list_existing_files(mounts, directory, &PROJECT_NAMES).is_empty())
        .flat_map(|directory| list_existing_files(mounts, directory, &[FALLBACK_NAME, ".claude/CLAUDE.md"]))
        .collect()
}

/// Fails if a project file is a symlink to a file that the job may not read, or to one of git's own.
///
/// `root` and `cwd` are paths in the sandbox, and `allows_reading` gets one of the host.
pub fn require_readable(
    mounts: &MountTable,
    root: &Path,
    cwd: &Path,
    allows_reading: impl Fn(&Path) -> bool,
) -> Result<()> {
    for file in list_project_files(mounts, root, cwd).into_iter().chain(list_fallback_files(mounts, root, cwd)) {
        let target = mounts.resolve_symlinks(&file);
        if target != file && (!allows_reading(&mounts.to_host_path(&target)) || target.starts_with(root.join(".git"))) {
            let message =
                format!("{} is a link to {}, which Kimi would send to the model.", file.display(), target.display());
            return Err(Error::usage(message)
                .with_hint("Remove the link, or if the file is yours, allow it with --allow-read."));
        }
    }
    Ok(())
}
