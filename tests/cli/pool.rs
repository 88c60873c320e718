//! Idle supervisors, and the Kimi that each keeps waiting for the next job.

use crate::mcp::client::McpClient;
use crate::support::*;

fn create_environment() -> TestEnvironment {
    let mut env = TestEnvironment::new();
    env.enable_standby();
    env
}

/// Returns the session of a waiting Kimi that is not one of `known_sessions`.
fn wait_for_standby(env: &TestEnvironment, known_sessions: &[&String]) -> String {
    let find_session = || env.list_waiting_sessions().into_iter().find(|session| !known_sessions.contains(&session));
    wait_until("a Kimi waits", || find_session().is_some());
    find_session().unwrap()
}

/// Runs a job, and returns the session of the Kimi that then waits.
fn start_standby(env: &TestEnvironment, subcommand: &str) -> String {
    let known_sessions = env.list_waiting_sessions();
    env.run_cli(&[subcommand, "First"]).assert_exit_code(0);
    wait_for_standby(env, &Vec::from_iter(&known_sessions))
}

fn run_job(env: &TestEnvironment, arguments: &[&str]) -> String {
    env.run_cli_json(arguments, 0)["session_id"].as_str().unwrap().to_owned()
}

fn list_kimi_sessions(env: &TestEnvironment) -> String {
    let mut command = env.create_command(get_tool_path("bin/kimi"));
    CommandOutput::capture(command.args(["session", "list"])).assert_exit_code(0).stdout
}

#[test]
fn the_next_job_of_any_front_end_uses_the_waiting_kimi_with_current_files() {
    let env = create_environment();
    env.write_file("AGENTS.md", "OLD RULE");
    let session = start_standby(&env, "ask");
    env.run_cli(&["status"]).assert_stderr_contains("Standby: a Kimi waits up to 5m for the next read-only job");
    assert_eq!(list_kimi_sessions(&env).matches("session_").count(), 1);
    assert_eq!(env.model.get_requests().len(), 1);

    env.write_file("AGENTS.md", "NEW RULE");
    let prompt = "/goal \"Why\" </task>\n\n  $HOME 家?";
    assert_eq!(run_job(&env, &["ask", prompt]), session);
    let [cold_request, warm_request] = &env.model.get_requests()[..] else { panic!("expected two requests") };
    assert_eq!(get_task(warm_request), prompt);
    assert!(warm_request.contains_text("NEW RULE") && !warm_request.contains_text("OLD RULE"));
    let get_static_prefix =
        |request: &ModelRequest| [&request.body["messages"][0], &request.body["tools"]].map(Value::to_string);
    assert_eq!(get_static_prefix(cold_request), get_static_prefix(warm_request));
    assert!(list_kimi_sessions(&env).contains(&format!("{session}  kimi-companion ask")));
    assert_eq!(run_job(&env, &["ask", "-r", "More"]), session);
    assert_eq!(env.model.get_last_request().get_messages("assistant"), ["Done."]);

    let session = wait_for_standby(&env, &[]);
    env.commit_all();
    env.write_file("app.py", "changed\n");
    env.model.set_replies([make_review_reply(&[])]);
    assert_eq!(McpClient::start(&env, &[]).call_tool_successfully("kimi_review", json!({}))["session_id"], session);
    let session = wait_for_standby(&env, &[]);
    env.run_doctor_without_kimi(&[]).assert_stdout_contains("a Kimi waits");
    env.run_cli(&["prune"]).assert_exit_code(0);
    assert!(env.list_job_processes().is_empty() && env.list_waiting_sessions().is_empty());
    assert!(!list_kimi_sessions(&env).contains(&session));
}

#[test]
fn a_warm_rescue_starts_from_the_users_latest_files_and_can_be_undone() {
    for sandbox_support in EACH_LEVEL {
        let mut env = create_environment();
        env.sandbox_support = sandbox_support;
        let session = start_standby(&env, "rescue");
        env.write_file("app.py", "the user's edit\n");
        env.model.set_replies([make_bash_call("echo job >> app.py; echo x > ../outside")]);
        assert_eq!(run_job(&env, &["rescue", "Edit"]), session);
        assert_eq!(env.read_file("app.py"), "the user's edit\njob\n");
        assert!(!env.root.join("outside").exists());
        env.run_cli(&["undo"]).assert_exit_code(0);
        assert_eq!(env.read_file("app.py"), "the user's edit\n");
    }
}

