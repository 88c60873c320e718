//! Where a job's processes see other directories than the host does.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::paths::resolve_symlinks_with;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Mount {
    /// The path in the sandbox.
    pub target: PathBuf,
    /// The path on the host.
    pub source: PathBuf,
    pub kind: MountKind,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum MountKind {
    /// Writable only if `source` is.
    Bind,
    /// Writable, but every write goes to `upper_directory` instead of `source`.
    Overlay { upper_directory: PathBuf },
}

/// All paths are absolute, with symlinks resolved. The empty table describes the host.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct MountTable(Vec<Mount>);

impl Mount {
    pub fn bind(target: impl Into<PathBuf>, source: impl Into<PathBuf>) -> Self {
        Self { target: target.into(), source: source.into(), kind: MountKind::Bind }
    }

    pub fn get_upper_directory(&self) -> Option<&Path> {
        match &self.kind {
            MountKind::Bind => None,
            MountKind::Overlay { upper_directory } => Some(upper_directory),
        }
    }
}

impl FromIterator<Mount> for MountTable {
    fn from_iter<T: IntoIterator<Item = Mount>>(mounts: T) -> Self {
        let mut mounts = Vec::from_iter(mounts);
        mounts.sort_by(|left, right| left.target.cmp(&right.target));
        mounts.dedup_by(|mount, previous| mount.target == previous.target);
        Self(mounts)
    }
}

impl MountTable {
    /// A mount precedes those below it.
    pub fn iter(&self) -> impl Iterator<Item = &Mount> {
        self.0.iter()
    }

    fn find_mount<'a>(&self, path: &'a Path) -> Option<(&Mount, &'a Path)> {
        self.0.iter().rev().find_map(|mount| Some((mount, path.strip_prefix(&mount.target).ok()?)))
    }

    pub fn is_in_overlay(&self, path: &Path) -> bool {
        self.find_mount(path).is_some_and(|(mount, _)| mount.kind != MountKind::Bind)
    }

    /// Returns the host's path for what the sandbox sees at `path`, whose symlinks must be resolved.
    pub fn to_host_path(&self, path: &Path) -> PathBuf {
        let Some((mount, relative)) = self.find_mount(path) else { return path.to_owned() };
        let join_relative = |base: &Path| base.components().chain(relative.components()).collect::<PathBuf>();
        let upper_path = mount.get_upper_directory().map(join_relative);
        upper_path.filter(|path| path.symlink_metadata().is_ok()).unwrap_or_else(|| join_relative(&mount.source))
    }

    /// Follows every symlink in `path` as a process in the sandbox would. The result is a path in the sandbox.
    pub fn resolve_symlinks(&self, path: &Path) -> PathBuf {
        resolve_symlinks_with(path, &mut |link| self.to_host_path(link).read_link().ok())
    }

    /// Returns the host's path of the file that a process in the sandbox opens at `path`.
    pub fn resolve_to_host_path(&self, path: &Path) -> PathBuf {
        self.to_host_path(&self.resolve_symlinks(path))
    }
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::os::unix::fs::symlink;

    use super::*;

    #[test]
    fn paths_resolve_as_in_the_sandbox() {
        let temp_directory = tempfile::tempdir().unwrap();
        let [copy, lower, upper] = ["copy", "lower", "upper"].map(|name| temp_directory.path().join(name));
        [&copy, &lower, &upper].iter().for_each(|directory| fs::create_dir(directory).unwrap());
        fs::write(upper.join("new"), "").unwrap();
        symlink("/project/src", copy.join("absolute")).unwrap();
        symlink("../sibling", copy.join("relative")).unwrap();
        symlink("../src", lower.join("own")).unwrap();
        let kind = MountKind::Overlay { upper_directory: upper.clone() };
        let overlay = Mount { kind, ..Mount::bind("/project/deps", &lower) };
        let table = MountTable::from_iter([overlay, Mount::bind("/project", &copy)]);

        let resolve = |path: &str| table.resolve_to_host_path(Path::new(path));
        assert_eq!(resolve("/project/absolute/a"), copy.join("src/a"));
        assert_eq!(resolve("/project/relative/a"), Path::new("/sibling/a"));
        assert_eq!(resolve("/project/deps/own/a"), copy.join("src/a"));
        assert_eq!(resolve("/project/deps/old"), lower.join("old"));
        assert_eq!(resolve("/project/deps/new"), upper.join("new"));
        assert_eq!(resolve("/project-2"), Path::new("/project-2"));
    }
}
