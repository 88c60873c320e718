//! What the result of `--verify` reports.

use crate::support::*;

#[test]
fn command_that_cannot_start_is_reported_without_a_correction_round() {
    let env = TestEnvironment::new();
    for (request_count, (command, exit_code)) in (1..).zip([("no-such-runner --all", 127), ("./app.py", 126)]) {
        let job = env.run_cli_json(&["rescue", "--verify", command, "x"], 4);
        assert_eq!((&job["verify"]["exit_code"], &job["verify"]["runs"]), (&json!(exit_code), &json!(1)));
        assert!(job["error"]["message"].as_str().unwrap().contains("could not start"), "{job}");
        assert_eq!(env.model.get_requests().len(), request_count);
    }
}

#[test]
fn failure_prints_the_last_answer_and_a_tail_without_escape_codes() {
    let env = TestEnvironment::with_replies(["First.", "Second.", "Third.", "Fourth."].map(make_text_reply));
    env.write_file("check", r"seq 9000; printf 'wait\r\033[31mFAILED\033[0m add\n'; exit 3");
    let stdout = env.run_cli(&["rescue", "--verify", "sh check", "x"]).assert_exit_code(4).stdout;
    assert!(stdout.starts_with("Fourth.\n\n`sh check` failed with exit 3:\n[--json has "), "{stdout}");
    assert!(stdout.contains("]\n8942\n") && stdout.contains("\n9000\nFAILED add\n"), "{stdout}");
    assert!(env.model.has_received("9000\nFAILED add"));
}

#[test]
fn result_names_the_tests_that_the_job_changed_or_deleted() {
    let env = TestEnvironment::new();
    ["tests/add.py", "test_sub.py"].iter().for_each(|path| env.write_file(path, "assert False\n"));
    env.commit_all();
    let arguments = ["rescue", "--worktree", "--verify", "true", "x"];
    env.model.set_replies([make_bash_call("echo >> app.py; echo > tests/new.py")]);
    assert_eq!(env.run_cli_json(&arguments, 0)["verify"]["changed_tests"], Value::Null);

    env.model.set_replies([make_bash_call("echo > tests/add.py; rm test_sub.py")]);
    env.run_cli(&arguments).assert_exit_code(0).assert_stdout_contains(
        "passed.\nThe job changed tests, so check them in the diff: test_sub.py (deleted), tests/add.py (modified)\n",
    );
    assert_eq!(list_paths(&env.get_newest_job()["verify"]["changed_tests"]), ["test_sub.py", "tests/add.py"]);
}
