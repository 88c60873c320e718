//! How the files that a process sees differ from the host's.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use crate::fs::MountTable;
use crate::job::LaunchSpec;
use crate::kimi::loaded_files::FileReplacement;
use crate::supervisor::environment::fingerprint_directory;

#[derive(PartialEq)]
pub struct FileView {
    pub mounts: MountTable,
    pub replacements: Vec<FileReplacement>,
}

impl FileView {
    /// Changes when a process that was started with this view may have another one, since the kernel detaches a mount
    /// whose target is replaced. Also covers the files in `watched_paths`.
    pub fn fingerprint_sources(&self, launch: &LaunchSpec, watched_paths: &[PathBuf]) -> String {
        // A program can set every other time.
        let describe_change = |path: &Path| {
            let metadata = self.mounts.to_host_path(path).metadata();
            format!("{:?}", metadata.map(|file| (file.ino(), file.ctime(), file.ctime_nsec())).ok())
        };
        let files = self.replacements.iter().map(|replacement| &replacement.path).chain(watched_paths);
        let directories = self.mounts.iter().map(|mount| &mount.source).chain(launch.grants.iter_paths());
        files.map(|path| describe_change(path)).chain(directories.map(|path| fingerprint_directory(path))).collect()
    }
}
