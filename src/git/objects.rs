//! Reading trees and blobs, many objects per git process.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::command::GitCommand;
use super::records::{split_entry, split_records};
use super::repository_view::RepositoryView;
use crate::error::{Error, Result};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum EntryKind {
    File,
    Executable,
    #[serde(rename = "Link")]
    Symlink,
    Submodule,
}

/// The entry of a tree or an index for one path.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct TreeEntry {
    pub kind: EntryKind,
    pub id: String,
}

impl TreeEntry {
    /// Returns `None` for the mode `000000`, which denotes an absent file.
    pub fn new(mode: &str, id: &str) -> Option<Self> {
        let kind = match mode {
            "000000" => return None,
            "100755" => EntryKind::Executable,
            "120000" => EntryKind::Symlink,
            "160000" => EntryKind::Submodule,
            _ => EntryKind::File,
        };
        Some(Self { kind, id: id.to_owned() })
    }
}

/// Asks git for the id of the empty tree, which depends on the repository's hash function.
pub fn get_empty_tree_id(repository: RepositoryView) -> Result<String> {
    repository.create_command("hash-object").args(["-t", "tree", "--stdin"]).read_text()
}

/// Lists the entries of `tree` recursively.
pub fn list_tree(repository: RepositoryView, tree: &str) -> Result<Vec<(PathBuf, TreeEntry)>> {
    list_tree_paths(repository, tree, &[])
}

/// Lists the entries of `tree` at or under `paths`, which are not patterns. Without `paths`, lists all.
pub fn list_tree_paths(repository: RepositoryView, tree: &str, paths: &[PathBuf]) -> Result<Vec<(PathBuf, TreeEntry)>> {
    let command = repository.create_command("ls-tree").env("GIT_LITERAL_PATHSPECS", "1");
    let output = command.args(["-r", "-z", tree, "--"]).args(paths).read_bytes()?;
    let entries = split_records(&output).filter_map(|record| {
        // The fields are `MODE TYPE ID`.
        let (fields, path) = split_entry(record)?;
        Some((path.to_owned(), TreeEntry::new(fields.split(' ').next()?, fields.rsplit(' ').next()?)?))
    });
    Ok(entries.collect())
}

/// Lists the ids of `tree` and all objects in it. Fails if one is missing, unless a partial clone can fetch it.
pub fn list_reachable_ids(repository: RepositoryView, tree: &str) -> Result<Vec<String>> {
    let options = ["--objects", "--no-object-names", "--missing=allow-promisor"];
    let output = repository.create_command("rev-list").args(options).arg(format!("{tree}^{{tree}}")).read_text()?;
    Ok(output.lines().map(String::from).collect())
}

/// Returns the size of each of `ids`. In a partial clone it fetches all missing objects in one request, whereas
/// `cat-file` would make one request per object.
pub fn read_object_sizes(repository: RepositoryView, ids: &[&str]) -> Result<Vec<u64>> {
    let create_query = || {
        let cat_file = repository.create_command("cat-file").args(["--batch-check=%(objectsize)", "--buffer"]);
        cat_file.with_object_ids(ids.iter().copied())
    };
    let output = match create_query().env("GIT_NO_LAZY_FETCH", "1").read_text() {
        Ok(output) if !output.contains("missing") => output,
        Ok(output) => {
            let missing_ids = output.lines().filter_map(|line| line.strip_suffix(" missing"));
            let prefetch = repository.create_command("pack-objects").args(["--stdout", "--quiet", "--window=0"]);
            // If the prefetch fails, the second query reports the cause.
            let _ = prefetch.with_object_ids(missing_ids).run_unchecked();
            create_query().read_text()?
        }
        Err(_) => create_query().read_text()?,
    };
    let parse_size = |line: &str| line.parse().map_err(|_| Error::system(format!("Cannot read a git object: {line}")));
    output.lines().map(parse_size).collect()
}

/// Returns the unfiltered content of each of `ids`, or `None` for an object that git cannot read. `cat_file` is a
/// `git cat-file` command without arguments.
pub fn read_blobs(cat_file: GitCommand, ids: &[&str]) -> Result<Vec<Option<Vec<u8>>>> {
    let output = cat_file.args(["--batch", "--buffer"]).with_object_ids(ids.iter().copied()).run_unchecked()?.stdout;
    let mut remaining = output.as_slice();
    Ok(ids.iter().map(|_| parse_next_blob(&mut remaining).map(Vec::from)).collect())
}

/// Like [`read_blobs`], but an object that git cannot read is an error.
pub fn read_required_blobs(repository: RepositoryView, ids: &[&str]) -> Result<Vec<Vec<u8>>> {
    let blobs = read_blobs(repository.create_command("cat-file"), ids)?;
    let create_error = |id| Error::system(format!("Cannot read git object {id}: it is missing or corrupt."));
    blobs.into_iter().zip(ids).map(|(blob, id)| blob.ok_or_else(|| create_error(id))).collect()
}

/// Consumes `ID TYPE SIZE\nCONTENT\n` or `ID missing\n` from the output of `cat-file --batch`.
fn parse_next_blob<'a>(output: &mut &'a [u8]) -> Option<&'a [u8]> {
    let header = output.split_off(..output.iter().position(|&byte| byte == b'\n')? + 1)?;
    let size: usize = str::from_utf8(header).ok()?.split_whitespace().last()?.parse().ok()?;
    // After a truncated blob, its content must not be parsed as the next header.
    let (content, remaining) = std::mem::take(output).split_at_checked(size)?;
    *output = remaining.get(1..)?;
    Some(content)
}
