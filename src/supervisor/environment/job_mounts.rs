//! Decides what a job with namespaces sees in place of the host's directories.

use std::path::{Path, PathBuf};

use super::job_paths::JobPaths;
use crate::fs::{
    Mount, MountKind, MountTable, compute_digest, is_python_environment, resolve_symlinks, temp_directory,
};
use crate::git::GitDirectories;
use crate::job::{Checkout, LaunchSpec};
use crate::sandbox::{self, SandboxLevel};

const SHARED_TEMP_DIRECTORY: &str = "/tmp";

impl JobPaths {
    /// `dependency_directories` are those in the user's workspace for which a mounted worktree has mount points.
    pub fn create_mount_table(self, launch: &LaunchSpec, dependency_directories: &[PathBuf]) -> MountTable {
        if launch.sandbox_level != SandboxLevel::Namespaces || !(launch.workspace.is_writable() || launch.has_shell()) {
            return MountTable::default();
        } else if !launch.workspace.is_writable() {
            return self.list_temp_mounts(launch).into_iter().collect();
        }
        let create_overlay = |(target, source): (PathBuf, PathBuf)| {
            let name = compute_digest(target.as_os_str().as_encoded_bytes());
            let upper_directory = self.get_overlay_directory().join(name);
            Mount { target, source, kind: MountKind::Overlay { upper_directory } }
        };
        let caches = self
            .get_tool_cache_directory(launch)
            .into_iter()
            .flat_map(|directory| launch.get_package_caches(directory).list_overlays());
        let environments = list_external_environments(launch).into_iter().map(|path| (path.clone(), path));
        let mut mounts: Vec<_> = caches.chain(environments).map(create_overlay).collect();
        if !temp_directory::supports_overlay_writes() {
            mounts.clear();
        }
        if let Checkout::MountedWorktree(worktree) = &launch.workspace.checkout {
            let root = &launch.workspace.root;
            mounts.extend([Mount::bind(root, worktree), Mount::bind(self.get_origin_mount_point(), root)]);
            mounts.extend(dependency_directories.iter().map(|path| create_overlay((path.clone(), path.clone()))));
        }
        mounts.extend(self.list_temp_mounts(launch));
        mounts.into_iter().collect()
    }

    /// Replaces `/tmp` with the job's own, in which the host's entries that the job needs stay visible.
    fn list_temp_mounts(self, launch: &LaunchSpec) -> Vec<Mount> {
        let shared_directory = Path::new(SHARED_TEMP_DIRECTORY);
        let root = &launch.workspace.root;
        let mut paths = launch.list_required_paths();
        paths.extend(sandbox::list_toolchain_paths(&launch.directories, root).into_iter().chain([root.clone()]));
        paths.extend(GitDirectories::from_git_entry(&root.join(".git")).list_storage_directories());
        // The whole top-level entry is kept, because an installation or a project refers to its siblings.
        let find_entry =
            |path: &Path| Some(shared_directory.join(path.strip_prefix(shared_directory).ok()?.iter().next()?));
        let paths: Vec<_> = paths.into_iter().flat_map(|path| [resolve_symlinks(&path), path]).collect();
        let is_granted = |path: &PathBuf| path == shared_directory;
        if shared_directory.is_symlink()
            || launch.grants.iter_paths().chain([root, &launch.directories.home]).any(is_granted)
        {
            return Vec::new();
        }
        let temp_root = temp_directory::get_temp_root();
        let entries =
            paths.iter().filter_map(|path| find_entry(path)).filter(|entry| *entry != temp_root && entry.exists());
        let own_directories = [self.get_temp_directory(), self.get_control_directory()];
        let visible_paths =
            entries.chain(own_directories.into_iter().filter(|path| path.starts_with(shared_directory)));
        let host_mounts = visible_paths.map(|path| Mount::bind(&path, resolve_symlinks(&path)));
        let control_mount =
            Mount::bind(launch.directories.get_store_directory().join("control"), self.get_control_directory());
        host_mounts.chain([Mount::bind(shared_directory, self.get_command_temp_directory()), control_mount]).collect()
    }

    /// Returns a path in the sandbox for `control_path` that does not lead through the job's `/tmp`. A command can make
    /// that inaccessible, and bash would then skip the wrapper, or Kimi find another ripgrep.
    pub fn get_protected_control_path(self, mounts: &MountTable, control_path: &Path) -> PathBuf {
        let directory = self.get_control_directory();
        let mount = mounts.iter().find(|mount| mount.source == directory && mount.target != directory);
        let paths = mount.zip(control_path.strip_prefix(&directory).ok());
        paths.map_or(control_path.to_owned(), |(mount, relative)| mount.target.join(relative))
    }
}

/// Lists the Python environments outside the workspace into which the job's `pip` would install.
pub fn list_external_environments(launch: &LaunchSpec) -> Vec<PathBuf> {
    let root = &launch.workspace.root;
    let candidates = std::env::var_os("VIRTUAL_ENV").map(PathBuf::from).into_iter().chain([root.join(".venv")]);
    let is_external =
        |path: &PathBuf| !launch.grants.allow_write.iter().chain([root]).any(|base| path.starts_with(base));
    // Kimi runs on the `node` of PATH, which a job must not be able to replace.
    let is_environment = |path: &PathBuf| is_python_environment(path) && !path.join("bin/node").exists();
    let paths = candidates
        .filter(|path| launch.has_shell() && launch.workspace.is_writable() && path.is_absolute())
        .map(|path| resolve_symlinks(&path));
    paths.filter(is_external).filter(is_environment).collect()
}
