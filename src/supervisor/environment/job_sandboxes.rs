//! The sandboxes around Kimi and around each of its commands.

use std::path::PathBuf;
use std::slice;

use super::job_paths::JobPaths;

use super::command_variables::CommandVariables;
use crate::error::Result;
use crate::fs::{
    MountTable, create_private_directory, list_paths_excluding, resolve_symlinks, temp_directory, trusted_path,
};
use crate::git::{GitDirectories, REDIRECTING_VARIABLES};
use crate::job::{Checkout, LaunchSpec};
use crate::kimi::command::get_memory_tuning_variable;
use crate::policy::{self};
use crate::sandbox::{CoveredFile, HomeView, HomeViewOptions, InnerSandbox, OuterSandbox, SandboxLevel, WriteAccess};
use crate::workspace::BorrowedPaths;

/// What Kimi loads from its home directory and never needs to write.
const KIMI_SETTINGS: [&str; 6] = ["config.toml", "mcp.json", "AGENTS.md", "agents", "skills", "plugins"];

impl JobPaths {
    /// The sandbox around each command. `None` if the job has no shell.
    pub fn create_inner_sandbox(
        self,
        launch: &LaunchSpec,
        git_entries: &[PathBuf],
        borrowed: &BorrowedPaths,
    ) -> Result<Option<InnerSandbox>> {
        let Some((network, cache_directory)) = launch.get_command_network().zip(self.get_tool_cache_directory(launch))
        else {
            return Ok(None);
        };
        create_private_directory(&cache_directory)?;
        create_private_directory(&self.get_command_temp_directory())?;
        let mut write_access = self.get_command_access(launch);
        write_access.read_only_paths.extend_from_slice(git_entries);
        let mounts = self.create_mount_table(launch, &borrowed.dependency_directories);
        let variables = self.list_tool_variables(launch, &mounts, &borrowed.dependency_directories);
        let user_variables = CommandVariables::for_job(launch);
        let mut removed_variables = user_variables.list_removed_names();
        removed_variables.extend(get_memory_tuning_variable().map(|(name, _)| name.to_owned()));
        removed_variables
            .extend(launch.workspace.get_worktree().iter().flat_map(|_| REDIRECTING_VARIABLES).map(String::from));
        let hidden_paths = policy::list_denied_paths(&launch.directories);
        let home_view = self.create_home_view(launch, &write_access, &hidden_paths)?;
        let mut path_entries = launch.workspace.relocate_paths(trusted_path::get_user_path());
        if launch.sandbox_level == SandboxLevel::Seatbelt {
            // Another `mktemp` before the system's, such as GNU's, has other options and obeys TMPDIR.
            let index =
                path_entries.iter().position(|entry| entry.as_os_str() == "/usr/bin").unwrap_or(path_entries.len());
            path_entries.insert(index, self.get_temp_directory().join("bin"));
            crate::sandbox::install_mktemp_shim(&path_entries[index])?;
        }
        Ok(Some(InnerSandbox {
            level: launch.sandbox_level,
            write_access,
            hidden_paths,
            hidden_checkout_paths: list_hidden_checkout_paths(launch, borrowed),
            replaced_files: Vec::new(),
            is_read_only: !launch.workspace.is_writable(),
            mounts,
            home_view,
            kimi_cwd: launch.workspace.get_working_directory(),
            network,
            proxy_port: launch.proxy_port,
            variables,
            path_entries,
            removed_variables,
            passed_variables: user_variables.passed,
            has_listener: false,
        }))
    }

    fn create_home_view(
        self,
        launch: &LaunchSpec,
        write_access: &WriteAccess,
        denied_paths: &[PathBuf],
    ) -> Result<Option<HomeView>> {
        if launch.sandbox_level == SandboxLevel::None {
            return Ok(None);
        }
        // A worktree borrows objects and dependencies from the user's checkout.
        let root = &launch.workspace.root;
        let mut granted_paths =
            [&write_access.allowed_paths[..], &launch.grants.allow_read, slice::from_ref(root)].concat();
        granted_paths.push(launch.workspace.get_checkout_root().to_owned());
        granted_paths.extend(GitDirectories::from_git_entry(&root.join(".git")).list_storage_directories());
        HomeView::create(&HomeViewOptions {
            directories: &launch.directories,
            workspace_root: root,
            granted_paths: &granted_paths,
            denied_paths,
            copy_directory: &self.get_temp_directory().join("settings"),
            can_mount: launch.sandbox_level == SandboxLevel::Namespaces,
        })
    }

    /// The sandbox around Kimi. Creates the writable directories, because a rule for a missing path is ignored.
    pub fn create_outer_sandbox(
        self,
        launch: &LaunchSpec,
        mounts: &MountTable,
        covered_files: Vec<CoveredFile>,
    ) -> Result<OuterSandbox> {
        let directories = &launch.directories;
        create_private_directory(&self.get_command_temp_directory())?;
        self.get_tool_cache_directory(launch).iter().try_for_each(|directory| create_private_directory(directory))?;
        // Kimi also runs without its compile cache.
        let _ = create_private_directory(&directories.kimi_cache);
        let mut write_access = self.get_command_access(launch);
        let WriteAccess { allowed_paths, read_only_paths } = &mut write_access;
        allowed_paths.extend([
            directories.kimi_home.clone(),
            directories.kimi_cache.clone(),
            self.get_temp_directory(),
        ]);
        read_only_paths.retain(|path| *path != directories.kimi_cache);
        read_only_paths.extend(KIMI_SETTINGS.map(|name| resolve_symlinks(&directories.kimi_home.join(name))));
        read_only_paths.extend([directories.get_store_directory(), temp_directory::get_control_directory()]);
        Ok(OuterSandbox {
            level: launch.sandbox_level,
            write_access,
            command_network: launch.get_command_network(),
            covered_files,
            mounts: mounts.clone(),
            cwd: launch.workspace.get_visible_working_directory(),
        })
    }
}

/// Whatever leads from a worktree to the user's code, such as an editable install, must fail instead of testing that code.
fn list_hidden_checkout_paths(launch: &LaunchSpec, borrowed: &BorrowedPaths) -> Vec<PathBuf> {
    if launch.sandbox_level == SandboxLevel::None || !matches!(launch.workspace.checkout, Checkout::Worktree(_)) {
        return Vec::new();
    }
    let required_paths = launch.list_required_paths();
    let visible_paths = required_paths.iter().chain(&borrowed.dependency_directories).chain(&borrowed.git_directories);
    let root = &launch.workspace.root;
    // Granting a parent, such as the directory of all projects, is not a request to test the user's code.
    let is_relevant = |path: &&PathBuf| path.starts_with(root);
    list_paths_excluding(root, &Vec::from_iter(visible_paths.filter(is_relevant).map(PathBuf::as_path)))
}
