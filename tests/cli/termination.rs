//! However a job terminates, none of its processes survives and its status is accurate.

use std::os::unix::process::CommandExt;

use nix::sys::signal::Signal;

use crate::support::*;

/// Starts a process that double-forks, calls `setsid`, ignores SIGTERM and keeps only `HOME`.
const START_DAEMON: &str = r#"(env -i HOME="$HOME" perl -MPOSIX -e 'setsid; $SIG{TERM} = "IGNORE"; open F, ">escaped"; sleep 999' >/dev/null 2>&1 &); until [ -e escaped ]; do sleep 0.01; done"#;

fn list_sandbox_variants() -> Vec<SandboxSupport> {
    if cfg!(target_os = "linux") {
        vec![SandboxSupport::Full, SandboxSupport::LandlockOnly]
    } else {
        vec![SandboxSupport::Full]
    }
}

fn create_env_with_daemon_job(sandbox_support: SandboxSupport) -> TestEnvironment {
    let mut env =
        TestEnvironment::with_replies([add_narration("Working.", make_bash_call(START_DAEMON)), make_blocked_reply()]);
    env.sandbox_support = sandbox_support;
    env
}

fn wait_until_daemon_runs(env: &TestEnvironment) {
    env.model.wait_for_blocked_requests(1);
    assert!(env.list_job_processes().iter().any(|(_, line)| line.contains("sleep 999")), "control: the process runs");
}

#[test]
fn cancel_returns_only_after_every_descendant_has_exited() {
    for env in list_sandbox_variants().into_iter().map(create_env_with_daemon_job) {
        let id = env.start_background_job(&["rescue", "x"]);
        wait_until_daemon_runs(&env);
        env.run_cli(&["cancel"]).assert_exit_code(0).assert_stdout_contains("is cancelled");
        assert_eq!(env.list_job_processes(), []);
        env.run_cli(&["result", &id])
            .assert_exit_code(130)
            .assert_stdout_contains("Working.")
            .assert_stdout_contains("escaped");
    }
}

#[test]
fn completed_job_leaves_no_process() {
    for env in list_sandbox_variants().into_iter().map(create_env_with_daemon_job) {
        let job = env.spawn_cli(&["rescue", "x"]);
        wait_until_daemon_runs(&env);
        env.model.unblock_requests();
        CommandOutput::from(job).assert_exit_code(0);
        assert_eq!(env.list_job_processes(), []);
    }
}

#[test]
fn foreground_job_is_cancelled_when_its_caller_is_signalled() {
    for signal in [Signal::SIGINT, Signal::SIGTERM, Signal::SIGKILL] {
        let env = create_env_with_daemon_job(SandboxSupport::Full);
        let caller = env.create_cli_command(&["rescue", "x"]).process_group(0).spawn().unwrap();
        wait_until_daemon_runs(&env);
        send_signal(-caller.id().cast_signed(), signal);
        let output = CommandOutput::from(caller);
        if signal != Signal::SIGKILL {
            output
                .assert_exit_code(130)
                .assert_stdout_contains("Working.")
                .assert_stderr_contains("kimi-companion resume");
        }
        env.wait_until_processes_exit();
        assert_eq!(env.run_cli_json(&["result"], 130)["answer"], "Working.");
    }
}

#[test]
#[cfg(target_os = "linux")]
fn killed_supervisor_terminates_kimi_and_the_next_command_recovers_the_job() {
    for env in list_sandbox_variants().into_iter().map(create_env_with_daemon_job) {
        let id = env.start_background_job(&["rescue", "x"]);
        wait_until_daemon_runs(&env);
        wait_until("the partial answer is stored", || env.get_newest_job()["answer"] == "Working.");
        env.wait_until_kimi_has_logged("step.end");
        env.kill_supervisor();
        wait_until("Kimi has exited", || env.list_processes().iter().all(|(_, line)| line.contains("sleep 999")));
        assert_eq!(env.run_cli_json(&["status"], 0)[0]["error"]["code"], "interrupted");
        assert_eq!(env.list_processes(), []);
        let job = env.run_cli_json(&["result", &id], 4);
        assert_eq!((&job["answer"], &job["changes"][0]["path"]), (&json!("Working."), &json!("escaped")));
        env.run_cli(&["resume", &id]).assert_exit_code(0);
        assert_eq!(env.model.get_last_request().count_replies(), 1);
    }
}

