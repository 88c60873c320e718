//! What the host allows a call: which directories, in which conversation, and whether it may write.

use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::config::directories::read_env_var;
use crate::error::{Error, Result};
use crate::job::{Job, JobKind};
use crate::plan::InvocationContext;

pub struct HostScope {
    /// For a call that names no directory.
    default_context: InvocationContext,
    /// The workspace of each of the project's directories.
    workspaces: Vec<PathBuf>,
    is_read_only: bool,
}

impl HostScope {
    /// Without `directories`, the project is the server's working directory. `meta` is the call's `_meta`.
    pub fn new(directories: &[PathBuf], meta: &Value, is_server_read_only: bool) -> Result<Self> {
        let mut default_context = InvocationContext::discover(directories.first().map(PathBuf::as_path))?;
        if directories.is_empty() && default_context.cwd.parent().is_none() {
            return Err(Error::usage("The client named no project, and started this server in /.")
                .with_hint("Start the server as `kimi-companion -C PROJECT mcp`."));
        }
        default_context.host_session = meta["threadId"].as_str().map(str::to_owned).or(default_context.host_session);
        default_context.host_call_id = meta["claudecode/toolUseId"].as_str().map(str::to_owned);
        let other_contexts =
            directories.iter().skip(1).filter_map(|directory| InvocationContext::discover(Some(directory)).ok());
        let workspaces =
            other_contexts.map(|context| context.workspace).chain([default_context.workspace.clone()]).collect();
        let is_read_only = is_server_read_only
            || meta["x-codex-turn-metadata"]["sandbox_mode"] == "read-only"
            || read_env_var("DSH_PERMISSION_MODE").is_some_and(|mode| mode == "read-only");
        Ok(Self { default_context, workspaces, is_read_only })
    }

    pub fn resolve_context(&self, directory: Option<&Path>) -> Result<InvocationContext> {
        let Some(directory) = directory else { return Ok(self.default_context.clone()) };
        let context = InvocationContext::discover(Some(&self.default_context.cwd.join(directory)))?;
        self.require_inside_project(&context.cwd, "`folder` is")?;
        let InvocationContext { host_session, host_call_id, .. } = self.default_context.clone();
        Ok(InvocationContext { host_session, host_call_id, ..context })
    }

    /// Returns `job` if it ran in the project.
    pub fn require_own_job(&self, job: Job) -> Result<Job> {
        self.require_inside_project(&job.summary.workspace, &format!("Job {} ran", job.get_short_id())).map(|()| job)
    }

    pub fn require_allowed_kind(&self, kind: JobKind) -> Result<()> {
        if self.is_read_only && kind.can_write() {
            return Err(Error::usage(format!("The host is in read-only mode, and a {kind} job writes."))
                .with_hint("Ask the user to allow writing in the host, or use a read-only tool such as kimi_ask."));
        }
        Ok(())
    }

    fn require_inside_project(&self, path: &Path, subject: &str) -> Result<()> {
        if self.workspaces.iter().any(|workspace| path.starts_with(workspace)) {
            return Ok(());
        }
        Err(Error::usage(format!("{subject} outside this project ({}).", self.default_context.workspace.display()))
            .with_hint("The user can run kimi-companion there, or open the host there."))
    }
}
