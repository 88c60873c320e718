//! The names by which the hosts know the plugin.

pub(super) const MARKETPLACE_NAME: &str = "kimi-companion";
pub(super) const PLUGIN_NAME: &str = "kimi";
pub(super) const DSH_PACKAGE: &str = "kimi-companion-dsh";

pub(super) fn format_plugin_id() -> String {
    format!("{PLUGIN_NAME}@{MARKETPLACE_NAME}")
}