#[test]
#[cfg(target_os = "linux")]
fn stall_timeout_stops_the_job_except_during_a_command() {
    let env = TestEnvironment::with_replies([make_bash_call("sleep 13"), make_blocked_reply()]);
    // Kimi's start counts as a stall, and is slow on a busy machine.
    env.write_config("stall = '12s'");
    assert_eq!(env.run_cli_json(&["rescue", "x"], 4)["error"]["code"], "stalled");
    assert_eq!((env.model.get_requests().len(), env.list_job_processes()), (2, vec![]));
}

#[test]
fn exceeded_budget_stops_the_job() {
    let env = TestEnvironment::with_replies([make_blocked_reply()]);
    env.run_cli(&["ask", "--budget", "1s", "x"])
        .assert_exit_code(4)
        .assert_stderr_contains("budget of 1s is spent")
        .assert_stderr_contains("kimi-companion resume");
    assert_eq!(env.list_job_processes(), []);
}

#[test]
fn cancel_kills_a_running_command_and_its_namespace() {
    let env = TestEnvironment::with_replies([make_bash_call("trap '' TERM; touch started; sleep 999")]);
    env.start_background_job(&["rescue", "x"]);
    wait_until("the command runs", || env.has_file("started"));
    env.run_cli(&["cancel"]).assert_exit_code(0);
    assert_eq!(env.list_job_processes(), []);
    env.run_cli(&["result"]).assert_exit_code(130).assert_stdout_contains("started");
}

#[test]
fn job_is_cancelled_even_if_kimi_exits_before_the_supervisor_reads_the_request() {
    let mut env = TestEnvironment::new();
    // Simulates a `cancel` that found the supervisor unresponsive and killed the job's processes itself.
    env.set_env_var("JOBS", env.get_state_directory().join("store/jobs"));
    env.install_instant_kimi(r#"touch "$JOBS/$KIMI_COMPANION_JOB/cancel"; kill $$"#);
    env.run_cli(&["rescue", "--no-sandbox", "x"]).assert_exit_code(130);
}

#[test]
fn complete_answer_is_kept_if_kimi_only_fails_to_save_its_session() {
    const PRINT_SAVE_ERROR: &str =
        "echo 'Error: Session history was not fully saved. Some journal records could not be written to disk.' >&2";
    let mut env = TestEnvironment::with_replies([make_text_reply("Whole."), ModelReply::Truncated("Ha".into())]);
    env.install_fake_kimi(&format!("\"$REAL\" \"$@\"; {PRINT_SAVE_ERROR}; exit 1"));
    env.run_cli(&["ask", "x"]).assert_exit_code(0).assert_stdout_contains("Whole.");
    assert_eq!(env.run_cli_json(&["ask", "x"], 4)["error"]["code"], "truncated");

    // A second run that logs nothing must not inherit the first run's finish reason.
    let call_hook = r#"printf '{"hook_event_name":"UserPromptSubmit","session_id":"%s"}' "$(basename "$KIMI_CODE_HOME"/sessions/*/*)" | "$KIMI_COMPANION_HOOK" approval-hook"#;
    let second_run_script =
        format!("if [ -e ran ]; then {call_hook}; {PRINT_ANSWER}; {PRINT_SAVE_ERROR}; exit 1; fi; touch ran");
    std::fs::remove_dir_all(env.get_kimi_home().join("sessions")).unwrap();
    env.install_fake_kimi(&format!("{second_run_script}; exec \"$REAL\" \"$@\""));
    env.run_cli(&["rescue", "--verify", "false", "x"])
        .assert_exit_code(4)
        .assert_stderr_contains("could not save its session");

    // Without a session log, the answer cannot be confirmed as complete.
    env.install_instant_kimi(&format!("{PRINT_ANSWER}; {PRINT_SAVE_ERROR}; exit 1"));
    env.run_cli(&["ask", "x"])
        .assert_exit_code(4)
        .assert_stdout_contains("The end.")
        .assert_stderr_contains("could not save its session");
    env.install_fake_kimi("\"$REAL\" \"$@\" | grep -v resume_hint; exit 1");
    env.run_cli(&["ask", "x"]).assert_exit_code(1).assert_stderr_contains("ended unexpectedly");
}
