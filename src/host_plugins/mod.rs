//! The plugins for the agent hosts: their files, which this binary contains, their installation and their state.

mod files;
mod install;
mod names;
mod status;

pub use self::install::{install_plugin, uninstall_plugin};
pub use self::status::{PluginStatus, get_plugin_status};
