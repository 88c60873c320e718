//! The variables that point a job's tools to its own directories.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use super::job_paths::JobPaths;
use crate::fs::{MountTable, is_python_environment, trusted_path};
use crate::job::{Checkout, LaunchSpec, WorkspaceSpec};
use crate::sandbox::ToolVariables;

impl JobPaths {
    /// Of two variables with one name, the later applies.
    pub(super) fn list_tool_variables(
        self,
        launch: &LaunchSpec,
        mounts: &MountTable,
        dependency_directories: &[PathBuf],
    ) -> ToolVariables {
        let workspace = &launch.workspace;
        let mut variables = relocate_variables(workspace);
        variables.extend(self.list_temp_variables(launch, mounts));
        if let Some(caches) = self.get_tool_cache_directory(launch).map(|path| launch.get_package_caches(path)) {
            variables.extend(caches.prepare_caches(mounts, workspace.get_worktree()));
            // Cargo compares times, so output that two copies of a project share could pass for either.
            let own_directory = match workspace.get_worktree() {
                Some(_) => workspace.get_visible_root().join(".git/cargo"),
                None => caches.cache_directory.join("cargo-output"),
            };
            let is_usable = |path: &Path| {
                path.starts_with(&workspace.root) || (workspace.get_worktree().is_none() && caches.is_granted(path))
            };
            variables.extend(caches.redirect_cargo_output(&own_directory, is_usable));
            if !workspace.is_writable() {
                variables.extend(
                    ["CARGO_TARGET_DIR", "CARGO_BUILD_BUILD_DIR"].map(|name| (name.into(), own_directory.clone())),
                );
            }
        }
        if workspace.get_worktree().is_none() {
            variables.extend(self.redirect_lfs_storage(launch, mounts));
        } else if !launch.grants.allows_downloads() {
            // These tools take a copied manifest for a change, and would try to install again before they run a command.
            let settings =
                [(".venv", "UV_NO_SYNC", "1"), ("node_modules", "pnpm_config_verify_deps_before_run", "false")];
            let settings = settings
                .into_iter()
                .filter(|(directory, ..)| dependency_directories.iter().any(|path| path.ends_with(directory)));
            variables.extend(settings.map(|(_, name, value)| (name.into(), value.into())));
        }
        variables
    }

    fn list_temp_variables(self, launch: &LaunchSpec, mounts: &MountTable) -> ToolVariables {
        let directory = self.get_visible_temp_directory(mounts);
        let mut variables: ToolVariables =
            ["TMPDIR", "TMP", "TEMP"].map(|name| (name.to_owned(), directory.clone())).into();
        // Tools keep locks in it, and find a socket there that the user has granted.
        let is_granted =
            |path: OsString| launch.grants.allow_write.iter().any(|granted_path| granted_path.starts_with(&path));
        if !launch.grants.no_sandbox && !std::env::var_os("XDG_RUNTIME_DIR").is_some_and(is_granted) {
            variables.push(("XDG_RUNTIME_DIR".into(), directory.clone()));
        }
        if directory == self.get_command_temp_directory() {
            // The JVM ignores TMPDIR.
            let mut options = std::env::var_os("JAVA_TOOL_OPTIONS")
                .map(|options| [options, " ".into()])
                .into_iter()
                .flatten()
                .collect::<OsString>();
            options.push(format!("-Djava.io.tmpdir=\"{}\"", directory.display()));
            variables.push(("JAVA_TOOL_OPTIONS".into(), options.into()));
        }
        variables
    }

    /// `git status` runs the LFS filter on a changed file, which writes to the read-only `.git`.
    fn redirect_lfs_storage(self, launch: &LaunchSpec, mounts: &MountTable) -> ToolVariables {
        let uses_lfs = crate::git::GitDirectories::from_git_entry(&launch.workspace.root.join(".git"))
            .common_directory
            .join("lfs")
            .is_dir();
        let storage = self.get_visible_temp_directory(mounts).join(".git-lfs");
        let variables = [
            ("GIT_CONFIG_COUNT", "1".into()),
            ("GIT_CONFIG_KEY_0", "lfs.storage".into()),
            ("GIT_CONFIG_VALUE_0", storage),
        ];
        variables
            .into_iter()
            .filter(|_| uses_lfs && !launch.grants.no_sandbox)
            .map(|(name, value)| (name.into(), value))
            .collect()
    }
}

/// For a worktree at another path than the user's checkout, such as an activated environment's `VIRTUAL_ENV`.
fn relocate_variables(workspace: &WorkspaceSpec) -> ToolVariables {
    let Checkout::Worktree(worktree) = &workspace.checkout else { return Vec::new() };
    let read_entries = |value: &OsString| Vec::from_iter(std::env::split_paths(value));
    let join_entries = |entries| PathBuf::from(trusted_path::join_path_entries(entries));
    let relocate_variable = |(name, value): (OsString, OsString)| {
        let name = name.into_string().ok().filter(|name| !["PATH", "PWD", "HOME"].contains(&name.as_str()))?;
        let entries = workspace.relocate_paths(read_entries(&value));
        // A workspace can contain the home directory, whose files a worktree has no copy of.
        (entries != read_entries(&value) && !std::env::home_dir()?.starts_with(&workspace.root))
            .then(|| (name, join_entries(entries)))
    };
    let mut variables: ToolVariables = std::env::vars_os().filter_map(relocate_variable).collect();
    // An editable install in an environment outside the checkout leads to the user's code, unless the job's comes first.
    let is_python_project = ["pyproject.toml", "setup.py"].iter().any(|name| worktree.join(name).is_file());
    let entries = std::fs::read_dir(worktree).into_iter().flatten().flatten();
    let mut directories = entries.filter(|entry| entry.file_type().is_ok_and(|file_type| file_type.is_dir()));
    if is_python_project && !directories.any(|entry| is_python_environment(&entry.path())) {
        let mut entries = workspace.relocate_paths(std::env::var_os("PYTHONPATH").iter().flat_map(read_entries));
        entries.push(Some(worktree.join("src")).filter(|path| path.is_dir()).unwrap_or(worktree.clone()));
        variables.push(("PYTHONPATH".into(), join_entries(entries)));
    }
    variables
}
