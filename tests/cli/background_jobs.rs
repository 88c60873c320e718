//! Background jobs, and the subcommands that query them.

use std::io::{BufRead, BufReader};
use std::os::unix::process::CommandExt;

use nix::sys::signal::Signal;

use crate::support::*;

#[test]
fn background_job_outlives_its_callers_process_group_and_is_visible_from_other_directories() {
    let mut env = TestEnvironment::with_replies([
        make_read_call("/etc/hosts"),
        make_read_call("app.py"),
        make_blocked_reply(),
        make_text_reply("Found it."),
    ]);
    env.write_file("sub/file", "");
    env.set_env_var("CLAUDE_CODE_SESSION_ID", "one");
    // The stdout pipe is also passed as descriptor 3. Reaching EOF shows that the job inherited neither.
    let script = format!("'{BINARY}' ask --background 'look around' 3>&1; kill -HUP 0");
    let id = CommandOutput::capture(env.create_command("sh").args(["-c", &script]).process_group(0))
        .stdout
        .trim()
        .to_owned();
    env.model.wait_for_blocked_requests(1);
    env.env_vars.clear();
    env.set_env_var("CODEX_THREAD_ID", "two");
    wait_until("status shows the job's activity", || {
        env.run_cli(&["status", "-C", "sub"]).stdout.contains("220     Read app.py  look around")
    });
    env.run_cli(&["wait", "--timeout", "0s", &id[..5]]).assert_exit_code(124);
    env.run_cli(&["result", &id]).assert_exit_code(124).assert_stderr_contains("kimi-companion wait");
    env.run_cli(&["cancel"]).assert_exit_code(2).assert_stderr_contains("This conversation has no running job");

    let mut follower = env.spawn_cli(&["replay", "--follow"]);
    let mut steps = BufReader::new(follower.stdout.take().unwrap()).lines().map(Result::unwrap);
    assert!(
        steps.next().unwrap().contains("denied  Read /etc/hosts")
            && steps.next().unwrap().contains("call    Read app.py")
    );
    env.model.unblock_requests();
    assert!(steps.next().unwrap().contains("Found it.") && follower.wait().unwrap().success());
    assert_eq!(env.run_cli(&["wait"]).assert_exit_code(0).stdout, "Found it.\n");
    env.run_cli(&["logs", "--raw"])
        .assert_exit_code(0)
        .assert_stdout_contains(r#"{"role":"assistant","content":"Found it."}"#);
    assert_eq!(env.run_cli_json(&["status", "-C", "/"], 0), json!([]));
    assert_eq!(env.run_cli_json(&["status", "-C", "/", "--all", "--type", "ask"], 0)[0]["id"], id);
    assert_eq!(env.run_cli_json(&["status", "--type", "review"], 0), json!([]));
    env.run_cli(&["status", "--type", "review"])
        .assert_exit_code(0)
        .assert_stdout_contains("No review jobs in this workspace.");
    CommandOutput::capture(env.create_command(get_tool_path("bin/kimi")).args(["session", "list"]))
        .assert_stdout_contains(&format!("kimi-companion ask {}: look around", &id[..8]));
    let mut find = env.create_command("find");
    find.arg(env.get_kimi_home().join("sessions")).args(["-name", "state.json", "-perm", "600"]);
    CommandOutput::capture(&mut find).assert_stdout_contains("state.json");
}

#[test]
fn job_survives_its_waiter_and_cancel_requires_an_id_for_several_jobs() {
    let env = TestEnvironment::new();
    env.model.set_script(|_| make_blocked_reply());
    let waiter = env.spawn_cli(&["ask", "--background", "--wait", "first"]);
    env.model.wait_for_blocked_requests(1);
    send_signal(waiter.id().cast_signed(), Signal::SIGKILL);
    let first = env.get_newest_job();
    let second = env.start_background_job(&["ask", "second"]);
    env.model.wait_for_blocked_requests(2);
    drop(CommandOutput::from(waiter));
    env.run_cli(&["cancel"]).assert_exit_code(2).assert_stderr_contains("first").assert_stderr_contains("second");
    env.run_cli(&["cancel", &second]).assert_exit_code(0);
    env.model.set_replies([make_text_reply("Still here.")]);
    env.model.unblock_requests();
    let jobs = env.run_cli_json(&["wait", get_job_id(&first), &second], 130);
    assert_eq!((&jobs[0]["status"], &jobs[1]["status"]), (&json!("completed"), &json!("cancelled")));
    env.run_cli(&["cancel", get_job_id(&first)]).assert_exit_code(0).assert_stdout_contains("already ended: completed");
    env.run_cli(&["result", "zz"]).assert_exit_code(2).assert_stderr_contains("No job matches");
}

#[test]
fn closed_stdout_is_not_an_error() {
    let env = TestEnvironment::new();
    for arguments in [&["ask", "x"][..], &["status"], &["result"], &["replay"], &["--help"], &["completions", "bash"]] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        assert!(
            !CommandOutput::capture(env.create_cli_command(arguments).stdout(writer))
                .assert_exit_code(0)
                .stderr
                .contains("panicked")
        );
    }
}

#[test]
fn job_cannot_start_another_job() {
    let env = TestEnvironment::with_replies([make_bash_call(&format!("'{BINARY}' ask again"))]);
    env.run_cli(&["rescue", "x"]).assert_exit_code(0);
    assert!(
        env.model.get_tool_results()[0].contains("A job cannot start another job"),
        "{:?}",
        env.model.get_tool_results()
    );
}
