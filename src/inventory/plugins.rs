//! Kimi's installed plugins, and what each contains.

use std::path::{Path, PathBuf};

use serde::Serialize;
use serde_json::Value;

use super::item::{InventoryItem, JobHandling};
use super::scanner::FileScanner;
use crate::fs::resolve_symlinks;
use crate::kimi::hook_entries;

const MANIFESTS: [&str; 2] = ["kimi.plugin.json", ".kimi-plugin/plugin.json"];

#[derive(Serialize)]
pub struct Plugin {
    pub id: String,
    pub enabled: bool,
    pub root: PathBuf,
    #[serde(flatten)]
    pub assets: PluginAssets,
}

/// Empty for a plugin that is disabled or invalid.
#[derive(Default, Serialize)]
pub struct PluginAssets {
    pub skills: Vec<InventoryItem>,
    pub commands: Vec<InventoryItem>,
    pub agents: Vec<InventoryItem>,
    /// Named by their event.
    pub hooks: Vec<InventoryItem>,
    pub mcp_servers: Vec<InventoryItem>,
    /// It has code that Kimi loads, which can register tools.
    pub extension: bool,
}

impl Plugin {
    pub fn offers_tools(&self) -> bool {
        self.assets.extension || self.assets.mcp_servers.iter().any(|server| server.in_jobs != JobHandling::Disabled)
    }
}

pub fn read_plugins(kimi_home: &Path, scanner: &mut FileScanner) -> Vec<Plugin> {
    let file = kimi_home.join("plugins/installed.json");
    let Some(document) = scanner.read_json(&file) else { return Vec::new() };
    if !document["plugins"].is_array() {
        scanner.add_warning(&file, "`plugins` is not a list");
    }
    let read_plugin = |(record, number): (&Value, usize)| {
        let (Some(id), Some(root)) = (record["id"].as_str(), record["root"].as_str()) else {
            scanner.add_warning(&file, format!("plugin {number} lacks its `id` or `root`"));
            return None;
        };
        let (root, enabled) = (resolve_symlinks(&kimi_home.join("plugins").join(root)), record["enabled"] == true);
        scanner.plugin_root = Some(root.clone());
        let mut assets = enabled.then(|| read_assets(&root, scanner)).flatten().unwrap_or_default();
        scanner.plugin_root = None;
        // The user's setting for a server overrides the manifest's.
        for server in &mut assets.mcp_servers {
            if let Some(is_enabled) = record["capabilities"]["mcpServers"][&server.name]["enabled"].as_bool() {
                server.in_jobs = if is_enabled { JobHandling::ToolsDenied } else { JobHandling::Disabled };
            }
        }
        Some(Plugin { id: id.to_owned(), enabled, root, assets })
    };
    document["plugins"].as_array().into_iter().flatten().zip(1..).filter_map(read_plugin).collect()
}

fn read_assets(root: &Path, scanner: &mut FileScanner) -> Option<PluginAssets> {
    let Some(file) = MANIFESTS.iter().map(|name| root.join(name)).find(|file| file.exists()) else {
        scanner.add_warning(root, format!("the plugin has neither {}", MANIFESTS.join(" nor ")));
        return None;
    };
    let manifest = scanner.read_json(&file)?;
    if !manifest["id"].is_string() && !manifest["name"].is_string() {
        scanner.add_warning(&file, "it has no `name`, so Kimi does not load it");
        return None;
    }
    let mut list_paths = |key: &str, default_name: Option<&str>| match &manifest[key] {
        Value::Null => default_name.map(|name| root.join(name)).into_iter().collect(),
        declared => {
            let entries = declared.as_array().map_or(std::slice::from_ref(declared), Vec::as_slice);
            entries.iter().filter_map(|entry| resolve_declared_path(root, entry, key, scanner)).collect::<Vec<_>>()
        }
    };
    let (skills, agents) = (list_paths("skills", Some("SKILL.md")), list_paths("agents", Some("agents")));
    let commands = list_paths("commands", None);
    let read_hook = |(hook, number): (&Value, usize)| {
        let event =
            hook["event"].as_str().filter(|event| hook_entries::is_known_event(event) && hook["command"].is_string());
        if event.is_none() {
            scanner.add_warning(
                &file,
                format!("hook {number} is dropped, because it lacks a known `event` or a `command`"),
            );
        }
        Some(InventoryItem { name: event?.into(), path: file.clone(), in_jobs: JobHandling::Runs })
    };
    let hooks = manifest["hooks"].as_array().into_iter().flatten().zip(1..).filter_map(read_hook).collect();
    Some(PluginAssets {
        skills: scanner.list_skills(&skills),
        commands: scanner.list_markdown_items(&commands),
        agents: scanner.list_markdown_items(&agents),
        hooks,
        mcp_servers: scanner.list_servers(&file, &manifest, JobHandling::ToolsDenied),
        extension: manifest["main"].is_string(),
    })
}

fn resolve_declared_path(root: &Path, entry: &Value, key: &str, scanner: &mut FileScanner) -> Option<PathBuf> {
    let declared_path = entry.as_str().unwrap_or_default();
    let path: PathBuf = root.join(declared_path).components().collect();
    if !scanner.check_inside_plugin(&path) {
        return None;
    }
    let problem = match declared_path.starts_with("./") {
        true if path.exists() => return Some(path),
        true => "does not exist",
        false => "does not start with ./",
    };
    scanner.add_warning(&path, format!("dropped from the plugin's `{key}`, because it {problem}"));
    None
}
