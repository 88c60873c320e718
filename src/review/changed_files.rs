//! Lists the files and the commit messages of a [`DiffRange`].

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::target::{DiffHead, DiffRange};
use crate::error::Result;
use crate::git::objects::TreeEntry;
use crate::git::{RepositoryView, split_records};

pub struct ChangedFile {
    pub path: PathBuf,
    pub renamed_from: Option<PathBuf>,
    pub old: Option<TreeEntry>,
    pub new: Option<TreeEntry>,
    pub is_unmerged: bool,
}

impl ChangedFile {
    /// Yields the old path of a renamed file, then the current path.
    pub fn iter_paths(&self) -> impl Iterator<Item = &Path> {
        self.renamed_from.iter().chain([&self.path]).map(PathBuf::as_path)
    }

    pub fn iter_entries(&self) -> impl Iterator<Item = &TreeEntry> {
        self.old.iter().chain(&self.new)
    }
}

/// Uses plumbing commands, which ignore most `git diff` settings; the options override the remaining ones.
pub fn list_changed_files(repository: RepositoryView, range: &DiffRange) -> Result<Vec<ChangedFile>> {
    let options = ["--raw", "-z", "--no-abbrev", "--find-renames", "-l1000", "--ignore-submodules=none"];
    let command = match &range.head {
        DiffHead::WorkingTree | DiffHead::Index => repository.create_command("diff-index").args(options).args([
            "--cached",
            "--ita-invisible-in-index",
            &range.base,
        ]),
        DiffHead::Commit { id: head, .. } | DiffHead::Snapshot { tree: head, .. } => {
            repository.create_command("diff-tree").args(options).args(["-r", &range.base, head])
        }
    };
    let output = command.arg("--").read_bytes()?;
    let mut records = split_records(&output);
    Ok(std::iter::from_fn(|| parse_next_file(&mut records)).collect())
}

/// Consumes `:MODE MODE ID ID STATUS` and one path, or two paths for a rename.
fn parse_next_file<'a>(records: &mut impl Iterator<Item = &'a [u8]>) -> Option<ChangedFile> {
    let header = str::from_utf8(records.next()?).ok()?.strip_prefix(':')?;
    let [old_mode, new_mode, old_id, new_id, status] = header.split(' ').collect::<Vec<_>>().try_into().ok()?;
    let mut next_path = || records.next().map(|path| PathBuf::from(OsStr::from_bytes(path)));
    let renamed_from = if status.starts_with('R') { next_path() } else { None };
    let (old, new) = (TreeEntry::new(old_mode, old_id), TreeEntry::new(new_mode, new_id));
    Some(ChangedFile { path: next_path()?, renamed_from, old, new, is_unmerged: status == "U" })
}

/// Returns the messages of the newest commits in `range`, which give the model the author's intent.
pub fn read_commit_messages(repository: RepositoryView, range: &DiffRange) -> Result<String> {
    let Some(commits) = &range.commits else { return Ok(String::new()) };
    let options = ["--no-commit-header", "--encoding=UTF-8", "--format=* %B", "--max-count=20"];
    repository.create_command("rev-list").args(options).args([commits, "--"]).read_text()
}
