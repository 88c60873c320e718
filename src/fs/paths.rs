//! Resolving, normalizing and relativizing paths that need not exist.

use std::collections::BTreeMap;
use std::path::{Component, Path, PathBuf};

/// More than any kernel follows, so a path that exceeds this limit cannot be opened either.
const MAX_SYMLINKS: u8 = 64;

/// Follows every symlink in the absolute `path`. Unlike `canonicalize`, it does not require `path` to exist.
pub fn resolve_symlinks(path: &Path) -> PathBuf {
    resolve_symlinks_with(path, &mut |link| link.read_link().ok())
}

/// Like [`resolve_symlinks`], in the file system that `read_link` describes.
pub fn resolve_symlinks_with(path: &Path, read_link: &mut dyn FnMut(&Path) -> Option<PathBuf>) -> PathBuf {
    append_resolved(PathBuf::new(), path, read_link, &mut { MAX_SYMLINKS })
}

fn append_resolved(
    mut resolved: PathBuf,
    path: &Path,
    read_link: &mut dyn FnMut(&Path) -> Option<PathBuf>,
    remaining_links: &mut u8,
) -> PathBuf {
    for component in path.components() {
        match component {
            Component::CurDir => {}
            Component::ParentDir => drop(resolved.pop()),
            _ => resolved.push(component),
        }
        if let (Component::Normal(_), 1..) = (component, *remaining_links)
            && let Some(target) = read_link(&resolved)
        {
            *remaining_links -= 1;
            resolved.pop();
            resolved = append_resolved(resolved, &target, read_link, remaining_links);
        }
    }
    resolved
}

/// Lists each symlink that is followed to resolve the absolute `path`, with its target.
pub fn list_symlinks(path: &Path) -> BTreeMap<PathBuf, PathBuf> {
    let (mut symlinks, mut unresolved_paths) = (BTreeMap::new(), vec![path.to_owned()]);
    while let Some(path) = unresolved_paths.pop() {
        for link in path.ancestors() {
            let (Some(parent), Some(name), Ok(target)) = (link.parent(), link.file_name(), link.read_link()) else {
                continue;
            };
            let parent = resolve_symlinks(parent);
            if symlinks.insert(parent.join(name), target.clone()).is_none() {
                unresolved_paths.push(parent.join(target));
            }
        }
    }
    symlinks
}

/// Lists the outermost paths that together contain all of `root` except `excluded_paths`. Symlinks are omitted.
pub fn list_paths_excluding(root: &Path, excluded_paths: &[&Path]) -> Vec<PathBuf> {
    if excluded_paths.iter().any(|path| root.starts_with(path)) {
        return Vec::new();
    }
    if !excluded_paths.iter().any(|path| path.starts_with(root)) {
        return vec![root.to_owned()];
    }
    let entries = std::fs::read_dir(root).into_iter().flatten().flatten();
    // A sandbox rule on a symlink would apply to its target.
    let non_symlinks = entries.filter(|entry| entry.file_type().is_ok_and(|kind| !kind.is_symlink()));
    non_symlinks.flat_map(|entry| list_paths_excluding(&entry.path(), excluded_paths)).collect()
}

/// Resolves `.` and `..` lexically.
pub fn normalize_path(path: &Path) -> PathBuf {
    let mut normalized = PathBuf::new();
    for component in path.components().filter(|component| *component != Component::CurDir) {
        if component == Component::ParentDir && normalized.file_name().is_some() {
            normalized.pop();
        } else {
            normalized.push(component);
        }
    }
    normalized
}

/// Returns `path` relative to `root`, or `None` if it is outside. `path` may reach `root` through a symlink.
pub fn strip_root(root: &Path, path: &Path) -> Option<PathBuf> {
    let path = normalize_path(path);
    if let Ok(relative) = path.strip_prefix(root) {
        return Some(relative.to_owned());
    }
    let root = root.canonicalize().ok()?;
    let mut outermost_first = path.ancestors().collect::<Vec<_>>().into_iter().rev();
    outermost_first.find_map(|ancestor| {
        let relative = ancestor.canonicalize().ok()?.strip_prefix(&root).ok()?.to_owned();
        Some(normalize_path(&relative.join(path.strip_prefix(ancestor).ok()?)))
    })
}

/// Returns `path` relative to `directory`. Both must be relative to the same root.
pub fn get_relative_path(directory: &Path, path: &Path) -> PathBuf {
    let common_count = directory.iter().zip(path).take_while(|(left, right)| left == right).count();
    let parents = directory.iter().skip(common_count).map(|_| Component::ParentDir.as_os_str());
    parents.chain(path.iter().skip(common_count)).collect()
}

pub fn is_python_environment(directory: &Path) -> bool {
    directory.join("pyvenv.cfg").is_file()
}
