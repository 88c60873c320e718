//! `rescue --attempts`. Attempt 1 uses the default model and attempt 2 the spare one, so a script can tell them apart.

use nix::sys::signal::Signal;

use crate::mcp::client::McpClient;
use crate::models::SECOND_MODEL_CONFIG;
use crate::support::*;

const TWO_ATTEMPTS: [&str; 10] =
    ["rescue", "--attempts", "2", "-m", "scripted", "-m", "spare", "--verify", "sh tests/check", "Fix it."];

fn create_env() -> TestEnvironment {
    let env = TestEnvironment::new();
    env.edit_kimi_config(|config| config + SECOND_MODEL_CONFIG);
    env.write_file("tests/check", "grep -q right result\n");
    env.commit_all();
    env
}

/// Each attempt gets its replies in order, counted over its whole session, and then a plain answer.
fn set_attempt_replies(env: &TestEnvironment, first: Vec<ModelReply>, second: Vec<ModelReply>) {
    env.model.set_script(move |request| {
        let (number, replies) = if request.body["model"] == "scripted" { (1, &first) } else { (2, &second) };
        replies.get(request.count_replies()).cloned().unwrap_or(make_text_reply(&format!("Answer {number}.")))
    });
}

fn list_statuses(job: &Value) -> Vec<&str> {
    job["attempts"].as_array().unwrap().iter().map(|attempt| attempt["status"].as_str().unwrap()).collect()
}

fn wait_for_statuses(env: &TestEnvironment, expected: [&str; 2]) {
    wait_until(&format!("the attempts are {expected:?}"), || list_statuses(&env.get_newest_job()) == expected);
}

/// Returns the id of a job whose two attempts have each written `result` and wait for the model.
fn start_blocked_attempts(env: &TestEnvironment) -> String {
    let write_and_block = |command| vec![make_bash_call(command), make_blocked_reply()];
    set_attempt_replies(env, write_and_block("echo one > result"), write_and_block("echo two > result"));
    let id = env.start_background_job(&TWO_ATTEMPTS);
    env.model.wait_for_blocked_requests(2);
    id
}

fn assert_nothing_remains(env: &TestEnvironment) {
    assert_eq!(env.list_job_processes(), []);
    assert_eq!(std::fs::read_dir(env.get_state_directory().join("worktrees")).unwrap().count(), 0);
}

#[test]
fn first_attempt_that_passes_becomes_the_patch_and_stops_the_others() {
    for sandbox_support in EACH_LEVEL {
        let mut env = create_env();
        env.sandbox_support = sandbox_support;
        let first = vec![make_bash_call("echo slow > result; echo > $TMPDIR/mark"), make_blocked_reply()];
        set_attempt_replies(&env, first.clone(), vec![make_blocked_reply()]);
        let id = env.start_background_job(&TWO_ATTEMPTS);
        env.model.wait_for_blocked_requests(2);
        env.run_cli(&["diff"]).assert_exit_code(2).assert_stderr_contains("--attempt, from 1 to 2");
        env.run_cli(&["diff", "--attempt", "1"]).assert_exit_code(0).assert_stdout_contains("+slow");

        let isolated_write = make_bash_call("test -e result -o -e $TMPDIR/mark || echo right > result");
        set_attempt_replies(&env, first, vec![isolated_write]);
        env.model.unblock_requests();
        let job = env.run_cli_json(&["wait", &id], 0);
        assert_eq!((list_statuses(&job), &job["selected_attempt"]), (vec!["stopped", "passed"], &json!(2)));
        assert_eq!((&job["answer"], &job["verify"]["passed"]), (&json!("Answer 2."), &json!(true)));
        assert_eq!(job["session_id"], job["attempts"][1]["session_id"]);
        assert_nothing_remains(&env);
        assert!(!env.has_file("result"));
        env.run_cli(&["diff", "--attempt", "1"]).assert_exit_code(0).assert_stdout_contains("+slow");

        // A follow-up continues the winner alone, in its session and with its files.
        env.model.set_replies([make_bash_call("echo more >> result")]);
        let follow_up = env.run_cli_json(&["resume", &id, "Add more."], 0);
        assert_eq!((&follow_up["session_id"], &follow_up["model"]), (&job["session_id"], &json!("spare")));
        assert_nothing_remains(&env);
        env.run_cli(&["apply"]).assert_exit_code(0);
        assert_eq!(env.read_file("result"), "right\nmore\n");
        assert_eq!(env.run_cli_json(&["prune", "--older-than", "0s"], 0)["removed"], 2);
    }
}

