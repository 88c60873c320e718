//! The PATH for programs that run outside the command sandbox.
//!
//! An activated virtual environment or `npm run` adds a workspace directory to PATH, where a job could write a `git`.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::process::Command;

use parking_lot::RwLock;

use super::paths::resolve_symlinks;

static EXCLUDED_DIRECTORIES: RwLock<Vec<PathBuf>> = RwLock::new(Vec::new());

/// Excludes `directory` and its subdirectories from the trusted PATH for the rest of this process.
pub fn exclude_from_path(directory: &Path) {
    // Users install programs under their home, and a job that can write all of it can run code without PATH.
    let contains_home = std::env::home_dir().is_some_and(|home| resolve_symlinks(&home).starts_with(directory));
    let mut excluded = EXCLUDED_DIRECTORIES.write();
    if !contains_home && !excluded.iter().any(|existing| existing == directory) {
        excluded.push(directory.to_owned());
    }
}

/// The symlinks in `path` must be resolved.
pub fn is_excluded(path: &Path) -> bool {
    EXCLUDED_DIRECTORIES.read().iter().any(|directory| path.starts_with(directory))
}

/// Returns the unfiltered entries of PATH.
pub fn get_user_path() -> Vec<PathBuf> {
    std::env::split_paths(&std::env::var_os("PATH").unwrap_or("/usr/bin:/bin".into())).collect()
}

/// Returns the entries of PATH that are absolute, exist and are not excluded. A job could create a missing one in its
/// own `/tmp`. Symlinks are resolved now, because a job could later retarget one that is in an excluded directory.
fn get_trusted_path() -> Vec<PathBuf> {
    let entries = get_user_path().into_iter().filter(|entry| entry.is_absolute() && entry.exists());
    entries.map(|entry| resolve_symlinks(&entry)).filter(|entry| !is_excluded(entry)).collect()
}

/// Joins `entries` into a PATH value. Entries that contain a colon cannot be represented and are omitted.
pub fn join_path_entries(entries: impl IntoIterator<Item = PathBuf>) -> OsString {
    let valid_entries = entries.into_iter().filter(|entry| !entry.as_os_str().as_encoded_bytes().contains(&b':'));
    std::env::join_paths(valid_entries).unwrap_or_default()
}

/// `command` must come from [`create_command`].
pub fn prepend_to_path(command: &mut Command, directory: &Path) {
    let path = command.get_envs().find(|(name, _)| *name == "PATH").and_then(|(_, path)| path).unwrap_or_default();
    let entries = [directory.to_owned()].into_iter().chain(std::env::split_paths(path));
    command.env("PATH", join_path_entries(entries));
}

/// Looks up `program` in the trusted PATH, or checks it directly if it is a path.
pub fn find_program(program: impl AsRef<OsStr>) -> Option<PathBuf> {
    find_program_in(program.as_ref(), &join_path_entries(get_trusted_path()))
}

fn find_program_in(program: &OsStr, path: &OsStr) -> Option<PathBuf> {
    which::which_in(program, Some(path), std::env::current_dir().unwrap_or("/".into())).ok()
}

/// Creates a command that looks up `program` in the trusted PATH and passes that PATH to its children.
pub fn create_command(program: impl AsRef<OsStr>) -> Command {
    let (program, path) = (program.as_ref(), join_path_entries(get_trusted_path()));
    let mut command = Command::new(find_program_in(program, &path).unwrap_or_else(|| program.into()));
    command.env("PATH", path);
    command
}
