use crate::support::*;

#[track_caller]
pub fn assert_non_blocking_message(response: &Value, expected: &str) {
    assert!(response["decision"].is_null() && response["systemMessage"].to_string().contains(expected), "{response}");
}

pub fn create_env_with_gate() -> TestEnvironment {
    let env = TestEnvironment::new();
    env.write_config("review_gate_deadline = '80s'");
    env.run_cli(&["setup", "--enable-review-gate"]).assert_exit_code(0);
    env
}

fn write_subtraction_bug(env: &TestEnvironment, operand: &str) {
    env.write_file("app.py", format!("def add(a, b):\n    return a - {operand}\n"));
}

#[test]
fn gate_is_silent_when_disabled_or_inside_a_job_and_never_blocks_on_an_error() {
    let mut env = TestEnvironment::without_setup();
    write_subtraction_bug(&env, "b");
    assert_eq!(env.run_stop_hook(), Value::Null);
    assert!(!env.get_state_directory().exists());
    env.run_cli(&["setup", "--enable-review-gate"]).assert_exit_code(0);
    for _ in 0..2 {
        assert_non_blocking_message(&env.run_stop_hook(), "not reviewed. Not set up");
    }
    assert!(env.run_cli_with_stdin(&["review-gate"], "not JSON").assert_exit_code(0).stdout.contains("not reviewed"));
    env.write_config("review_gate = maybe");
    assert_non_blocking_message(&env.run_stop_hook(), "is not valid");
    env.set_env_var("KIMI_COMPANION_JOB", "1");
    assert_eq!(env.run_stop_hook(), Value::Null);
}

#[test]
fn gate_reviews_each_change_once_and_blocks_at_most_twice_in_a_row() {
    let mut env = create_env_with_gate();
    env.set_env_var("CLAUDE_CODE_SESSION_ID", "host");
    assert_eq!((env.run_stop_hook(), env.model.get_requests().len()), (Value::Null, 0));
    env.run_cli(&["ask", "hello"]).assert_exit_code(0);
    env.model.set_script(|_| make_review_reply(&[make_finding("high", "app.py", 2)]));
    env.write_file("first.py", "FIRST = 1\n");
    write_subtraction_bug(&env, "b");
    let response = env.run_stop_hook();
    assert!(response["decision"] == "block" && response["reason"].to_string().contains("app.py:2"), "{response}");
    write_subtraction_bug(&env, "22");
    assert_eq!(env.run_stop_hook()["decision"], "block");
    assert!(env.model.has_received("FIRST = 1") && !env.model.get_last_request().contains_text("FIRST = 1"));
    write_subtraction_bug(&env, "333");
    assert_non_blocking_message(&env.run_stop_hook(), "twice in a row");
    write_subtraction_bug(&env, "b");
    assert_non_blocking_message(&env.run_stop_hook(), "for this change before");

    assert_eq!(env.run_cli_json(&["result"], 0)["kind"], "ask");

    let request_count = env.model.get_requests().len();
    assert_eq!(env.run_stop_hook(), Value::Null);
    let gate_directory =
        std::fs::read_dir(env.get_state_directory().join("store/gate")).unwrap().next().unwrap().unwrap().path();
    let stored_objects =
        CommandOutput::capture(env.create_command("find").arg(gate_directory).args(["-path", "*/objects/??/*"])).stdout;
    assert_eq!(stored_objects.lines().count(), 5, "the last two trees and their new files: {stored_objects}");
    env.commit_all();
    assert_eq!(env.run_stop_hook(), Value::Null);
    env.run_git(&["switch", "--quiet", "--create", "other", "HEAD~"]);
    assert_eq!((env.run_stop_hook(), env.model.get_requests().len()), (Value::Null, request_count));

    env.model.set_replies([
        make_error_reply(401, "bad key"),
        make_review_reply(&[make_finding("medium", "app.py", 2), make_finding("critical", "nowhere.py", 9)]),
    ]);
    write_subtraction_bug(&env, "4444");
    assert_non_blocking_message(&env.run_stop_hook(), "not reviewed. Kimi is not logged in");
    assert_non_blocking_message(&env.run_stop_hook(), "2 findings; not blocking");
}

