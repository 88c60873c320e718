//! Locating a repository and its git directories without starting git.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use crate::fs::{read_regular_file, resolve_symlinks};

/// Returns the root of the working tree that contains `directory`. It starts no process, so that `status` is fast.
pub fn find_repository_root(directory: &Path) -> Option<&Path> {
    directory.ancestors().find(|ancestor| ancestor.join(".git").is_file() || ancestor.join(".git/HEAD").exists())
}

pub struct GitDirectories {
    /// Contains the index and HEAD of one working tree.
    pub git_directory: PathBuf,
    /// Contains the objects and refs that linked worktrees share.
    pub common_directory: PathBuf,
}

impl GitDirectories {
    /// `git_entry` is the `.git` file or directory of a working tree.
    pub fn from_git_entry(git_entry: &Path) -> Self {
        let git_directory = read_path_file(git_entry, b"gitdir: ").unwrap_or_else(|| git_entry.into());
        let common_directory = read_path_file(&git_directory.join("commondir"), b"");
        Self { common_directory: common_directory.unwrap_or_else(|| git_directory.clone()), git_directory }
    }

    /// Lists the directories that git reads, including the object directories that a shared clone borrows.
    pub fn list_storage_directories(self) -> Vec<PathBuf> {
        let object_directory = self.common_directory.join("objects");
        let alternates = read_regular_file(&object_directory.join("info/alternates")).unwrap_or_default();
        let alternates = alternates
            .split(|&byte| byte == b'\n')
            .map(|line| resolve_symlinks(&object_directory.join(OsStr::from_bytes(line))));
        // At the `landlock` level a command can write these files, so a path counts only if it has git's layout.
        let repositories =
            [self.git_directory, self.common_directory].into_iter().filter(|path| path.join("HEAD").is_file());
        repositories.chain(alternates.filter(|path| path.join("pack").is_dir())).collect()
    }

    pub fn get_index_path(&self) -> PathBuf {
        self.git_directory.join("index")
    }
}

/// Resolves the path that follows `prefix` in `file`, relative to the directory of `file`.
pub(super) fn read_path_file(file: &Path, prefix: &[u8]) -> Option<PathBuf> {
    let content = read_regular_file(file)?;
    let path = OsStr::from_bytes(content.strip_prefix(prefix)?.trim_ascii_end());
    Some(resolve_symlinks(&file.parent()?.join(path)))
}
