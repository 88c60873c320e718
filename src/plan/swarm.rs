//! A swarm's limits and items.

use globset::{GlobBuilder, GlobSetBuilder};
use serde_json::json;

use super::context::InvocationContext;
use super::request::SwarmRequest;
use crate::error::{Error, Result};
use crate::git::{self, GitCommand};
use crate::job::{AgentMode, SwarmSpec};
use crate::{secrets, text};

const DEFAULT_MAX_CHILDREN: u32 = 16;
const DEFAULT_MAX_CONCURRENCY: u32 = 4;
const MAX_CHILDREN: u32 = 1024;

pub fn resolve_swarm_spec(request: &SwarmRequest, context: &InvocationContext) -> Result<SwarmSpec> {
    let items = if request.globs.is_empty() { Vec::new() } else { list_matching_files(&request.globs, context)? };
    let item_count = u32::try_from(items.len()).unwrap_or(u32::MAX);
    let default_max_children =
        if items.is_empty() { DEFAULT_MAX_CHILDREN } else { item_count.saturating_mul(2).min(MAX_CHILDREN) };
    let max_children = request.max_children.unwrap_or(default_max_children);
    let max_concurrency = request.max_concurrency.unwrap_or(DEFAULT_MAX_CONCURRENCY);
    if !(2..=MAX_CHILDREN).contains(&max_children) || max_concurrency == 0 {
        return Err(Error::usage(format!("--cap must be from 2 to {MAX_CHILDREN}, and --max-concurrency at least 1.")));
    }
    if item_count > max_children {
        let message = format!("--each matches {item_count} files, but the job may start only {max_children} children.");
        return Err(
            Error::usage(message).with_hint(format!("Narrow the glob, or raise --cap (to {MAX_CHILDREN} at most)."))
        );
    }
    Ok(SwarmSpec { max_children, max_concurrency, items })
}

/// As in `.gitignore`, a glob without a slash matches at any depth. Ignored and secret files never match.
fn list_matching_files(globs: &[String], context: &InvocationContext) -> Result<Vec<String>> {
    let describe_error = |error: globset::Error| Error::usage(format!("--each: {error}"));
    let mut builder = GlobSetBuilder::new();
    for glob in globs {
        let glob = if glob.contains('/') { glob.trim_start_matches("./").to_owned() } else { format!("**/{glob}") };
        builder.add(GlobBuilder::new(&glob).literal_separator(true).build().map_err(describe_error)?);
    }
    let glob_set = builder.build().map_err(describe_error)?;
    if !context.is_git_repository {
        return Err(Error::usage("--each lists files through git, and this directory is not in a repository."));
    }
    let listing = GitCommand::new(&context.cwd, "ls-files")
        .args(["-z", "--cached", "--others", "--exclude-standard"])
        .read_bytes()?;
    let matching_paths = git::split_paths(&listing)
        .filter(|path| glob_set.is_match(path) && !secrets::is_secret_file(path) && context.cwd.join(path).is_file());
    let mut items: Vec<_> = matching_paths.map(|path| path.to_string_lossy().trim().to_owned()).collect();
    items.sort();
    items.dedup();
    if items.len() < 2 {
        let message = format!("--each matches {}; a swarm needs at least 2.", text::format_count(items.len(), "file"));
        return Err(Error::usage(message).with_hint(
            "Quote the glob, which is relative to the current directory. For one file, use `ask` or `rescue`.",
        ));
    }
    Ok(items)
}

/// In a swarm, adds what the lead agent must know of its limits.
pub fn build_lead_prompt(objective: &str, mode: &AgentMode) -> String {
    match mode.get_swarm_spec() {
        None => objective.to_owned(),
        Some(SwarmSpec { items, max_children, .. }) if items.is_empty() => {
            format!("{objective}\n\nUse AgentSwarm, with at most {max_children} children in all.")
        }
        Some(SwarmSpec { items, .. }) => format!(
            "{objective}\n\nGive each of these files to one child, written exactly so, at most 128 in a call: {}",
            json!(items)
        ),
    }
}
