//! `usage`, and the estimate of `--dry-run`.

use crate::models::SECOND_MODEL_CONFIG;
use crate::supervisor_faults::create_env_with_batches;
use crate::support::*;

const PRICES_CONFIG: &str = "[prices.scripted]\ninput = 1000\ncached_input = 100.0\noutput = 5000";

#[test]
fn totals_and_costs_survive_pruning_and_the_loss_of_the_database() {
    let env = TestEnvironment::with_replies([make_read_call("app.py")]);
    env.edit_kimi_config(|config| config + SECOND_MODEL_CONFIG);
    env.run_cli(&["usage"]).assert_exit_code(0).assert_stdout_contains("No job has used tokens");
    let job = env.run_cli_json(&["ask", "x"], 0);
    env.run_cli(&["rescue", "-m", "spare", "x"]).assert_exit_code(0);
    assert!(env.run_cli_json(&["usage"], 0)["total"]["cost"].is_null());

    env.write_config(PRICES_CONFIG);
    let report = env.run_cli_json(&["usage"], 0);
    let expected_total =
        json!({ "jobs": 2, "input": 240, "cached_input": 60, "output": 30, "cache_hit_rate": 0.2, "cost": 0.264 });
    assert_eq!(report["total"], expected_total);
    let list_groups = |name: &str| -> Value {
        report[name].as_array().unwrap().iter().map(|group| json!([group["name"], group["output"]])).collect()
    };
    assert_eq!(list_groups("models"), json!([["scripted", 20], ["spare", 10]]));
    assert_eq!(list_groups("kinds"), json!([["ask", 20], ["rescue", 10]]));
    assert_eq!(list_groups("repositories"), json!([[env.repo, 30]]));
    assert!(report["days"][0]["name"].as_str().unwrap() >= "2026" && job["usage_by_model"]["scripted"] == job["usage"]);
    env.run_cli(&["usage"])
        .assert_stdout_contains("330 tokens in 2 jobs · 20% of input cached · cost 0.26")
        .assert_stdout_contains("without [prices] in the config: spare");

    env.wait_until_processes_exit();
    assert_eq!(env.run_cli_json(&["prune", "--older-than", "0"], 0)["removed"], 2);
    std::fs::remove_file(env.get_database_path()).unwrap();
    assert_eq!(env.run_cli_json(&["usage"], 0), report);

    // An interrupted prune leaves half a line, and its jobs are written again.
    let ledger_path = env.get_state_directory().join("store/usage.jsonl");
    let ledger = std::fs::read_to_string(&ledger_path).unwrap();
    let mut old_record: Value = serde_json::from_str(ledger.lines().last().unwrap()).unwrap();
    (old_record["id"], old_record["created_at"]) = (json!(uuid::Uuid::new_v4()), json!("2020-06-15T12:00:00Z"));
    write_file(&ledger_path, format!("{ledger}\n{{\"id\":{ledger}\n{old_record}"));
    assert_eq!(env.run_cli_json(&["usage", "--since", "7d"], 0), report);
    let days = env.run_cli_json(&["usage"], 0)["days"].clone();
    assert_eq!(days.as_array().unwrap().last().unwrap()["name"].as_str().unwrap()[..7], *"2020-06");
}

#[test]
fn invalid_prices_name_their_line() {
    let env = TestEnvironment::without_setup();
    for (config, message) in [
        ("[prices.m]\ninput = -1\noutput = 1", "config.toml:2 is not valid: a price must be"),
        ("[prices.m]\ninput = 1", "missing field `output`"),
        ("[repositories.x.prices.m]\ninput = 1\noutput = 1", "`prices` applies to the whole store"),
    ] {
        env.write_config(config);
        env.run_cli(&["usage"]).assert_exit_code(2).assert_stderr_contains(message);
    }
}

#[test]
fn dry_run_estimates_what_each_batch_sends() {
    let env = create_env_with_batches(2);
    env.run_cli(&["review", "--staged", "--dry-run"]).assert_stdout_contains("would use no tokens");
    env.write_config(PRICES_CONFIG);
    env.write_file("AGENTS.md", "A rule.\n".repeat(2000));
    env.run_git(&["add", "AGENTS.md"]);
    env.run_git(&["commit", "--quiet", "--message=rules"]);
    env.run_cli(&["review", "--dry-run"]).assert_stdout_contains("1 file: file_1.py").assert_stdout_contains("(cost ");
    let estimate = env.run_cli_json(&["review", "--dry-run"], 0)["estimate"].clone();
    assert!(env.model.get_requests().is_empty());

    env.model.set_script(|_| make_review_reply(&[]));
    env.run_cli(&["review"]).assert_exit_code(0);
    let requests = env.model.get_requests();
    let sent_bytes: usize = requests.iter().map(|request| request.body_length).sum();
    let estimated_tokens = estimate["input_tokens"].as_f64().unwrap();
    assert_eq!(estimate["batches"].as_array().unwrap().len(), requests.len());
    assert!((2.7..3.3).contains(&(sent_bytes as f64 / estimated_tokens)), "{sent_bytes} bytes, {estimate}");
    assert!((estimate["cost"].as_f64().unwrap() - estimated_tokens / 1000.0).abs() < 1e-9);
}
