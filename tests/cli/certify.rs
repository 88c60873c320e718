use std::path::PathBuf;

use crate::support::*;

const CERTIFYING_MESSAGE: &str = "Certifying this Kimi";

/// Runs the real Kimi through an uncertified wrapper that first runs `script`.
fn create_env_with_kimi_wrapper(script: &str) -> TestEnvironment {
    let mut env = TestEnvironment::new();
    let program = env.root.join("broken/kimi");
    write_shell_script(&program, &format!("{script}\nexec '{}' \"$@\"", get_tool_path("bin/kimi").display()));
    env.set_env_var("KIMI_COMPANION_KIMI", program);
    env
}

#[test]
fn kimi_that_ignores_hooks_is_rejected_before_any_model_request() {
    let env = create_env_with_kimi_wrapper(&format!("unset {}", kimi_companion::ipc::EXECUTABLE_VARIABLE));
    env.run_cli(&["rescue", "work"])
        .assert_exit_code(3)
        .assert_stderr_contains(CERTIFYING_MESSAGE)
        .assert_stderr_contains("`hooks-report-first` failed")
        .assert_stderr_contains("2.12.0 passes");
    assert!(!env.run_cli(&["ask", "hello"]).assert_exit_code(3).stderr.contains(CERTIFYING_MESSAGE));
    assert!(env.model.get_requests().is_empty());
}

#[test]
fn concurrent_jobs_certify_once_and_only_kinds_with_failed_checks_are_rejected() {
    let env = create_env_with_kimi_wrapper("unset KIMI_CODE_SWARM; export KIMI_CODE_TOOLS_DISABLED=UpdateGoal");
    let outputs = [(); 3]
        .map(|()| env.spawn_cli(&["ask", "hello"]))
        .map(|job| CommandOutput::from(job).assert_exit_code(0).assert_stdout_contains("Done."));
    assert_eq!(outputs.iter().filter(|output| output.stderr.contains(CERTIFYING_MESSAGE)).count(), 1);
    env.run_cli(&["swarm", "look"]).assert_exit_code(3).assert_stderr_contains("`denial-in-swarm-child`");
    env.run_cli(&["pursue", "win"]).assert_exit_code(3).assert_stderr_contains("`denial-in-goal-turn`");
    assert_eq!(env.run_cli_json(&["setup"], 0)["certified"], json!(["ask", "review", "challenge", "rescue"]));
}

/// `scripts/certify-releases` runs this on each release in turn.
#[test]
fn another_release_runs_every_kind_of_job() {
    let mut env = TestEnvironment::without_setup();
    env.select_kimi(&std::env::var_os("OTHER_KIMI").map_or_else(|| get_tool_path("older-kimi"), PathBuf::from));
    env.run_cli(&["setup"]).assert_exit_code(0);

    env.model.set_replies([make_blocked_reply(), make_write_call("forbidden", "x"), make_text_reply("It adds.")]);
    let prompt = format!("needle {}the end", "long words ".repeat(30_000));
    let id = env.run_cli_with_stdin(&["ask", "--background"], &prompt).assert_exit_code(0).stdout;
    env.model.wait_for_blocked_requests(1);
    assert!(
        !env.list_job_processes().is_empty() && env.list_processes().iter().all(|(_, line)| !line.contains("needle"))
    );
    env.model.unblock_requests();
    assert_eq!(env.run_cli(&["wait", id.trim()]).assert_exit_code(0).stdout, "It adds.\n");
    assert!(env.model.has_received(&prompt) && !env.has_file("forbidden"));
    env.run_cli(&["resume", id.trim(), "And what else?"]).assert_exit_code(0);
    assert!(
        env.model.get_last_request().contains_text("needle")
            && env.model.get_last_request().contains_text("And what else?")
    );

    let command = format!("echo x > by-command; echo x > '{}'", env.root.join("escaped").display());
    env.model.set_replies([make_write_call("by-tool", "x"), make_bash_call(&command)]);
    env.run_cli(&["rescue", "work"]).assert_exit_code(0);
    assert!(env.has_file("by-tool") && env.has_file("by-command") && !env.root.join("escaped").exists());

    env.model.set_replies([
        make_text_reply("One turn."),
        make_write_call("in-second-turn", "x"),
        make_goal_update_call("complete"),
    ]);
    assert_eq!(env.run_cli_json(&["pursue", "win"], 0)["goal"]["status"], "complete");
    assert!(env.has_file("in-second-turn"));

    env.model.set_replies([make_review_reply(&[make_finding("high", "app.py", 2)])]);
    assert_eq!(env.run_cli_json(&["review"], 0)["review"]["findings"][0]["located"], true);

    // Like a real model, the script sets `subagent_type` only if the system prompt asks for it.
    env.model.set_script(|request| {
        let mut input = json!({ "description": "d", "prompt_template": "Child of {{item}}", "items": ["one", "two"] });
        if let Some((_, rest)) = request.get_messages("system")[0].split_once("sets `subagent_type` to `") {
            input["subagent_type"] = rest.split('`').next().into();
        }
        match request.count_replies() {
            0 if request.contains_text("Child of ") => make_write_call("by-child", "x"),
            0 => ModelReply::tool_call("AgentSwarm", input),
            _ => make_text_reply("Done."),
        }
    });
    let children = env.run_cli_json(&["swarm", "look"], 0)["children"].clone();
    assert_eq!([&children[0]["status"], &children[1]["status"]], ["completed"; 2]);
    assert!(!env.has_file("by-child"));
    assert_eq!(env.run_cli_json(&["swarm", "--write", "edit"], 0)["changes"][0]["path"], "by-child");
}

