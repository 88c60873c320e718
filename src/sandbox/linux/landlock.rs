//! Landlock rules. They are the only file system restriction at level `landlock`, and a second one at level
//! `namespaces`.

use std::io;
use std::path::{Path, PathBuf};

use landlock::{
    ABI, Access, AccessFs, AccessNet, BitFlags, CompatLevel, Compatible, NetPort, Ruleset, RulesetAttr,
    RulesetCreatedAttr, RulesetError, Scope, path_beneath_rules,
};

use super::list_writable_paths;
use crate::fs::list_paths_excluding;
use crate::sandbox::{HomeView, InnerSandbox, NetworkAccess, SandboxLevel, WriteAccess};

/// Older ABI versions cannot restrict truncation.
const MIN_ABI: ABI = ABI::V3;

fn create_strict_ruleset() -> Ruleset {
    Ruleset::default().set_compatibility(CompatLevel::HardRequirement)
}

pub fn supports_unix_socket_rules() -> bool {
    create_strict_ruleset().handle_access(AccessFs::ResolveUnix).is_ok()
}

pub fn supports_port_rules() -> bool {
    create_strict_ruleset().handle_access(AccessNet::ConnectTcp).is_ok()
}

pub fn apply_outer_rules(write_access: &WriteAccess) -> io::Result<()> {
    let rights = AccessFs::from_write(MIN_ABI);
    let restrict_process = || {
        let ruleset = create_strict_ruleset().handle_access(rights)?.set_compatibility(CompatLevel::BestEffort);
        ruleset.create()?.add_rules(path_beneath_rules(list_writable_paths(write_access), rights))?.restrict_self()
    };
    restrict_process().map(drop).map_err(io::Error::other)
}

/// `has_broker`: the supervisor makes the command's TCP connections, and confines its servers.
pub fn apply_inner_rules(sandbox: &InnerSandbox, has_broker: bool) -> io::Result<()> {
    let is_only_mechanism = sandbox.level == SandboxLevel::Landlock;
    if !is_only_mechanism && create_strict_ruleset().handle_access(AccessFs::from_write(MIN_ABI)).is_err() {
        return Ok(());
    }
    restrict_command(sandbox, is_only_mechanism, has_broker).map_err(io::Error::other)
}

fn restrict_command(sandbox: &InnerSandbox, is_only_mechanism: bool, has_broker: bool) -> Result<(), RulesetError> {
    let write_rights = AccessFs::from_write(ABI::V9);
    let read_rights: BitFlags<AccessFs> = AccessFs::ReadFile.into();
    let ruleset = create_strict_ruleset()
        .handle_access(AccessFs::from_write(MIN_ABI))?
        .set_compatibility(CompatLevel::BestEffort);
    let mut ruleset = ruleset.handle_access(write_rights)?.scope(Scope::AbstractUnixSocket)?;
    let mut ports: &[u16] = &[];
    if is_only_mechanism {
        ruleset = ruleset.handle_access(read_rights)?.scope(Scope::Signal)?;
        if has_broker {
            ruleset = ruleset.handle_access(AccessNet::ConnectTcp)?;
        } else if let NetworkAccess::Ports(allowed_ports) = &sandbox.network {
            ruleset = ruleset.handle_access(AccessNet::from_all(ABI::V4))?;
            ports = allowed_ports;
        }
    }
    // A rule follows symlinks, so none is added where a command could have created one. A parent's rule covers those.
    let is_in_writable_directory = |path: &Path| {
        let parent = sandbox.mounts.to_host_path(path.parent().unwrap_or(path));
        sandbox.write_access.allowed_paths.iter().any(|writable_path| parent.starts_with(writable_path))
    };
    let overlays = sandbox
        .mounts
        .iter()
        .filter(|mount| mount.get_upper_directory().is_some() && !is_in_writable_directory(&mount.target));
    let writable_paths =
        list_writable_paths(&sandbox.write_access).into_iter().chain(overlays.map(|mount| mount.target.clone()));
    let mut rules = ruleset.create()?.add_rules(path_beneath_rules(writable_paths, write_rights))?;
    if is_only_mechanism {
        rules = rules.add_rules(path_beneath_rules(list_readable_paths(sandbox), read_rights))?;
    }
    for &port in ports {
        rules = rules.add_rule(NetPort::new(port, AccessNet::from_all(ABI::V4)))?;
    }
    rules.restrict_self().map(drop)
}

/// Landlock has no deny rules, so a path is hidden by allowing all siblings of it and of its ancestors.
fn list_readable_paths(sandbox: &InnerSandbox) -> Vec<PathBuf> {
    let mut hidden_paths: Vec<_> =
        sandbox.iter_hidden_paths().map(PathBuf::as_path).filter(|path| path.exists()).collect();
    let home_paths = sandbox.home_view.iter().flat_map(HomeView::list_visible_roots);
    let mut paths: Vec<_> = home_paths.flat_map(|path| list_paths_excluding(path, &hidden_paths)).collect();
    hidden_paths.extend(sandbox.home_view.iter().map(|view| view.directory.as_path()));
    paths.extend(list_paths_excluding(Path::new("/"), &hidden_paths));
    paths
}
