//! Converts the working tree to git objects without writing to the repository.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::ErrorKind;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::concurrency::run_concurrently;
use super::error::PrepareError;
use super::limits::{MAX_FILE_BYTES, check_total_bytes, check_untracked_count};
use super::report::{SkipReason, SkippedFile, format_path};
use super::scope::PathScope;
use crate::error::{Context, Result};
use crate::fs::temp_directory::TempDirectory;
use crate::git::status::{PathStatus, StatusEntry, read_status};
use crate::git::{GitCommand, RepositoryView, join_paths};

/// Writes the working tree, with untracked but without ignored files, as a tree, and returns its id. New objects are
/// written only to `object_directory`. Changes to the files that a review skips without reading them (too large,
/// unreadable, special, or a nested repository) are omitted.
pub fn write_snapshot_tree(workspace: &Path, object_directory: &Path) -> Result<String, PrepareError> {
    write_snapshot(workspace, object_directory).map(|(tree, _)| tree)
}

/// Like [`write_snapshot_tree`], and also returns the omitted files.
pub fn write_snapshot(workspace: &Path, object_directory: &Path) -> Result<(String, Vec<SkippedFile>), PrepareError> {
    let snapshot = WorktreeSnapshot::capture(workspace, Some(object_directory), &PathScope::default())?;
    let omitted_files =
        snapshot.skipped.iter().map(|(path, reason)| SkippedFile { path: format_path(path), reason: *reason });
    Ok((snapshot.create_write_command(workspace, "write-tree").read_text()?, omitted_files.collect()))
}

/// A temporary index that matches the working tree.
pub struct WorktreeSnapshot {
    _directory: TempDirectory,
    index_path: PathBuf,
    object_directory: PathBuf,
    pub skipped: Vec<(PathBuf, SkipReason)>,
}

impl WorktreeSnapshot {
    /// Without an `object_directory`, the new objects are deleted when the snapshot is dropped.
    pub fn capture(workspace: &Path, object_directory: Option<&Path>, scope: &PathScope) -> Result<Self, PrepareError> {
        let directory = TempDirectory::create()?;
        let object_directory = object_directory.map_or_else(|| directory.path().join("objects"), Path::to_owned);
        let object_directory = std::path::absolute(object_directory).with_context("resolve the snapshot directory")?;
        let index_path = directory.path().join("index");
        let repository = RepositoryView::new(workspace);
        let ((), mut entries) = run_concurrently(
            || write_alternates(repository, &object_directory).and_then(|()| copy_index(repository, &index_path)),
            || list_dirty_entries(repository),
        )?;
        entries.retain(|entry| entry.status != PathStatus::Staged && scope.contains_path(&entry.path));
        let untracked = entries.iter().filter(|entry| entry.status == PathStatus::Untracked);
        check_untracked_count(untracked.map(|entry| entry.path.as_path()))?;

        let (mut existing, mut deleted, mut skipped) = (Vec::new(), Vec::new(), Vec::new());
        for entry in &entries {
            match read_file_size(workspace, entry) {
                Ok(Some(size)) => existing.push((entry.path.as_path(), size)),
                Ok(None) => deleted.push(entry.path.as_path()),
                Err(reason) => skipped.push((entry.path.components().collect(), reason)),
            }
        }
        check_total_bytes(existing.iter().copied())?;
        let snapshot = Self { _directory: directory, index_path, object_directory, skipped };
        snapshot.update_index(workspace, &["--force-remove"], join_paths(deleted))?;
        let existing_paths = join_paths(existing.iter().map(|(path, _)| path));
        snapshot.update_index(workspace, &["--add", "--remove", "--replace"], existing_paths)?;
        Ok(snapshot)
    }

    pub fn get_repository<'a>(&'a self, root: &'a Path) -> RepositoryView<'a> {
        RepositoryView { root, object_directory: Some(&self.object_directory), index_path: Some(&self.index_path) }
    }

    fn update_index(&self, workspace: &Path, options: &[&str], encoded_paths: Vec<u8>) -> Result<()> {
        if !encoded_paths.is_empty() {
            let command = self.create_write_command(workspace, "update-index").args(options);
            command.args(["-z", "--stdin"]).with_stdin(encoded_paths).read_bytes()?;
        }
        Ok(())
    }

