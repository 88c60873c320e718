//! Copies files and directory trees with their modification times, which build tools compare.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::symlink;
use std::path::Path;

use super::file_io::list_tree_metadata;

/// How much may still be copied.
#[derive(Clone, Copy)]
pub struct CopyBudget {
    pub entry_count: u64,
    pub byte_count: u64,
}

impl CopyBudget {
    /// Subtracts the size of the tree at `root`. Returns false and subtracts nothing if the tree is larger.
    pub fn try_reserve(&mut self, root: &Path) -> bool {
        let remainder = list_tree_metadata(root).try_fold(*self, |budget, metadata| {
            let (entry_count, byte_count) =
                (budget.entry_count.checked_sub(1)?, budget.byte_count.checked_sub(metadata.len())?);
            Some(Self { entry_count, byte_count })
        });
        remainder.inspect(|remainder| *self = *remainder).is_some()
    }
}

/// Copies the regular file `source`. It is a reflink where the file system has them.
pub fn copy_file(source: &Path, target: &Path) -> io::Result<()> {
    // Read first, so that a concurrent write makes the copy look older and not newer than its content.
    let modification_time = source.metadata()?.modified()?;
    fs::copy(source, target)?;
    File::open(target)?.set_modified(modification_time)
}

/// Creates the directories and symlinks of the tree `source` at `target`, and calls `create_file` with the source and
/// target of each regular file. Entries that exist in `target` are kept.
pub fn mirror_tree(
    source: &Path,
    target: &Path,
    create_file: &impl Fn(&Path, &Path) -> io::Result<()>,
) -> io::Result<()> {
    let file_type = source.symlink_metadata()?.file_type();
    let existing_type = target.symlink_metadata().ok().map(|metadata| metadata.file_type());
    match existing_type {
        None if file_type.is_symlink() => return symlink(source.read_link()?, target),
        None if file_type.is_file() => return create_file(source, target),
        None if file_type.is_dir() => fs::create_dir(target)?,
        // A symlink in `target` is never followed, because a job may have created it.
        Some(existing_type) if existing_type.is_dir() && file_type.is_dir() => {}
        _ => return Ok(()),
    }
    fs::read_dir(source)?.try_for_each(|entry| {
        let name = entry?.file_name();
        mirror_tree(&source.join(&name), &target.join(name), create_file)
    })
}
