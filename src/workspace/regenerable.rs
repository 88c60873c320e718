//! Recognizes ignored directories that a tool can regenerate. Their files are neither saved nor reported.

use std::collections::BTreeSet;
use std::path::Path;

use super::file_stat::is_directory_or_absent;
use super::ignore_rules::{is_build_output, is_cache, is_dependency_directory, match_ignore_rules};
use super::path::TreePath;
use super::tree::TrackedTree;

/// Git is asked about an entry of the directory, because the directory may not exist or may have its own `.gitignore`.
const PROBE_NAME: &str = "kimi-companion-probe";

pub fn is_known_cache(root: &Path, directory: &TreePath) -> bool {
    is_cache(directory) || root.join(directory).join("CACHEDIR.TAG").exists()
}

/// Returns whether `directory` is regenerable if git ignores it.
pub fn is_regenerable_candidate(root: &Path, directory: &TreePath) -> bool {
    !directory.is_host_config()
        && (is_build_output(directory) || is_dependency_directory(root, directory) || is_known_cache(root, directory))
}

/// Returns those of `directories` that are regenerable. One that contains an indexed file or one of `dirty_paths` is not.
pub fn find_regenerable_directories<'a>(
    tree: &TrackedTree,
    dirty_paths: &BTreeSet<TreePath>,
    directories: impl IntoIterator<Item = &'a TreePath>,
) -> BTreeSet<TreePath> {
    let root = tree.get_root();
    let is_candidate = |directory: &&TreePath| {
        is_regenerable_candidate(root, directory)
            && is_directory_or_absent(root, directory)
            && dirty_paths.range(directory.get_descendant_range()).next().is_none()
            && !tree.has_indexed_file_in(directory)
    };
    let candidates: Vec<_> = directories.into_iter().filter(is_candidate).collect();
    let probed = candidates.iter().flat_map(|&directory| [directory.clone(), directory.parent()]);
    let probes: BTreeSet<_> = probed.map(|directory| directory.join(PROBE_NAME)).collect();
    let ignored = match_ignore_rules(tree, &Vec::from_iter(&probes));
    let is_ignored = |directory: &TreePath| !directory.is_root() && ignored.contains(&directory.join(PROBE_NAME));
    // Inside an ignored directory, a name such as `out` or `build` is as likely to be data.
    let is_regenerable = |directory: &&TreePath| {
        is_ignored(directory)
            && (!is_ignored(&directory.parent())
                || is_known_cache(root, directory)
                || directory.file_name() == "node_modules")
    };
    candidates.into_iter().filter(is_regenerable).cloned().collect()
}
