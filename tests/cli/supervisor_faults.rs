//! The supervisor keeps its limits and checks when a worker, a hook client or the supervisor itself misbehaves.

use std::io::Write;
use std::os::unix::net::UnixStream;
use std::process::{Child, Stdio};

use nix::sys::signal::Signal;

use crate::support::*;

/// Creates untracked files `file_0.py` and so on, each of which fills one review batch.
pub fn create_env_with_batches(batch_count: usize) -> TestEnvironment {
    let env = TestEnvironment::new();
    env.edit_kimi_config(|config| config.replace("262144", "8000"));
    for index in 0..batch_count {
        let content: String = (0..180).map(|line| format!("batch_{index}_line = {line}\n")).collect();
        env.write_file(&format!("file_{index}.py"), content);
    }
    env
}

fn is_batch(request: &ModelRequest, index: usize) -> bool {
    request.contains_text(&format!("batch_{index}_line = 7\n"))
}

/// Unlike `CommandOutput::from`, this fails the test if `child` hangs.
#[track_caller]
fn wait_for_exit(mut child: Child) -> CommandOutput {
    wait_until("the command has exited", || child.try_wait().unwrap().is_some());
    CommandOutput::from(child)
}

#[test]
fn truncated_review_batch_does_not_prevent_the_other_batches() {
    let env = create_env_with_batches(9);
    env.model.set_script(
        |request| {
            if is_batch(request, 0) { ModelReply::Truncated("{".into()) } else { make_review_reply(&[]) }
        },
    );
    let job = env.run_cli_json(&["review"], 4);
    assert_eq!(job["error"]["code"], "truncated");
    assert_eq!(job["review"]["coverage"]["reviewed"].as_array().unwrap().len(), 8);
    assert_ne!(job["review"]["verdict"], "approve");
}

