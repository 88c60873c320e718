//! Paths inside the tracked tree.

use std::ffi::{OsStr, OsString};
use std::fmt;
use std::ops::Range;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Component, Path};

use serde::{Deserialize, Serialize};

use crate::text::sanitize_name;

/// The names in the workspace root from which an agent host loads hooks or servers.
pub const HOST_CONFIG_NAMES: [&str; 4] = [".kimi-code", ".claude", ".codex", ".mcp.json"];

/// A path relative to the tree root, compared bytewise. The root is empty; a directory sorts before its entries.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct TreePath(OsString);

impl TreePath {
    /// Returns `None` for paths that are never tracked: `root` itself, paths outside it, and paths in a `.git`.
    pub fn from_absolute(root: &Path, absolute: &Path) -> Option<Self> {
        let mut components = absolute.strip_prefix(root).ok()?.components();
        let path = components.try_fold(Self::default(), |path, component| match component {
            Component::Normal(name) if !is_git_name(name) => Some(path.join(name)),
            _ => None,
        })?;
        (!path.is_root()).then_some(path)
    }

    pub fn is_root(&self) -> bool {
        self.0.is_empty()
    }

    pub fn as_path(&self) -> &Path {
        Path::new(&self.0)
    }

    pub fn as_bytes(&self) -> &[u8] {
        self.0.as_bytes()
    }

    pub fn join(&self, name: impl AsRef<OsStr>) -> Self {
        Self(self.as_path().join(name.as_ref()).into())
    }

    pub fn file_name(&self) -> &OsStr {
        self.as_path().file_name().unwrap_or_default()
    }

    pub fn parent(&self) -> Self {
        Self(self.as_path().parent().map(Into::into).unwrap_or_default())
    }

    /// Yields the parent directories except the root, outermost first.
    pub fn iter_parents(&self) -> impl Iterator<Item = Self> {
        let bytes = self.as_bytes();
        (0..bytes.len()).filter(|&end| bytes[end] == b'/').map(|end| Self(OsStr::from_bytes(&bytes[..end]).into()))
    }

    /// Yields the parent directories except the root, and then this path.
    pub fn iter_with_parents(&self) -> impl Iterator<Item = Self> {
        self.iter_parents().chain([self.clone()])
    }

    /// Returns the range that contains exactly the descendants of this path, which must not be the root.
    pub fn get_descendant_range(&self) -> Range<Self> {
        let [start, end] = [b"/", b"0"].map(|suffix| Self(OsString::from_vec([self.as_bytes(), suffix].concat())));
        start..end
    }

    pub fn starts_with(&self, directory: &Self) -> bool {
        self.as_path().starts_with(directory)
    }

    /// Returns whether the first component is one of [`HOST_CONFIG_NAMES`].
    pub fn is_host_config(&self) -> bool {
        let first = self.as_path().iter().next();
        first.is_some_and(|first| HOST_CONFIG_NAMES.iter().any(|name| first.eq_ignore_ascii_case(name)))
    }

    /// Formats the path for an error message.
    pub fn to_sanitized_string(&self) -> String {
        sanitize_name(&self.to_string())
    }
}

/// Compares case-insensitively, as some file systems do.
pub fn is_git_name(name: &OsStr) -> bool {
    name.eq_ignore_ascii_case(".git")
}

impl AsRef<Path> for TreePath {
    fn as_ref(&self) -> &Path {
        self.as_path()
    }
}

impl fmt::Display for TreePath {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        self.0.display().fmt(formatter)
    }
}