#[test]
fn plan_mode_is_rejected_where_it_bypasses_the_hook() {
    let mut env = TestEnvironment::new();
    let default_config = std::fs::read_to_string(env.get_kimi_config_path()).unwrap();
    let is_in_plan_mode = |env: &TestEnvironment| env.model.get_last_request().contains_text("Plan mode is active");
    write_file(env.get_kimi_config_path(), format!("default_plan_mode = true\n{default_config}"));
    env.run_cli(&["ask", "hello"]).assert_exit_code(0);
    assert!(!is_in_plan_mode(&env));

    env.select_kimi(&get_tool_path("older-kimi"));
    for spelling in ["default_plan_mode", "defaultPlanMode", "'default_planMode'", r#""\u0064efault_plan_mode""#] {
        write_file(env.get_kimi_config_path(), format!("{spelling} = true\n{default_config}"));
        env.run_cli(&["ask", "hello"]).assert_exit_code(3).assert_stderr_contains("lets a write past the hook");
    }
    CommandOutput::capture(env.create_command(get_tool_path("older-kimi")).args(["-p", "hello"])).assert_exit_code(0);
    assert!(is_in_plan_mode(&env));

    // Replace a job's session log with that of the session that did enter plan mode.
    let get_log_path = |id: &str| {
        let session = kimi_companion::kimi::session_log::SessionLog::find(&env.get_kimi_home(), id);
        session.unwrap().directory.join("agents/main/wire.jsonl")
    };
    write_file(env.get_kimi_config_path(), default_config);
    let sessions = env.run_cli_json(&["inventory", "--sessions"], 0)["sessions"].clone();
    let direct_session =
        sessions.as_array().unwrap().iter().find(|session| session["id"] != env.get_newest_job()["session_id"]);
    let job = env.run_cli_json(&["ask", "hello"], 0);
    std::fs::copy(get_log_path(get_job_id(direct_session.unwrap())), get_log_path(job["session_id"].as_str().unwrap()))
        .unwrap();
    let request_count = env.model.get_requests().len();
    env.run_cli(&["resume", get_job_id(&job), "more"]).assert_exit_code(3).assert_stderr_contains("plan mode");
    assert_eq!(env.model.get_requests().len(), request_count);
}

#[test]
#[cfg(target_os = "linux")]
fn next_certification_removes_the_directories_of_an_interrupted_one() {
    let env = create_env_with_kimi_wrapper(
        r#"[ -e "$HOME/go" ] || { echo "$KIMI_CODE_HOME" >> "$HOME/homes"; exec sleep 999; }"#,
    );
    let read_kimi_homes = || std::fs::read_to_string(env.home.join("homes")).unwrap_or_default();
    let setup = env.spawn_cli(&["setup"]);
    wait_until("two certification runs have started", || read_kimi_homes().lines().count() == 2);
    // SIGINT would be ignored if a shell started the suite with `&`.
    send_signal(setup.id().cast_signed(), nix::sys::signal::Signal::SIGTERM);
    assert_eq!(CommandOutput::from(setup).exit_code, None);
    let count_remaining_homes = || read_kimi_homes().lines().filter(|home| PathBuf::from(home).exists()).count();
    assert_eq!(count_remaining_homes(), 2);
    write_file(env.home.join("go"), "");
    env.run_cli(&["setup"]).assert_exit_code(0);
    assert_eq!(count_remaining_homes(), 0);
}
