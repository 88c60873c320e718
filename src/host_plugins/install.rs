//! Installs and removes the plugin with each host's own commands, since only the host knows its settings' format.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use super::files::write_marketplace;
use super::names::{DSH_PACKAGE, MARKETPLACE_NAME, format_plugin_id};
use super::status::{PluginStatus, get_plugin_status, has_dsh_package, list_dsh_profiles};
use crate::config::AgentHost;
use crate::config::directories::Directories;
use crate::error::{Context, Error, Result};
use crate::fs::remove_directory_tree;
use crate::text::strip_terminal_codes;

const DEFAULT_DSH_PROFILE: &str = "web";

struct HostProgram<'a> {
    host: AgentHost,
    path: PathBuf,
    directories: &'a Directories,
}

impl<'a> HostProgram<'a> {
    fn find(host: AgentHost, directories: &'a Directories, dsh_profile: Option<&str>) -> Result<Self> {
        if dsh_profile.is_some() && host != AgentHost::Dsh {
            return Err(Error::usage("--profile applies only to --host dsh."));
        }
        let path = host.find_program().ok_or_else(|| {
            Error::not_ready(format!("{} was not found: `{host}` is not on PATH.", host.get_title()))
                .with_hint("Install it, or add its directory to PATH.")
        })?;
        Ok(Self { host, path, directories })
    }

    /// Each host has its own copy, because Claude Code and DeepSeek Harness keep running the plugin from there.
    fn get_marketplace_directory(&self) -> PathBuf {
        self.directories.state.join("marketplaces").join(self.host.to_string())
    }

    /// Runs in the root directory, so that no project's settings apply.
    fn run_plugin_command(&self, arguments: &[&str], path: Option<&Path>) -> Result<()> {
        let mut command = Command::new(&self.path);
        command.arg("plugin").args(arguments).args(path).current_dir("/").stdin(Stdio::null());
        let output = command.output().with_context(format_args!("run {}", self.path.display()))?;
        if output.status.success() {
            return Ok(());
        }
        let text = strip_terminal_codes(&String::from_utf8_lossy(&[output.stdout, output.stderr].concat()));
        Err(Error::system(format!("`{} plugin {}` failed:\n{}", self.host, arguments.join(" "), text.trim())))
    }

    /// Fails if there was nothing to remove.
    fn remove_marketplace(&self) -> Result<()> {
        // Claude Code removes the plugin with its marketplace.
        if self.host == AgentHost::Codex {
            let _ = self.run_plugin_command(&["remove", &format_plugin_id()], None);
        }
        self.run_plugin_command(&["marketplace", "remove", MARKETPLACE_NAME], None)
    }

    fn list_profile_options(&self, is_selected: fn(&Path) -> bool) -> Vec<String> {
        let profiles = list_dsh_profiles(&self.host.get_home(&self.directories.home));
        let names = profiles.iter().filter(|profile| is_selected(profile)).filter_map(|profile| profile.file_name());
        names.map(|name| format_profile_option(&name.to_string_lossy())).collect()
    }

    fn get_status(&self) -> PluginStatus {
        get_plugin_status(self.host, &self.directories.home, Path::new("/"))
    }
}

fn format_profile_option(name: &str) -> String {
    format!("--profile={name}")
}

/// Also replaces a plugin that is outdated, or was installed from a checkout. Without `dsh_profile`, DeepSeek Harness
/// gets it in each profile that exists.
pub fn install_plugin(host: AgentHost, directories: &Directories, dsh_profile: Option<&str>) -> Result<()> {
    let program = HostProgram::find(host, directories, dsh_profile)?;
    let directory = program.get_marketplace_directory();
    write_marketplace(&directory)?;
    if host == AgentHost::Dsh {
        let mut options = dsh_profile
            .map_or_else(|| program.list_profile_options(|_| true), |name| vec![format_profile_option(name)]);
        if options.is_empty() {
            options.push(format_profile_option(DEFAULT_DSH_PROFILE));
        }
        return options
            .iter()
            .try_for_each(|option| program.run_plugin_command(&[option, "add"], Some(&directory.join("plugin"))));
    }
    // A host does not copy a plugin again while its version is the same.
    let _ = program.remove_marketplace();
    program.run_plugin_command(&["marketplace", "add"], Some(&directory))?;
    program.run_plugin_command(&[if host == AgentHost::Claude { "install" } else { "add" }, &format_plugin_id()], None)
}

/// Returns whether the host had the plugin.
pub fn uninstall_plugin(host: AgentHost, directories: &Directories, dsh_profile: Option<&str>) -> Result<bool> {
    let program = HostProgram::find(host, directories, dsh_profile)?;
    let has_removed = if host == AgentHost::Dsh {
        let mut options = program.list_profile_options(has_dsh_package);
        options.retain(|option| dsh_profile.is_none_or(|name| *option == format_profile_option(name)));
        options.iter().try_for_each(|option| program.run_plugin_command(&[option, "remove", DSH_PACKAGE], None))?;
        !options.is_empty()
    } else {
        match program.remove_marketplace() {
            Err(error) if program.get_status() != PluginStatus::Missing => return Err(error),
            result => result.is_ok(),
        }
    };
    if program.get_status() == PluginStatus::Missing {
        remove_directory_tree(&program.get_marketplace_directory());
    }
    Ok(has_removed)
}
