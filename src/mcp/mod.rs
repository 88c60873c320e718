//! The MCP server. Hosts run it outside their own sandbox, and its arguments come from a model, so it can do less than
//! the command line: it stays in the host's project and grants nothing. docs/hosts.md lists the tools.

mod call;
mod host;
mod project;
mod query_tools;
mod response;
mod schema;
mod server;
mod submit_tools;
mod tools;

pub use self::response::RESULT_GUIDANCE;
pub use self::server::{McpArgs, run_server};
