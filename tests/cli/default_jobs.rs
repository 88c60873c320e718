//! `resume` and `rescue --from` without an id, and the command that continues a session in Kimi.

use crate::support::*;

#[test]
fn resume_defaults_to_the_newest_job_that_fits() {
    let env = TestEnvironment::with_replies([ModelReply::Truncated("It".into())]);
    let stopped_job = env.run_cli_json(&["ask", "First?"], 4);
    let completed_job = env.run_cli_json(&["ask", "Second?"], 0);
    assert_eq!(env.run_cli_json(&["resume", "And", "then?"], 0)["resumed_from"], completed_job["id"]);
    assert!(env.model.get_last_request().contains_text("And then?"));
    let output = env.run_cli(&["--json", "resume"]).assert_exit_code(0).assert_stderr_contains("(ask): First?");
    assert_eq!(output.parse_json()["resumed_from"], stopped_job["id"]);

    env.run_cli(&["resume"]).assert_exit_code(2).assert_stderr_contains("No job here is waiting");
    env.run_cli(&["resume", "add", "tests"]).assert_exit_code(2).assert_stderr_contains("quote the whole prompt");
    for id in ["3f9g1a7e", ""] {
        env.run_cli(&["resume", id, "Go on."]).assert_exit_code(2).assert_stderr_contains("No job matches");
    }
}

#[test]
fn rescue_from_defaults_to_the_newest_review() {
    let env = TestEnvironment::with_replies([make_review_reply(&[make_finding("high", "app.py", 2)])]);
    env.run_cli(&["rescue", "--from"]).assert_exit_code(2).assert_stderr_contains("no review or challenge job");
    env.write_file("app.py", "def add(a, b):\n    return a - b\n");
    env.run_cli(&["review"]).assert_exit_code(0);
    env.run_cli(&["ask", "x"]).assert_exit_code(0);
    env.run_cli(&["rescue", "--from", "Keep it short."]).assert_exit_code(0);
    let request = env.model.get_last_request();
    assert!(request.contains_text("Bug in app.py") && request.contains_text("Keep it short."));
}

#[test]
fn status_gives_a_command_that_continues_the_session_in_kimi() {
    let env = TestEnvironment::new();
    env.write_file("sub/file", "");
    for arguments in [&["ask"][..], &["rescue", "--worktree"]] {
        let prompt = format!("The task of {}.", arguments[0]);
        let job = env.run_cli_json(&[&["-C", "sub"], arguments, &[&prompt]].concat(), 0);
        let stdout = env.run_cli(&["status", get_job_id(&job)]).assert_exit_code(0).stdout;
        let Some((_, command)) = stdout.split_once("approval prompts):\n") else {
            // Without namespaces the session's directory was the worktree, which is gone.
            assert!(job["worktree"] == true && job["enforcement"]["sandbox"] != "namespaces", "{stdout}");
            continue;
        };
        let script = format!("{} -p 'By hand.'", command.trim());
        let output = CommandOutput::capture(env.create_command("sh").args(["-c", &script]));
        let request = env.model.get_last_request();
        assert!(request.contains_text(&prompt) && request.contains_text("By hand."), "{output:?}");
    }
}
