//! Whether a host has the plugin, according to its files. No host is run.

use std::fs;
use std::path::{Path, PathBuf};

use serde::Serialize;
use serde_json::Value;
use toml_edit::DocumentMut;

use super::files::is_current_plugin;
use super::names::{DSH_PACKAGE, MARKETPLACE_NAME, PLUGIN_NAME, format_plugin_id};
use crate::config::AgentHost;
use crate::fs::read_regular_file;
use crate::text;

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum PluginStatus {
    /// Not installed, or not enabled.
    Missing,
    /// Its files are not those of this binary.
    Outdated,
    Current,
}

pub fn get_plugin_status(host: AgentHost, user_home: &Path, workspace: &Path) -> PluginStatus {
    let home = host.get_home(user_home);
    let list_cached_copy = |is_enabled: bool| {
        let cache = home.join("plugins/cache").join(MARKETPLACE_NAME).join(PLUGIN_NAME);
        Vec::from_iter((is_enabled && cache.is_dir()).then(|| cache.join(env!("CARGO_PKG_VERSION"))))
    };
    let directories = match host {
        AgentHost::Claude => list_cached_copy(is_enabled_in_claude_code(&home, workspace)),
        AgentHost::Codex => list_cached_copy(is_enabled_in_codex(&home)),
        AgentHost::Dsh => {
            let profiles = list_dsh_profiles(&home).into_iter().filter(|profile| has_dsh_package(profile));
            profiles.map(|profile| profile.join("node_modules").join(DSH_PACKAGE)).collect()
        }
    };
    match directories.iter().all(|directory| is_current_plugin(directory)) {
        _ if directories.is_empty() => PluginStatus::Missing,
        true => PluginStatus::Current,
        false => PluginStatus::Outdated,
    }
}

fn read_text(file: &Path) -> String {
    text::decode_text(&read_regular_file(file).unwrap_or_default()).into_owned()
}

fn read_json(file: &Path) -> Value {
    serde_json::from_str(&read_text(file)).unwrap_or_default()
}

/// The cache outlives an uninstall, so the settings decide; the narrowest of them wins.
fn is_enabled_in_claude_code(home: &Path, workspace: &Path) -> bool {
    let project = workspace.join(".claude");
    let settings = [project.join("settings.local.json"), project.join("settings.json"), home.join("settings.json")];
    settings.iter().find_map(|file| read_json(file)["enabledPlugins"][format_plugin_id()].as_bool()) == Some(true)
}

fn is_enabled_in_codex(home: &Path) -> bool {
    let settings = read_text(&home.join("config.toml")).parse::<DocumentMut>().unwrap_or_default();
    let entry = settings.get("plugins").and_then(|plugins| plugins.get(format_plugin_id()));
    entry.is_some_and(|entry| entry.get("enabled").and_then(toml_edit::Item::as_bool) != Some(false))
}

pub(super) fn list_dsh_profiles(home: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(home.join("profiles")).into_iter().flatten().flatten().map(|entry| entry.path());
    paths.filter(|path| path.join("package.json").is_file()).collect()
}

pub(super) fn has_dsh_package(profile: &Path) -> bool {
    read_json(&profile.join("package.json"))["dependencies"][DSH_PACKAGE].is_string()
}
