//! End-to-end tests of the built binary and the real Kimi CLI. Only the model is a mock.

mod action;
#[cfg(target_os = "linux")]
mod allow_host;
mod answer_schema;
mod ask;
mod attachments;
mod attempts;
#[cfg(target_os = "linux")]
mod background_commands;
mod background_jobs;
mod certify;
#[cfg(target_os = "linux")]
mod command_output;
mod concurrency_limit;
mod default_jobs;
mod docs;
mod doctor;
mod environment_variables;
mod error_codes;
mod fallback;
#[cfg(target_os = "linux")]
mod home_directory;
mod hosts;
mod inventory;
mod invocation;
mod job_briefing;
#[cfg(target_os = "linux")]
mod job_files;
mod kimi_configuration;
mod layers;
mod live_output;
mod login;
#[cfg(target_os = "linux")]
mod loopback;
mod masking;
mod mcp;
mod models;
mod partial_changes;
mod policy;
mod pool;
mod pre_commit;
mod preflight_faults;
mod prompt_cache;
mod prune;
mod public_formats;
mod pursue;
mod read_only_shell;
mod rescue;
mod resume;
mod review;
mod review_gate;
mod review_gate_retry;
mod review_gate_scope;
mod review_memory;
mod review_pull_request;
mod review_recheck;
mod review_storage;
#[cfg(target_os = "linux")]
mod sandbox;
mod sandbox_pairs;
mod secrets;
mod setup;
mod smoke;
mod stall_timeout;
mod steering;
mod store;
mod store_faults;
mod stress;
mod supervisor_faults;
mod support;
mod swarm;
mod termination;
mod token_budget;
#[cfg(target_os = "linux")]
mod undo;
mod upgrade;
mod usage;
mod verify;
mod version_shims;
mod worktree;
mod worktree_fidelity;
