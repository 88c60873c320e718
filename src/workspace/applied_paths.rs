//! Which of a change set's edits the user's workspace contains.

use std::collections::BTreeSet;

use super::change_set::{ChangeSet, TreeEdits};
use super::content_store::ContentStore;
use super::path::TreePath;
use crate::error::Result;

/// Exists while the change set is partly applied, and then overrides [`ChangeSet::is_applied`].
const RECORD_NAME: &str = "applied-paths";

pub struct AppliedPaths(BTreeSet<TreePath>);

impl AppliedPaths {
    pub fn load(store: &ContentStore, change_set: &ChangeSet) -> Result<Self> {
        let list_paths = || change_set.edits.iter_paths().filter(|_| change_set.is_applied).cloned().collect();
        Ok(Self(store.read_record(RECORD_NAME)?.unwrap_or_else(list_paths)))
    }

    pub fn contains(&self, path: &TreePath) -> bool {
        self.0.contains(path)
    }

    pub fn mark_edits(&mut self, edits: &TreeEdits, is_applied: bool) {
        for path in edits.iter_paths() {
            _ = if is_applied { self.0.insert(path.clone()) } else { self.0.remove(path) };
        }
    }

    /// Either record alone is correct, so this can be interrupted at any point.
    pub fn save(&self, store: &ContentStore, change_set: &mut ChangeSet) -> Result<()> {
        change_set.is_applied = change_set.edits.iter_paths().all(|path| self.contains(path));
        if !change_set.is_applied && !self.0.is_empty() {
            return store.write_record(RECORD_NAME, &self.0);
        }
        change_set.save(store).inspect(|()| store.remove_record(RECORD_NAME))
    }

    /// Returns the applied edits, and the others.
    pub fn split_edits(&self, edits: TreeEdits) -> (TreeEdits, TreeEdits) {
        let (files, other_files): (Vec<_>, Vec<_>) =
            edits.files.into_iter().partition(|edit| self.contains(&edit.path));
        let [applied_parents, other_parents] = [&files, &other_files]
            .map(|files| files.iter().flat_map(|edit| edit.path.iter_parents()).collect::<BTreeSet<_>>());
        // A directory exists for as long as any of its files does.
        let (directories, other_directories) = edits.directories.into_iter().partition(|edit| match edit.after {
            Some(_) => self.contains(&edit.path) || applied_parents.contains(&edit.path),
            None => self.contains(&edit.path) && !other_parents.contains(&edit.path),
        });
        (TreeEdits { files, directories }, TreeEdits { files: other_files, directories: other_directories })
    }
}
