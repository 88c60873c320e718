//! Detects lock files and generated files, which a review skips by default.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use super::report::SkipReason;
use crate::error::Result;
use crate::git::RepositoryView;
use crate::git::attributes::read_attribute;

pub fn classify_by_name(path: &Path) -> Option<SkipReason> {
    const LOCK_NAMES: [&str; 7] = [
        "package-lock.json",
        "npm-shrinkwrap.json",
        "pnpm-lock.yaml",
        "packages.lock.json",
        "Package.resolved",
        "go.sum",
        "go.work.sum",
    ];
    const LOCK_SUFFIXES: [&str; 4] = [".lock", ".lockb", ".lockfile", ".lock.hcl"];
    const GENERATED_SUFFIXES: [&str; 7] =
        [".min.js", ".min.mjs", ".min.css", ".js.map", ".css.map", ".pb.go", "_pb2.py"];
    let name = path.file_name()?.to_str()?;
    let has_suffix = |suffixes: &[&str]| suffixes.iter().any(|suffix| name.ends_with(suffix));
    if LOCK_NAMES.contains(&name) || has_suffix(&LOCK_SUFFIXES) {
        return Some(SkipReason::LockFile);
    }
    has_suffix(&GENERATED_SUFFIXES).then_some(SkipReason::Generated)
}

/// Returns whether one of the first five lines of `text` is a code generator's header comment.
pub fn has_generated_header(text: &str) -> bool {
    let is_comment =
        |line: &&str| ["//", "#", "/*", "*", "--", "<!--", ";"].iter().any(|prefix| line.starts_with(prefix));
    text.lines().take(5).map(str::trim_start).filter(is_comment).any(|line| {
        line.split_whitespace().any(|word| word == "@generated")
            || (line.contains("DO NOT EDIT") && line.to_lowercase().contains("generated"))
    })
}

/// Returns the value of `linguist-generated` for those of `paths` that specify it. The attributes are read from `base`
/// (git 2.41 and later), so that a change cannot exempt its own files from review.
pub fn read_generated_attributes<'a>(
    repository: RepositoryView,
    base: &str,
    paths: impl Iterator<Item = &'a Path>,
) -> Result<HashMap<PathBuf, bool>> {
    let command = repository.create_command("check-attr").env("GIT_ATTR_SOURCE", base);
    let values = read_attribute(command, "linguist-generated", paths)?;
    Ok(values.into_iter().map(|(path, value)| (path, value == "set" || value == "true")).collect())
}
