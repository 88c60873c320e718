//! Each cause of an error has its own `error.code`, message and hint.

use crate::support::*;

#[track_caller]
fn assert_job_error(
    env: &TestEnvironment,
    arguments: &[&str],
    exit_code: i32,
    error_code: &str,
    message: &str,
    hint: &str,
) -> Value {
    let job = env
        .run_cli(&[arguments, &["--json"]].concat())
        .assert_exit_code(exit_code)
        .assert_stderr_contains(message)
        .assert_stderr_contains(hint)
        .parse_json();
    assert_eq!(
        (&job["error"]["code"], &job["status"]),
        (&json!(error_code), &json!(if exit_code == 4 { "stopped" } else { "failed" }))
    );
    job
}

const ASK_ARGUMENTS: &[&str] = &["ask", "x"];

#[test]
fn missing_setup_kimi_or_node_is_not_ready() {
    let mut env = TestEnvironment::without_setup();
    assert_job_error(&env, ASK_ARGUMENTS, 3, "not_ready", "Not set up", "kimi-companion setup");
    let bin_directory = env.root.join("bin");
    write_shell_script(
        bin_directory.join("node"),
        "[ \"$1\" = --version ] && echo v20.11.0 && exit\necho 'SyntaxError: no such export' >&2\nexit 1",
    );
    env.set_env_var("PATH", format!("{}:/usr/bin:/bin", bin_directory.display()));
    assert_job_error(
        &env,
        ASK_ARGUMENTS,
        3,
        "not_ready",
        "Kimi Code CLI was not found",
        "npm install -g @moonshot-ai/kimi-code",
    );
    env.set_env_var("KIMI_COMPANION_KIMI", get_tool_path("bin/kimi"));
    assert_job_error(&env, &["setup"], 3, "not_ready", "Node 20.11.0 is too old", "newer `node`");
}

#[test]
fn missing_login_and_unknown_model_have_their_own_codes() {
    let env = TestEnvironment::with_replies([make_error_reply(401, "Invalid Authentication")]);
    assert_job_error(&env, ASK_ARGUMENTS, 3, "auth", "key was refused", "kimi login");
    assert_job_error(&env, &["ask", "-m", "scriptd", "x"], 3, "model", "no model `scriptd`", "Nearest: scripted");
    env.edit_kimi_config(|config| config.replace("api_key = \"scripted-key\"", ""));
    assert_job_error(&env, ASK_ARGUMENTS, 3, "auth", "not logged in", "kimi login");
    env.edit_kimi_config(|config| config[config.find("[[hooks]]").unwrap()..].to_owned());
    assert_job_error(&env, ASK_ARGUMENTS, 3, "auth", "not logged in", "kimi login");
}

#[test]
fn provider_errors_stop_the_job() {
    let mut env = TestEnvironment::with_replies([
        add_narration("So far, so good.", make_read_call("app.py")),
        make_error_reply(403, "You have reached your usage limit for this billing cycle"),
        make_error_reply(429, "You exceeded your current quota"),
        make_error_reply(429, "Too many requests"),
        make_error_reply(502, "upstream hiccup"),
        make_error_reply(502, "upstream hiccup"),
    ]);
    let job = assert_job_error(&env, ASK_ARGUMENTS, 4, "quota", "quota is used up", "kimi-companion resume");
    assert_eq!(job["answer"], "So far, so good.");
    assert!(
        job["error"]["hint"].as_str().unwrap().ends_with(&format!("kimi-companion resume {}", &get_job_id(&job)[..8]))
    );
    assert_job_error(&env, ASK_ARGUMENTS, 4, "quota", "quota is used up", "kimi-companion resume");
    assert_job_error(&env, ASK_ARGUMENTS, 4, "rate_limit", "limiting requests", "kimi-companion resume");
    env.set_env_var("KIMI_LOOP_MAX_ATTEMPTS_PER_STEP", "2");
    assert_job_error(&env, ASK_ARGUMENTS, 4, "network", "upstream hiccup", "kimi-companion resume");
    let unused_address = std::net::TcpListener::bind("127.0.0.2:0")
        .or(std::net::TcpListener::bind("127.0.0.1:0"))
        .unwrap()
        .local_addr()
        .unwrap();
    env.edit_kimi_config(|config| {
        config.replace(&format!("127.0.0.1:{}", env.model.get_port()), &unused_address.to_string())
    });
    assert_job_error(&env, ASK_ARGUMENTS, 4, "network", "cannot be reached", "proxy");
}