#[test]
fn a_job_that_differs_in_any_way_gets_a_new_kimi_and_at_most_two_wait() {
    let mut env = create_environment();
    let first_session = start_standby(&env, "ask");
    let assert_cold = |env: &TestEnvironment, script: &str| {
        let known_sessions = env.list_waiting_sessions();
        let output = CommandOutput::capture(env.create_command("sh").args(["-c", script, BINARY])).assert_exit_code(0);
        assert!(known_sessions.iter().all(|session| output.parse_json()["session_id"] != *session), "{script}");
    };
    env.write_file("lib/a.py", "");
    for prefix in ["OTHER=1", "umask 077;", "ulimit -n 999;", "cd lib;", "nice"] {
        // A failed job leaves no supervisor.
        env.model.set_replies([make_error_reply(400, "No.")]);
        assert_cold(&env, &format!(r#"{prefix} "$0" ask --json Look; true"#));
    }
    assert_eq!(env.list_waiting_sessions(), [&*first_session]);
    env.set_env_var("OLDPWD", "/");
    assert_eq!(run_job(&env, &["ask", "Look"]), first_session, "control");

    let oldest_session = wait_for_standby(&env, &[]);
    start_standby(&env, "rescue");
    assert_cold(&env, r#""$0" ask --json --web Look"#);
    wait_until("the oldest was replaced", || {
        let sessions = env.list_waiting_sessions();
        sessions.len() == 2 && !sessions.contains(&oldest_session)
    });
    env.run_cli(&["setup", "--uninstall"]).assert_exit_code(0);
    assert!(env.list_job_processes().is_empty());
}

#[cfg(target_os = "linux")]
#[test]
fn a_secret_that_is_saved_while_kimi_waits_is_masked() {
    let env = create_environment();
    let secret = format!("ghp_{}", "aB3dE6gH9jK2".repeat(3));
    for _ in 0..2 {
        let session = if env.has_file("AGENTS.md") { wait_for_standby(&env, &[]) } else { start_standby(&env, "ask") };
        // An editor replaces the file, which detaches the mount that masks it.
        env.write_file("new", format!("Use {secret}"));
        std::fs::rename(env.repo.join("new"), env.repo.join("AGENTS.md")).unwrap();
        assert_ne!(run_job(&env, &["ask", "Look"]), session);
        assert!(env.model.get_last_request().contains_text("Use [masked secret") && !env.model.has_received(&secret));
    }
}

#[test]
fn of_two_clients_only_one_gets_the_waiting_kimi() {
    let env = create_environment();
    let session = start_standby(&env, "ask");
    env.model.set_script(|_| make_blocked_reply());
    let children = ["One", "Two"].map(|prompt| env.spawn_cli(&["ask", "--json", prompt]));
    env.model.wait_for_blocked_requests(2);
    env.model.set_script(|request| make_text_reply(&get_task(request)));
    env.model.unblock_requests();
    let jobs = children.map(|child| CommandOutput::from(child).assert_exit_code(0).parse_json());
    assert_eq!(jobs.each_ref().map(|job| job["answer"].as_str().unwrap()), ["One", "Two"]);
    assert_eq!(jobs.iter().filter(|job| job["session_id"] == session).count(), 1);
}

#[cfg(target_os = "linux")]
#[test]
fn a_waiting_kimi_sends_nothing_however_its_wait_ends() {
    use nix::sys::signal::Signal;

    let env = create_environment();
    let kill_hook = |env: &TestEnvironment| {
        let hooks = env.list_processes().into_iter().filter(|(_, line)| line.contains("approval-hook"));
        hooks.for_each(|(pid, _)| _ = nix::sys::signal::kill(nix::unistd::Pid::from_raw(pid), Signal::SIGKILL));
    };
    let causes: [fn(&TestEnvironment); 4] = [
        // As Kimi does at the hook's timeout, after which it would allow the prompt.
        kill_hook,
        |env| env.edit_kimi_config(|config| format!("# changed\n{config}")),
        |env| send_signal(env.get_supervisor_pid(), Signal::SIGTERM),
        |env| send_signal(env.get_supervisor_pid(), Signal::SIGKILL),
    ];
    for (index, end_wait) in causes.into_iter().enumerate() {
        start_standby(&env, "ask");
        end_wait(&env);
        env.wait_until_processes_exit();
        assert_eq!(env.model.get_requests().len(), index + 1);
    }
    assert_eq!(list_kimi_sessions(&env).matches("session_").count(), causes.len());

    env.edit_kimi_config(|config| config + "\n[[hooks]]\nevent = 'UserPromptSubmit'\ncommand = 'kill -9 $$'\n");
    env.run_kimi_directly("placeholder").assert_exit_code(0);
    assert!(env.model.has_received("placeholder"), "control: a running Kimi continues when its hook is killed");
}

#[test]
fn no_kimi_waits_in_ci_or_past_the_standby_time() {
    let mut env = create_environment();
    for (setting, is_ci) in [("0", false), ("'1s'", false), ("'1h'", true)] {
        env.write_config(&format!("standby = {setting}"));
        env.set_env_var("CI", is_ci.to_string());
        env.run_cli(&["ask", "Look"]).assert_exit_code(0);
        env.wait_until_processes_exit();
    }
    assert_eq!(list_kimi_sessions(&env).matches("session_").count(), 3);
    env.set_env_var("KIMI_COMPANION_STANDBY", "soon");
    env.run_cli(&["ask", "Look"]).assert_exit_code(2).assert_stderr_contains("KIMI_COMPANION_STANDBY is not valid");
}

#[cfg(target_os = "linux")]
#[test]
fn a_waiting_kimi_exits_when_memory_becomes_short() {
    let env = create_environment();
    let meminfo_path = env.root.join("meminfo");
    write_file(&meminfo_path, "MemAvailable: 8000000 kB\n");
    let script = r#"mount --bind "$1" /proc/meminfo && exec "$0" ask Look"#;
    let mut command = env.create_command("unshare");
    command.args(["--map-root-user", "--mount", "sh", "-c", script, BINARY]).arg(&meminfo_path);
    CommandOutput::capture(command.env("TMPDIR", &env.root)).assert_exit_code(0);
    wait_for_standby(&env, &[]);

    write_file(&meminfo_path, "MemAvailable: 900000 kB\n");
    env.wait_until_processes_exit();
    assert_eq!((env.list_waiting_sessions().len(), env.model.get_requests().len()), (0, 1));
}

#[test]
fn a_host_that_was_used_here_lately_gets_a_warm_first_job() {
    let mut env = TestEnvironment::new();
    env.set_env_var("CLAUDE_CODE_SESSION_ID", "yesterday");
    env.run_cli(&["ask", "Look"]).assert_exit_code(0);
    env.enable_standby();
    env.set_env_var("CLAUDE_CODE_SESSION_ID", "today");
    let mut client = McpClient::start(&env, &[]);
    let session = wait_for_standby(&env, &[]);
    assert_eq!(client.call_tool_successfully("kimi_ask", json!({ "prompt": "What?" }))["session_id"], session);
}

#[test]
fn the_kimi_for_a_correction_loads_while_the_check_runs_and_leaves_no_trace_if_it_passes() {
    let env = TestEnvironment::new();
    env.write_file("state/README", "");
    let command = "until [ -e state/result ]; do sleep 0.02; done; mv state/result state/last; grep -q pass state/last";
    let id = env.start_background_job(&["rescue", "--verify", command, "Fix it"]);
    for (request_count, result) in [(1, "fail"), (2, "pass")] {
        wait_until("a Kimi waits during the check", || {
            let processes = env.list_processes();
            ["state/result", "approval-hook"].iter().all(|text| processes.iter().any(|(_, line)| line.contains(text)))
                && env.model.get_requests().len() == request_count
        });
        env.write_file("state/new", result);
        std::fs::rename(env.repo.join("state/new"), env.repo.join("state/result")).unwrap();
    }
    env.run_cli(&["wait", &id]).assert_exit_code(0);
    assert!(env.model.get_last_request().contains_text("<task>\nThe work is not done"));
    env.run_cli(&["resume", &id, "--verify", "", "More"]).assert_exit_code(0);
    let messages = env.model.get_last_request().body["messages"].to_string();
    assert_eq!((messages.matches("My request is the <task>").count(), env.model.get_requests().len()), (1, 3));
}

#[test]
fn kimi_shuts_down_by_itself_in_a_resumed_session_and_with_a_users_own_hook() {
    let mut env = TestEnvironment::new();
    env.install_fake_kimi(r#""$REAL" "$@"; echo >> "$KIMI_CODE_HOME/exits""#);
    let has_exited_by_itself = |arguments: &[&str]| {
        env.run_cli(arguments).assert_exit_code(0);
        std::fs::remove_file(env.get_kimi_home().join("exits")).is_ok()
    };
    // On a slow machine Kimi can exit before it is killed.
    wait_until("a finished Kimi was killed", || !has_exited_by_itself(&["ask", "Look"]));
    assert!(has_exited_by_itself(&["ask", "-r", "More"]));
    env.edit_kimi_config(|config| config + "\n[[hooks]]\nevent = 'Stop'\ncommand = 'true'\n");
    assert!(has_exited_by_itself(&["ask", "Look"]));
}
