//! A three-way merge of trees that never fails on a conflict. `git merge-tree` takes trees only from git 2.45.

use std::collections::BTreeMap;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use crate::error::{Context, Result};
use crate::fs::temp_directory::TempDirectory;
use crate::git::objects::read_required_blobs;
use crate::git::{RepositoryView, split_entry, split_records};

/// The mode and the object id of an index entry.
type StageEntry<'a> = (&'a str, &'a str);

/// Applies the change from `old` to `new` to `tree`, and returns the result. Where they conflict, `tree` stays as it is.
pub fn apply_change(repository: RepositoryView, tree: &str, old: &str, new: &str) -> Result<String> {
    if old == new {
        return Ok(tree.into());
    }
    let directory = TempDirectory::create()?;
    let index_path = directory.path().join("index");
    let indexed_repository = RepositoryView { index_path: Some(&index_path), ..repository };
    let create_command = |name| {
        indexed_repository.create_command(name).with_config(&["core.splitIndex=false", "core.sparseCheckout=false"])
    };
    create_command("read-tree").args(["-i", "-m", "--aggressive", old, tree, new]).read_bytes()?;

    let unmerged = create_command("ls-files").args(["--unmerged", "-z"]).read_bytes()?;
    let mut stages_by_path = BTreeMap::<_, [Option<StageEntry>; 3]>::new();
    for (fields, path) in split_records(&unmerged).filter_map(split_entry) {
        if let [mode, id, stage @ ("1" | "2" | "3")] = fields.split(' ').collect::<Vec<_>>()[..] {
            stages_by_path.entry(path).or_default()[usize::from(stage.as_bytes()[0] - b'1')] = Some((mode, id));
        }
    }
    let mut index_info = Vec::new();
    for (path, stages) in stages_by_path {
        let (mode, id) = match stages {
            [Some(base), Some(ours), Some(theirs)]
                if stages.iter().flatten().all(|(mode, _)| mode.starts_with("100")) =>
            {
                (ours.0, merge_blobs(repository, directory.path(), [ours.1, base.1, theirs.1])?)
            }
            [_, Some((mode, id)), _] => (mode, id.into()),
            // Mode 0 removes the path.
            _ => ("0", "0".repeat(tree.len())),
        };
        index_info.extend([format!("{mode} {id}\t").as_bytes(), path.as_os_str().as_bytes(), b"\0"].concat());
    }
    if !index_info.is_empty() {
        create_command("update-index").args(["-z", "--index-info"]).with_stdin(index_info).read_bytes()?;
    }
    create_command("write-tree").arg("--missing-ok").read_text()
}

/// `ids` are ours, the base and theirs. Returns ours for a binary file.
fn merge_blobs(repository: RepositoryView, directory: &Path, ids: [&str; 3]) -> Result<String> {
    let paths = ["ours", "base", "theirs"].map(|name| directory.join(name));
    for (path, content) in paths.iter().zip(read_required_blobs(repository, &ids)?) {
        std::fs::write(path, content).with_context("write a file to merge")?;
    }
    repository.create_command("merge-file").args(["--ours", "--quiet"]).args(&paths).run_unchecked()?;
    repository.create_command("hash-object").args(["-w", "--no-filters"]).arg(&paths[0]).read_text()
}
