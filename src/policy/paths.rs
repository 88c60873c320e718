//! Decides which paths Kimi's file tools may read, search and write.

use std::path::{Component, Path, PathBuf};

use crate::config::expand_home;
use crate::fs::{MountTable, resolve_symlinks, resolve_symlinks_with};
use crate::secrets;
use crate::workspace::HOST_CONFIG_NAMES;

/// All paths are absolute, with symlinks resolved. Only `cwd` is a path in the sandbox; the others are the host's.
#[derive(Default)]
pub struct PathPolicy {
    pub home: PathBuf,
    pub cwd: PathBuf,
    pub mounts: MountTable,
    pub readable: Vec<PathBuf>,
    /// Exceptions to `readable`. Where the two nest, the innermost applies.
    pub hidden: Vec<PathBuf>,
    pub writable: Vec<PathBuf>,
    pub denied: Vec<PathBuf>,
    /// Readable, but never written.
    pub protected: Vec<PathBuf>,
    /// Secret files that a review withholds, also under a new name. They cannot be read.
    pub withheld: Vec<PathBuf>,
}

/// Used for denials, because the file system may be case-insensitive.
fn is_inside_any_ignoring_case(path: &Path, roots: &[PathBuf]) -> bool {
    let to_lowercase = |path: &Path| PathBuf::from(path.to_string_lossy().to_lowercase());
    let path = to_lowercase(path);
    roots.iter().any(|root| path.starts_with(to_lowercase(root)))
}

impl PathPolicy {
    /// Returns the file that Kimi would open: it normalizes `..` lexically, and the kernel then follows symlinks.
    fn resolve_tool_path(&self, tool_path: &str) -> Result<PathBuf, String> {
        // Kimi treats a backslash as a slash, `C:/` as a root and `scheme://` as an attachment.
        let first_component = tool_path.split('/').next().unwrap_or_default();
        if tool_path.contains(['\\', '\0']) || first_component.ends_with(':') {
            return Err(format!("`{tool_path}` is not a plain path. Write it with forward slashes only."));
        }
        let mut normalized = PathBuf::new();
        for component in self.cwd.join(expand_home(Path::new(tool_path), &self.home)).components() {
            match component {
                Component::ParentDir => drop(normalized.pop()),
                _ => normalized.push(component),
            }
        }
        // It exposes Kimi's environment, and `/proc/self` is another directory for Kimi than for this process.
        let mut enters_proc = false;
        let resolved = resolve_symlinks_with(&normalized, &mut |path| {
            enters_proc |= path.starts_with("/proc");
            self.mounts.to_host_path(path).read_link().ok()
        });
        if enters_proc {
            return Err(format!("`{tool_path}` leads into /proc, which file tools never use. Work without it."));
        }
        Ok(resolved)
    }

    fn is_visible(&self, path: &Path) -> bool {
        let is_listed =
            |ancestor: &&Path| self.readable.iter().chain(&self.hidden).any(|listed_path| listed_path == ancestor);
        path.ancestors()
            .find(is_listed)
            .is_some_and(|ancestor| self.readable.iter().any(|readable_path| readable_path == ancestor))
    }

    pub fn allows_reading(&self, resolved: &Path) -> bool {
        self.check_resolved_read(resolved, "").is_ok()
    }

    /// Checks the resolved `path`. A denial quotes `tool_path`, the path as the model wrote it.
    fn check_resolved_read(&self, path: &Path, tool_path: &str) -> Result<(), String> {
        if is_inside_any_ignoring_case(path, &self.denied) || (secrets::is_secret_file(path) && !path.is_dir()) {
            Err(format!("`{tool_path}` may contain credentials, so access is denied. Work without it."))
        } else if is_inside_any_ignoring_case(path, &self.withheld) {
            Err(format!("`{tool_path}` contains credentials, so access is denied. Work without it."))
        } else if !self.is_visible(path) {
            Err(format!(
                "`{tool_path}` resolves to a path outside the workspace. Stay inside, or say that the user can pass --allow-read."
            ))
        } else {
            Ok(())
        }
    }

    pub(super) fn check_read(&self, tool_path: &str, session_directory: Option<&Path>) -> Result<PathBuf, String> {
        let path = self.mounts.to_host_path(&self.resolve_tool_path(tool_path)?);
        if session_directory.is_none_or(|directory| !path.starts_with(resolve_symlinks(directory))) {
            self.check_resolved_read(&path, tool_path)?;
        }
        Ok(path)
    }

