//! `--path`: a part of a change set.

use std::collections::BTreeSet;
use std::path::PathBuf;

use super::change_set::TreeEdits;
use super::path::TreePath;
use crate::error::{Error, Result};
use crate::text::{format_name_list, sanitize_name};

impl TreeEdits {
    /// Returns the edits at or below `paths`, which are relative to the root, and those of their parents, without which
    /// they could not be made. Without `paths` it returns all. A path that matches no edit is an error.
    pub fn select_paths(&self, paths: &[PathBuf]) -> Result<Self> {
        let is_below = |edited: &TreePath, path: &PathBuf| edited.as_path().starts_with(path);
        let is_unmatched = |path: &&PathBuf| !self.iter_paths().any(|edited| is_below(edited, path));
        if let Some(path) = paths.iter().find(is_unmatched) {
            let name = sanitize_name(&path.to_string_lossy());
            let names: Vec<_> = self.files.iter().map(|edit| edit.path.to_string()).collect();
            return Err(Error::usage(format!("The job has no stored change at `{name}`.")).with_hint(
                match names[..] {
                    [] => "It has none at all.".into(),
                    _ => format!("From the repository's root, its files are: {}", format_name_list(&names)),
                },
            ));
        }
        let matching =
            self.iter_paths().filter(|edited| paths.is_empty() || paths.iter().any(|it| is_below(edited, it)));
        let selected: BTreeSet<_> = matching.flat_map(TreePath::iter_with_parents).collect();
        let is_selected = |path: &TreePath| paths.is_empty() || selected.contains(path);
        Ok(Self {
            files: self.files.iter().filter(|edit| is_selected(&edit.path)).cloned().collect(),
            directories: self.directories.iter().filter(|edit| is_selected(&edit.path)).cloned().collect(),
        })
    }
}