    fn create_write_command(&self, workspace: &Path, subcommand: &str) -> GitCommand {
        // A split index would write its shared part to the repository. The last two speed up the temporary objects.
        let config = ["core.splitIndex=false", "core.safecrlf=false", "core.looseCompression=1", "core.fsync=none"];
        self.get_repository(workspace).create_command(subcommand).with_config(&config)
    }
}

/// Makes the objects of `repository` readable through `object_directory`.
fn write_alternates(repository: RepositoryView, object_directory: &Path) -> Result<()> {
    let line = [repository.get_directories().common_directory.join("objects").as_os_str().as_bytes(), b"\n"].concat();
    let path = object_directory.join("info/alternates");
    // Rewriting the file would briefly truncate it while another review may be reading `object_directory`.
    if fs::read(&path).is_ok_and(|content| content == line) {
        return Ok(());
    }
    fs::create_dir_all(object_directory.join("info"))
        .and_then(|()| fs::write(path, line))
        .with_context("set up a snapshot")
}

fn copy_index(repository: RepositoryView, destination: &Path) -> Result<()> {
    let mut index = match File::open(repository.get_directories().get_index_path()) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(()),
        result => result.with_context("read the index")?,
    };
    let result = File::create(destination).and_then(|mut copy| {
        std::io::copy(&mut index, &mut copy)?;
        // Git rereads files whose mtime is not older than the index. A newer copy would hide an edit in the same tick.
        copy.set_modified(index.metadata()?.modified()?)
    });
    result.with_context("copy the index")
}

/// Lists the staged, modified and untracked paths.
pub fn list_dirty_entries(repository: RepositoryView) -> Result<Vec<StatusEntry>> {
    let command = repository.create_command("status").args(["--untracked-files=all", "--ignore-submodules=none"]);
    Ok(read_status(command)?.entries)
}

/// Returns the size of the file, `None` if it was deleted, or the reason why it cannot be added to a snapshot.
fn read_file_size(workspace: &Path, entry: &StatusEntry) -> Result<Option<u64>, SkipReason> {
    if entry.status == PathStatus::Deleted {
        return Ok(None);
    }
    let path = workspace.join(&entry.path);
    let metadata = match path.symlink_metadata() {
        Ok(metadata) => metadata,
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
        Err(_) => return Err(SkipReason::Unreadable),
    };
    match metadata.file_type() {
        file_type if file_type.is_symlink() => Ok(Some(0)),
        file_type if file_type.is_dir() && entry.status == PathStatus::Untracked => Err(SkipReason::NestedRepository),
        file_type if file_type.is_dir() => Err(SkipReason::Submodule),
        file_type if !file_type.is_file() => Err(SkipReason::SpecialFile),
        _ if metadata.len() > MAX_FILE_BYTES => Err(SkipReason::TooLarge),
        _ => File::open(path).map(|_| Some(metadata.len())).map_err(|_| SkipReason::Unreadable),
    }
}

/// Resolves `index_variable`, the value of `GIT_INDEX_FILE`, if it names an index of this repository. In a git hook,
/// `git commit -a` and `git commit FILE` use it to pass the temporary index of the commit.
pub fn resolve_hook_index(workspace: &Path, index_variable: &OsStr) -> Option<PathBuf> {
    let (path, git_directory) =
        (workspace.join(index_variable), RepositoryView::new(workspace).get_directories().git_directory);
    (path.is_file() && path.parent()?.canonicalize().ok()? == git_directory.canonicalize().ok()?).then_some(path)
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::MetadataExt;

    use super::*;

    #[test]
    fn other_users_cannot_read_a_snapshot() {
        let workspace = tempfile::tempdir().unwrap();
        GitCommand::new(workspace.path(), "init").read_bytes().unwrap();
        let snapshot = WorktreeSnapshot::capture(workspace.path(), None, &PathScope::default()).unwrap();
        assert_eq!(snapshot.object_directory.parent().unwrap().metadata().unwrap().mode() & 0o077, 0);
    }
}
