use crate::support::*;

#[test]
fn resumed_job_keeps_its_session_and_policy_and_counts_only_its_own_tokens() {
    let env = TestEnvironment::with_replies([make_read_call("app.py"), make_blocked_reply()]);
    let outside = env.root.join("outside");
    write_file(outside.join("note"), "allowed text");
    let first = env.start_background_job(&["ask", "--allow-read", outside.to_str().unwrap(), "the question"]);
    env.model.wait_for_blocked_requests(1);
    env.run_cli(&["resume", &first]).assert_exit_code(2).assert_stderr_contains("session is in use");
    env.wait_until_kimi_has_logged("step.end");
    env.run_cli(&["cancel", &first]).assert_exit_code(0);

    env.model.set_replies([make_blocked_reply()]);
    let second = env.start_background_job(&["resume", "-C", "/", &first[..8]]);
    env.model.wait_for_blocked_requests(2);
    env.run_cli(&["resume", &first])
        .assert_exit_code(2)
        .assert_stderr_contains(&format!("in use by job {}", &second[..8]));
    let replies = [make_read_call(outside.join("note")), make_read_call("/etc/hosts"), make_text_reply("The answer.")];
    env.model.set_script(move |request| replies[request.count_replies() - 1].clone());
    env.model.unblock_requests();
    let job = env.run_cli_json(&["wait", &second], 0);
    assert_eq!(
        (&job["resumed_from"], &job["session_id"]),
        (&json!(first), &env.run_cli_json(&["status", &first], 0)["session_id"])
    );
    assert_eq!((&job["workspace"], &job["usage"]["output"]), (&json!(env.repo), &json!(30)));
    assert_eq!(job["enforcement"]["denied"].as_array().unwrap().len(), 1);
    assert!(
        ["the question", "return a + b", "allowed text"]
            .iter()
            .all(|text| env.model.get_last_request().contains_text(text))
    );
}

#[test]
fn session_is_resumed_only_on_request() {
    let env =
        TestEnvironment::with_replies([make_text_reply("One."), make_text_reply("Two."), make_text_reply("Three.")]);
    env.run_cli(&["ask", "-r", "x"]).assert_exit_code(2).assert_stderr_contains("no ask job");
    let first = env.run_cli_json(&["ask", "first"], 0);
    env.run_cli(&["ask", "second"]).assert_exit_code(0);
    assert!(!env.model.get_last_request().contains_text("first"));
    env.run_cli(&["ask", "-r", "third"]).assert_exit_code(0);
    assert_eq!(env.model.get_last_request().get_messages("assistant"), ["Two."]);
    env.run_cli(&["ask", "--resume", get_job_id(&first), "fourth"]).assert_exit_code(0);
    assert_eq!(env.model.get_last_request().get_messages("assistant"), ["One."]);
    env.run_cli(&["resume", get_job_id(&first)]).assert_exit_code(2).assert_stderr_contains("is complete");
    env.run_cli(&["rescue", "--resume", get_job_id(&first), "x"])
        .assert_exit_code(2)
        .assert_stderr_contains("keeps its kind");
    env.run_cli(&["resume", get_job_id(&first), "--web", "x"])
        .assert_exit_code(2)
        .assert_stderr_contains("cannot gain tools");
}

#[test]
fn job_without_a_usable_session_restarts_its_task() {
    let env = TestEnvironment::new();
    let stopped = env.run_cli_json(&["ask", "--budget", "1ms", "the task"], 4);
    let completed = env.run_cli_json(&["resume", get_job_id(&stopped), "--budget", "5m"], 0);
    assert!(env.model.get_last_request().contains_text("the task"));
    std::fs::remove_dir_all(env.get_kimi_home().join("sessions")).unwrap();
    env.run_cli(&["resume", get_job_id(&completed), "and more"])
        .assert_exit_code(0)
        .assert_stderr_contains("no longer has the earlier session");
    assert_eq!(get_task(&env.model.get_last_request()), "the task\n\nand more");
}

#[test]
fn task_reaches_the_model_wherever_the_session_log_was_truncated() {
    for last_record in ["metadata", "turn.prompt", "context.append_message", "step.begin"] {
        let env = TestEnvironment::new();
        let job = env.run_cli_json(&["ask", "the task"], 0);
        let log = std::fs::read_to_string(env.get_session_log_path()).unwrap();
        let record_start = log.find(&format!(r#""type":"{last_record}""#)).unwrap();
        let next_record_start = record_start + log[record_start..].find('\n').unwrap() + 1;
        write_file(env.get_session_log_path(), &log[..next_record_start + 10]);
        env.run_cli(&["resume", get_job_id(&job), "and more"]).assert_exit_code(0);
        let request = env.model.get_last_request();
        assert!(
            request.contains_text("the task") && request.contains_text("and more"),
            "truncated after {last_record}"
        );
    }
}
