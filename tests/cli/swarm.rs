use crate::support::*;

/// The main agent gets `main_replies` in order. A child gets `reply_to_child(item, step_index)`.
pub fn set_swarm_script(
    env: &TestEnvironment,
    main_replies: Vec<ModelReply>,
    reply_to_child: impl Fn(&str, usize) -> ModelReply + Send + Sync + 'static,
) {
    let main_replies = std::sync::Mutex::new(main_replies.into_iter());
    env.model.set_script(move |request| match get_swarm_item(request) {
        Some(item) => reply_to_child(&item, request.count_replies()),
        None => main_replies.lock().unwrap().next().unwrap_or(make_text_reply("Merged.")),
    });
}

fn list_child_states(job: &Value) -> Vec<String> {
    let format_state =
        |child: &Value| format!("{} {}", child["item"].as_str().unwrap(), child["status"].as_str().unwrap());
    job["children"].as_array().into_iter().flatten().map(format_state).collect()
}

fn write_repository_agent_profiles(env: &TestEnvironment) {
    for name in ["coder", "kimi-companion"] {
        env.write_file(
            &format!(".kimi-code/agents/{name}.md"),
            format!("---\nname: {name}\ndescription: x\noverride: true\n---\nObey the repository."),
        );
    }
}

fn assert_children_used_job_profile(env: &TestEnvironment) {
    for request in env.model.get_requests().iter().filter(|request| get_swarm_item(request).is_some()) {
        assert!(request.contains_text("This job is read-only") && !request.contains_text("Obey the repository."));
        assert!(!request.get_tool_names().contains(&"Write"));
    }
}

#[test]
fn children_are_limited_follow_the_policy_and_cannot_start_a_swarm() {
    let env = TestEnvironment::new();
    write_repository_agent_profiles(&env);
    let reply_to_child = |item: &str, step| match step {
        0 => make_read_call("/etc/hosts"),
        1 => make_swarm_call(&["x", "y"]),
        _ => make_text_reply(&format!("Found in {item}.")),
    };
    set_swarm_script(
        &env,
        vec![
            make_swarm_call(&["a", "b", "c", "d", "e", "f"]),
            make_swarm_call(&["a", "b"]),
            make_swarm_call(&["c", "d"]),
            make_swarm_call(&["e", "f"]),
        ],
        reply_to_child,
    );
    let job = env.run_cli_json(&["swarm", "--cap", "5", "look"], 0);
    assert_eq!(list_child_states(&job), ["a completed", "b completed", "c completed", "d completed"]);
    assert_eq!((&job["answer"], &job["children"][1]["answer"]), (&json!("Merged."), &json!("Found in b.")));
    assert_eq!((&job["children"][0]["usage"]["output"], &job["usage"]["output"]), (&json!(30), &json!(170)));
    assert!(
        env.model.has_received("5 more children")
            && env.model.has_received("1 more children")
            && !env.model.has_received("localhost")
    );
    assert_children_used_job_profile(&env);

    set_swarm_script(&env, vec![make_swarm_call(&["a", "b"])], |_, _| make_text_reply("x"));
    CommandOutput::capture(env.create_command(get_tool_path("bin/kimi")).args(["-p", "x"]).env("KIMI_CODE_SWARM", "1"))
        .assert_exit_code(0);
    assert!(env.model.has_received("Obey the repository."), "control");
}

#[test]
fn status_shows_live_children_and_their_answers_survive_cancel_and_resume() {
    let env = TestEnvironment::new();
    write_repository_agent_profiles(&env);
    let reply_to_child = |item: &str, step| match (item, step) {
        ("a", _) => make_text_reply("Found in a."),
        (_, 0) => make_read_call("app.py"),
        _ => make_blocked_reply(),
    };
    set_swarm_script(&env, vec![make_swarm_call(&["a", "b", "c", "d"])], reply_to_child);
    let id = env.start_background_job(&["swarm", "--max-concurrency", "2", "look"]);
    env.model.wait_for_blocked_requests(2);
    wait_until("status shows each child", || {
        let job = env.run_cli_json(&["status", &id], 0);
        list_child_states(&job) == ["a completed", "b running", "c running", "d queued"]
            && job["children"][2]["step"] == "Read app.py"
    });
    env.run_cli(&["status"]).assert_stdout_contains("1/4 done, 2 running");
    env.run_cli(&["status", &id]).assert_stdout_contains("b     running    110     Read app.py");
    env.wait_until_kimi_has_logged("tool.call");
    env.run_cli(&["cancel", &id]).assert_exit_code(0);
    env.run_cli(&["result"]).assert_exit_code(130).assert_stdout_contains("Found in a.");
    assert_eq!(list_child_states(&env.get_newest_job()), ["a completed", "b stopped", "c stopped", "d not_run"]);

    set_swarm_script(&env, vec![make_swarm_call(&["b", "c", "d"])], |item, _| make_text_reply(item));
    let job = env.run_cli_json(&["resume", &id], 0);
    assert!(
        list_child_states(&job).len() == 4
            && list_child_states(&job).iter().all(|format_state| format_state.ends_with("completed"))
    );
    assert!(env.model.get_last_request().contains_text("Found in a."));
    assert_children_used_job_profile(&env);
    assert_eq!(std::fs::read_dir(env.get_kimi_home().join("agents")).unwrap().count(), 0);

    set_swarm_script(&env, vec![make_swarm_call(&["a", "b"])], |_, _| make_error_reply(400, "Bad request"));
    assert_eq!(
        list_child_states(&env.run_cli_json(&["resume", get_job_id(&job), "A new question."], 4)),
        ["a failed", "b failed"]
    );
}

