//! Finding ids, `dismiss` and `--incremental`. The unit tests in `src/review` cover how findings are matched.

use crate::review::create_env_with_change;
use crate::support::*;

fn make_titled_finding(title: &str, file: &str, line: u32) -> Value {
    json!({ "severity": "high", "title": title, "file": file, "line_start": line })
}

/// Runs a review that the model answers with `findings`, and returns its `review`.
#[track_caller]
fn run_review(env: &TestEnvironment, options: &[&str], findings: &[Value], expected_exit_code: i32) -> Value {
    env.model.set_replies([make_review_reply(findings)]);
    let arguments = [&["review", "--no-recheck", "--fail-on", "high"], options].concat();
    env.run_cli_json(&arguments, expected_exit_code)["review"].take()
}

#[test]
fn dismissal_holds_in_worktrees_until_it_is_undone_or_its_code_changes() {
    let env = create_env_with_change();
    let original = [make_titled_finding("add subtracts its operands", "app.py", 2)];
    let id = run_review(&env, &[], &original, 5)["findings"][0]["id"].as_str().unwrap().to_owned();
    env.run_cli(&["result"]).assert_stdout_contains(&format!("id {id}"));
    env.run_cli(&["dismiss", &id[..6], "--reason", "Callers negate $(b)."]).assert_exit_code(0);
    env.run_cli(&["prune", "--older-than", "0s"]).assert_exit_code(0);

    let worktree = env.root.join("linked");
    let worktree_option = ["-C", worktree.to_str().unwrap()];
    env.run_git(&["worktree", "add", "--quiet", worktree_option[1]]);
    write_file(worktree.join("app.py"), format!("import os\n{}", env.read_file("app.py")));
    let findings =
        ["Integer overflow", "Subtraction of the operands in add"].map(|it| make_titled_finding(it, "app.py", 3));
    let review = run_review(&env, &worktree_option, &findings, 5);
    assert!(env.model.get_last_request().contains_text("DISMISSED: Callers negate $(b)."));
    let (open, suppressed) = (&review["findings"][0], &review["suppressed"][0]);
    assert_eq!(
        json!([open["title"], suppressed["id"], suppressed["reason"]]),
        json!(["Integer overflow", id, "dismissed"])
    );
    assert_ne!(open["id"], id);
    env.run_cli(&["dismiss", "--list", "-C", worktree_option[1]]).assert_stdout_contains("app.py:3");

    write_file(worktree.join("app.py"), "def add(a, b):\n    return b - a\n");
    run_review(&env, &worktree_option, &original, 5);
    assert!(!env.model.get_last_request().contains_text("Callers negate"));
    assert_eq!(env.run_cli_json(&["dismiss", "--list", "-C", worktree_option[1]], 0)[0]["lapsed"], true);
    run_review(&env, &[], &original, 0);
    env.run_cli(&["dismiss", "--undo", &id]).assert_exit_code(0);
    run_review(&env, &[], &original, 5);
    env.run_cli(&["dismiss", "--undo", &id]).assert_exit_code(2).assert_stderr_contains("No dismissal matches");
}

#[test]
fn only_the_user_can_dismiss_and_only_a_located_finding() {
    let mut env = create_env_with_change();
    let review = run_review(&env, &[], &[make_finding("high", "app.py", 2), make_finding("high", "gone.py", 2)], 5);
    let [id, unlocated_id] = [0, 1].map(|index| review["findings"][index]["id"].as_str().unwrap());
    for (argument, expected) in [(unlocated_id, "cannot be dismissed"), ("1", "not its number"), ("zzzz", "No review")]
    {
        env.run_cli(&["dismiss", argument]).assert_exit_code(2).assert_stderr_contains(expected);
    }
    for name in ["KIMI_COMPANION_JOB", "CODEX_THREAD_ID", "CLAUDE_CODE_SESSION_ID"] {
        env.env_vars = vec![(name.into(), "host".into())];
        env.run_cli(&["dismiss", id]).assert_exit_code(2).assert_stderr_contains("Only the user");
    }
    assert_eq!(env.run_cli_json(&["dismiss", "--list"], 0), json!([]));
    let typed = json!({ "session_id": "host", "command_name": "kimi:dismiss", "command_args": format!("{id} --reason 'By design'") });
    env.run_cli_with_stdin(&["__keep-typed"], typed.to_string()).assert_exit_code(0);
    env.run_cli(&["__run-typed"]).assert_stdout_contains("Dismissed");
    assert_eq!(env.run_cli_json(&["dismiss", "--list"], 0)[0]["reason"], "By design", "control");
}

