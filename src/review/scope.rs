//! The paths to which `--path` restricts a review.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::report::format_path;
use crate::error::{Error, Result};
use crate::fs::strip_root;
use crate::text::truncate_to_line;

const MAX_PATH_WIDTH: usize = 200;

/// Workspace-relative files and directories, without glob expansion. An empty scope contains every path.
#[derive(Default)]
pub struct PathScope(Vec<PathBuf>);

impl PathScope {
    pub fn new(workspace: &Path, cwd: &Path, paths: &[PathBuf]) -> Result<Self> {
        let make_relative = |path: &PathBuf| {
            strip_root(workspace, &cwd.join(path)).ok_or_else(|| {
                create_path_error(path, "is outside the repository")
                    .with_hint("Pass a file or directory inside it, or choose another repository with -C.")
            })
        };
        paths.iter().map(make_relative).collect::<Result<_>>().map(Self)
    }

    pub fn contains_path(&self, path: &Path) -> bool {
        self.0.is_empty() || self.0.iter().any(|selected| path.starts_with(selected))
    }

    /// Returns whether the user passed `path` itself, as opposed to one of its parents.
    pub fn has_exact_path(&self, path: &Path) -> bool {
        self.0.iter().any(|selected| selected == path)
    }

    /// Rejects a mistyped path, which would otherwise be reported as "nothing to review".
    pub fn require_existing_paths(&self, workspace: &Path, changed_paths: &[&Path]) -> Result<()> {
        let exists = |selected: &Path| {
            workspace.join(selected).symlink_metadata().is_ok()
                || changed_paths.iter().any(|path| path.starts_with(selected))
        };
        let Some(missing) = self.0.iter().find(|selected| !exists(selected)) else { return Ok(()) };
        Err(create_path_error(missing, "is neither on disk nor in the change")
            .with_hint("Pass a file or directory, relative to the current directory. Globs are not expanded."))
    }

    pub fn list_paths(&self) -> BTreeSet<String> {
        self.0.iter().map(|path| format_path(path)).collect()
    }

    /// Returns the text to append to the review's subject.
    pub fn format_subject_suffix(&self) -> String {
        if self.0.is_empty() || self.has_exact_path(Path::new("")) {
            return String::new();
        }
        let paths: Vec<_> = self.0.iter().map(|path| format_path(path)).collect();
        format!(", in {}", truncate_to_line(&paths.join(", "), MAX_PATH_WIDTH))
    }
}

fn create_path_error(path: &Path, reason: &str) -> Error {
    Error::usage(format!("--path {} {reason}.", truncate_to_line(&format_path(path), MAX_PATH_WIDTH)))
}
