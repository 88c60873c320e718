//! Everything that depends on how the Kimi Code CLI behaves. Its field names end here.

pub mod agent;
pub mod child_model;
pub mod command;
pub mod config;
mod environment_model;
mod error_causes;
pub mod error_classifier;
pub mod hook_entries;
pub mod hook_event;
pub mod instructions;
pub mod loaded_files;
pub mod login;
pub mod program;
pub mod retry_notice;
pub mod search_filter;
pub mod secret_redactor;
pub mod session_files;
pub mod session_log;
pub mod stream;
pub mod thinking;
pub mod token_usage;
mod version_shim;
