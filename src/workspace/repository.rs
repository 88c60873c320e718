//! Queries on the repositories in a tree. No query runs a program that a repository's config names.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::{OsStr, OsString};
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::content_store::{ContentStore, MIB};
use super::path::TreePath;
use super::version::{ContentLocation, FileVersion};
use crate::error::Result;
use crate::git::index::{IndexEntry, IndexListing};
use crate::git::objects::read_blobs;
use crate::git::status::read_status;
use crate::git::{GitCommand, GitDirectories, split_paths, split_records};

/// The top-level repository, a submodule or a nested repository, as of the start of the job.
#[derive(Clone, Serialize, Deserialize)]
pub struct TrackedRepository {
    pub directory: TreePath,
    /// Contains the objects. For a worktree job it is in the user's repository.
    pub common_directory: OsString,
    pub object_format: String,
    pub head: Option<String>,
}

/// Creates a command with replace refs and all transports disabled; a partial clone would fetch through a transport.
pub fn create_offline_command(cwd: &Path, git_directory: &Path, subcommand: &str) -> GitCommand {
    GitCommand::new(cwd, subcommand)
        .env("GIT_DIR", git_directory)
        .env("GIT_NO_LAZY_FETCH", "1")
        .env("GIT_ALLOW_PROTOCOL", "")
        .env("GIT_NO_REPLACE_OBJECTS", "1")
}

/// Creates an offline command for the working tree at `root`, overriding `core.worktree`.
pub fn create_worktree_command(root: &Path, subcommand: &str) -> GitCommand {
    create_offline_command(root, &root.join(".git"), subcommand).env("GIT_WORK_TREE", root)
}

/// Like [`create_worktree_command`] with all filters disabled, because an earlier job may have configured one. Use it
/// for subcommands that read working tree files.
pub fn create_unfiltered_command(root: &Path, subcommand: &str) -> Result<GitCommand> {
    let keys = create_worktree_command(root, "config").args(["-z", "--list", "--name-only"]).read_bytes()?;
    let inherited_count = std::env::var("GIT_CONFIG_COUNT").ok().and_then(|count| count.parse().ok());
    let mut count: usize = inherited_count.unwrap_or(0);
    let mut command = create_worktree_command(root, subcommand);
    for key in split_records(&keys).filter(|key| key.starts_with(b"filter.")) {
        command = command.env(&format!("GIT_CONFIG_KEY_{count}"), OsStr::from_bytes(key));
        command = command.env(&format!("GIT_CONFIG_VALUE_{count}"), "");
        count += 1;
    }
    Ok(command.env("GIT_CONFIG_COUNT", count.to_string()))
}

/// A repository's index, and the paths that differ from HEAD.
pub struct IndexSnapshot {
    pub entries: IndexListing,
    pub dirty_paths: BTreeSet<PathBuf>,
    /// Files that git converts on checkout with a filter, `ident` or `working-tree-encoding`.
    converted_paths: BTreeSet<PathBuf>,
}

impl IndexSnapshot {
    /// Returns whether the file on disk can be reconstructed from the blob of `entry`.
    pub fn is_reconstructible(&self, entry: &IndexEntry) -> bool {
        entry.is_compared && !self.dirty_paths.contains(entry.path) && !self.converted_paths.contains(entry.path)
    }
}

impl TrackedRepository {
    pub fn read(tree_root: &Path, directory: &TreePath) -> Result<(Self, IndexSnapshot)> {
        let root = &tree_root.join(directory);
        std::thread::scope(|scope| {
            let dirty_paths = scope.spawn(|| list_dirty_paths(root));
            let converted_paths = scope.spawn(|| list_converted_paths(root));
            let entries = IndexListing::read(create_worktree_command(root, "ls-files"))?;
            // Before the first commit, this prints only the object format and exits with 1.
            let options = ["--show-object-format", "--verify", "-q", "HEAD"];
            let output = create_worktree_command(root, "rev-parse").args(options).run_unchecked()?;
            let stdout = String::from_utf8_lossy(&output.stdout);
            let mut lines = stdout.lines().map(String::from);
            let repository = Self {
                directory: directory.clone(),
                common_directory: GitDirectories::from_git_entry(&root.join(".git")).common_directory.into(),
                object_format: lines.next().unwrap_or_else(|| "sha1".into()),
                head: lines.next(),
            };
            let [dirty_paths, converted_paths] =
                [dirty_paths, converted_paths].map(|thread| thread.join().expect("a git query thread panicked"));
            Ok((repository, IndexSnapshot { entries, dirty_paths: dirty_paths?, converted_paths: converted_paths? }))
        })
    }