#[test]
fn slow_review_reports_its_remaining_findings_at_the_next_stop() {
    let env = create_env_with_gate();
    env.write_config("review_gate = true\nreview_gate_deadline = '100ms'");
    env.model.set_replies([
        make_blocked_reply(),
        make_review_reply(&[make_finding("high", "app.py", 2), make_finding("high", "fixed.py", 1)]),
        make_blocked_reply(),
    ]);
    write_subtraction_bug(&env, "b");
    env.write_file("fixed.py", "BROKEN = 1\n");
    assert_non_blocking_message(&env.run_stop_hook(), "reports at the next stop");
    env.model.wait_for_blocked_requests(1);
    env.write_file("app.py", format!("# A new first line.\n{}", env.read_file("app.py")));
    env.write_file("fixed.py", "FIXED = 1\n");
    assert_non_blocking_message(&env.run_stop_hook(), "reports at the next stop");
    env.model.unblock_requests();
    env.run_cli(&["wait"]).assert_exit_code(0);

    env.write_config("review_gate = true\nreview_gate_deadline = '80s'");
    let rescue_id = env.start_background_job(&["rescue", "work"]);
    env.model.wait_for_blocked_requests(2);
    assert_non_blocking_message(&env.run_stop_hook(), "is writing");
    env.run_cli(&["cancel", &rescue_id]);
    let reason = env.run_stop_hook()["reason"].to_string();
    assert!(reason.contains("app.py:3") && !reason.contains("Bug in fixed.py"), "{reason}");
}

#[test]
fn rejected_workspace_is_reported_once_and_reviewed_after_it_is_fixed() {
    let env = create_env_with_gate();
    env.model.set_script(|_| make_review_reply(&[make_finding("high", "app.py", 2)]));
    (0..3001).for_each(|number| env.write_file(&format!("untracked/{number}"), ""));
    write_subtraction_bug(&env, "b");
    assert_non_blocking_message(&env.run_stop_hook(), "3001 untracked files");
    assert_eq!(env.run_stop_hook(), Value::Null);
    env.write_file(".gitignore", "untracked/\n");
    assert_eq!(env.run_stop_hook()["decision"], "block");
}

#[test]
fn gate_resets_when_its_checkpoint_is_missing_from_the_repository() {
    let env = create_env_with_gate();
    env.model.set_script(|_| make_review_reply(&[make_finding("high", "app.py", 2)]));
    assert_eq!(env.run_stop_hook(), Value::Null);
    std::fs::remove_dir_all(env.repo.join(".git")).unwrap();
    write_subtraction_bug(&env, "b");
    env.run_git(&["init", "--quiet", "--initial-branch=main"]);
    env.commit_all();
    write_subtraction_bug(&env, "22");
    assert_eq!(env.run_stop_hook()["decision"], "block");
}

#[test]
fn first_release_state_file_still_provides_the_checkpoint() {
    let env = create_env_with_gate();
    env.model.set_script(|_| make_review_reply(&[]));
    assert_eq!(env.run_stop_hook(), Value::Null);
    let [head, tree] = ["HEAD", "HEAD^{tree}"].map(|name| env.run_git(&["rev-parse", name]).trim().to_owned());
    let checkpoint = json!({ "glance": { "head": head, "branch": "main", "uncommitted": "0f" }, "tree": tree });
    let state = json!({ "last_look": checkpoint, "unreported": null, "blocks_in_a_row": 0, "blocked": [] });
    let gate_directory =
        std::fs::read_dir(env.get_state_directory().join("store/gate")).unwrap().next().unwrap().unwrap().path();
    write_file(gate_directory.join("ledger.json"), state.to_string());
    write_subtraction_bug(&env, "b");
    env.commit_all();
    assert_eq!(env.run_stop_hook(), Value::Null);
    assert!(env.model.has_received("return a - b"));
}
