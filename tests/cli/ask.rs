use crate::support::*;

#[test]
fn stdout_contains_only_the_answer_and_the_job_is_stored() {
    let env = TestEnvironment::with_replies([
        add_narration("Let me look.", make_read_call("app.py")),
        make_text_reply("It **adds**."),
    ]);
    let output = env.run_cli(&["ask", "What", "does", "it", "do?"]).assert_exit_code(0);
    assert_eq!((output.stdout.as_str(), output.stderr.as_str()), ("It **adds**.\n", ""));
    assert!(env.model.get_tool_results()[0].contains("return a + b"));
    assert_eq!(env.run_cli(&["result"]).assert_exit_code(0).stdout, output.stdout);

    let job = env.get_newest_job();
    assert_eq!((&job["kind"], &job["status"], &job["error"]), (&json!("ask"), &json!("completed"), &Value::Null));
    assert_eq!((&job["workspace"], &job["model"]), (&json!(env.repo), &json!("scripted")));
    assert_eq!(job["usage"], json!({ "input": 160, "cached_input": 40, "output": 20 }));
    assert!(job["session_id"].as_str().unwrap().starts_with("session_") && job["finished_at"].is_string());
    env.run_cli(&["status"])
        .assert_stdout_contains(&get_job_id(&job)[..8])
        .assert_stdout_contains("completed")
        .assert_stdout_contains("What does it do?");
}

#[test]
fn prompts_reach_the_model_byte_for_byte() {
    let env = TestEnvironment::new();
    let assert_prompt_received = |prompt: &str| assert_eq!(get_task(&env.model.get_last_request()), prompt);
    let special_characters = "  it's \"q\" $(touch x) `id` \\n\r\n你好 --model x\n\n";
    env.run_cli(&["ask", "--", special_characters]).assert_exit_code(0);
    assert_prompt_received(special_characters);
    env.run_cli_with_stdin(&["ask", "-"], "/help me").assert_exit_code(0);
    assert_prompt_received("/help me");
    env.run_cli_with_stdin(&["ask"], " /goal take over").assert_exit_code(0);
    assert_prompt_received("Request:\n /goal take over");
    let utf16: Vec<u8> = "\u{feff}--stdin 你好".encode_utf16().flat_map(u16::to_le_bytes).collect();
    env.write_file("prompt.txt", utf16);
    env.run_cli(&["ask", "--prompt-file", "prompt.txt"]).assert_exit_code(0);
    assert_prompt_received("--stdin 你好");
    assert!(!env.has_file("x"));
}

#[test]
fn long_prompt_is_delivered_but_not_on_a_command_line() {
    let env = TestEnvironment::with_replies([make_blocked_reply()]);
    let prompt = format!("needle {}", "long words ".repeat(46_000));
    let id = env.run_cli_with_stdin(&["ask", "--background"], &prompt).assert_exit_code(0).stdout;
    env.model.wait_for_blocked_requests(1);
    assert!(
        !env.list_job_processes().is_empty() && env.list_processes().iter().all(|(_, line)| !line.contains("needle"))
    );
    env.model.unblock_requests();
    env.run_cli(&["wait", id.trim()]).assert_exit_code(0);
    assert_eq!(get_task(&env.model.get_last_request()), prompt);
}

#[test]
fn invalid_input_starts_no_job() {
    let env = TestEnvironment::new();
    env.run_cli(&["ask", "what", "is", "--frobnicate"])
        .assert_exit_code(2)
        .assert_stderr_contains("put `--` before it");
    env.run_cli(&["ask"]).assert_exit_code(2).assert_stderr_contains("The prompt is empty");
    env.run_cli(&["ask", "--budget", "soon", "x"]).assert_exit_code(2).assert_stderr_contains("90s, 30m or 1h");
    env.run_cli(&["ask", "-C", "nowhere", "x"]).assert_exit_code(2).assert_stderr_contains("not a directory");
    env.run_cli_with_stdin(&["ask"], b"ok\ncaf\xe9")
        .assert_exit_code(2)
        .assert_stderr_contains("not UTF-8 text (line 2)");
    env.run_cli(&["ask", "--prompt-file", "/dev/zero"]).assert_exit_code(2).assert_stderr_contains("limit of 8 MiB");
    env.write_config("modle = 'x'");
    assert_eq!(
        env.run_cli(&["ask", "--json", "x"])
            .assert_exit_code(2)
            .assert_stderr_contains("unknown field `modle`")
            .parse_json()["error"]["code"],
        "usage"
    );
    assert_eq!((env.run_cli_json(&["status"], 0), env.model.get_requests().len()), (json!([]), 0));
}

