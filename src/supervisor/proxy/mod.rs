//! The HTTP proxy through which commands reach the hosts of `--allow-host`. It does not decrypt or inspect a tunnel.

mod connector;
mod incidents;
mod server;

pub use self::incidents::{IncidentLog, ProxyIncident};
pub use self::server::start_proxy;