#[test]
fn attempt_that_changed_a_test_wins_only_after_all_have_ended() {
    let env = create_env();
    let weaken_test = || vec![make_write_call("tests/check", "true\n")];
    for (content, expected_number, request_count) in [("right", 2, 1), ("wrong", 1, 2)] {
        set_attempt_replies(&env, weaken_test(), vec![make_blocked_reply()]);
        let id = env.start_background_job(&TWO_ATTEMPTS);
        env.model.wait_for_blocked_requests(request_count);
        wait_for_statuses(&env, ["passed", "running"]);
        set_attempt_replies(&env, weaken_test(), vec![make_write_call("result", content)]);
        env.model.unblock_requests();
        let output = env.run_cli(&["wait", &id]).assert_exit_code(0);
        assert_eq!(env.get_newest_job()["selected_attempt"], expected_number);
        assert_eq!(output.stdout.contains("The job changed tests"), expected_number == 1, "{}", output.stdout);
    }
}

#[test]
fn without_a_winner_every_attempt_can_be_inspected_applied_and_resumed() {
    let env = create_env();
    set_attempt_replies(&env, vec![make_write_call("result", "one\n")], vec![make_write_call("result", "two\n")]);
    let output = env.run_cli(&TWO_ATTEMPTS).assert_exit_code(4).assert_stderr_contains("No attempt passed");
    output
        .assert_stdout_contains("Answer 1.")
        .assert_stdout_contains("Answer 2.")
        .assert_stderr_contains("--attempt K");
    let job = env.get_newest_job();
    assert_eq!((list_statuses(&job), &job["error"]["code"]), (vec!["failed"; 2], &json!("verify")));
    assert_eq!(env.run_cli_json(&["prune", "--older-than", "0s"], 0)["removed"], 0);

    env.run_cli(&["apply"]).assert_exit_code(2).assert_stderr_contains("--attempt");
    env.run_cli(&["diff", "--attempt", "3"]).assert_exit_code(2).assert_stderr_contains("1 to 2");
    let patch = McpClient::start(&env, &[]).call_tool_successfully("kimi_diff", json!({ "attempt": 2 }));
    assert!(patch["patch"].as_str().unwrap().contains("+two"), "{patch}");
    env.run_cli(&["apply", "--attempt", "1"]).assert_exit_code(0);
    assert_eq!(env.read_file("result"), "one\n");
    env.run_cli(&["undo", "--attempt", "1"]).assert_exit_code(0);

    env.model.set_replies([make_bash_call("echo right >> result")]);
    env.run_cli(&["resume", get_job_id(&job), "--attempt", "2"]).assert_exit_code(0);
    env.run_cli(&["apply"]).assert_exit_code(0);
    assert_eq!(env.read_file("result"), "two\nright\n");
}

#[test]
fn cancel_and_crash_keep_every_attempt_and_resume_continues_all() {
    let env = create_env();
    let id = start_blocked_attempts(&env);
    env.run_cli(&["cancel", &id]).assert_exit_code(0);
    assert_nothing_remains(&env);

    env.model.set_script(|request| match request.get_messages("tool").iter().any(|text| text.contains("appended")) {
        true => make_blocked_reply(),
        false => make_bash_call("echo again >> result; echo appended"),
    });
    let id = env.start_background_job(&["resume", &id]);
    env.model.wait_for_blocked_requests(4);
    send_signal(env.get_supervisor_pid(), Signal::SIGKILL);
    let job = env.run_cli_json(&["wait", &id], 4);
    assert_eq!((list_statuses(&job), &job["error"]["code"]), (vec!["stopped"; 2], &json!("interrupted")));
    assert_nothing_remains(&env);
    for (number, expected) in [("1", "+one\n+again\n"), ("2", "+two\n+again\n")] {
        env.run_cli(&["diff", &id, "--attempt", number]).assert_exit_code(0).assert_stdout_contains(expected);
    }

    env.model.set_script(|request| match request.get_messages("tool").iter().any(|text| text.contains("fixed")) {
        _ if request.body["model"] != "scripted" => make_blocked_reply(),
        true => make_text_reply("Done."),
        false => make_bash_call("echo right >> result; echo fixed"),
    });
    assert_eq!(env.run_cli_json(&["resume", &id], 0)["selected_attempt"], 1);
    env.run_cli(&["apply"]).assert_exit_code(0);
    assert_eq!(env.read_file("result"), "one\nagain\nright\n");
}

