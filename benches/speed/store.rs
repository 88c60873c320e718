//! The read-only subcommands on a large store.

use crate::client::McpClient;
use crate::jobs::{time_cli, time_node};
use crate::measurement::{Target, measure_interleaved, print_comparison, time_command, time_operation};
use crate::scale::create_env_with_files;
use crate::support::*;

/// Creates a store with `job_count` copies of one real job, which is the newest.
pub fn create_env_with_jobs(job_count: u32) -> TestEnvironment {
    let env = TestEnvironment::new();
    let id = get_job_id(&env.run_cli_json(&["ask", "x"], 0)).to_owned();
    env.wait_until_processes_exit();
    let insert_copies = format!(
        "UPDATE jobs SET seq = {job_count};
         WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < {job_count} - 1)
         INSERT INTO jobs (seq, id, workspace, kind, finished_at, head)
         SELECT i, printf('%08x%s', i, substr(id, 9)), workspace, kind, finished_at, replace(head, id, printf('%08x%s', i, substr(id, 9)))
         FROM n, jobs;
         INSERT INTO bodies SELECT jobs.id, body FROM jobs, bodies WHERE jobs.id != '{id}';"
    );
    rusqlite::Connection::open(env.get_database_path()).unwrap().execute_batch(&insert_copies).unwrap();
    env
}

pub fn measure_queries() {
    let env = create_env_with_jobs(10_000);
    let payload =
        json!({ "hook_event_name": "Stop", "session_id": "s", "cwd": env.repo, "stop_hook_active": false }).to_string();
    let mut time_gate = || time_command(&mut env.create_cli_command(&["review-gate"]), &payload);
    let [status, result, gate_disabled, node] = measure_interleaved(
        200,
        [&mut || time_cli(&env, &["status"]), &mut || time_cli(&env, &["result"]), &mut time_gate, &mut || {
            time_node(&env)
        }],
    );
    for (label, timing) in [("`status`", status), ("`result`", result), ("`review-gate`, off", gate_disabled)] {
        print_comparison(&format!("{label}, 10,000 jobs"), &timing, "`node -e 0`", &node, &Target::TimesAsFast(12.0));
    }
    env.run_cli(&["setup", "--enable-review-gate"]).assert_exit_code(0);
    let mut client = McpClient::start(&env, &[]);
    let [gate_enabled, mcp_status, node] = measure_interleaved(
        100,
        [
            &mut time_gate,
            &mut || time_operation(|| client.call_tool_successfully("kimi_status", json!({}))),
            &mut || time_node(&env),
        ],
    );
    print_comparison(
        "`review-gate`, on, nothing changed",
        &gate_enabled,
        "`node -e 0`",
        &node,
        &Target::TimesAsFast(12.0),
    );
    print_comparison("`kimi_status` through `mcp`", &mcp_status, "`node -e 0`", &node, &Target::TimesAsFast(12.0));

    let large_env = create_env_with_files(2000, 1, "");
    large_env.run_cli(&["setup", "--enable-review-gate"]).assert_exit_code(0);
    let mut time_gate = || time_command(&mut large_env.create_cli_command(&["review-gate"]), "");
    let [gate_enabled, status] = measure_interleaved(
        50,
        [&mut time_gate, &mut || time_command(large_env.create_command("git").arg("status"), "")],
    );
    print_comparison(
        "`review-gate`, on, nothing changed in 2,000 files",
        &gate_enabled,
        "`git status`",
        &status,
        &Target::None,
    );
}
