//! Gives a worktree the user's installed dependencies, such that they resolve to the worktree's own code.

use std::fs;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use super::WorktreeLayout;
use crate::fs::is_python_environment;
use crate::fs::{copy_file, mirror_tree};
use crate::workspace::file_stat::{ignore_missing, list_directory};
use crate::workspace::git_files::is_real_directory;
use crate::workspace::ignore_rules::is_cache;
use crate::workspace::path::TreePath;

/// Scripts and the records of editable installs are far smaller.
const MAX_RELOCATED_FILE_BYTES: u64 = 1 << 20;

/// Returns whether the worktree uses the directory `path` of `origin_root`.
pub fn provide_directory(
    origin_root: &Path,
    root: &Path,
    path: &TreePath,
    layout: &WorktreeLayout,
) -> io::Result<bool> {
    let (source, target) = (origin_root.join(path), root.join(path));
    match layout {
        _ if ignore_missing(target.symlink_metadata())?.is_some_and(|metadata| !metadata.is_dir()) => Ok(false),
        // A mount would hide the files that the worktree tracks there.
        WorktreeLayout::Mounted { .. } if target.exists() => mirror_tree(&source, &target, &copy_file).map(|()| false),
        WorktreeLayout::Mounted { .. } => fs::create_dir(target).map(|()| true),
        WorktreeLayout::Linked | WorktreeLayout::Copied => {
            let copies_files = matches!(layout, WorktreeLayout::Copied);
            let relocation = Relocation { origin_root, root, copies_files, is_python: is_python_environment(&source) };
            relocation.provide_entries(path, 0).map(|()| true)
        }
    }
}

/// Recreates one dependency directory at another path.
struct Relocation<'a> {
    origin_root: &'a Path,
    root: &'a Path,
    copies_files: bool,
    is_python: bool,
}

impl Relocation<'_> {
    /// Unlike a single symlink, a real directory lets tools write their caches, and matches a rule with a trailing slash.
    fn provide_entries(&self, directory: &TreePath, depth: usize) -> io::Result<()> {
        fs::create_dir_all(self.root.join(directory))?;
        for entry in list_directory(&self.origin_root.join(directory))? {
            let path = directory.join(&entry.name);
            let (source, target) = (self.origin_root.join(&path), self.root.join(&path));
            if entry.is_directory && self.has_own_entries(&path, depth) {
                if is_real_directory(&target) || !target.is_symlink() {
                    self.provide_entries(&path, depth + 1)?;
                }
            } else if (depth == 0 && is_cache(&path))
                || entry.name == "__pycache__"
                || target.symlink_metadata().is_ok()
            {
                continue;
            } else if let Ok(link_target) = fs::read_link(&source) {
                symlink(self.relocate_link(&path, link_target).unwrap_or(source), target)?;
            } else if let Some(content) = self.relocate_content(&path, &source)? {
                fs::write(&target, content)?;
                fs::set_permissions(target, source.metadata()?.permissions())?;
            } else if (self.copies_files || is_tool_state(&path, depth)) && source.is_file() {
                copy_file(&source, &target)?;
            } else {
                symlink(source, target)?;
            }
        }
        Ok(())
    }

    /// Returns whether `directory` must be a real directory, because it has entries that can lead to the project's code.
    fn has_own_entries(&self, directory: &TreePath, depth: usize) -> bool {
        let name = directory.file_name();
        if self.copies_files || is_tool_state(directory, depth) {
            return name != "__pycache__" && !(depth == 0 && is_cache(directory));
        }
        if self.is_python {
            let is_library = name == "lib" || name == "lib64";
            return (depth == 0 && (name == "bin" || is_library))
                || (depth == 1 && name.as_bytes().starts_with(b"py") && directory.parent().file_name() != "bin")
                || name == "site-packages";
        }
        name.as_bytes().starts_with(b"@")
    }

    /// Returns a target inside the worktree, if the link leads into the checkout, as that of a workspace package does.
    fn relocate_link(&self, link: &TreePath, link_target: PathBuf) -> Option<PathBuf> {
        if let Ok(relative) = link_target.strip_prefix(self.origin_root) {
            return Some(self.root.join(relative));
        }
        let parent_count = link_target.iter().take_while(|component| *component == "..").count();
        (link_target.is_absolute() || parent_count <= link.iter_parents().count()).then_some(link_target)
    }

    /// Returns the new content of a script or an editable install's record, if it has a path to replace.
    fn relocate_content(&self, path: &TreePath, source: &Path) -> io::Result<Option<Vec<u8>>> {
        let is_candidate =
            self.is_python && ["bin", "site-packages"].iter().any(|name| path.parent().file_name() == *name);
        if !is_candidate
            || !source.metadata().is_ok_and(|file| file.is_file() && file.len() <= MAX_RELOCATED_FILE_BYTES)
        {
            return Ok(None);
        }
        // In a binary file, a path of another length would move the offsets.
        let Ok(original) = String::from_utf8(fs::read(source)?) else { return Ok(None) };
        let relocated = replace_path(&original, &self.origin_root.to_string_lossy(), &self.root.to_string_lossy());
        Ok((relocated != original).then(|| relocated.into_bytes()))
    }
}

/// Returns whether `path`, which has `depth` parents inside a dependency directory, is in a hidden entry of it. Tools
/// rewrite their state there and refuse symlinks, as git does for a `.gitignore`. The exceptions contain packages.
fn is_tool_state(path: &TreePath, depth: usize) -> bool {
    let top_name = path.as_path().iter().nth_back(depth).unwrap_or_default();
    top_name.as_bytes().starts_with(b".") && ![".pnpm", ".store", ".bun", ".deno"].iter().any(|name| top_name == *name)
}

/// Does not replace `old_path` where it is only the start of a sibling's name.
fn replace_path(text: &str, old_path: &str, new_path: &str) -> String {
    let mut parts = text.split(old_path);
    let first_part = parts.next().unwrap_or_default().to_owned();
    parts.fold(first_part, |result, part| {
        let is_sibling = part.starts_with(|character: char| character.is_alphanumeric() || "_-.".contains(character));
        result + if is_sibling { old_path } else { new_path } + part
    })
}
