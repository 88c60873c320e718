//! The files that Kimi loads without a tool call, where they would send a secret or widen the job.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use serde_json::Value;
use toml_edit::DocumentMut;

use super::config::KimiConfig;
use super::instructions;
use crate::config::directories::Directories;
use crate::config::expand_home;
use crate::error::{Error, Result};
use crate::fs::{MountTable, normalize_path, read_regular_file};
use crate::git::find_repository_root;
use crate::secrets::{Placeholder, Redactor};
use crate::text::decode_text;

const LOCAL_CONFIG: &str = ".kimi-code/local.toml";
const ROOT_MCP_CONFIG: &str = ".mcp.json";
const LOCAL_MCP_CONFIG: &str = ".kimi-code/mcp.json";

/// Kimi must see `content` instead of the file at `path`.
#[derive(PartialEq)]
pub struct FileReplacement {
    pub path: PathBuf,
    pub content: Vec<u8>,
    pub reason: ReplacementReason,
}

#[derive(PartialEq)]
pub enum ReplacementReason {
    Secrets(Vec<Placeholder>),
    /// Kimi would send the listing of this directory.
    AdditionalDirectory(PathBuf),
    /// The user has trusted this project in Kimi, and so approved its MCP servers.
    TrustedServers,
    /// Kimi's config trusts every project.
    UnapprovedServers,
}

impl FileReplacement {
    fn get_refusal(&self) -> Option<Error> {
        let (problem, hint) = match &self.reason {
            ReplacementReason::Secrets(_) => (
                "contains a secret, which Kimi would send to the model".into(),
                "Move the secret to another file, such as .env.",
            ),
            ReplacementReason::AdditionalDirectory(directory) => (
                format!("adds {}, whose listing Kimi would send to the model", directory.display()),
                "Remove it from `additional_dir`, or allow it with --allow-read.",
            ),
            ReplacementReason::UnapprovedServers => (
                "names programs that Kimi would start outside the command sandbox".into(),
                "Remove `require_trust = false` from Kimi's config.",
            ),
            ReplacementReason::TrustedServers => return None,
        };
        let message = format!("{} {problem}, and this sandbox level cannot hide the file.", self.path.display());
        Some(Error::usage(message).with_hint(hint))
    }
}

/// For a sandbox level that cannot replace files: fails if the job must not run without one of `replacements`.
pub fn require_optional(replacements: &[FileReplacement]) -> Result<()> {
    replacements.iter().find_map(FileReplacement::get_refusal).map_or(Ok(()), Err)
}

/// For a sandbox level that cannot replace files: fails if a command may have added a server to those that the user approved.
pub fn require_approved_servers(replacements: &[FileReplacement], job_start_time: SystemTime) -> Result<()> {
    let is_changed = |path: &Path| {
        let change_time = path
            .metadata()
            .map(|file| SystemTime::UNIX_EPOCH + Duration::new(file.ctime() as u64, file.ctime_nsec() as u32));
        change_time.is_ok_and(|time| time > job_start_time)
    };
    let mut server_files =
        replacements.iter().filter(|replacement| replacement.reason == ReplacementReason::TrustedServers);
    match server_files.find(|replacement| is_changed(&replacement.path)) {
        None => Ok(()),
        Some(FileReplacement { path, .. }) => {
            let message = format!(
                "{} changed during the job, and Kimi would start its servers outside the command sandbox.",
                path.display()
            );
            Err(Error::usage(message).with_hint("Check the file before you resume the job or start Kimi there."))
        }
    }
}

pub fn get_local_config_path(root: &Path) -> PathBuf {
    root.join(LOCAL_CONFIG)
}

/// Returns whether a Kimi in `cwd` starts the MCP servers that the project's files name.
pub fn is_trusted(directories: &Directories, cwd: &Path) -> bool {
    find_trust(directories, cwd).is_some()
}

pub fn is_project_config(path: &Path) -> bool {
    [LOCAL_CONFIG, ROOT_MCP_CONFIG, LOCAL_MCP_CONFIG].iter().any(|name| path.ends_with(name))
}

