//! The directory and host session of a command, and which job it means when it names none.

use std::path::{Path, PathBuf};

use crate::config::directories::{Directories, read_env_var};
use crate::error::{Error, Result};
use crate::fs::trusted_path;
use crate::git;
use crate::job::{Job, JobKind};
use crate::store::{JobFilter, Store};

const HOST_SESSION_VARIABLES: [&str; 3] = ["CLAUDE_CODE_SESSION_ID", "CODEX_THREAD_ID", "DSH_SESSION_ID"];

#[derive(Clone, Debug)]
pub struct InvocationContext {
    pub directories: Directories,
    pub cwd: PathBuf,
    /// The git root of `cwd`, or `cwd` itself outside git.
    pub workspace: PathBuf,
    pub is_git_repository: bool,
    /// The conversation of the calling agent host, if there is one.
    pub host_session: Option<String>,
    /// Claude Code's id of an MCP call. After `/clear`, its server still has the earlier conversation's `host_session`.
    pub host_call_id: Option<String>,
}

impl InvocationContext {
    /// `directory` defaults to the current one.
    pub fn discover(directory: Option<&Path>) -> Result<Self> {
        let cwd = match directory {
            None => std::env::current_dir().map_err(|error| {
                Error::usage(format!("The working directory was deleted or cannot be read ({error})."))
                    .with_hint("Change to a directory that exists, or name one with -C.")
            })?,
            Some(directory) => {
                let resolved = directory.join(".").canonicalize().ok().filter(|path| path.is_dir());
                resolved.ok_or_else(|| Error::usage(format!("{} is not a directory.", directory.display())))?
            }
        };
        if cwd.to_str().is_none_or(|path| path.contains('\\')) {
            let message =
                format!("Kimi cannot work in {}: the path is not UTF-8 or contains a backslash.", cwd.display());
            return Err(Error::usage(message));
        }
        let repository_root = git::find_repository_root(&cwd).map(Path::to_owned);
        repository_root.iter().for_each(|root| trusted_path::exclude_from_path(root));
        Ok(Self {
            directories: Directories::discover()?,
            is_git_repository: repository_root.is_some(),
            workspace: repository_root.unwrap_or(cwd.clone()),
            cwd,
            host_session: HOST_SESSION_VARIABLES.into_iter().find_map(read_env_var),
            host_call_id: None,
        })
    }

    /// Matches the jobs of this workspace.
    pub fn create_workspace_filter<'a>(&'a self, kinds: &'a [JobKind]) -> JobFilter<'a> {
        JobFilter { workspace: Some(&self.workspace), kinds, ..JobFilter::default() }
    }

    /// Matches the jobs of this workspace, and of this host session if there is one.
    pub fn create_session_filter<'a>(&'a self, kinds: &'a [JobKind]) -> JobFilter<'a> {
        JobFilter { host_session: self.host_session.as_deref(), ..self.create_workspace_filter(kinds) }
    }

    /// The job with `id_prefix`. Without one, the newest of this host session, or else of this workspace.
    pub fn resolve_job(&self, store: &Store, id_prefix: Option<&str>, kinds: &[JobKind]) -> Result<Job> {
        match id_prefix {
            Some(id_prefix) => store.find_job(id_prefix),
            None => find_newest_job(store, self.create_session_filter(kinds))
                .or_else(|_| find_newest_job(store, self.create_workspace_filter(kinds))),
        }
    }
}

pub fn find_newest_job(store: &Store, filter: JobFilter) -> Result<Job> {
    let newest = store.list_jobs(JobFilter { limit: Some(1), ..filter })?.pop().ok_or_else(|| {
        let kinds: Vec<_> = filter.kinds.iter().map(|kind| format!("{kind} ")).collect();
        let scope = if filter.host_session.is_some() { "conversation" } else { "workspace" };
        Error::usage(format!("This {scope} has no {}job yet.", kinds.join("or ")))
            .with_hint("`kimi-companion status --all` lists all jobs; give an id to use one of them.")
    })?;
    store.load_job(newest.id)
}
