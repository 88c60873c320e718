//! A repository with an optional private object directory and index.

use std::path::Path;

use super::command::GitCommand;
use super::directories::GitDirectories;

#[derive(Clone, Copy)]
pub struct RepositoryView<'a> {
    pub root: &'a Path,
    /// Overrides `.git/objects`.
    pub object_directory: Option<&'a Path>,
    /// Overrides `.git/index`.
    pub index_path: Option<&'a Path>,
}

impl<'a> RepositoryView<'a> {
    pub fn new(root: &'a Path) -> Self {
        Self { root, object_directory: None, index_path: None }
    }

    #[must_use]
    pub fn with_object_directory(self, directory: &'a Path) -> Self {
        Self { object_directory: Some(directory), ..self }
    }

    pub fn create_command(&self, subcommand: &str) -> GitCommand {
        let overrides = [("GIT_OBJECT_DIRECTORY", self.object_directory), ("GIT_INDEX_FILE", self.index_path)];
        let variables = overrides.into_iter().filter_map(|(name, path)| Some((name, path?)));
        variables.fold(GitCommand::new(self.root, subcommand), |command, (name, path)| command.env(name, path))
    }

    /// A commit is its own ancestor. Returns false if either commit is missing.
    pub fn is_ancestor(self, ancestor: &str, descendant: &str) -> bool {
        self.create_command("merge-base").args(["--is-ancestor", "--", ancestor, descendant]).read_bytes().is_ok()
    }

    pub fn get_directories(&self) -> GitDirectories {
        GitDirectories::from_git_entry(&self.root.join(".git"))
    }
}
