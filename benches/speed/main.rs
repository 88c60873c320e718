//! The benchmark behind docs/performance.md. Run it with `scripts/bench [FILTER...]`.
//!
//! The measured commands alternate within one run, against the real Kimi and a model with no latency.

mod attempts;
#[path = "../../tests/cli/mcp/client.rs"]
#[expect(dead_code, reason = "the tests use the rest")]
mod client;
mod growth;
mod jobs;
mod limits;
mod measurement;
mod project;
mod scale;
mod store;
#[path = "../../tests/cli/support/mod.rs"]
#[expect(dead_code, unused_imports, reason = "the tests use the rest")]
mod support;
mod writes;

const GROUPS: [(&str, fn()); 18] = [
    ("cold", jobs::measure_cold_jobs),
    ("warm", jobs::measure_warm_jobs),
    ("verify", jobs::measure_verify_round),
    ("bytes", jobs::measure_request_size),
    ("calls", jobs::measure_tool_calls),
    ("swarm", jobs::measure_swarm),
    ("attempts", attempts::measure_attempts),
    ("limits", limits::measure_concurrency_limits),
    ("hook", jobs::measure_hook),
    ("store", store::measure_queries),
    ("memory", scale::measure_memory),
    ("repository", scale::measure_large_repository),
    ("project", project::measure_project),
    ("cargo", writes::measure_cargo_build),
    ("npm", writes::measure_npm_install),
    ("pytest", writes::measure_pytest),
    ("undo", writes::measure_changed_file_growth),
    ("growth", growth::measure_growth),
];

fn main() {
    let filters: Vec<_> = std::env::args().skip(1).filter(|argument| !argument.starts_with('-')).collect();
    println!("| Measure | Ours | Baseline | | Ratio | Target |\n| --- | --- | --- | --- | --- | --- |");
    GROUPS
        .iter()
        .filter(|(name, _)| filters.is_empty() || filters.iter().any(|filter| filter == name))
        .for_each(|(_, run_group)| run_group());
}
