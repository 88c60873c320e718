//! A deleted, locked, corrupt or full store never changes a job's result and never affects other jobs.

use std::fs;

use crate::support::*;

/// Replaces `jobs.db` with `content`, or deletes it for `None`. Its write-ahead log is deleted either way.
fn replace_database(env: &TestEnvironment, content: Option<&str>) {
    let path = env.get_database_path();
    fs::remove_file(&path).unwrap();
    for extension in ["db-wal", "db-shm"] {
        let _ = fs::remove_file(path.with_extension(extension));
    }
    if let Some(content) = content {
        fs::write(path, content).unwrap();
    }
}

#[test]
fn review_reports_its_findings_after_the_database_is_deleted() {
    let mut env = TestEnvironment::with_replies([make_review_reply(&[make_finding("critical", "app.py", 2)])]);
    env.write_file("app.py", "def add(a, b):\n    return a - b\n");
    // Delaying Kimi's exit lets the deletion fall after the last progress update, which would recreate the row.
    // After the resume hint, the supervisor would kill Kimi instead of waiting for it.
    env.install_fake_kimi(
        r#""$REAL" "$@" | grep -v resume_hint; touch "$KIMI_CODE_HOME/answered"; until [ -e "$HOME/exit" ]; do sleep 0.01; done"#,
    );
    let review = env.spawn_cli(&["review", "--json", "--no-recheck", "--fail-on", "high"]);
    wait_until("Kimi has answered", || env.get_kimi_home().join("answered").exists());
    wait_until("the progress is stored", || env.get_newest_job()["usage"]["output"] == 10);
    replace_database(&env, None);
    write_file(env.home.join("exit"), "");
    let job = CommandOutput::from(review).assert_exit_code(5).parse_json();
    assert_eq!(job["review"]["findings"][0]["severity"], "critical");
}

#[test]
#[cfg(target_os = "linux")]
fn diff_and_undo_finish_a_change_record_that_a_full_disk_interrupted() {
    let env = TestEnvironment::with_replies([make_bash_call("echo edited > large.txt"), make_blocked_reply()]);
    // Recording the change copies this file out of git, which takes more space than the job's reserve.
    let original = "original\n".repeat(60_000);
    env.write_file("large.txt", &original);
    env.commit_all();
    let script = r#"
        "$0" rescue x >&2 &
        until [ -e ../fill ]; do sleep 0.01; done
        cat /dev/zero > ../small/filler; touch ../filled
        wait $! || echo "rescue did not complete"
        rm ../small/filler
        "$0" diff > ../patch && "$0" undo
    "#;
    let shell = env.create_small_disk_command(script).spawn().unwrap();
    env.model.wait_for_blocked_requests(1);
    write_file(env.root.join("fill"), "");
    wait_until("the disk is full", || env.root.join("filled").exists());
    env.model.unblock_requests();
    CommandOutput::from(shell).assert_stdout_contains("rescue did not complete").assert_exit_code(0);
    assert!(fs::read_to_string(env.root.join("patch")).unwrap().contains("+edited"));
    assert!(env.read_file("large.txt") == original);
}

#[test]
fn budget_is_enforced_while_another_process_holds_the_write_lock() {
    let mut env = TestEnvironment::new();
    env.install_instant_kimi(&format!(
        r#"touch "$KIMI_CODE_HOME/started"; while :; do {PRINT_ANSWER}; sleep 0.05; done"#
    ));
    let id = env.start_background_job(&["ask", "--budget", "3s", "x"]);
    let connection = rusqlite::Connection::open(env.get_database_path()).unwrap();
    connection.execute_batch("BEGIN IMMEDIATE").unwrap();
    wait_until("Kimi has started", || env.get_kimi_home().join("started").exists());
    wait_until("Kimi has been killed", || env.list_job_processes().is_empty());
    drop(connection);
    assert_eq!(env.run_cli_json(&["wait", &id], 4)["error"]["code"], "budget");
}

