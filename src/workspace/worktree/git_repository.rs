//! Gives a worktree a repository that looks like the user's and borrows its objects.
//!
//! The job can write this repository, config included, so git runs on it here for the last time outside the sandbox.

use std::fs;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use super::WorktreeLayout;
use crate::error::{Context, Result};
use crate::git::{GitCommand, GitDirectories};
use crate::workspace::file_stat::{ignore_missing, list_directory};
use crate::workspace::repository::{TrackedRepository, create_unfiltered_command, create_worktree_command};

const SETUP_ACTION: &str = "set up the worktree's repository";

pub fn clone_repository(
    repository: &TrackedRepository,
    workspace: &Path,
    worktree: &Path,
    layout: &WorktreeLayout,
) -> Result<()> {
    let (source_root, root) = (&workspace.join(&repository.directory), &worktree.join(&repository.directory));
    let (git_directory, common_directory) = (&root.join(".git"), Path::new(&repository.common_directory));
    let format_option = format!("--object-format={}", repository.object_format);
    let init = GitCommand::new(root, "init").env("GIT_DEFAULT_REF_FORMAT", "files");
    init.args(["--quiet", "--template=", &format_option]).read_bytes()?;
    let source_directory = GitDirectories::from_git_entry(&source_root.join(".git")).git_directory;
    copy_git_files(common_directory, &source_directory, git_directory).with_context(SETUP_ACTION)?;
    let write_alternates = |directory: &Path| {
        let objects = directory.join("objects");
        fs::write(git_directory.join("objects/info/alternates"), objects.as_os_str().as_bytes())
            .with_context(SETUP_ACTION)
    };
    write_alternates(common_directory)?;
    remove_location_settings(git_directory)?;
    let current_head = copy_references(source_root, git_directory)?;

    // `update-ref` fails if the commit has been garbage-collected; the job can work without a HEAD.
    if let Some(head) = &repository.head
        && current_head.as_ref() != Some(head)
        && create_worktree_command(root, "update-ref").args(["HEAD", head]).read_bytes().is_ok()
    {
        create_unfiltered_command(root, "reset")?.arg("--quiet").read_bytes()?;
    }
    // `git status` does not write the index in a job, so without a refresh each one would read every file.
    create_unfiltered_command(root, "update-index")?
        .args(["-q", "--ignore-submodules", "--refresh"])
        .run_unchecked()?;
    match (layout, common_directory.strip_prefix(workspace)) {
        (WorktreeLayout::Mounted { origin_mount_point }, Ok(relative)) => {
            write_alternates(&origin_mount_point.join(relative))
        }
        _ => Ok(()),
    }
}

/// The index and the config carry the staged changes, a sparse checkout and a partial clone.
fn copy_git_files(common_directory: &Path, source_directory: &Path, git_directory: &Path) -> io::Result<()> {
    fs::create_dir_all(git_directory.join("info"))?;
    let shared_names =
        ["config", "info/exclude", "info/attributes", "shallow"].map(|name| (common_directory, name.into()));
    let own_names = ["config.worktree", "index", "info/sparse-checkout"].map(Into::into).into_iter();
    let entries = ignore_missing(list_directory(source_directory))?.into_iter().flatten().map(|entry| entry.name);
    let own_names = own_names.chain(entries.filter(|name| name.as_bytes().starts_with(b"sharedindex.")));
    for (directory, name) in shared_names.into_iter().chain(own_names.map(|name| (source_directory, name))) {
        ignore_missing(fs::copy(directory.join(&name), git_directory.join(&name)))?;
    }
    Ok(())
}

/// Removes the settings that describe where and how the user's repository is stored.
fn remove_location_settings(git_directory: &Path) -> Result<()> {
    for path in ["config", "config.worktree"].map(|name| git_directory.join(name)) {
        let content = fs::read(&path).unwrap_or_default().to_ascii_lowercase();
        let keys =
            [("core.worktree", "worktree"), ("core.bare", "bare = true"), ("extensions.refstorage", "refstorage")];
        for (key, _) in keys.iter().filter(|(_, text)| memchr::memmem::find(&content, text.as_bytes()).is_some()) {
            GitCommand::new(Path::new("/"), "config")
                .arg("--file")
                .arg(&path)
                .args(["--unset-all", key])
                .run_unchecked()?;
        }
    }
    Ok(())
}

/// Copies HEAD, branches and tags, but not the stash. Returns the commit at HEAD.
fn copy_references(source_root: &Path, git_directory: &Path) -> Result<Option<String>> {
    let read_output = |subcommand, arguments: &[&str]| {
        let output = create_worktree_command(source_root, subcommand).args(arguments).run_unchecked();
        output.ok().map(|output| output.stdout).filter(|stdout| !stdout.is_empty())
    };
    let format = "--format=%(objectname) %(refname)";
    let references = read_output("for-each-ref", &[format, "refs/heads", "refs/tags", "refs/remotes", "refs/notes"]);
    let commit = read_output("rev-parse", &["--verify", "-q", "HEAD"]);
    let branch = read_output("symbolic-ref", &["-q", "HEAD"]).map(|name| [b"ref: ", &name[..]].concat());
    for (name, content) in [("packed-refs", references), ("HEAD", branch.or(commit.clone()))] {
        content
            .iter()
            .try_for_each(|content| fs::write(git_directory.join(name), content))
            .with_context(SETUP_ACTION)?;
    }
    Ok(commit.map(|commit| String::from_utf8_lossy(commit.trim_ascii_end()).into_owned()))
}
