//! Collects the literal secrets of a workspace and of the environment.

use std::collections::{BTreeSet, VecDeque};
use std::path::{Path, PathBuf};

use super::credential_files::list_credential_values;
use super::file_names::{is_credential_file, is_secret_file};
use super::variables::list_variable_secrets;
use crate::fs::{read_regular_file, resolve_symlinks};
use crate::git::GitDirectories;

/// The search is breadth-first, so in a larger tree it omits the deepest directories.
const MAX_VISITED_ENTRIES: usize = 200_000;
pub(super) const MAX_CREDENTIAL_FILE_BYTES: u64 = 4 << 20;
const DEPENDENCY_DIRECTORIES: [&str; 6] = ["node_modules", "site-packages", "__pycache__", "vendor", "target", "Pods"];
const GIT_DATA_DIRECTORIES: [&str; 4] = ["objects", "refs", "logs", "lfs"];

fn list_environment_values() -> impl Iterator<Item = String> {
    std::env::vars_os()
        .flat_map(|(name, value)| list_variable_secrets(&name.to_string_lossy(), &value.to_string_lossy()))
}

fn list_credential_files(root: &Path, skipped_directories: &[&str]) -> Vec<PathBuf> {
    let (mut directories, mut files, mut visited_count) = (VecDeque::from([root.to_owned()]), Vec::new(), 0);
    while let Some(directory) = directories.pop_front().filter(|_| visited_count < MAX_VISITED_ENTRIES) {
        let is_git_directory = directory.iter().any(|part| part == ".git");
        let skipped_names: &[&str] = if is_git_directory { &GIT_DATA_DIRECTORIES } else { skipped_directories };
        for entry in std::fs::read_dir(&directory).into_iter().flatten().flatten() {
            visited_count += 1;
            let name = entry.file_name();
            if entry.file_type().is_ok_and(|file_type| file_type.is_dir()) {
                directories
                    .extend((!skipped_names.iter().any(|skipped_name| name == *skipped_name)).then(|| entry.path()));
            } else if is_credential_file(Path::new(&name)) || (is_git_directory && name == "config") {
                files.push(entry.path());
            }
        }
    }
    files
}

/// Lists the credential files and git configs of the workspace at `root`, each with the secrets found in it.
fn load_credential_files(
    root: &Path,
    skipped_directories: &[&str],
) -> impl Iterator<Item = (PathBuf, Vec<String>)> + use<> {
    let mut paths = list_credential_files(root, skipped_directories);
    // A linked worktree or a submodule keeps its config outside `root`.
    paths.push(GitDirectories::from_git_entry(&root.join(".git")).common_directory.join("config"));
    paths.into_iter().map(|path| {
        let is_small = path.metadata().is_ok_and(|file| file.len() <= MAX_CREDENTIAL_FILE_BYTES);
        let content = is_small.then(|| read_regular_file(&path)).flatten().unwrap_or_default();
        let values = list_credential_values(&path, &content);
        (path, values)
    })
}

/// Lists the secrets in the credential files and git remotes of the workspace at `root`, and in the environment.
pub fn collect_workspace_values(root: &Path) -> Vec<String> {
    load_credential_files(root, &DEPENDENCY_DIRECTORIES)
        .flat_map(|(_, values)| values)
        .chain(list_environment_values())
        .collect()
}

#[derive(Default)]
pub struct CredentialFiles {
    /// Key files, and settings files in which a secret was found.
    pub secret_files: BTreeSet<PathBuf>,
    /// Only those in which a secret was found.
    pub git_configs: BTreeSet<PathBuf>,
}

/// Symlinks in the result are resolved.
pub fn list_files_with_credentials<'a>(roots: impl Iterator<Item = &'a Path>) -> CredentialFiles {
    let mut files = CredentialFiles::default();
    // Dependencies alone can exceed the search's limit, so the project's own files get a search without them.
    let search_root =
        |root| load_credential_files(root, &DEPENDENCY_DIRECTORIES).chain(load_credential_files(root, &[]));
    for (path, values) in roots.flat_map(search_root).filter(|(path, _)| path.is_file()) {
        let is_git_config = path.ends_with("config");
        if !values.is_empty() || (!is_git_config && is_secret_file(&path)) {
            let paths = if is_git_config { &mut files.git_configs } else { &mut files.secret_files };
            paths.insert(resolve_symlinks(&path));
        }
    }
    files
}
