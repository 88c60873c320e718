//! Keeps the work that a job left in its worktree's repository but not in its files: a stash, or another branch.
//!
//! Only objects and refs are copied. The job's config and hooks could make git run a program.

use std::fs;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use crate::fs::{copy_file, mirror_tree, read_regular_file};
use crate::workspace::file_stat::ignore_missing;
use crate::workspace::git_files::is_real_directory;
use crate::workspace::repository::TrackedRepository;

const DIRECTORY_NAME: &str = "repository.git";

/// Returns the bare repository in `store_directory` that has such work, if there is any.
pub fn find_kept_repository(store_directory: &Path) -> Option<PathBuf> {
    Some(store_directory.join(DIRECTORY_NAME)).filter(|path| path.is_dir())
}

/// The user's refs are packed, so each loose ref is one that the job wrote.
fn list_other_references(git_directory: &Path) -> Vec<PathBuf> {
    let head = read_regular_file(&git_directory.join("HEAD")).unwrap_or_default();
    let current_branch = head.strip_prefix(b"ref: ").unwrap_or_default().trim_ascii_end();
    let walk = |name| walkdir::WalkDir::new(git_directory.join(name)).follow_root_links(false).into_iter().flatten();
    let files = walk("refs/stash").chain(walk("refs/heads")).filter(|entry| entry.file_type().is_file());
    let names = files.filter_map(|entry| Some(entry.path().strip_prefix(git_directory).ok()?.to_owned()));
    names.filter(|name| name.as_os_str().as_bytes() != current_branch).collect()
}

fn copy_references(source: &Path, target: &Path) -> io::Result<()> {
    let references = list_other_references(source);
    // The stash's log is the list of its entries.
    for name in references.iter().map(PathBuf::as_path).chain(["objects", "logs/refs/stash"].map(Path::new)) {
        if name.ancestors().skip(1).all(|parent| is_real_directory(&source.join(parent))) {
            fs::create_dir_all(target.join(name).parent().unwrap_or(target))?;
            ignore_missing(mirror_tree(&source.join(name), &target.join(name), &copy_file))?;
        }
    }
    Ok(())
}

pub fn keep_repository(worktree: &Path, origin: &TrackedRepository, store_directory: &Path) -> io::Result<()> {
    let (source, target) = (worktree.join(".git"), store_directory.join(DIRECTORY_NAME));
    if !is_real_directory(&source) || list_other_references(&source).is_empty() {
        return Ok(());
    }
    fs::create_dir_all(target.join("objects/info"))?;
    let config = format!(
        "[core]\nrepositoryformatversion = 1\nbare = true\n[extensions]\nobjectformat = {}\n",
        origin.object_format
    );
    fs::write(target.join("config"), config)?;
    fs::write(target.join("HEAD"), "ref: refs/no-branch\n")?;
    fs::write(
        target.join("objects/info/alternates"),
        Path::new(&origin.common_directory).join("objects").as_os_str().as_bytes(),
    )?;
    copy_references(&source, &target)
}

/// Gives a resumed job's worktree what [`keep_repository`] kept in `previous_store_directory`.
pub fn restore_repository(previous_store_directory: &Path, worktree: &Path) -> io::Result<()> {
    find_kept_repository(previous_store_directory)
        .map_or(Ok(()), |source| copy_references(&source, &worktree.join(".git")))
}
