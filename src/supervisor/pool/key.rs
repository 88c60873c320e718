//! What an idle supervisor and a client must have in common, so that a job runs as it would in the client's own child.

use std::fs;

use crate::fs::compute_digest;
use crate::job::{AgentMode, LaunchSpec};
use crate::kimi::command::is_host_variable;

/// A shell changes these by itself, and sets them anew for each command.
const SHELL_VARIABLES: [&str; 4] = ["_", "OLDPWD", "PWD", "SHLVL"];
const INHERITED_STATUS_FIELDS: [&str; 9] =
    ["Umask:", "Uid:", "Gid:", "Groups:", "CapEff:", "CapBnd:", "NoNewPrivs:", "Seccomp", "Cpus_allowed:"];
const NAMESPACES: [&str; 7] = ["cgroup", "ipc", "mnt", "net", "pid", "user", "uts"];

/// Returns `None` if no Kimi can wait for a job with `launch`.
pub fn compute_pool_key(launch: &LaunchSpec) -> Option<String> {
    let can_wait = launch.capabilities.waits_in_prompt_hook
        && launch.mode == AgentMode::Single
        && launch.workspace.get_temporary_checkout().is_none()
        && !launch.grants.needs_proxy()
        && !launch.agent.tools.is_empty();
    can_wait
        .then(|| compute_digest(format!("{launch:?}{}{}", describe_variables(launch), describe_process()).as_bytes()))
}

fn describe_variables(launch: &LaunchSpec) -> String {
    let is_named = |name: &str| {
        launch.key_variables.iter().chain(launch.grants.env.iter().map(|grant| &grant.name)).any(|named| named == name)
    };
    let is_used = |name: &str| is_named(name) || !(SHELL_VARIABLES.contains(&name) || is_host_variable(name));
    let mut variables: Vec<_> = std::env::vars_os().filter(|(name, _)| is_used(&name.to_string_lossy())).collect();
    variables.sort();
    format!("{variables:?}")
}

/// What a child inherits besides its environment. Without `/proc`, only the priority and two limits are known.
fn describe_process() -> String {
    let read_file = |name: &str| fs::read(format!("/proc/self/{name}")).unwrap_or_default();
    let status = String::from_utf8_lossy(&read_file("status")).into_owned();
    let is_inherited = |line: &&str| INHERITED_STATUS_FIELDS.iter().any(|field| line.starts_with(field));
    let status_lines: Vec<_> = status.lines().filter(is_inherited).collect();
    let files = ["limits", "cgroup", "mountinfo"].map(|name| compute_digest(&read_file(name)));
    let namespaces = NAMESPACES.map(|name| fs::read_link(format!("/proc/self/ns/{name}")).ok());
    let limits = [rustix::process::Resource::Nofile, rustix::process::Resource::Stack].map(rustix::process::getrlimit);
    format!("{status_lines:?}{files:?}{namespaces:?}{limits:?}{:?}", rustix::process::getpriority_process(None))
}