#[test]
fn corrupt_database_is_rebuilt_from_the_job_directories() {
    let env = TestEnvironment::with_replies([make_text_reply("It adds."), make_write_call("new.txt", "new")]);
    let jobs = [&["ask", "x"][..], &["rescue", "--worktree", "x"]].map(|arguments| env.run_cli_json(arguments, 0));
    env.wait_until_processes_exit();
    replace_database(&env, Some(&"not a database".repeat(500)));

    let listing = env.run_cli_json(&["status"], 0);
    assert_eq!([&listing[1]["id"], &listing[0]["id"]], [&jobs[0]["id"], &jobs[1]["id"]]);
    for job in &jobs {
        assert_eq!(env.run_cli_json(&["result", get_job_id(job)], 0), *job);
    }
    env.run_cli(&["prune", "--older-than", "0s"]).assert_exit_code(0);
    env.run_cli(&["apply", get_job_id(&jobs[1])]).assert_exit_code(0);
    assert_eq!(env.read_file("new.txt"), "new");
}

#[test]
fn unparsable_plan_of_a_dead_job_affects_only_that_job() {
    let env = TestEnvironment::with_replies([make_blocked_reply()]);
    env.start_background_job(&["ask", "x"]);
    env.model.wait_for_blocked_requests(1);
    let id = get_job_id(&env.get_newest_job()).to_owned();
    env.kill_supervisor();
    let plan_path = env.get_job_directory(&id).join("plan.json");
    assert!(plan_path.exists());
    fs::write(plan_path, "{ not JSON").unwrap();

    let listing = env.run_cli_json(&["status"], 0);
    assert_eq!([&listing[0]["id"], &listing[0]["error"]["code"]], [&id, "interrupted"], "{listing:#}");
    env.run_cli(&["ask", "x"]).assert_exit_code(0).assert_stdout_contains("Done.");
    env.run_cli(&["cancel", "--all"]).assert_exit_code(0);
    env.run_cli(&["prune", "--older-than", "0s"]).assert_exit_code(0);
    assert!(!env.get_job_directory(&id).exists());
}

#[test]
fn job_waits_for_a_running_apply_or_undo() {
    let env = TestEnvironment::with_replies([make_bash_call("echo first > a; echo second > b")]);
    env.write_file("b", "original\n");
    env.commit_all();
    let job = env.run_cli_json(&["rescue", "--worktree", "x"], 0);
    let contents_directory = env.get_job_directory(get_job_id(&job)).join("changes/contents");
    for (subcommand, content, has_first_file) in [("apply", "second\n", true), ("undo", "original\n", false)] {
        // Replacing the stored content of `b` with a FIFO blocks the subcommand after it has changed `a`.
        let stored_content = contents_directory.join(blake3::hash(content.as_bytes()).to_hex().as_str());
        fs::remove_file(&stored_content).unwrap();
        nix::unistd::mkfifo(&stored_content, nix::sys::stat::Mode::S_IRWXU).unwrap();
        let child = env.spawn_cli(&[subcommand, get_job_id(&job)]);
        wait_until("the first file has changed", || env.has_file("a") == has_first_file);
        let request_count = env.model.get_requests().len();
        let timed_out = env.run_cli_json(&["rescue", "--budget", "2s", "x"], 4);
        let waiting_job = env.spawn_cli(&["--json", "rescue", "x"]);
        let has_started = env.model.get_requests().len() > request_count;
        fs::write(&stored_content, content).unwrap();
        fs::remove_file(&stored_content).unwrap();
        fs::write(&stored_content, content).unwrap();
        CommandOutput::from(child).assert_exit_code(0);
        assert!(!has_started && timed_out["error"]["code"] == "budget");
        let report = CommandOutput::from(waiting_job).assert_exit_code(0).parse_json();
        assert_eq!((&report["changes"], &report["unattributed"]), (&json!([]), &json!([])));
        assert_eq!(env.read_file("b"), content);
    }
}
