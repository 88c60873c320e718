use crate::models::SECOND_MODEL_CONFIG;
use crate::support::*;

const QUOTA_ERROR: &str = "You exceeded your current quota, please check your plan and billing details.";

/// Allows Kimi one retry of its own, since retries are enabled by default.
fn create_env_with_second_model() -> TestEnvironment {
    let mut env = TestEnvironment::new();
    env.edit_kimi_config(|config| config + SECOND_MODEL_CONFIG);
    env.set_env_var("KIMI_LOOP_MAX_ATTEMPTS_PER_STEP", "2");
    env
}

/// Runs a subcommand with `--json`. Also returns the model name of each request that it made.
fn run_and_list_models(env: &TestEnvironment, arguments: &[&str]) -> (CommandOutput, Vec<String>) {
    let request_count = env.model.get_requests().len();
    let output = env.run_cli(&[&["--json"], arguments].concat());
    let requests = env.model.get_requests().into_iter().skip(request_count);
    (output, requests.map(|request| request.body["model"].as_str().unwrap().to_owned()).collect())
}

#[test]
fn exhausted_quota_or_persistent_rate_limit_falls_back_in_the_same_session() {
    let env = create_env_with_second_model();
    env.model.set_replies([make_read_call("app.py"), make_error_reply(429, QUOTA_ERROR), make_text_reply("It adds.")]);
    let (output, requested_models) =
        run_and_list_models(&env, &["ask", "--fallback-model", "spare", "What does it do?"]);
    let job = output.assert_exit_code(0).assert_stderr_contains("fallback model spare").parse_json();
    assert_eq!([&job["model"], &job["fallback_model"], &job["answer"]], ["scripted", "spare", "It adds."]);
    assert_eq!(requested_models, ["scripted", "scripted", "spare-model"]);
    assert!(
        env.model.get_last_request().contains_text("What does it do?")
            && env.model.get_tool_results()[0].contains("a + b")
    );

    env.model.set_replies([
        make_error_reply(429, "Slow down."),
        make_error_reply(429, "Slow down."),
        make_goal_update_call("complete"),
    ]);
    let (output, requested_models) = run_and_list_models(&env, &["pursue", "--fallback-model", "spare", "win"]);
    assert_eq!(output.assert_exit_code(0).parse_json()["goal"]["status"], "complete");
    assert_eq!(requested_models[..3], ["scripted", "scripted", "spare-model"]);

    env.write_config("fallback_model = 'spare'");
    env.write_file("new.py", "x = 1\n");
    env.model.set_replies([
        make_error_reply(403, "You've reached your usage limit for this billing cycle."),
        make_review_reply(&[]),
    ]);
    let (output, requested_models) = run_and_list_models(&env, &["review"]);
    assert_eq!(output.assert_exit_code(0).parse_json()["review"]["verdict"], "approve");
    assert_eq!(requested_models, ["scripted", "spare-model"]);
}

#[test]
fn fallback_is_opt_in_happens_once_and_excludes_auth_errors() {
    let env = create_env_with_second_model();
    env.model.set_script(|_| make_error_reply(429, QUOTA_ERROR));
    for (options, expected) in [
        (&[][..], &["scripted"][..]),
        (&["--fallback-model", "scripted"], &["scripted"]),
        (&["--fallback-model", "spare"], &["scripted", "spare-model"]),
    ] {
        let (output, requested_models) = run_and_list_models(&env, &[&["ask", "hello"], options].concat());
        assert_eq!(output.assert_exit_code(4).parse_json()["error"]["code"], "quota");
        assert_eq!(requested_models, expected);
    }
    env.model.set_script(|_| make_error_reply(401, "Invalid key. Keys are listed under Billing."));
    let (output, requested_models) = run_and_list_models(&env, &["ask", "--fallback-model", "spare", "hello"]);
    assert_eq!(output.assert_exit_code(3).parse_json()["error"]["code"], "auth");
    assert_eq!(requested_models, ["scripted"]);
    env.run_cli(&["ask", "--fallback-model", "nothing", "hello"])
        .assert_exit_code(3)
        .assert_stderr_contains("no model `nothing`");
}

#[test]
fn a_quota_that_runs_out_during_a_swarm_stops_it_or_starts_the_fallback() {
    let mut env = create_env_with_second_model();
    // With this many retries, only the diagnostic log shows a child's error in time.
    env.set_env_var("KIMI_LOOP_MAX_ATTEMPTS_PER_STEP", "1000");
    for status in [429, 403] {
        env.model.set_script(move |request| match (get_swarm_item(request), request.body["model"] == "spare-model") {
            (Some(item), is_fallback) if is_fallback || item == "a" => make_text_reply(&format!("Found in {item}.")),
            (Some(_), _) => make_error_reply(status, "The weekly usage limit of scripted-key is spent."),
            (None, false) if request.count_replies() == 0 => make_swarm_call(&["a", "b", "c"]),
            (None, true) if request.count_replies() == 1 => make_swarm_call(&["b", "c"]),
            (None, _) => make_text_reply("Merged."),
        });
        let arguments = ["swarm", "--budget", "1m", "--cap", "3", "--max-concurrency", "1", "x"];
        let job = env.run_cli_json(&arguments, 4);
        assert!(job["error"]["code"] == "quota" && !job.to_string().contains("scripted-key"), "{job}");
        assert_eq!(job["children"][0]["answer"], "Found in a.");
        let job = env.run_cli_json(&[&arguments[..], &["--fallback-model", "spare"]].concat(), 0);
        assert_eq!([&job["fallback_model"], &job["children"][2]["answer"]], ["spare", "Found in c."]);
        assert!(env.model.get_last_request().contains_text("Found in a."));
    }
}

#[test]
fn a_concurrency_limit_falls_back_only_if_it_persists() {
    let env = create_env_with_second_model();
    for (refusal_count, expected_model) in [(1, "scripted"), (2, "spare-model")] {
        env.model.set_replies(vec![make_error_reply(403, CONCURRENCY_ERROR); refusal_count]);
        let (output, requested_models) = run_and_list_models(&env, &["ask", "--fallback-model", "spare", "x"]);
        output.assert_exit_code(0);
        assert_eq!(requested_models[refusal_count..], [expected_model]);
    }
}