    /// Reconstructs the checked-out file of `size` bytes from `blob`. Returns `None` if its Git LFS object is missing.
    fn reconstruct_file(&self, blob: Vec<u8>, size: u64) -> Option<Vec<u8>> {
        let has_same_size = blob.len() as u64 == size;
        if let Some(pointer) = blob.strip_prefix(b"version https://git-lfs.github.com/spec/v1\n") {
            // A file that was never fetched is the pointer itself, but a fetched file can have the same size.
            let object = self.read_lfs_object(pointer).filter(|object| object.len() as u64 == size);
            return object.or(has_same_size.then_some(blob));
        }
        if has_same_size {
            return Some(blob);
        }
        let mut with_crlf = Vec::with_capacity(size as usize);
        for &byte in &blob {
            if byte == b'\n' && with_crlf.last() != Some(&b'\r') {
                with_crlf.push(b'\r');
            }
            with_crlf.push(byte);
        }
        // Git does not record mixed line endings, so such a file gets the ending that most of its lines had.
        Some(if size.abs_diff(with_crlf.len() as u64) <= size.abs_diff(blob.len() as u64) { with_crlf } else { blob })
    }

    fn read_lfs_object(&self, pointer: &[u8]) -> Option<Vec<u8>> {
        let id = str::from_utf8(pointer).ok()?.lines().find_map(|line| line.strip_prefix("oid sha256:"))?;
        let object_path = format!("lfs/objects/{}/{}/{id}", id.get(..2)?, id.get(2..4)?);
        let is_hex = id.bytes().all(|byte| byte.is_ascii_hexdigit());
        is_hex.then(|| fs::read(Path::new(&self.common_directory).join(object_path)).ok())?
    }
}

fn list_dirty_paths(root: &Path) -> Result<BTreeSet<PathBuf>> {
    let command = create_unfiltered_command(root, "status")?.args(["--untracked-files=no", "--ignore-submodules=all"]);
    Ok(read_status(command)?.entries.into_iter().map(|entry| entry.path).collect())
}

fn list_converted_paths(root: &Path) -> Result<BTreeSet<PathBuf>> {
    let pathspecs = [":(exclude,attr:!filter !ident !working-tree-encoding)", ":(exclude,attr:filter=lfs)"];
    let output = create_worktree_command(root, "ls-files").args(["-z", "--"]).args(pathspecs).read_bytes()?;
    Ok(split_paths(&output).collect())
}

/// Copies those of `versions` that are only in git into `store`. A version whose blob is missing remains `Committed`.
pub fn store_committed_versions<'a>(
    repositories: &[TrackedRepository],
    store: &mut ContentStore,
    versions: impl Iterator<Item = &'a mut FileVersion>,
) -> Result<()> {
    const BATCH_BYTES: u64 = 8 * MIB;
    let mut batches: BTreeMap<_, Vec<_>> = BTreeMap::new();
    let mut total_bytes = 0;
    for version in versions {
        if let ContentLocation::Committed { blob, size } = version.content.clone() {
            total_bytes += size;
            let batch_key = (blob.repository_index, total_bytes / BATCH_BYTES);
            batches.entry(batch_key).or_default().push((blob.id, size, version));
        }
    }
    for ((repository_index, _), batch) in batches {
        let repository = &repositories[repository_index];
        let cat_file = create_offline_command(&store.directory, repository.common_directory.as_ref(), "cat-file");
        let blobs = read_blobs(cat_file, &batch.iter().map(|(id, ..)| &**id).collect::<Vec<_>>())?;
        for ((_, size, version), blob) in batch.into_iter().zip(blobs) {
            if let Some(bytes) = blob.and_then(|blob| repository.reconstruct_file(blob, size)) {
                version.content = ContentLocation::Stored(store.insert_content(&bytes[..])?);
            }
        }
    }
    Ok(())
}