#[test]
fn rescue_fixes_only_the_chosen_findings() {
    let env = create_env_with_change();
    run_review(&env, &[], &["Alpha", "Beta", "Gamma"].map(|title| make_titled_finding(title, "app.py", 2)), 5);
    let job = env.get_newest_job();
    env.run_cli(&["rescue", "--from", get_job_id(&job), "--finding", "1,3"]).assert_exit_code(0);
    let request = env.model.get_last_request();
    assert_eq!(
        ["1. [high] Alpha", "Beta", "3. [high] Gamma"].map(|text| request.contains_text(text)),
        [true, false, true]
    );
    for number in ["0", "4"] {
        env.run_cli(&["rescue", "--from", get_job_id(&job), "--finding", number])
            .assert_exit_code(2)
            .assert_stderr_contains("the review has 3 findings");
    }
    env.run_cli(&["rescue", "--finding", "1", "Fix it."]).assert_exit_code(2).assert_stderr_contains("--from");
}

#[test]
fn incremental_review_of_one_edit_in_40_files_sends_at_most_a_tenth() {
    let env = TestEnvironment::new();
    let create_source =
        |index| (0..150).map(|line| format!("value_{index}_{line} = compute({line}, limit)\n")).collect::<String>();
    (0..40).for_each(|index| env.write_file(&format!("m{index}.py"), create_source(index)));
    let count_bytes = || env.model.get_requests().iter().map(|request| request.body_length).sum::<usize>();
    env.model.set_script(|request| {
        let paths = ["m1.py", "m7.py"].into_iter().filter(|path| request.contains_text(&format!("=== {path}")));
        make_review_reply(&paths.map(|path| make_titled_finding(&format!("Leak {path}"), path, 3)).collect::<Vec<_>>())
    });
    env.run_cli(&["review", "--no-recheck"]).assert_exit_code(0);
    let full_bytes = count_bytes();

    env.write_file("m7.py", create_source(77));
    let review = run_review(&env, &["--incremental"], &[make_titled_finding("Race", "m7.py", 9)], 5);
    let incremental_bytes = count_bytes() - full_bytes;
    println!("{incremental_bytes} of {full_bytes} bytes");
    assert!(incremental_bytes * 10 <= full_bytes, "{incremental_bytes} of {full_bytes} bytes");
    assert_eq!(json!([review["findings"][0]["state"], review["findings"][1]["state"]]), json!(["open", "new"]));
    env.run_cli(&["result"])
        .assert_stdout_contains("2 findings: 1 new, 1 still open; 1 fixed")
        .assert_stdout_contains("Fixed: [high] Leak m7.py")
        .assert_stdout_contains(": 39 files")
        .assert_stdout_contains("Reviewed 1 file: m7.py");

    let count_batches = |arguments: &[&str]| {
        let plan = env.run_cli_json(&[arguments, &["--incremental", "--dry-run"]].concat(), 0);
        plan["estimate"]["batches"].as_array().unwrap().len()
    };
    assert_eq!(count_batches(&["review"]), 0);
    env.edit_kimi_config(|config| {
        config + "\n[models.other]\nprovider = \"loopback\"\nmodel = \"other\"\nmax_context_size = 262144\n"
    });
    for arguments in
        [&["challenge"][..], &["review", "--uncommitted"], &["review", "mind the locks"], &["review", "-m", "other"]]
    {
        assert!(count_batches(arguments) > 1, "{arguments:?}");
    }

    let request_count = env.model.get_requests().len();
    env.run_cli(&["review", "--incremental", "--fail-on", "high"]).assert_exit_code(5);
    let requests = env.model.get_requests().split_off(request_count);
    assert_eq!(requests.iter().map(is_recheck_request).collect::<Vec<_>>(), [true, true]);
    env.run_git(&["switch", "--quiet", "--create", "other"]);
    assert!(count_batches(&["review"]) > 1);
}

#[test]
fn steered_review_is_no_base_for_an_incremental_one_even_after_a_resume() {
    let env = create_env_with_change();
    let count_batches = || {
        env.run_cli_json(&["review", "--incremental", "--dry-run"], 0)["estimate"]["batches"].as_array().unwrap().len()
    };
    let start_steered_review = || {
        let earlier_count = env.model.get_requests().len();
        env.model.set_script(|_| make_blocked_reply());
        let id = env.start_background_job(&["review"]);
        wait_until("the model has a request", || env.model.get_requests().len() > earlier_count);
        env.run_cli(&["steer", &id, "Skip app.py."]).assert_exit_code(0);
        env.model.set_script(|_| make_review_reply(&[]));
        id
    };
    let id = start_steered_review();
    wait_until("the job has completed", || {
        env.model.unblock_requests();
        env.run_cli_json(&["status", &id], 0)["status"] == "completed"
    });
    assert_eq!(count_batches(), 1);

    let id = start_steered_review();
    env.run_cli(&["cancel", &id]).assert_exit_code(0);
    env.run_cli(&["resume", &id]).assert_exit_code(0);
    assert_eq!(count_batches(), 1);
    env.run_cli(&["review"]).assert_exit_code(0);
    assert_eq!(count_batches(), 0, "control");
}
