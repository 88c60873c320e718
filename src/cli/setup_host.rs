//! `setup --host`, and what `setup` reports about the hosts.

use serde_json::json;
use strum::VariantArray;

use super::output::Output;
use crate::config::AgentHost;
use crate::error::{ExitCode, Result};
use crate::host_plugins::{PluginStatus, get_plugin_status, install_plugin, uninstall_plugin};
use crate::kimi::config::KimiConfig;
use crate::kimi::hook_entries;
use crate::plan::InvocationContext;
use crate::render;
use crate::text::print_diagnostic;

pub fn install_host_plugin(
    host: AgentHost,
    profile: Option<&str>,
    context: &InvocationContext,
    output: Output,
) -> Result<ExitCode> {
    let (directories, title) = (&context.directories, host.get_title());
    install_plugin(host, directories, profile)?;
    if let Err(error) = hook_entries::require_installed(&KimiConfig::load(&directories.get_kimi_config_path())?) {
        print_diagnostic(&render::job::render_error("warning", &error));
    }
    let message = format!("Installed the plugin for {title}. Restart it to load the plugin.\n");
    output.print_value(&json!({ "host": host, "changed": true }), || message)
}

pub fn uninstall_host_plugin(
    host: AgentHost,
    profile: Option<&str>,
    context: &InvocationContext,
    output: Output,
) -> Result<ExitCode> {
    let (has_changed, title) = (uninstall_plugin(host, &context.directories, profile)?, host.get_title());
    output.print_value(&json!({ "host": host, "changed": has_changed }), || match has_changed {
        true => format!("Removed the plugin from {title}.\n"),
        false => format!("{title} does not have the plugin.\n"),
    })
}

/// Lists the hosts on PATH.
pub fn list_hosts(context: &InvocationContext) -> Vec<(AgentHost, PluginStatus)> {
    let hosts = AgentHost::VARIANTS.iter().copied().filter(|host| host.find_program().is_some());
    hosts.map(|host| (host, get_plugin_status(host, &context.directories.home, &context.workspace))).collect()
}

pub fn describe_host(&(host, status): &(AgentHost, PluginStatus)) -> String {
    let title = host.get_title();
    match status {
        PluginStatus::Missing => format!("Found {title}. To add its plugin: kimi-companion setup --host {host}\n"),
        PluginStatus::Outdated => format!("Found {title}. To update its plugin: kimi-companion setup --host {host}\n"),
        PluginStatus::Current => format!("Found {title}, which has the plugin.\n"),
    }
}
