//! How Kimi is started. It is derived from a plan and this machine for each job, and never stored.

use std::collections::BTreeSet;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::grants::Grants;
use super::plan::{GoalSpec, Plan, PromptSpec, SwarmSpec, Workflow};
use super::workspace_spec::WorkspaceSpec;
use crate::config::VariableGrant;
use crate::config::directories::{self, Directories};
use crate::fs::temp_directory;
use crate::kimi::agent::AgentProfile;
use crate::kimi::command::KimiCapabilities;
use crate::kimi::program::KimiProgram;
use crate::policy;
use crate::sandbox::{NetworkAccess, PackageCaches, SandboxLevel};
use crate::secrets::{MASK, is_secret_variable};

/// All that a supervisor needs to run a job.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct JobSubmission {
    pub plan: Plan,
    pub launch: LaunchSpec,
    /// Found while planning.
    pub warnings: Vec<String>,
}

impl JobSubmission {
    /// For display only: the job cannot run with the masked values.
    #[must_use]
    pub fn mask_secret_variables(mut self) -> Self {
        for VariableGrant { name, value } in self.plan.grants.env.iter_mut().chain(&mut self.launch.grants.env) {
            value.iter_mut().filter(|value| is_secret_variable(name, value)).for_each(|value| *value = MASK.into());
        }
        self
    }
}

/// A pre-started Kimi can serve any job with an equal `LaunchSpec`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct LaunchSpec {
    pub directories: Directories,
    pub program: KimiProgram,
    pub certified_version: String,
    pub capabilities: KimiCapabilities,
    /// Changes with either config, and when the working directory is replaced.
    pub environment_fingerprint: String,
    /// The environment variables that contain provider keys.
    pub key_variables: Vec<String>,
    pub workspace: WorkspaceSpec,
    pub mode: AgentMode,
    pub agent: AgentProfile,
    pub model_alias: Option<String>,
    pub thinking_effort: Option<String>,
    pub grants: Grants,
    pub sandbox_level: SandboxLevel,
    /// The loopback port of the proxy for `--allow-host`. The supervisor sets it once the proxy listens.
    pub proxy_port: Option<u16>,
}

impl LaunchSpec {
    /// The network access of the job's shell commands. `None` if the job has no shell.
    pub fn get_command_network(&self) -> Option<NetworkAccess> {
        let Grants { network, allow_host, allow_port, .. } = &self.grants;
        let mut ports = BTreeSet::from_iter(allow_port.iter().copied().chain(self.proxy_port));
        ports.extend(allow_host.iter().flat_map(policy::list_direct_ports));
        let access = if *network { NetworkAccess::Open } else { NetworkAccess::Ports(Vec::from_iter(ports)) };
        self.has_shell().then_some(access)
    }

    pub fn get_package_caches(&self, cache_directory: PathBuf) -> PackageCaches<'_> {
        PackageCaches {
            directories: &self.directories,
            workspace_root: &self.workspace.root,
            cache_directory,
            granted_paths: if self.grants.no_sandbox { vec!["/".into()] } else { self.grants.allow_write.clone() },
            can_download: self.grants.allows_downloads(),
        }
    }

    /// Lists the host's paths, besides the workspace, that no mount may hide from the job.
    pub fn list_required_paths(&self) -> Vec<PathBuf> {
        let Directories { home, state, kimi_home, kimi_cache, .. } = &self.directories;
        let paths =
            [home, state, kimi_home, kimi_cache, &self.program.path].into_iter().chain(self.grants.iter_paths());
        let other_paths = [self.program.get_install_directory(), temp_directory::get_temp_root()];
        paths.cloned().chain(other_paths).chain(directories::get_current_executable()).collect()
    }

    pub fn has_read_only_shell(&self) -> bool {
        self.has_shell() && !self.workspace.is_writable()
    }

    pub fn has_shell(&self) -> bool {
        self.agent.tools.iter().any(|tool| tool == "Bash")
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum AgentMode {
    Single,
    Goal(GoalSpec),
    Swarm(SwarmSpec),
}

impl AgentMode {
    pub fn from_workflow(workflow: &Workflow) -> Self {
        match workflow {
            Workflow::Prompt(_) | Workflow::Review(_) | Workflow::Attempts(..) => Self::Single,
            Workflow::Goal(_, goal) => Self::Goal(*goal),
            Workflow::Swarm(_, swarm) => Self::Swarm(swarm.clone()),
        }
    }

    pub fn create_workflow(&self, prompt: PromptSpec) -> Workflow {
        match self {
            Self::Single => Workflow::Prompt(prompt),
            Self::Goal(goal) => Workflow::Goal(prompt, *goal),
            Self::Swarm(swarm) => Workflow::Swarm(prompt, swarm.clone()),
        }
    }

    pub fn get_swarm_spec(&self) -> Option<&SwarmSpec> {
        if let Self::Swarm(swarm) = self { Some(swarm) } else { None }
    }
}
