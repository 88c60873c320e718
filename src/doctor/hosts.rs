//! Whether each agent host has this binary's plugin.

use super::diagnostic::Diagnostic;
use crate::config::AgentHost;
use crate::host_plugins::{PluginStatus, get_plugin_status};
use crate::plan::InvocationContext;

pub fn check_hosts(context: &InvocationContext) -> [(&'static str, Diagnostic); 3] {
    [("claude-code", AgentHost::Claude), ("codex", AgentHost::Codex), ("dsh", AgentHost::Dsh)]
        .map(|(name, host)| (name, check_host(host, context)))
}

fn check_host(host: AgentHost, context: &InvocationContext) -> Diagnostic {
    let (home, fix) = (host.get_home(&context.directories.home), format!("Run `kimi-companion setup --host {host}`."));
    match get_plugin_status(host, &context.directories.home, &context.workspace) {
        _ if !home.is_dir() => {
            Diagnostic::not_checked(format!("This host is not set up here: there is no {}.", home.display()))
        }
        PluginStatus::Missing => Diagnostic::warning("The plugin is not installed, or not enabled.", fix),
        _ if which::which("kimi-companion").is_err() => Diagnostic::warning(
            "The plugin is enabled, but kimi-companion is not on PATH.",
            "Add its directory to PATH.",
        ),
        PluginStatus::Outdated => Diagnostic::warning("The plugin is from another version of kimi-companion.", fix),
        PluginStatus::Current => Diagnostic::ok("the plugin is installed and enabled"),
    }
}
