//! Reads directories of skills and agents, and JSON files. Each problem becomes a warning.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::fmt::Display;
use std::fs;
use std::path::{Path, PathBuf};

use serde_json::Value;

use super::item::{InventoryItem, JobHandling};
use crate::fs::resolve_symlinks;
use crate::text;

const MAX_FILE_BYTES: u64 = 4 << 20;
/// Kimi accepts a byte order mark in its config and in manifests, but not in these.
const FILES_WITHOUT_BOM_SUPPORT: [&str; 3] = ["installed.json", "mcp.json", ".mcp.json"];
const MAX_DIRECTORY_DEPTH: usize = 8;

#[derive(Default)]
pub struct FileScanner {
    pub warnings: Vec<String>,
    /// While a plugin is read, the resolved directory that no path may leave.
    pub plugin_root: Option<PathBuf>,
}

pub fn convert_file_name(name: Option<&OsStr>) -> String {
    name.unwrap_or_default().to_string_lossy().into_owned()
}

impl FileScanner {
    pub fn add_warning(&mut self, file: &Path, problem: impl Display) {
        self.warnings.push(format!("{}: {problem}", file.display()));
    }

    /// Returns false, with a warning, for a path outside `plugin_root`.
    pub fn check_inside_plugin(&mut self, path: &Path) -> bool {
        let is_inside =
            self.plugin_root.as_ref().is_none_or(|plugin_root| resolve_symlinks(path).starts_with(plugin_root));
        if !is_inside {
            self.add_warning(path, "dropped, because it leaves its plugin's directory");
        }
        is_inside
    }

    /// Returns `None` without a warning if the file does not exist.
    fn read_text(&mut self, file: &Path) -> Option<String> {
        file.symlink_metadata().ok().filter(|_| self.check_inside_plugin(file))?;
        let bytes = file.metadata().and_then(|metadata| match metadata.is_file() && metadata.len() <= MAX_FILE_BYTES {
            true => fs::read(file),
            false => Err(std::io::Error::other("it is too large, or not a regular file")),
        });
        let bytes = bytes.inspect_err(|error| self.add_warning(file, error)).ok()?;
        if bytes.contains(&0) {
            self.add_warning(file, "Kimi cannot read UTF-16 or UTF-32; save it as UTF-8");
        } else if FILES_WITHOUT_BOM_SUPPORT.iter().any(|name| file.ends_with(name))
            && bytes.starts_with("\u{feff}".as_bytes())
        {
            self.add_warning(file, "Kimi cannot read this file with a byte order mark; save it without one");
        }
        Some(text::decode_text(&bytes).into_owned())
    }

    /// The file's top-level object. A syntax error names a position and never quotes the file.
    pub fn read_json(&mut self, file: &Path) -> Option<Value> {
        let text = self.read_text(file)?;
        match serde_json::from_str::<Value>(if text.trim().is_empty() { "{}" } else { &text }) {
            Ok(document) if document.is_object() => return Some(document),
            Ok(_) => self.add_warning(file, "it is not a JSON object"),
            Err(error) => self.add_warning(file, format!("it is not valid JSON: {error}")),
        }
        None
    }

    /// The `mcpServers` of a document, by name alone: commands, URLs and headers often contain keys.
    pub fn list_servers(&mut self, file: &Path, document: &Value, in_jobs: JobHandling) -> Vec<InventoryItem> {
        let servers = &document["mcpServers"];
        if !servers.is_null() && !servers.is_object() {
            self.add_warning(file, "`mcpServers` is not an object");
        }
        let read_server = |(name, server): (&String, &Value)| {
            let paths = ["command", "cwd"].into_iter().filter_map(|key| server[key].as_str());
            let relative = paths.filter(|path| path.starts_with('.'));
            let paths: Vec<_> = relative.filter_map(|path| Some(self.plugin_root.as_ref()?.join(path))).collect();
            let in_jobs = if server["enabled"] == false { JobHandling::Disabled } else { in_jobs };
            paths.iter().all(|path| self.check_inside_plugin(path)).then(|| InventoryItem {
                name: name.clone(),
                path: file.into(),
                in_jobs,
            })
        };
        servers.as_object().into_iter().flatten().filter_map(read_server).collect()
    }

    /// Directories that contain a `SKILL.md`, and Markdown files directly in a root.
    pub fn list_skills(&mut self, roots: &[PathBuf]) -> Vec<InventoryItem> {
        let is_skill =
            |file: &PathBuf| file.ends_with("SKILL.md") || roots.iter().any(|root| file.parent() == Some(root));
        self.find_markdown_files(roots).into_iter().filter(is_skill).filter_map(|file| self.read_item(file)).collect()
    }

    /// Every Markdown file, which is how agents and commands are stored.
    pub fn list_markdown_items(&mut self, roots: &[PathBuf]) -> Vec<InventoryItem> {
        self.find_markdown_files(roots).into_iter().filter_map(|file| self.read_item(file)).collect()
    }

    fn read_item(&mut self, path: PathBuf) -> Option<InventoryItem> {
        let text = self.read_text(&path)?;
        let mut lines = text.split(['\r', '\n']).map(str::trim_end).filter(|line| !line.is_empty());
        let has_front_matter = lines.next() == Some("---");
        let mut front_matter = lines.take_while(|line| has_front_matter && *line != "---");
        let declared_name = front_matter.find_map(|line| line.strip_prefix("name:"));
        let declared_name =
            declared_name.map(|name| name.trim().trim_matches(['"', '\''])).filter(|name| !name.is_empty());
        let default_name = if path.ends_with("SKILL.md") { path.parent()?.file_name() } else { path.file_stem() };
        Some(InventoryItem {
            name: declared_name.map_or_else(|| convert_file_name(default_name), str::to_owned),
            path,
            in_jobs: JobHandling::NotOffered,
        })
    }

    fn find_markdown_files(&mut self, roots: &[PathBuf]) -> Vec<PathBuf> {
        let (mut found, mut visited) = (Vec::new(), HashSet::new());
        let mut pending: Vec<_> = roots.iter().rev().map(|root| (root.clone(), 0)).collect();
        while let Some((path, depth)) = pending.pop() {
            if !path.is_dir() {
                found.extend(path.extension().is_some_and(|extension| extension == "md").then_some(path));
            } else if depth <= MAX_DIRECTORY_DEPTH
                && self.check_inside_plugin(&path)
                && visited.insert(resolve_symlinks(&path))
            {
                let entries = fs::read_dir(&path).inspect_err(|error| self.add_warning(&path, error));
                let mut names: Vec<_> =
                    entries.into_iter().flatten().flatten().map(|entry| entry.file_name()).collect();
                names.retain(|name| name != "node_modules" && !name.as_encoded_bytes().starts_with(b"."));
                names.sort();
                pending.extend(names.iter().rev().map(|name| (path.join(name), depth + 1)));
            }
        }
        found
    }
}
