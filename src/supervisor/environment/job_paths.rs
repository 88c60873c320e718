//! A job's temporary directories.

use std::path::PathBuf;

use uuid::Uuid;

use crate::config::directories::Directories;
use crate::fs::{MountTable, remove_directory_tree, temp_directory};
use crate::job::{Checkout, LaunchSpec};
use crate::workspace::WorktreeLayout;

#[derive(Clone, Copy)]
pub struct JobPaths {
    pub job_id: Uuid,
    /// Each attempt has a temporary directory of its own, inside the job's.
    pub attempt_number: Option<usize>,
}

impl JobPaths {
    /// Short, because the length of a socket path is limited.
    fn get_directory_name(self) -> String {
        self.job_id.simple().to_string()[..12].to_owned()
    }

    /// Kimi's TMPDIR.
    pub fn get_temp_directory(self) -> PathBuf {
        let mut directory = temp_directory::get_temp_root().join(self.get_directory_name());
        directory.extend(self.attempt_number.map(|number| number.to_string()));
        directory
    }

    /// The TMPDIR of commands, on the host.
    pub fn get_command_temp_directory(self) -> PathBuf {
        self.get_temp_directory().join("tmp")
    }

    /// The path at which commands and file tools see [`Self::get_command_temp_directory`].
    pub fn get_visible_temp_directory(self, mounts: &MountTable) -> PathBuf {
        let directory = self.get_command_temp_directory();
        mounts.iter().find(|mount| mount.source == directory).map_or(directory, |mount| mount.target.clone())
    }

    /// Contains the writes to each overlay.
    pub fn get_overlay_directory(self) -> PathBuf {
        self.get_temp_directory().join("overlays")
    }

    /// Where a job sees the user's checkout while its worktree is mounted over it.
    pub fn get_origin_mount_point(self) -> PathBuf {
        self.get_temp_directory().join("origin")
    }

    pub fn select_worktree_layout(self, launch: &LaunchSpec) -> WorktreeLayout {
        match launch.workspace.checkout {
            Checkout::MountedWorktree(_) => {
                WorktreeLayout::Mounted { origin_mount_point: self.get_origin_mount_point() }
            }
            // Without a sandbox, a write through a link would change the user's file.
            _ if launch.grants.allows_downloads() => WorktreeLayout::Copied,
            _ => WorktreeLayout::Linked,
        }
    }

    /// Contains the copies that Read shows instead of files with secrets.
    pub fn get_masked_copy_directory(self) -> PathBuf {
        self.get_temp_directory().join("masked")
    }

    /// Contains a directory for each process, with its socket and start-up files.
    pub fn get_control_directory(self) -> PathBuf {
        temp_directory::get_control_directory().join(self.get_directory_name())
    }

    pub fn remove_directories(self) {
        remove_directory_tree(&self.get_temp_directory());
        remove_directory_tree(&self.get_control_directory());
    }

    /// Kimi takes no agent file on resume, so a resumed swarm's children find their profile here, by name.
    pub fn get_shared_profile_path(directories: &Directories, agent_name: &str) -> PathBuf {
        directories.kimi_home.join(format!("agents/{agent_name}.md"))
    }

    /// `None` if the job has no shell. What a read-only job builds must not reach a later job.
    pub(super) fn get_tool_cache_directory(self, launch: &LaunchSpec) -> Option<PathBuf> {
        launch.has_shell().then(|| match launch.workspace.is_writable() {
            true => launch.directories.get_tool_cache_directory(&launch.workspace.root),
            false => self.get_command_temp_directory().join(".cache"),
        })
    }
}
