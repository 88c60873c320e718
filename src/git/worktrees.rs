//! Finding the other working trees of a repository without starting git.

use std::path::{Path, PathBuf};

use super::directories::{GitDirectories, read_path_file};

/// If `root` is a linked worktree, returns the root of the main one, or the directory of a bare repository.
pub fn find_main_checkout(root: &Path) -> Option<PathBuf> {
    let GitDirectories { git_directory, common_directory } = GitDirectories::from_git_entry(&root.join(".git"));
    // Any directory can have a `.git` file that names the repository, so the repository must name it too.
    let is_registered =
        git_directory.parent()? == common_directory.join("worktrees") && read_worktree_root(&git_directory)? == root;
    is_registered.then(|| get_main_root(&common_directory).to_owned())
}

/// Lists the existing working trees of the repository at `root`, except `root` itself.
pub fn list_other_worktrees(root: &Path) -> Vec<PathBuf> {
    let common_directory = GitDirectories::from_git_entry(&root.join(".git")).common_directory;
    let entries = common_directory.join("worktrees").read_dir().into_iter().flatten().flatten();
    let linked_roots = entries.filter_map(|entry| read_worktree_root(&entry.path()));
    let is_checkout = |other: &PathBuf| {
        other != root && GitDirectories::from_git_entry(&other.join(".git")).common_directory == common_directory
    };
    let mut roots: Vec<_> =
        linked_roots.chain([get_main_root(&common_directory).to_owned()]).filter(is_checkout).collect();
    roots.sort();
    roots
}

fn read_worktree_root(git_directory: &Path) -> Option<PathBuf> {
    read_path_file(&git_directory.join("gitdir"), b"")?.parent().map(Path::to_owned)
}

fn get_main_root(common_directory: &Path) -> &Path {
    common_directory.parent().filter(|_| common_directory.ends_with(".git")).unwrap_or(common_directory)
}
