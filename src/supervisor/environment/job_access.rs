//! Which paths a job's file tools and commands may use.

use std::path::PathBuf;

use super::job_paths::JobPaths;

use crate::config::directories::{self};
use crate::fs::{resolve_symlinks, temp_directory};
use crate::job::LaunchSpec;
use crate::policy::{self, PathPolicy, Policy, SwarmRules};
use crate::sandbox::{HomeView, InnerSandbox, WriteAccess};
use crate::workspace::BorrowedPaths;

impl JobPaths {
    fn get_file_tool_access(self, launch: &LaunchSpec) -> WriteAccess {
        if !launch.workspace.is_writable() {
            return WriteAccess { allowed_paths: Vec::new(), read_only_paths: Vec::new() };
        }
        let root = launch.workspace.get_checkout_root();
        let own_paths = [root.to_owned(), self.get_command_temp_directory()];
        let user_repository = launch.workspace.get_worktree().is_none().then(|| root.join(".git"));
        let protected_paths = [launch.program.get_install_directory(), launch.directories.kimi_cache.clone()];
        let protected_paths =
            protected_paths.into_iter().chain(user_repository).chain(directories::get_current_executable());
        WriteAccess {
            allowed_paths: own_paths.into_iter().chain(launch.grants.allow_write.iter().cloned()).collect(),
            read_only_paths: protected_paths.filter(|path| !root.starts_with(path)).collect(),
        }
    }

    pub(super) fn get_command_access(self, launch: &LaunchSpec) -> WriteAccess {
        let mut access = self.get_file_tool_access(launch);
        let own_directory = launch.has_read_only_shell().then(|| self.get_command_temp_directory());
        access.allowed_paths.extend(own_directory.or_else(|| self.get_tool_cache_directory(launch)));
        access
    }

    /// In a job with a shell, file tools read what commands in `sandbox` do.
    pub fn create_policy(
        self,
        launch: &LaunchSpec,
        borrowed: &BorrowedPaths,
        sandbox: Option<&InnerSandbox>,
    ) -> Policy {
        let WriteAccess { allowed_paths: writable, read_only_paths: protected } = self.get_file_tool_access(launch);
        let dependency_directories = borrowed.dependency_directories.iter().map(|path| resolve_symlinks(path));
        let mut readable: Vec<_> =
            writable.iter().chain(&launch.grants.allow_read).cloned().chain(dependency_directories).collect();
        readable.extend([launch.workspace.get_checkout_root().to_owned(), self.get_masked_copy_directory()]);
        readable.extend(launch.has_read_only_shell().then(|| self.get_command_temp_directory()));
        let mut hidden = Vec::new();
        if let Some(sandbox) = sandbox {
            readable.extend(["/".into(), self.get_overlay_directory()]);
            readable.extend(sandbox.home_view.iter().flat_map(HomeView::list_visible_roots).map(PathBuf::from));
            hidden.extend(["/dev".into(), temp_directory::get_temp_root()]);
            hidden.extend(
                sandbox.home_view.iter().map(|view| &view.directory).chain(&sandbox.hidden_checkout_paths).cloned(),
            );
        }
        let create_mounts = || self.create_mount_table(launch, &borrowed.dependency_directories);
        let path_policy = PathPolicy {
            home: launch.directories.home.clone(),
            cwd: launch.workspace.get_visible_working_directory(),
            mounts: sandbox.map_or_else(create_mounts, |sandbox| sandbox.mounts.clone()),
            readable,
            hidden,
            writable,
            denied: policy::list_denied_paths(&launch.directories),
            protected,
            withheld: Vec::new(),
        };
        let swarm = launch.mode.get_swarm_spec().map(|swarm| SwarmRules {
            max_children: swarm.max_children,
            items: swarm.items.clone(),
            agent_name: launch.agent.name.clone(),
            can_replace_input: launch.capabilities.obeys_replaced_input,
        });
        Policy { tools: launch.agent.tools.clone(), path_policy, swarm }
    }
}
