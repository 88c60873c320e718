//! The MCP server, tested over its stdio transport.

pub mod client;
mod lifetime;
mod restrictions;
mod tools;
