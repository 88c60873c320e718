//! The parser for `git ls-files --stage`.

use std::path::Path;

use super::command::GitCommand;
use super::records::{split_entry, split_records};
use crate::error::Result;

/// The entries of an index, parsed lazily.
pub struct IndexListing(Vec<u8>);

pub struct IndexEntry<'a> {
    pub path: &'a Path,
    pub object_id: &'a str,
    pub is_submodule: bool,
    /// False for assume-unchanged, skip-worktree and unmerged entries, which git does not compare with the file.
    pub is_compared: bool,
}

impl IndexListing {
    /// `ls_files` is a `git ls-files` command without arguments.
    pub fn read(ls_files: GitCommand) -> Result<Self> {
        ls_files.args(["-z", "--stage", "-v"]).read_bytes().map(Self)
    }

    pub fn iter(&self) -> impl Iterator<Item = IndexEntry<'_>> {
        split_records(&self.0).filter_map(|record| {
            // The fields are `TAG MODE ID STAGE`.
            let (fields, path) = split_entry(record)?;
            let (tag, mode, object_id) = (fields.get(..1)?, fields.get(2..8)?, fields.get(9..fields.len() - 2)?);
            Some(IndexEntry { path, object_id, is_submodule: mode == "160000", is_compared: tag == "H" })
        })
    }
}