/// Lists the replacements for a Kimi that runs in `cwd` with `mounts`. Only `allows_reading` gets paths of the host.
pub fn list_replacements(
    directories: &Directories,
    mounts: &MountTable,
    cwd: &Path,
    get_redactor: impl Fn() -> Arc<Redactor>,
    allows_reading: impl Fn(&Path) -> bool,
) -> Vec<FileReplacement> {
    let root = cwd.ancestors().find(|directory| mounts.to_host_path(directory).join(".git").exists()).unwrap_or(cwd);
    let mask_instructions = |path: PathBuf| {
        let redacted = get_redactor().redact(&read_regular_file(&mounts.resolve_to_host_path(&path))?);
        let placeholders: Vec<_> = redacted.secrets.into_keys().collect();
        (!placeholders.is_empty()).then_some((path, redacted.bytes, ReplacementReason::Secrets(placeholders)))
    };
    let instruction_paths = instructions::list_personal_files(directories)
        .into_iter()
        .chain(instructions::list_project_files(mounts, root, cwd));
    let mut replacements: Vec<_> = instruction_paths.filter_map(mask_instructions).collect();
    replacements.extend(remove_additional_directories(mounts, root, &directories.home, allows_reading));
    for path in [root.join(ROOT_MCP_CONFIG), cwd.join(LOCAL_MCP_CONFIG)] {
        let is_project_file = mounts.resolve_to_host_path(&path).is_file() && !path.starts_with(&directories.kimi_home);
        replacements.extend(
            is_project_file.then(|| find_trust(directories, cwd)).flatten().map(|reason| (path, b"{}".into(), reason)),
        );
    }
    let to_replacement = |(path, content, reason): (PathBuf, _, _)| FileReplacement {
        path: mounts.resolve_symlinks(&path),
        content,
        reason,
    };
    let mut replacements: Vec<_> = replacements.into_iter().map(to_replacement).collect();
    replacements.sort_by(|left, right| left.path.cmp(&right.path));
    replacements.dedup_by(|replacement, previous| replacement.path == previous.path);
    replacements
}

/// Keeps the rest of the file, which contains the user's permission rules.
fn remove_additional_directories(
    mounts: &MountTable,
    root: &Path,
    home: &Path,
    allows_reading: impl Fn(&Path) -> bool,
) -> Option<(PathBuf, Vec<u8>, ReplacementReason)> {
    let path = get_local_config_path(root);
    let content = read_regular_file(&mounts.resolve_to_host_path(&path))?;
    let Ok(mut document) = decode_text(&content).parse::<DocumentMut>() else {
        // Kimi's parser may accept more.
        return Some((
            path,
            Vec::new(),
            ReplacementReason::AdditionalDirectory("a directory (the file is not valid TOML)".into()),
        ));
    };
    let entries = document.get_mut("workspace")?.get_mut("additional_dir")?.as_array_mut()?;
    let resolve_entry = |entry: &str| {
        mounts.resolve_to_host_path(&normalize_path(&root.join(expand_home(Path::new(entry.trim()), home))))
    };
    let find_denied_directory = |entry: &toml_edit::Value| {
        let entry = entry.as_str()?;
        Some(resolve_entry(entry)).filter(|directory| entry.contains('\\') || !allows_reading(directory))
    };
    let denied_directory = entries.iter().find_map(find_denied_directory)?;
    entries.retain(|entry| find_denied_directory(entry).is_none());
    Some((path, document.to_string().into_bytes(), ReplacementReason::AdditionalDirectory(denied_directory)))
}

/// Returns why Kimi would start the MCP servers of the project in `cwd`, if it would.
fn find_trust(directories: &Directories, cwd: &Path) -> Option<ReplacementReason> {
    let records = std::fs::read_dir(directories.kimi_home.join("workspace-trust")).into_iter().flatten().flatten();
    let read_root = |path: &Path| {
        Some(PathBuf::from(serde_json::from_slice::<Value>(&read_regular_file(path)?).ok()?["root"].as_str()?))
    };
    let project_root = find_repository_root(cwd).unwrap_or(cwd);
    let is_project = |root: PathBuf| cwd.starts_with(&root) && root.starts_with(project_root);
    if records.filter_map(|record| read_root(&record.path())).any(is_project) {
        return Some(ReplacementReason::TrustedServers);
    }
    let config = KimiConfig::load(&directories.get_kimi_config_path()).ok()?;
    config.trusts_every_project().then_some(ReplacementReason::UnapprovedServers)
}
