//! The reviewed revision of the repository, and access to its files after the review was prepared.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::fs;
use std::os::unix::ffi::OsStringExt;
use std::path::{Component, Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::changed_files::ChangedFile;
use super::error::PrepareError;
use super::limits::MAX_FILE_BYTES;
use super::target::{DiffHead, DiffRange};
use super::worktree_snapshot::{list_dirty_entries, write_snapshot_tree};
use crate::error::{Context, Result};
use crate::git::objects::{EntryKind, TreeEntry, list_tree, read_object_sizes, read_required_blobs};
use crate::git::status::PathStatus;
use crate::git::{RepositoryView, split_paths};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum ReviewedRevision {
    WorkingTree,
    /// `tree` with `edits` applied. This pins staged changes against later index updates, without writing a tree.
    Stored {
        tree: String,
        edits: Vec<(OsString, Option<TreeEntry>)>,
        #[serde(rename = "objects")]
        object_directory: Option<PathBuf>,
        is_on_disk: bool,
    },
}

impl ReviewedRevision {
    pub fn from_range(
        repository: RepositoryView,
        range: &DiffRange,
        files: &[ChangedFile],
    ) -> Result<Self, PrepareError> {
        let (tree, edits, is_on_disk) = match &range.head {
            DiffHead::WorkingTree => return Ok(Self::WorkingTree),
            DiffHead::Commit { id, is_checked_out } => {
                (id, Vec::new(), *is_checked_out && list_dirty_entries(repository)?.is_empty())
            }
            DiffHead::Snapshot { tree, object_directory } => {
                (tree, Vec::new(), write_snapshot_tree(repository.root, object_directory)? == *tree)
            }
            DiffHead::Index => {
                let removals = files.iter().filter_map(|file| Some((file.renamed_from.clone()?.into(), None)));
                let merged_files = files.iter().filter(|file| !file.is_unmerged);
                let edits =
                    removals.chain(merged_files.map(|file| (file.path.clone().into(), file.new.clone()))).collect();
                (
                    &range.base,
                    edits,
                    list_dirty_entries(repository)?.iter().all(|entry| entry.status == PathStatus::Staged),
                )
            }
        };
        let object_directory = repository.object_directory.map(Path::to_owned);
        Ok(Self::Stored { tree: tree.clone(), edits, object_directory, is_on_disk })
    }

    pub fn is_on_disk(&self) -> bool {
        matches!(self, Self::WorkingTree | Self::Stored { is_on_disk: true, .. })
    }

    pub fn export_files(
        &self,
        workspace: &Path,
        destination: &Path,
        start_directory: &Path,
        hidden_paths: &[OsString],
    ) -> Result<()> {
        self.read_files(workspace, None, |path, content| {
            if hidden_paths.iter().any(|hidden| hidden == path) {
                return Ok(());
            }
            let target = destination.join(path);
            fs::create_dir_all(target.parent().unwrap_or(destination))
                .and_then(|()| fs::write(&target, content))
                .with_context(format_args!("write {}", target.display()))
        })?;
        fs::create_dir_all(destination.join(start_directory))
            .with_context("create the working directory in the exported revision")
    }

    /// Calls `on_file` with the content of every file, or of the existing ones in `filter`. The content of a symlink is
    /// its target.
    pub fn read_files(
        &self,
        workspace: &Path,
        filter: Option<&BTreeSet<PathBuf>>,
        mut on_file: impl FnMut(&Path, Vec<u8>) -> Result<()>,
    ) -> Result<()> {
        if filter.is_some_and(BTreeSet::is_empty) {
            return Ok(());
        }
        let is_selected = |path: &Path| is_safe_path(path) && filter.is_none_or(|filter| filter.contains(path));
        let repository = RepositoryView::new(workspace);
        let Self::Stored { tree, edits, object_directory, .. } = self else {
            let options = ["-z", "--cached", "--others", "--exclude-standard"];
            let output = repository.create_command("ls-files").args(options).read_bytes()?;
            return split_paths(&output).filter(|path| is_selected(path)).try_for_each(|path| {
                read_working_tree_file(workspace, &path).map_or(Ok(()), |content| on_file(&path, content))
            });
        };
        let repository = RepositoryView { object_directory: object_directory.as_deref(), ..repository };
        let mut entries: BTreeMap<_, _> =
            list_tree(repository, tree)?.into_iter().map(|(path, entry)| (path, Some(entry))).collect();
        entries.extend(edits.iter().map(|(path, entry)| (path.into(), entry.clone())));
        let (paths, ids): (Vec<_>, Vec<_>) = entries
            .iter()
            .filter_map(|(path, entry)| Some((path, entry.as_ref()?)))
            .filter(|(path, entry)| entry.kind != EntryKind::Submodule && is_selected(path))
            .map(|(path, entry)| (path, entry.id.as_str()))
            .unzip();

        // Blobs are read in batches, so that memory use does not grow with the repository.
        let (mut batch_start, mut batch_bytes) = (0, 0);
        for (size, batch_end) in read_object_sizes(repository, &ids)?.into_iter().zip(1..) {
            batch_bytes += size;
            if batch_bytes > MAX_FILE_BYTES || batch_end == ids.len() {
                let blobs = read_required_blobs(repository, &ids[batch_start..batch_end])?;
                paths[batch_start..].iter().zip(blobs).try_for_each(|(path, content)| on_file(path, content))?;
                (batch_start, batch_bytes) = (batch_end, 0);
            }
        }
        Ok(())
    }
}

/// A git tree can have entries named `..` or `.git`, although git refuses to check them out.
fn is_safe_path(path: &Path) -> bool {
    path.components()
        .all(|component| matches!(component, Component::Normal(name) if !name.eq_ignore_ascii_case(".git")))
}

/// Follows no symlink. Returns `None` for a special, unreadable or oversized file.
fn read_working_tree_file(workspace: &Path, path: &Path) -> Option<Vec<u8>> {
    let mut parents = path.ancestors().skip(1).filter(|parent| *parent != Path::new(""));
    if parents.any(|parent| workspace.join(parent).is_symlink()) {
        return None;
    }
    let absolute = workspace.join(path);
    let metadata = absolute.symlink_metadata().ok()?;
    if metadata.is_symlink() {
        return Some(absolute.read_link().ok()?.into_os_string().into_vec());
    }
    (metadata.is_file() && metadata.len() <= MAX_FILE_BYTES).then(|| fs::read(absolute).ok())?
}
