//! Detects the changes after which a Kimi that has already loaded must not be used.

use std::os::unix::fs::MetadataExt;
use std::path::Path;

use crate::config::directories::Directories;
use crate::fs::fingerprint_file;
use crate::job::WorkspaceSpec;

/// Changes when the directory is replaced or its mode changes, but not with its entries.
pub fn fingerprint_directory(path: &Path) -> String {
    format!("{:?}", path.metadata().map(|metadata| (metadata.ino(), metadata.mode(), metadata.created().ok())).ok())
}

/// Covers both configs and the working directory.
pub fn fingerprint_environment(directories: &Directories, workspace: &WorkspaceSpec) -> String {
    let config_paths = [directories.get_kimi_config_path(), directories.get_config_path()];
    let directory_fingerprint = fingerprint_directory(&workspace.root.join(&workspace.subdirectory));
    config_paths.iter().map(|path| fingerprint_file(path)).chain([directory_fingerprint]).collect()
}
