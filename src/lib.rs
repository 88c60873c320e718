//! Hands work to the Kimi Code CLI. AGENTS.md has the map of the code.
//!
//! The command line is the supported interface; this library is public only for the tests and the benchmark.

pub mod arguments;
pub mod certify;
pub mod cli;
pub mod client;
pub mod config;
pub mod doctor;
pub mod error;
pub mod fs;
pub mod git;
pub mod github;
pub mod hooks;
pub mod host_plugins;
pub mod host_transcript;
pub mod inventory;
pub mod ipc;
pub mod job;
pub mod kimi;
pub mod mcp;
pub mod mock_model;
pub mod plan;
pub mod policy;
pub mod process;
pub mod prompt_text;
pub mod render;
pub mod review;
pub mod sandbox;
pub mod schema;
pub mod secrets;
pub mod store;
pub mod supervisor;
pub mod text;
pub mod usage;
pub mod workspace;

/// Property tests give the same result on every run.
#[cfg(test)]
fn seeded(cases: u32) -> proptest::test_runner::Config {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(2027);
    proptest::test_runner::Config { cases, rng_seed, failure_persistence: None, ..Default::default() }
}