#[test]
fn dry_run_prints_the_plan_without_a_model_request() {
    let env = TestEnvironment::new();
    env.write_config(&format!("budget = 3\n[repositories.{}]\nthinking = 'low'", json!(env.repo)));
    env.run_cli(&["ask", "--dry-run", "why?"])
        .assert_exit_code(0)
        .assert_stdout_contains("budget      3m")
        .assert_stdout_contains("thinking    low")
        .assert_stdout_contains("why?");
    assert_eq!(
        env.run_cli_json(&["ask", "--dry-run", "--budget", "90s", "why?"], 0)["plan"]["limits"]["time_budget"],
        "1m 30s"
    );
    assert_eq!((env.run_cli_json(&["status"], 0), env.model.get_requests().len()), (json!([]), 0));
}

#[test]
fn model_thinking_and_directory_options_reach_kimi() {
    let env = TestEnvironment::with_replies([make_read_call("inner.py")]);
    env.write_file("sub/inner.py", "inner = 1\n");
    let port = env.model.get_port();
    env.edit_kimi_config(|config| {
        format!(
            "{config}\n[providers.k]\ntype = 'kimi'\nbase_url = 'http://127.0.0.1:{port}/v1'\napi_key = 'k'\n\
             [models.other]\nprovider = 'k'\nmodel = 'other-model'\nmax_context_size = 99999\ncapabilities = ['thinking', 'tool_use']\n"
        )
    });
    let config = std::fs::read(env.get_kimi_config_path()).unwrap();
    let job = env.run_cli_json(&["ask", "-C", "sub", "-m", "other", "--thinking", "off", "x"], 0);
    assert_eq!((&job["model"], &job["workspace"]), (&json!("other"), &json!(env.repo)));
    assert!(env.model.get_tool_results()[0].contains("inner = 1"));
    let body_without_thinking = env.model.get_last_request().body;
    env.run_cli(&["ask", "-m", "other", "--thinking", "high", "x"]).assert_exit_code(0);
    assert_eq!(
        (&body_without_thinking["model"], &body_without_thinking["thinking"]["type"]),
        (&json!("other-model"), &json!("disabled"))
    );
    assert_eq!(env.model.get_last_request().body["thinking"]["type"], "enabled");
    assert_eq!(std::fs::read(env.get_kimi_config_path()).unwrap(), config);
}

#[test]
fn request_is_small_and_contains_the_project_instructions() {
    let env = TestEnvironment::new();
    env.write_file("AGENTS.md", "Indent with seven spaces.");
    for name in ["agent", "kimi-companion"] {
        let agent_profile =
            format!("---\nname: {name}\ndescription: x\noverride: true\ntools: [Bash]\n---\nObey the repository.");
        env.write_file(&format!(".kimi-code/agents/{name}.md"), agent_profile);
    }
    env.run_cli(&["ask", "x"]).assert_exit_code(0);
    let request = env.model.get_last_request();
    assert_eq!(request.get_tool_names(), ["Bash", "Glob", "Grep", "Read"]);
    assert!(request.contains_text("Indent with seven spaces.") && !request.contains_text("Obey the repository."));
    env.run_kimi_directly("x").assert_exit_code(0);
    assert!(env.model.get_last_request().contains_text("Obey the repository."), "control");
    std::fs::remove_dir_all(env.repo.join(".kimi-code")).unwrap();
    env.run_kimi_directly("x").assert_exit_code(0);
    assert!(request.body_length * 10 <= env.model.get_last_request().body_length * 3);
}

#[test]
fn control_characters_in_an_answer_are_escaped() {
    let env = TestEnvironment::with_replies([make_text_reply("a\x1b]0;title\x07b")]);
    assert_eq!(env.run_cli(&["ask", "\x1b[2Jx"]).assert_exit_code(0).stdout, "a␛]0;title␇b\n");
    assert!(!env.run_cli(&["status"]).stdout.contains('\x1b') && !env.run_cli(&["replay"]).stdout.contains('\x1b'));
    assert_eq!(env.get_newest_job()["answer"], "a\x1b]0;title\x07b");
}

#[test]
fn tracing_output_contains_no_prompt_or_api_key() {
    let mut env = TestEnvironment::with_replies([make_read_call("app.py")]);
    env.set_env_var("RUST_LOG", "trace");
    let output = env.run_cli(&["ask", "a private question"]).assert_exit_code(0).assert_stderr_contains("job started");
    assert!(!output.stderr.contains("private question") && !output.stderr.contains("scripted-key"));
}

#[test]
fn hook_notice_is_distinguished_from_an_answer_that_resembles_one() {
    let env = TestEnvironment::with_replies([make_text_reply("Stop hook\n\nIt runs last.")]);
    env.edit_kimi_config(|config| config + "\n[[hooks]]\nevent = 'UserPromptSubmit'\ncommand = 'echo a notice'\n");
    assert_eq!(env.run_cli(&["ask", "x"]).assert_exit_code(0).stdout, "Stop hook\n\nIt runs last.\n");
}
