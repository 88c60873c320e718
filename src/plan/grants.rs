//! Combines what the config grants with what a command adds.

use std::path::PathBuf;

use super::context::InvocationContext;
use crate::config::{Config, expand_home};
use crate::error::{Error, Result};
use crate::fs::resolve_symlinks;
use crate::job::{Grants, Plan};

pub fn get_configured_grants(config: &Config) -> Grants {
    let resolve_paths = |paths: &[PathBuf]| paths.iter().map(|path| resolve_symlinks(path)).collect();
    Grants {
        web: config.web,
        allow_read: resolve_paths(&config.allow_read),
        network: config.network,
        allow_host: config.allow_host.clone(),
        allow_port: config.allow_port.clone(),
        allow_write: resolve_paths(&config.allow_write),
        env: config.env.clone(),
        no_sandbox: config.no_sandbox,
    }
}

/// What the user typed for a job was not granted for the prompts of a host's model.
pub fn require_configured_grants(context: &InvocationContext, plan: &Plan, subcommand: &str, id: &str) -> Result<()> {
    if plan.grants.is_subset_of(&get_configured_grants(&Config::load(&context.directories, &plan.workspace.root)?)) {
        return Ok(());
    }
    Err(Error::usage(format!("The user widened the sandbox of job {id}, so only the user can {subcommand} it."))
        .with_hint(format!("Ask them to run `kimi-companion {subcommand} {id}`, or start a new job.")))
}

/// The paths in `typed` are as the user wrote them.
pub fn merge_grants(mut grants: Grants, typed: &Grants, context: &InvocationContext) -> Result<Grants> {
    let resolve_path = |path: &PathBuf| {
        let resolved = context.cwd.join(expand_home(path, &context.directories.home)).canonicalize();
        resolved.map_err(|error| Error::usage(format!("Cannot allow {}: {error}", path.display())))
    };
    grants.allow_read.extend(typed.allow_read.iter().map(resolve_path).collect::<Result<Vec<_>>>()?);
    grants.allow_write.extend(typed.allow_write.iter().map(resolve_path).collect::<Result<Vec<_>>>()?);
    grants.allow_port.extend(&typed.allow_port);
    grants.allow_port.sort_unstable();
    grants.allow_port.dedup();
    for variable in std::mem::take(&mut grants.env).into_iter().chain(typed.env.iter().cloned()) {
        grants.env.retain(|earlier| earlier.name != variable.name);
        grants.env.push(variable);
    }
    grants.web |= typed.web;
    grants.network |= typed.network;
    grants.no_sandbox |= typed.no_sandbox;
    if !typed.allow_host.is_empty() && (grants.network || grants.no_sandbox) {
        let option = if grants.no_sandbox { "--no-sandbox" } else { "--network" };
        return Err(Error::usage(format!("--allow-host cannot be enforced with {option}, which opens every host."))
            .with_hint(format!("Remove one of them; {option} may come from the config or from the resumed job.")));
    }
    grants.allow_host.retain(|pattern| !typed.allow_host.contains(pattern));
    grants.allow_host.extend_from_slice(&typed.allow_host);
    Ok(grants)
}
