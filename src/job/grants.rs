//! The additional permissions of a job. They are stored as a part of the plan.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::config::{HostPattern, VariableGrant};

/// What the user allows beyond the default. It comes from their config or their typed command, never from a model.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Grants {
    pub web: bool,
    pub allow_read: Vec<PathBuf>,
    pub network: bool,
    #[serde(default)]
    pub allow_host: Vec<HostPattern>,
    pub allow_port: Vec<u16>,
    pub allow_write: Vec<PathBuf>,
    /// Each name occurs once.
    #[serde(default)]
    pub env: Vec<VariableGrant>,
    pub no_sandbox: bool,
}

impl Grants {
    /// Returns whether commands reach the network through the supervisor's proxy, and in no other way.
    pub fn needs_proxy(&self) -> bool {
        !self.allow_host.is_empty() && !self.network && !self.no_sandbox
    }

    /// Lists the allowed hosts and ports, for display.
    pub fn list_destinations(&self) -> Vec<String> {
        let ports = self.allow_port.iter().map(|port| format!("localhost:{port}"));
        self.allow_host.iter().map(HostPattern::to_string).chain(ports).collect()
    }

    pub fn iter_paths(&self) -> impl Iterator<Item = &PathBuf> {
        self.allow_read.iter().chain(&self.allow_write)
    }

    /// Whether commands may be able to reach a package registry.
    pub fn allows_downloads(&self) -> bool {
        self.network || self.no_sandbox || !self.list_destinations().is_empty()
    }

    pub fn is_subset_of(&self, other: &Self) -> bool {
        let Self { web, allow_read, network, allow_host, allow_port, allow_write, env, no_sandbox } = self;
        (!web || other.web)
            && (!network || other.network)
            && (!no_sandbox || other.no_sandbox)
            && allow_read.iter().all(|path| other.allow_read.contains(path))
            && allow_host.iter().all(|pattern| other.allow_host.contains(pattern))
            && allow_port.iter().all(|port| other.allow_port.contains(port))
            && allow_write.iter().all(|path| other.allow_write.contains(path))
            && env.iter().all(|variable| other.env.contains(variable))
    }
}
