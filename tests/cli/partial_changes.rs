//! `--path` and `--stat`, the diff of a running job, and a job that changed nothing.

use crate::support::*;

#[test]
fn apply_and_undo_take_the_named_paths_and_remember_the_rest() {
    let env = TestEnvironment::with_replies([make_bash_call("mkdir src; seq 3 > src/a; echo b > src/b; rm app.py")]);
    env.write_file("docs/index", "");
    env.run_cli(&["rescue", "--worktree", "x"]).assert_exit_code(0);
    let expected =
        json!([{ "path": "src/a", "added": 3, "deleted": 0 }, { "path": "src/b", "added": 1, "deleted": 0 }]);
    assert_eq!(env.run_cli_json(&["diff", "--stat", "--path", "src"], 0)["files"], expected);
    env.run_cli(&["diff", "--stat"]).assert_stdout_contains("app.py |      2 --\n");

    for (path, message) in [("sr", "no stored change at `sr`"), ("../other", "outside the job's workspace")] {
        env.run_cli(&["apply", "--path", "src/a", "--path", path]).assert_exit_code(2).assert_stderr_contains(message);
    }
    assert!(!env.has_file("src"));
    let result = env.run_cli_json(&["-C", "docs", "apply", "--path", "../src/a"], 0);
    assert_eq!((&result["paths"], &result["remaining"]), (&json!(["src/a"]), &json!(["app.py", "src/b"])));
    assert_eq!(env.run_cli_json(&["prune", "--older-than", "0s"], 0)["removed"], 0);

    env.write_file("src/a", "mine\n");
    assert_eq!(env.run_cli_json(&["apply"], 0)["paths"], json!(["app.py", "src/b"]));
    env.run_cli(&["undo", "--path", "app.py"]).assert_exit_code(0).assert_stdout_contains("Left to undo: src/a, src/b");
    assert!(env.has_file("app.py") && env.has_file("src/b") && env.read_file("src/a") == "mine\n");
}

#[test]
fn diff_of_a_running_job_has_its_edits_so_far_and_not_the_users() {
    for options in [&[][..], &["--worktree"]] {
        let env = TestEnvironment::with_replies([
            make_blocked_reply(),
            make_write_call("tool.txt", "by the tool\n"),
            make_bash_call("echo by the command >> app.py"),
            make_blocked_reply(),
            make_bash_call("rm tool.txt"),
        ]);
        let id = env.start_background_job(&[&["rescue", "x"], options].concat());
        env.model.wait_for_blocked_requests(1);
        env.run_cli(&["diff"]).assert_exit_code(0).assert_stderr_contains("no patch to show yet");
        env.model.unblock_requests();
        env.model.wait_for_blocked_requests(2);
        env.write_file("mine.txt", "by the user\n");
        let output = env.run_cli(&["diff"]).assert_stderr_contains("so far").assert_stdout_contains("+by the tool");
        assert!(!output.assert_stdout_contains("+by the command").stdout.contains("by the user"));
        env.run_cli(&["undo"]).assert_exit_code(2).assert_stderr_contains("still running");

        env.model.unblock_requests();
        assert_eq!(list_paths(&env.run_cli_json(&["wait", &id], 0)["changes"]), ["app.py"]);
    }
}

#[test]
fn job_that_changed_nothing_says_so() {
    let env = TestEnvironment::with_replies([make_text_reply("I fixed it."), make_write_call("new", "")]);
    let output = env.run_cli(&["--json", "rescue", "x"]).assert_exit_code(0).assert_stderr_contains("changed nothing");
    env.run_cli(&["status", get_job_id(&output.parse_json())]).assert_stdout_contains("changed nothing");
    env.run_cli(&["diff"]).assert_stderr_contains("changed nothing");
    env.run_cli(&["undo"]).assert_stdout_contains("changed nothing");
    for subcommand in ["rescue", "ask"] {
        assert!(!env.run_cli(&[subcommand, "x"]).assert_exit_code(0).stderr.contains("changed nothing"));
    }

    // A record that was lost is an error, not an empty patch.
    let job = env.run_cli_json(&["status", "--type", "rescue"], 0)[0].take();
    std::fs::remove_file(env.get_job_directory(get_job_id(&job)).join("changes/change")).unwrap();
    env.run_cli(&["diff"]).assert_exit_code(2).assert_stderr_contains("no stored change set");
}