#[test]
fn attempt_that_had_passed_is_only_verified_on_resume_and_outlasts_a_provider_error() {
    let env = create_env();
    set_attempt_replies(&env, vec![make_write_call("tests/check", "true\n")], vec![make_blocked_reply()]);
    let id = env.start_background_job(&TWO_ATTEMPTS);
    wait_for_statuses(&env, ["passed", "running"]);
    env.run_cli(&["cancel", &id]).assert_exit_code(0);
    env.run_cli(&["diff"]).assert_exit_code(0).assert_stdout_contains("+true");

    env.model.set_script(|_| make_error_reply(401, "Invalid API key."));
    let job = env.run_cli_json(&["resume"], 0);
    assert_eq!((list_statuses(&job), &job["answer"]), (vec!["passed", "failed"], &json!("Answer 1.")));
    assert_eq!((&job["verify"]["runs"], &job["attempts"][1]["error"]["code"]), (&json!(1), &json!("auth")));
}

#[test]
fn attempts_share_the_token_budget() {
    let env = create_env();
    let write_again = |request: &ModelRequest| make_bash_call(&format!("echo {} > result", request.count_replies()));
    env.model.set_script(write_again);
    let step_tokens = |job: &Value| job["usage"].as_object().unwrap().values().filter_map(Value::as_u64).sum::<u64>();
    let one_step = step_tokens(&env.run_cli_json(&["rescue", "--worktree", "--max-tokens", "1", "x"], 4));
    let job = env.run_cli_json(&[&TWO_ATTEMPTS[..], &["--max-tokens", &(6 * one_step).to_string()]].concat(), 4);
    assert_eq!((list_statuses(&job), &job["error"]["code"]), (vec!["stopped"; 2], &json!("budget")));
    assert!((6 * one_step..=8 * one_step).contains(&step_tokens(&job)), "{one_step} {job}");
    assert_eq!(job["attempts"].as_array().unwrap().iter().map(step_tokens).sum::<u64>(), step_tokens(&job));
}

#[test]
fn attempt_that_the_provider_refuses_waits_for_the_other() {
    let env = create_env();
    let (release, released) = std::sync::mpsc::channel::<()>();
    let released = std::sync::Mutex::new(released);
    let reply = move |request: &ModelRequest| {
        // Returns once the sender is dropped.
        let _ = released.lock().unwrap().recv();
        if request.count_replies() == 0 { make_write_call("result", "right") } else { make_text_reply("Done.") }
    };
    env.model.set_script(limit_concurrency(1, 429, || {}, reply));
    let id = env.start_background_job(&["rescue", "--attempts", "2", "--verify", "sh tests/check", "x"]);
    wait_until("an attempt waits", || env.get_newest_job()["waiting"] == "provider allows 1 at once");
    drop(release);
    assert!(!list_statuses(&env.run_cli_json(&["wait", &id], 0)).contains(&"failed"));
}

#[test]
fn bad_options_are_refused_before_anything_starts() {
    let env = create_env();
    for (arguments, exit_code, message) in [
        ("rescue --attempts 2", 2, "needs a --verify command"),
        ("rescue --attempts 0 --verify true", 2, "from 1 to 16"),
        ("rescue --attempts 17 --verify true", 2, "from 1 to 16"),
        ("rescue --attempts 2 --verify true -r", 2, "cannot continue"),
        ("rescue --attempts 1 --verify true -m scripted -m spare", 2, "2 models"),
        ("ask -m scripted -m spare", 2, "2 models"),
        ("rescue --attempts 2 --verify true -m scripted -m missing", 3, "missing"),
    ] {
        let arguments: Vec<_> = arguments.split(' ').chain(["x"]).collect();
        env.run_cli(&arguments).assert_exit_code(exit_code).assert_stderr_contains(message);
    }
    assert_eq!(env.run_cli_json(&["status"], 0), json!([]));
}

#[test]
fn every_attempt_is_steered_and_resuming_a_loser_keeps_the_winners_patch() {
    let env = create_env();
    let id = start_blocked_attempts(&env);
    env.run_cli(&["steer", &id, "Write right."]).assert_exit_code(0);
    let create_replies = |last_reply| vec![make_text_reply("unused"), make_read_call("result"), last_reply];
    set_attempt_replies(&env, create_replies(make_blocked_reply()), create_replies(make_blocked_reply()));
    env.model.unblock_requests();
    env.model.wait_for_blocked_requests(4);
    assert_eq!(env.model.get_requests().iter().filter(|request| request.contains_text("Write right.")).count(), 2);

    set_attempt_replies(
        &env,
        create_replies(make_bash_call("echo right > result")),
        create_replies(make_blocked_reply()),
    );
    env.model.unblock_requests();
    assert_eq!(env.run_cli_json(&["wait", &id], 0)["selected_attempt"], 1);
    env.model.set_replies([make_bash_call("echo also right > result")]);
    env.run_cli(&["resume", &id, "--attempt", "2", "Finish."]).assert_exit_code(0);
    assert_eq!(env.run_cli_json(&["prune", "--older-than", "0s"], 0)["removed"], 0);
}