    /// Only `directory` is resolved, because ripgrep follows no symlinks below it.
    pub(super) fn check_search(
        &self,
        directory: Option<&str>,
        pattern: Option<&str>,
        session_directory: Option<&Path>,
    ) -> Result<(), String> {
        let tool_path = directory.unwrap_or(".");
        let (root, mut searched_paths) =
            (self.resolve_tool_path(tool_path)?, vec![self.check_read(tool_path, session_directory)?]);
        let inner_mounts = self.mounts.iter().filter(|mount| mount.target.starts_with(&root) && mount.target != root);
        let inner_sources: Vec<_> = inner_mounts.map(|mount| mount.source.clone()).collect();
        let has_hidden_mount = inner_sources.iter().any(|source| !self.is_visible(source));
        searched_paths.extend(inner_sources);
        let is_searched = |path: &PathBuf| is_inside_any_ignoring_case(path, &searched_paths) && path.exists();
        if self.denied.iter().any(is_searched) {
            return Err(format!(
                "`{tool_path}` contains credential stores. Search one of its subdirectories with `path`."
            ));
        }
        if has_hidden_mount || self.hidden.iter().any(|path| is_searched(path) && !self.is_visible(path)) {
            return Err(format!(
                "`{tool_path}` contains hidden directories. Search one of its subdirectories with `path`."
            ));
        }
        let pattern = Path::new(pattern.unwrap_or_default());
        let has_parent_component = pattern.components().any(|component| component == Component::ParentDir);
        if has_parent_component
            || pattern.starts_with("~")
            || (pattern.is_absolute() && !self.mounts.resolve_symlinks(pattern).starts_with(&root))
        {
            return Err(
                "The pattern matches outside the searched directory. Give the directory in `path` and a relative pattern.".into()
            );
        }
        Ok(())
    }

    pub(super) fn check_write(&self, tool_path: &str) -> Result<PathBuf, String> {
        let path = self.mounts.to_host_path(&self.resolve_tool_path(tool_path)?);
        let Some(relative_path) = self.writable.iter().find_map(|root| path.strip_prefix(root).ok()) else {
            return Err(format!(
                "`{tool_path}` resolves to a path outside the workspace. Write inside, or say that the user can pass --allow-write."
            ));
        };
        let has_component =
            |names: &[&str]| relative_path.iter().any(|part| names.iter().any(|name| part.eq_ignore_ascii_case(name)));
        if has_component(&[".git"]) {
            Err("Git's own files cannot be changed. Edit the working tree and leave committing to the user.".into())
        } else if has_component(&HOST_CONFIG_NAMES)
            || is_inside_any_ignoring_case(&path, &self.protected)
            || is_inside_any_ignoring_case(&path, &self.denied)
        {
            Err(format!(
                "`{tool_path}` controls what runs on this machine. Describe the change in your answer instead."
            ))
        } else {
            Ok(path)
        }
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::symlink;

    use proptest::prelude::*;
    use proptest::sample::select;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded(512))]
        /// Uses real file operations as the oracle: an allowed path must open a file inside the workspace.
        #[test]
        fn allowed_path_resolves_only_to_workspace_files(
            parts in prop::collection::vec(select(vec!["..", ".", "", "src", "out", "in", "dangling", "store", "~", "work", "f"]), 1..5),
        ) {
            let temp_directory = tempfile::tempdir()?;
            let home = temp_directory.path().canonicalize()?.join("1/2/3/4");
            let workspace = home.join("work");
            for (directory, content) in [(&home, "outside"), (&workspace, "ok"), (&workspace.join("src"), "ok"), (&workspace.join("store"), "key")] {
                std::fs::create_dir_all(directory)?;
                std::fs::write(directory.join("f"), content)?;
            }
            for (link, target) in [("out", ".."), ("in", "src"), ("dangling", "../new")] {
                symlink(target, workspace.join(link))?;
            }
            let roots = vec![workspace.clone()];
            let denied = vec![workspace.join("store")];
            let policy = PathPolicy { home, cwd: workspace.clone(), readable: roots.clone(), writable: roots, denied, ..PathPolicy::default() };
            let tool_path = parts.join("/");
            if policy.check_read(&tool_path, None).is_ok() && let Ok(content) = std::fs::read_to_string(policy.resolve_tool_path(&tool_path).unwrap()) {
                prop_assert_eq!(content, "ok");
            }
            if let Ok(path) = policy.check_write(&tool_path) && std::fs::write(&path, "new").is_ok() {
                let resolved = path.canonicalize()?;
                prop_assert!(resolved.starts_with(&workspace) && !resolved.starts_with(workspace.join("store")));
            }
            prop_assert!(policy.check_read("in/f", None).is_ok() && policy.check_write("dangling").is_err());
        }
    }
}