#[test]
fn stalled_review_batch_is_stopped_while_another_is_active() {
    let mut env = create_env_with_batches(2);
    env.write_config("stall = '3s'");
    let answer = json!({ "role": "assistant", "content": r#"{"verdict":"approve","summary":"Fine.","findings":[]}"# });
    // The first Kimi hangs. The second produces output until the first has been killed.
    env.install_instant_kimi(&format!(
        r#"cd "$KIMI_CODE_HOME"
        if mkdir hung; then echo $$ > hung/pid; exec sleep 999; fi
        until [ -s hung/pid ] && ! kill -0 "$(cat hung/pid)"; do {PRINT_ANSWER}; sleep 0.1; done
        printf '%s\n' '{answer}'"#
    ));
    let job = env.run_cli_json(&["review", "--budget", "30s"], 4);
    assert_eq!(job["error"]["code"], "stalled");
    assert_eq!(job["review"]["coverage"]["reviewed"].as_array().unwrap().len(), 1);
}

#[test]
fn two_resumes_of_one_review_cannot_share_a_session() {
    let env = create_env_with_batches(2);
    env.model
        .set_script(|request| if is_batch(request, 0) { make_review_reply(&[]) } else { make_text_reply("Not JSON.") });
    let review = env.run_cli_json(&["review"], 1);
    env.model.set_script(|_| make_blocked_reply());
    env.start_background_job(&["resume", get_job_id(&review)]);
    env.model.wait_for_blocked_requests(1);
    wait_until("the progress is stored", || env.get_newest_job()["activity"].is_string());
    env.run_cli(&["resume", get_job_id(&review), "--background"]).assert_exit_code(2).assert_stderr_contains("in use");

    env.run_cli(&["cancel", "--all"]).assert_exit_code(0);
    env.model.set_script(|_| make_review_reply(&[]));
    env.run_cli(&["resume", get_job_id(&review)]).assert_exit_code(0);
}

#[test]
fn cancel_kills_a_suspended_supervisor_and_records_the_job() {
    /// Without this, a failed test would hang in the environment's final `cancel`.
    struct ResumeOnPanic(i32);
    impl Drop for ResumeOnPanic {
        fn drop(&mut self) {
            if std::thread::panicking() {
                send_signal(self.0, Signal::SIGCONT);
            }
        }
    }
    let env = TestEnvironment::with_replies([make_write_call("new.txt", "new"), make_blocked_reply()]);
    let id = env.start_background_job(&["rescue", "x"]);
    env.model.wait_for_blocked_requests(1);
    let supervisor = ResumeOnPanic(env.get_supervisor_pid());
    send_signal(supervisor.0, Signal::SIGSTOP);
    wait_for_exit(env.spawn_cli(&["cancel", &id])).assert_exit_code(0);
    assert_eq!(env.list_processes(), []);
    assert_eq!(env.run_cli_json(&["result", &id], 130)["changes"][0]["path"], "new.txt");
}

#[test]
fn silent_hook_client_does_not_block_other_hooks() {
    let mut env = TestEnvironment::with_replies([make_blocked_reply()]);
    env.attach_to_blocked_job();
    let (_, socket_path) = env.env_vars.iter().find(|(name, _)| name == "KIMI_COMPANION_SOCKET").unwrap();
    let _silent_client = UnixStream::connect(socket_path).unwrap();
    let payload = json!({
        "hook_event_name": "PreToolUse", "tool_name": "Read", "tool_input": { "path": "app.py" }, "tool_call_id": "1",
    });
    let mut hook = env.create_cli_command(&["approval-hook"]).stdin(Stdio::piped()).spawn().unwrap();
    hook.stdin.take().unwrap().write_all(payload.to_string().as_bytes()).unwrap();
    wait_for_exit(hook).assert_exit_code(0);
}

#[test]
fn approval_of_a_failed_call_does_not_cover_a_later_call_with_the_same_id() {
    let call_hook = |event: &str, command: &str| {
        let payload = json!({
            "hook_event_name": event, "tool_name": "Bash", "tool_input": { "command": command },
            "tool_call_id": "reused", "agent_id": "main",
        });
        format!(r#"echo '{payload}' | "$KIMI_COMPANION_HOOK" approval-hook"#)
    };
    let mut env = TestEnvironment::new();
    // Only `bash -c` goes through the command sandbox. No hook reports that the first command failed.
    for (second_command, exit_code) in [("bash -c true", 0), ("true", 1)] {
        let script = [
            &call_hook("PreToolUse", "false"),
            "bash -c false",
            &call_hook("PreToolUse", "true"),
            second_command,
            &call_hook("PostToolUse", "true"),
            PRINT_ANSWER,
        ];
        env.install_instant_kimi(&script.join("\n"));
        let job = env.run_cli_json(&["rescue", "x"], exit_code);
        assert_eq!(job["error"]["code"] == "enforcement", exit_code == 1);
    }
}

#[test]
fn api_key_is_redacted_in_a_provider_error_larger_than_the_pipe_buffer() {
    let message = format!("Rejected: {} scripted-key is invalid", "padding ".repeat(20_000));
    let mut env = TestEnvironment::with_replies([make_error_reply(500, &message)]);
    env.set_env_var("KIMI_LOOP_MAX_ATTEMPTS_PER_STEP", "2");
    env.run_cli(&["ask", "x"]).assert_exit_code(0);
    let stream = env.run_cli(&["replay", "--raw"]).assert_exit_code(0).assert_stdout_contains(" is invalid").stdout;
    assert!(!stream.contains("scripted-key"));
    let mut grep = env.create_command("grep");
    CommandOutput::capture(grep.args(["-rl", "scripted-key"]).arg(env.get_state_directory())).assert_exit_code(1);
}

#[test]
#[cfg(target_os = "linux")]
fn lowered_file_lock_limit_runs_the_job_or_is_named_in_the_error() {
    let env = TestEnvironment::new();
    let output =
        CommandOutput::capture(env.create_command("bash").args(["-c", r#"ulimit -x 4096 && "$0" ask x"#, BINARY]));
    assert!(output.stdout == "Done.\n" || output.stderr.contains("ulimit -x"), "{output:?}");
}

#[test]
#[cfg(target_os = "linux")]
fn kimi_wait_does_not_leak_threads() {
    const CALL_COUNT: usize = 20;
    let env = TestEnvironment::with_replies([make_blocked_reply()]);
    let id = env.start_background_job(&["ask", "x"]);
    let mut client = crate::mcp::client::McpClient::start(&env, &["--detach-after", "10ms"]);
    for _ in 0..CALL_COUNT {
        assert_eq!(client.call_tool_successfully("kimi_wait", json!({ "id": id }))["status"], "running");
    }
    let thread_count = std::fs::read_dir(format!("/proc/{}/task", client.server.id())).unwrap().count();
    assert!(thread_count < CALL_COUNT / 2, "the server has {thread_count} threads");
}