#[test]
fn truncated_empty_or_repeating_reply_is_an_error() {
    let env = TestEnvironment::with_replies([ModelReply::Truncated("The answer is".into()), make_text_reply("")]);
    assert_eq!(
        assert_job_error(&env, ASK_ARGUMENTS, 4, "truncated", "token limit", "resume")["answer"],
        "The answer is"
    );
    assert_job_error(&env, ASK_ARGUMENTS, 1, "bad_answer", "empty answer", "Try again");
    env.model.set_script(|_| make_read_call("app.py"));
    assert_job_error(&env, ASK_ARGUMENTS, 4, "stalled", "repeating", "resume");
}

#[test]
fn deleted_working_directory_is_reported() {
    let env = TestEnvironment::with_replies([make_blocked_reply()]);
    env.write_file("sub/file", "");
    let id = env.start_background_job(&["ask", "-C", "sub", "x"]);
    env.model.wait_for_blocked_requests(1);
    let script = format!("cd sub && rm -r ../sub && exec '{BINARY}' ask x");
    CommandOutput::capture(env.create_command("sh").args(["-c", &script]))
        .assert_exit_code(2)
        .assert_stderr_contains("working directory was deleted")
        .assert_stderr_contains("-C");
    assert_job_error(&env, &["wait", &id], 1, "enforcement", "was deleted", "Restore the directory");
}

#[test]
fn uncreatable_state_directory_is_not_ready() {
    let mut env = TestEnvironment::new();
    env.set_env_var("KIMI_COMPANION_HOME", env.repo.join("app.py/state"));
    assert_job_error(&env, ASK_ARGUMENTS, 3, "not_ready", "Cannot create", "KIMI_COMPANION_HOME");
    env.run_cli(&["status"]).assert_exit_code(0).assert_stdout_contains("No jobs");
}

#[test]
fn sandbox_probe_that_cannot_create_its_directory_is_an_error() {
    let mut env = TestEnvironment::new();
    // Only a short `TMPDIR` is used, because it contains sockets.
    let temp_directory = tempfile::tempdir_in("/tmp").unwrap();
    env.set_env_var("TMPDIR", temp_directory.path());
    let temp_root = temp_directory.path().join(format!("kimi-companion-{}", nix::unistd::geteuid()));
    kimi_companion::fs::create_private_directory(&temp_root).unwrap();
    write_file(temp_root.join("scratch"), "a file where the probe needs a directory");
    let output = env.run_cli(ASK_ARGUMENTS).assert_stderr_contains("/scratch");
    assert!(output.exit_code != Some(0) && env.model.get_requests().is_empty());

    std::fs::remove_file(temp_root.join("scratch")).unwrap();
    assert_ne!(env.run_cli_json(ASK_ARGUMENTS, 0)["enforcement"]["sandbox"], "none");
}

#[test]
fn only_a_known_finish_reason_completes_a_job() {
    let env = TestEnvironment::new();
    for (finish_reason, error_code, message) in [
        (Some("error"), "truncated", "finish reason: error"),
        (Some("insufficient_system_resource"), "truncated", "finish reason: insufficient_system_resource"),
        (None, "network", "without a finish event"),
    ] {
        env.model.set_replies([ModelReply::Aborted("Half of".into(), finish_reason)]);
        assert_eq!(assert_job_error(&env, ASK_ARGUMENTS, 4, error_code, message, "resume")["answer"], "Half of");
    }
    env.model.set_replies([ModelReply::Aborted("All of it.".into(), Some("eos"))]);
    env.run_cli(&["ask", "-r"]).assert_exit_code(0).assert_stdout_contains("All of it.");
}

#[test]
fn errors_about_the_plan_or_the_context_are_not_login_errors() {
    let env = TestEnvironment::with_replies([
        ModelReply::Error { status: 403, message: "This subscription does not have access to big-model.".into() },
        ModelReply::Error { status: 403, message: "This plan supports only 128K of context.".into() },
    ]);
    assert_job_error(&env, ASK_ARGUMENTS, 3, "model", "plan does not include this model", "-m");
    assert_job_error(&env, ASK_ARGUMENTS, 4, "context", "longer than the account's plan allows", "max_context_size");
}
