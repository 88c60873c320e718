//! The environment of a sandboxed command: secrets are removed.

use std::process::Command;

use super::InnerSandbox;
use crate::fs::trusted_path;
use crate::process::JOB_VARIABLE;

/// Appends the entries that Kimi has taken from the user's login shell to the commands' PATH.
pub(super) fn add_login_path(sandbox: &mut InnerSandbox) {
    let mut entries = trusted_path::get_user_path();
    entries.retain(|entry| {
        !sandbox.path_entries.contains(entry) && !sandbox.hidden_paths.iter().any(|path| entry.starts_with(path))
    });
    if let Some(view) = &mut sandbox.home_view {
        view.add_program_directories(entries.iter().cloned(), &sandbox.write_access.allowed_paths);
    }
    sandbox.path_entries.extend(entries);
}

pub(super) fn apply_environment(command: &mut Command, sandbox: &InnerSandbox) {
    let names = std::env::vars_os().filter_map(|(name, _)| name.into_string().ok());
    let kimi_variables = names.filter(|name| name == "BASH_ENV" || (name.starts_with("KIMI_") && name != JOB_VARIABLE));
    for name in kimi_variables.chain(sandbox.removed_variables.iter().cloned()) {
        command.env_remove(name);
    }
    command.env("PATH", trusted_path::join_path_entries(sandbox.path_entries.iter().cloned()));
    command.envs(sandbox.home_view.iter().flat_map(|view| view.variables.clone()));
    command.envs(sandbox.variables.iter().cloned()).env("GIT_OPTIONAL_LOCKS", "0");
    // mise trusts a project by its path, in a record that commands cannot see. They may run the project's code anyway.
    command.env("MISE_TRUSTED_CONFIG_PATHS", "/");
    command.envs(sandbox.passed_variables.iter().cloned());
    sandbox.proxy_port.into_iter().for_each(|port| super::proxy_variables::apply_proxy_variables(command, port));
}
