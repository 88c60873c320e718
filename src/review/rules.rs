//! Reads the `REVIEW.md` and `AGENTS.md` files that apply to a change. They come from its base revision, so that a
//! change cannot set the rules of its own review.

use std::collections::{BTreeSet, HashMap};
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::changed_files::ChangedFile;
use super::diff::quote_path;
use super::limits::MAX_GUIDANCE_BYTES;
use super::scope::PathScope;
use super::source_text::SourceText;
use crate::error::Result;
use crate::fs::normalize_path;
use crate::git::RepositoryView;
use crate::git::objects::{EntryKind, TreeEntry, list_tree_paths, read_required_blobs};
use crate::secrets::{Redactor, is_secret_file};

const REVIEW_FILE: &str = "REVIEW.md";
const AGENTS_FILE: &str = "AGENTS.md";
/// Used in a directory without [`AGENTS_FILE`].
const FALLBACK_FILE: &str = "CLAUDE.md";
/// With more paths the whole tree is listed, so that the command line stays short.
const MAX_PATH_ARGUMENTS: usize = 200;
const MAX_SYMLINK_DEPTH: usize = 4;

pub struct RuleFile {
    pub path: PathBuf,
    /// With secrets masked.
    pub text: String,
    pub is_symlink: bool,
}

impl RuleFile {
    pub fn get_scope(&self) -> &Path {
        self.path.parent().unwrap_or(Path::new(""))
    }

    pub fn is_agents_file(&self) -> bool {
        self.path.ends_with(AGENTS_FILE)
    }
}

#[derive(Default)]
pub struct ReviewRules {
    /// A directory's files precede those of its subdirectories.
    pub files: Vec<RuleFile>,
    /// The instruction files of Kimi whose text the change sets, directly or through a symlink.
    pub changed_instructions: BTreeSet<PathBuf>,
    /// Why a file was not used as it is on disk.
    pub notes: Vec<String>,
}

pub fn format_unused_note(path: &Path, reason: &str) -> String {
    format!("{} was not used: {reason}.", quote_path(path))
}

pub fn read_rules(
    repository: RepositoryView,
    base: &str,
    files: &[ChangedFile],
    scope: &PathScope,
    redactor: &Redactor,
) -> Result<ReviewRules> {
    let changed_paths: BTreeSet<_> = files.iter().flat_map(ChangedFile::iter_paths).collect();
    let reviewed_paths = changed_paths.iter().filter(|path| scope.contains_path(path));
    let directories: BTreeSet<_> = reviewed_paths.flat_map(|path| path.ancestors().skip(1)).collect();
    let candidates: Vec<_> = directories
        .iter()
        .flat_map(|directory| [REVIEW_FILE, AGENTS_FILE, FALLBACK_FILE].map(|name| directory.join(name)))
        .collect();
    let mut base_files = read_base_files(repository, base, &candidates)?;
    for agents_path in Vec::from_iter(base_files.keys().filter(|path| path.ends_with(AGENTS_FILE)).cloned()) {
        base_files.remove(&agents_path.with_file_name(FALLBACK_FILE));
    }

    let mut rules = ReviewRules::default();
    let is_instruction_file = |path: &Path| path.file_name().is_some_and(|name| name.eq_ignore_ascii_case(AGENTS_FILE));
    let instruction_paths = changed_paths.iter().filter(|path| is_instruction_file(path));
    rules.changed_instructions.extend(instruction_paths.map(PathBuf::from));
    for path in candidates {
        let Some((kind, content)) = base_files.remove(&path) else {
            if path.ends_with(REVIEW_FILE) && repository.root.join(&path).is_file() {
                rules.notes.push(format_unused_note(&path, "it is not in the revision that the change starts from"));
            }
            continue;
        };
        let Some((paths, content)) = resolve_symlinks(repository, base, &path, kind, content)? else {
            let reason = "it is neither a regular file nor a symlink to a Markdown file in this repository";
            rules.notes.push(format_unused_note(&path, reason));
            continue;
        };
        if paths.iter().any(|path| changed_paths.contains(path.as_path())) {
            rules.notes.push(format!("The change edits {}; the review used its earlier version.", quote_path(&path)));
            rules.changed_instructions.extend(is_instruction_file(&path).then(|| path.clone()));
        }
        if content.len() as u64 > MAX_GUIDANCE_BYTES {
            rules.notes.push(format_unused_note(&path, &format!("it is larger than {} KiB", MAX_GUIDANCE_BYTES >> 10)));
            continue;
        }
        let source = SourceText::new(&path, &content);
        if source.is_malformed {
            rules.notes.push(format!("{} is not UTF-8, so it was sent with escaped bytes.", quote_path(&path)));
        }
        let text = source.to_citable_text(redactor).trim().to_owned();
        if !text.is_empty() {
            rules.files.push(RuleFile { path, text, is_symlink: kind == EntryKind::Symlink });
        }
    }
    Ok(rules)
}

/// Returns the kind and the content of those of `paths` that are files or symlinks in `base`.
fn read_base_files(
    repository: RepositoryView,
    base: &str,
    paths: &[PathBuf],
) -> Result<HashMap<PathBuf, (EntryKind, Vec<u8>)>> {
    if paths.is_empty() {
        return Ok(HashMap::new());
    }
    let mut entries = list_tree_paths(repository, base, if paths.len() > MAX_PATH_ARGUMENTS { &[] } else { paths })?;
    let requested_paths: BTreeSet<_> = paths.iter().collect();
    entries.retain(|(path, entry)| entry.kind != EntryKind::Submodule && requested_paths.contains(path));
    let ids: Vec<_> = entries.iter().map(|(_, entry)| entry.id.as_str()).collect();
    let blobs = if ids.is_empty() { Vec::new() } else { read_required_blobs(repository, &ids)? };
    Ok(entries.into_iter().zip(blobs).map(|((path, TreeEntry { kind, .. }), blob)| (path, (kind, blob))).collect())
}

/// Returns the paths from `path` to its target, and the target's content. `None` unless each is Markdown in `base`.
fn resolve_symlinks(
    repository: RepositoryView,
    base: &str,
    path: &Path,
    mut kind: EntryKind,
    mut content: Vec<u8>,
) -> Result<Option<(Vec<PathBuf>, Vec<u8>)>> {
    let mut paths = vec![path.to_owned()];
    while kind == EntryKind::Symlink {
        let link = repository.root.join(&paths[paths.len() - 1]);
        let target = normalize_path(&link.with_file_name("").join(OsStr::from_bytes(&content)));
        let is_allowed = |target: &&Path| target.extension().is_some_and(|it| it == "md") && !is_secret_file(target);
        let target = target.strip_prefix(repository.root).ok().filter(is_allowed).map(Path::to_owned);
        let Some(target) = target.filter(|_| paths.len() <= MAX_SYMLINK_DEPTH) else { return Ok(None) };
        let Some(file) = read_base_files(repository, base, std::slice::from_ref(&target))?.remove(&target) else {
            return Ok(None);
        };
        (kind, content) = file;
        paths.push(target);
    }
    Ok(Some((paths, content)))
}
