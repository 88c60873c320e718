//! `replay`'s command results, and `status --watch`.

use std::io::{BufRead, BufReader};

use crate::support::*;

#[test]
fn replay_shows_how_each_command_ended_with_secrets_masked() {
    let secret = "k9Qz7LmX2vB8nR4tW6yH";
    let env = TestEnvironment::with_replies([make_bash_call(r"seq 30; printf '\033[31mred\n'; cat settings; exit 3")]);
    env.write_file(".env", format!("API_TOKEN={secret}\n"));
    env.write_file("settings", format!("{secret}\n"));
    let job = env.run_cli_json(&["rescue", "--verify", "echo verified; cat settings", "x"], 0);
    let stdout = env.run_cli(&["replay", "--json"]).assert_exit_code(0).stdout;
    let steps = stdout.lines().map(|line| line.parse::<Value>().unwrap());
    let [command, verification] = steps.filter(|step| step["kind"] == "exit").collect::<Vec<_>>().try_into().unwrap();
    assert_eq!((&command["exit_code"], &verification["exit_code"]), (&json!(3), &json!(0)));
    assert!(command["text"].as_str().unwrap().starts_with("Bash seq 30;") && command["duration_ms"].is_u64());
    assert!(command["output"].as_str().unwrap().starts_with("23\n24\n"), "{command}");
    let text = env.run_cli(&["replay"]).assert_stdout_contains(" exit    3 after ").assert_stdout_contains("│ red\n");
    text.assert_stdout_contains("│ verified\n").assert_stdout_contains("│ [masked secret");
    let log = std::fs::read_to_string(env.get_job_directory(get_job_id(&job)).join("events.jsonl")).unwrap();
    assert!(!log.contains(secret) && env.read_file("settings").contains(secret));
}

#[test]
fn watch_follows_the_running_jobs_of_every_repository_until_none_is_left() {
    let env = TestEnvironment::new();
    env.run_cli(&["status", "--watch"]).assert_exit_code(0).assert_stderr_contains("No job is running");
    env.model.set_script(|_| make_blocked_reply());
    let first_id = env.start_background_job(&["ask", "First"]);
    let mut watcher = env.spawn_cli(&["status", "--watch", "--json"]);
    let mut lines = BufReader::new(watcher.stdout.take().unwrap()).lines();
    let mut assert_next_line = |id: &str, status: &str| {
        let job: Value = lines.next().unwrap().unwrap().parse().unwrap();
        assert_eq!([&job["id"], &job["status"]], [id, status]);
    };
    assert_next_line(&first_id, "running");
    write_file(env.root.join("other/file"), "");
    let second_id = env.start_background_job(&["-C", "../other", "ask", "Second"]);
    assert_next_line(&second_id, "running");
    env.run_cli(&["cancel", &first_id]).assert_exit_code(0);
    assert_next_line(&first_id, "cancelled");
    env.model.set_replies([]);
    env.model.unblock_requests();
    assert_next_line(&second_id, "completed");
    assert!(watcher.wait().unwrap().success());
}
