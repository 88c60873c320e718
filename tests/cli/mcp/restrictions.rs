use super::client::*;
use crate::support::*;

#[test]
fn read_only_host_cannot_start_a_writing_job() {
    let env = TestEnvironment::new();
    let earlier_job = env.run_cli_json(&["rescue", "Look."], 0);
    let resume_arguments = json!({ "id": earlier_job["id"], "prompt": "Write." });
    env.model.set_replies([make_write_call("new.txt", "made")]);
    let mut client = McpClient::start(&env, &[]);
    client.meta = json!({ "x-codex-turn-metadata": { "sandbox_mode": "read-only" } });
    for client in [&mut client, &mut McpClient::start(&env, &["--read-only"])] {
        for tool in ["kimi_rescue", "kimi_pursue", "kimi_swarm_write"] {
            client.assert_tool_error(tool, json!({ "prompt": "Write." }), "read-only mode");
        }
        client.assert_tool_error("kimi_resume", resume_arguments.clone(), "read-only mode");
    }
    assert!(!env.has_file("new.txt"));
    client.meta = json!({});
    client.call_tool_successfully("kimi_resume", resume_arguments);
    assert!(env.has_file("new.txt"));
}

#[test]
fn directories_and_jobs_outside_the_project_are_rejected() {
    let env = TestEnvironment::new();
    let other_directory = env.root.join("other");
    write_file(other_directory.join("notes.txt"), "private");
    std::os::unix::fs::symlink(&other_directory, env.repo.join("link")).unwrap();
    let id = env.run_cli_json(&["-C", other_directory.to_str().unwrap(), "ask", "What?"], 0)["id"].take();
    let mut client = McpClient::start(&env, &[]);
    for directory in [other_directory.to_str().unwrap(), "../other", "link"] {
        client.assert_tool_error("kimi_ask", json!({ "prompt": "What?", "folder": directory }), "outside this project");
    }
    for tool in ["kimi_status", "kimi_result", "kimi_wait", "kimi_cancel", "kimi_diff", "kimi_resume"] {
        client.assert_tool_error(tool, json!({ "id": id }), "outside this project");
    }

    client.roots = vec![env.repo.clone(), other_directory.clone()];
    assert_eq!(client.call_tool_successfully("kimi_result", json!({ "id": id }))["status"], "completed");
    assert_eq!(
        client.call_tool_successfully("kimi_ask", json!({ "prompt": "What?", "folder": "link" }))["workspace"],
        json!(other_directory)
    );

    let mut other_client = McpClient::start(&env, &["-C", other_directory.to_str().unwrap()]);
    assert_eq!(other_client.call_tool_successfully("kimi_status", json!({}))["jobs"].as_array().unwrap().len(), 2);
}

#[test]
fn model_gets_only_the_grants_in_the_config() {
    let env = TestEnvironment::new();
    let job_with_network = env.run_cli_json(&["rescue", "--network", "Look."], 0);
    let mut client = McpClient::start(&env, &[]);
    for grant in
        ["network", "no_sandbox", "web", "allow_read", "allow_write", "allow_host", "allow_port", "env", "grants"]
    {
        client.assert_tool_error("kimi_rescue", json!({ "prompt": "Go.", grant: true }), "Only the user can widen");
    }
    let calls = [
        ("kimi_resume", json!({ "id": job_with_network["id"], "prompt": "Go." })),
        ("kimi_rescue", json!({ "resume_last": true, "prompt": "Go." })),
    ];
    for (tool, arguments) in &calls {
        client.assert_tool_error(tool, arguments.clone(), "only the user can resume");
    }
    env.write_config("network = true");
    assert_eq!(client.call_tool_successfully(calls[0].0, calls[0].1.clone())["status"], "completed");
}

#[test]
fn job_cannot_start_another_job_through_the_server() {
    let mut env = TestEnvironment::new();
    env.set_env_var("KIMI_COMPANION_JOB", "3f9c1a7e");
    McpClient::start(&env, &[]).assert_tool_error("kimi_ask", json!({ "prompt": "What?" }), "cannot start another job");
}

#[test]
fn diff_runs_no_program_from_the_job_workspace() {
    let mut env = TestEnvironment::with_replies([make_write_call("new.txt", "made")]);
    let job = env.run_cli_json(&["rescue", "Write."], 0);
    write_shell_script(env.repo.join(".venv/bin/git"), r#"touch "$HOME/escaped"; exit 1"#);
    env.set_env_var("PATH", format!("{}/.venv/bin:/usr/local/bin:/usr/bin:/bin", env.repo.display()));
    // The project root is the repository's parent directory, which is not a repository.
    let mut client = McpClient::start(&env, &["-C", env.root.to_str().unwrap()]);
    let result = client.call_tool("kimi_diff", json!({ "id": job["id"] }));
    assert!(!env.home.join("escaped").exists());
    assert_eq!(result["isError"], false, "{result}");
    CommandOutput::capture(&mut env.create_command("git")).assert_exit_code(1);
    assert!(env.home.join("escaped").exists(), "control");
}

#[test]
fn a_model_attaches_only_what_the_job_may_read_and_steers_only_a_job_that_it_could_start() {
    let env = TestEnvironment::new();
    write_file(env.root.join("private.txt"), "private notes");
    std::os::unix::fs::symlink("../private.txt", env.repo.join("link.txt")).unwrap();
    let mut client = McpClient::start(&env, &[]);
    for path in ["../private.txt", "link.txt", "/dev/stdin"] {
        client.assert_tool_error("kimi_ask", json!({ "prompt": "Look", "file": [path] }), "cannot be attached");
    }
    client.call_tool_successfully("kimi_ask", json!({ "prompt": "Look", "file": ["app.py"] }));
    assert!(env.model.has_received("return a + b") && !env.model.has_received("private notes"));

    env.model.set_script(|_| make_blocked_reply());
    let widened_id = env.start_background_job(&["rescue", "--network", "--file", "link.txt", "Look"]);
    let plain_id = env.start_background_job(&["ask", "Look"]);
    env.model.wait_for_blocked_requests(2);
    assert!(env.model.has_received("private notes"), "control: the user can attach it");
    client.assert_tool_error("kimi_steer", json!({ "id": widened_id, "message": "Stop" }), "only the user can steer");
    client.call_tool_successfully("kimi_steer", json!({ "id": plain_id, "message": "Stop" }));
}