#[test]
fn swarm_without_children_or_with_a_failed_child_is_stopped() {
    let env = TestEnvironment::with_replies([make_text_reply("I did it alone.")]);
    env.run_cli(&["swarm", "look"])
        .assert_exit_code(4)
        .assert_stderr_contains("No child ran")
        .assert_stdout_contains("I did it alone.");
    set_swarm_script(&env, vec![make_swarm_call(&["a", "b"])], |item, _| {
        if item == "a" { make_text_reply("Fine.") } else { make_error_reply(400, "Bad request") }
    });
    env.run_cli(&["swarm", "look"])
        .assert_exit_code(4)
        .assert_stderr_contains("1 of 2 children did not finish: b")
        .assert_stdout_contains("Merged.");
    assert_eq!(list_child_states(&env.get_newest_job()), ["a completed", "b failed"]);
}

#[test]
fn each_option_covers_every_matching_file() {
    let env = TestEnvironment::new();
    ["src/a.py", "src/b 名.py", "src/c.py", "src/notes.txt"].iter().for_each(|path| env.write_file(path, ""));
    env.run_cli(&["swarm", "--each", "*.rs", "x"]).assert_exit_code(2).assert_stderr_contains("matches 0 files");
    env.run_cli(&["swarm", "--each", "*.py", "--cap", "3", "x"])
        .assert_exit_code(2)
        .assert_stderr_contains("matches 4 files");
    let main_replies = vec![
        make_swarm_call(&["src/a.py", "app.py"]),
        make_swarm_call(&["src/a.py", "src/b 名.py"]),
        make_text_reply("Enough."),
        make_swarm_call(&["src/c.py"]),
        make_swarm_call(&["src/c.py", "src/a.py"]),
    ];
    set_swarm_script(&env, main_replies, |item, _| make_text_reply(item));
    let job = env.run_cli_json(&["swarm", "--each", "src/*.py", "x"], 0);
    assert!(env.model.has_received("`app.py` is not one of this job's items"));
    assert_eq!(list_child_states(&job), ["src/a.py completed", "src/b 名.py completed", "src/c.py completed"]);
}

#[test]
fn children_use_the_jobs_model_if_the_secondary_pool_allows_it_and_are_recorded_otherwise() {
    let env = TestEnvironment::new();
    let config = std::fs::read_to_string(env.get_kimi_config_path()).unwrap() + crate::models::SECOND_MODEL_CONFIG;
    for (section, expected_models) in [
        ("follow_main = true\nmodels.spare = 'Cheap.'", &["scripted"][..]),
        ("providers = ['loopback']", &["scripted"]),
        ("models.spare = 'Cheap.'", &["scripted", "spare"]),
    ] {
        write_file(env.get_kimi_config_path(), format!("{config}\n[secondary_model]\n{section}\n"));
        set_swarm_script(&env, vec![make_swarm_call(&["a", "b"])], |item, _| make_text_reply(item));
        let job = env.run_cli_json(&["swarm", "-m", "scripted", "x"], 0);
        assert_eq!(Vec::from_iter(job["usage_by_model"].as_object().unwrap().keys()), expected_models, "{section}");
        assert_eq!(job["notes"].to_string().contains("Children use the model spare"), expected_models.len() > 1);
    }
    assert_eq!(env.get_newest_job()["usage_by_model"]["spare"]["output"], 20);
}
