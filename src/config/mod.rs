//! The user's configuration file, and the directories that this program and the agent hosts use.

mod agent_host;
pub mod directories;
mod duration;
mod host_pattern;
mod prices;
mod settings;
mod variable_grant;

pub use self::agent_host::AgentHost;
pub use self::duration::DurationSetting;
pub use self::host_pattern::{HostName, HostPattern};
pub use self::prices::ModelPrices;
pub use self::settings::{Config, expand_home};
pub use self::variable_grant::VariableGrant;
