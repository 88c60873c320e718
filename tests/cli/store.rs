use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use crate::support::*;

/// A review of an empty diff stores a job without a model request.
fn run_empty_review(env: &TestEnvironment) -> Value {
    let job = env.run_cli_json(&["review"], 0);
    env.wait_until_processes_exit();
    job
}

#[test]
fn store_is_private_to_the_user() {
    fn assert_private(path: &Path) {
        assert_eq!(path.metadata().unwrap().permissions().mode() & 0o077, 0, "{}", path.display());
        fs::read_dir(path).into_iter().flatten().for_each(|entry| assert_private(&entry.unwrap().path()));
    }
    let env = TestEnvironment::new();
    env.run_cli(&["ask", "x"]).assert_exit_code(0);
    assert_private(&env.get_state_directory().join("store/jobs"));
    assert_private(&env.get_database_path());
    let journal_mode: String = rusqlite::Connection::open(env.get_database_path())
        .unwrap()
        .query_row("PRAGMA journal_mode", [], |row| row.get(0))
        .unwrap();
    assert_eq!(journal_mode, "wal");
}

#[test]
fn corrupt_database_is_moved_aside_and_running_jobs_continue() {
    let env = TestEnvironment::with_replies([make_blocked_reply(), make_text_reply("Survived.")]);
    run_empty_review(&env);
    fs::write(env.get_database_path(), "this is no database".repeat(500)).unwrap();
    env.run_cli(&["status"])
        .assert_exit_code(0)
        .assert_stderr_contains("was corrupt")
        .assert_stderr_contains("jobs.corrupt-");
    let file_contents = fs::read_dir(env.get_state_directory().join("store"))
        .unwrap()
        .flatten()
        .map(|file| fs::read(file.path()).unwrap_or_default());
    assert_eq!(file_contents.filter(|bytes| bytes.starts_with(b"this is no database")).count(), 1);

    let job = env.spawn_cli(&["ask", "x"]);
    env.model.wait_for_blocked_requests(1);
    for suffix in ["", "-wal", "-shm"] {
        fs::remove_file(format!("{}{suffix}", env.get_database_path().display())).unwrap();
    }
    env.model.unblock_requests();
    CommandOutput::from(job).assert_exit_code(0).assert_stdout_contains("Survived.");
    env.run_cli(&["result"]).assert_exit_code(0).assert_stdout_contains("Survived.");
}

#[test]
fn database_from_a_newer_release_is_rejected_unmodified() {
    let env = TestEnvironment::new();
    run_empty_review(&env);
    rusqlite::Connection::open(env.get_database_path()).unwrap().pragma_update(None, "user_version", 99).unwrap();
    let before = fs::read(env.get_database_path()).unwrap();
    for arguments in [&["status"][..], &["ask", "x"], &["prune"]] {
        env.run_cli(arguments).assert_exit_code(3).assert_stderr_contains("newer kimi-companion");
    }
    assert_eq!(fs::read(env.get_database_path()).unwrap(), before);
}

#[test]
fn prune_keeps_running_jobs_and_unapplied_patches() {
    let env = TestEnvironment::with_replies([
        make_write_call("new.txt", "x"),
        make_text_reply("Patched."),
        make_blocked_reply(),
    ]);
    let old_job = run_empty_review(&env);
    let worktree_job = env.run_cli_json(&["rescue", "--worktree", "x"], 0);
    let running_id = env.start_background_job(&["ask", "x"]);
    env.model.wait_for_blocked_requests(1);
    env.run_cli(&["prune"]).assert_exit_code(0).assert_stdout_contains("Removed 0 jobs");
    env.run_cli(&["prune", "--older-than", "0s"]).assert_exit_code(0).assert_stdout_contains("Removed 1 job");
    assert!(!env.get_job_directory(get_job_id(&old_job)).exists());
    env.run_cli(&["cancel", &running_id]).assert_exit_code(0);
    env.run_cli(&["apply", get_job_id(&worktree_job)]).assert_exit_code(0);

    env.write_config("[repositories.other]\nkeep = '0s'");
    env.run_cli(&["prune"]).assert_exit_code(2).assert_stderr_contains("must be at the top level");
    env.write_config("keep = '0s'");
    let last_job = env.run_cli_json(&["ask", "x"], 0);
    env.wait_until_processes_exit();
    assert_eq!(env.run_cli_json(&["status"], 0).as_array().unwrap().len(), 1);
    assert_eq!(env.get_newest_job()["id"], last_job["id"]);
}

#[test]
fn format_1_database_opens() {
    let env = TestEnvironment::new();
    rusqlite::Connection::open(env.get_database_path())
        .unwrap()
        .execute_batch(include_str!("../fixtures/store-1.sql"))
        .unwrap();
    assert_eq!(env.run_cli_json(&["status", "--all"], 0).as_array().unwrap().len(), 4);
    env.run_cli(&["result", "e4ca"]).assert_exit_code(0).assert_stdout_contains("**Two** gaps");
    env.run_cli(&["result", "c5c4"]).assert_exit_code(0).assert_stdout_contains("index.js:15");
    env.run_cli(&["result", "989d"])
        .assert_exit_code(0)
        .assert_stdout_contains("modified  index.js")
        .assert_stdout_contains("`npm test` passed");
    env.run_cli(&["result", "9714"]).assert_exit_code(130).assert_stdout_contains("测试/一.js");
    for id in ["e4ca", "c5c4", "989d", "9714"] {
        // This error shows that the stored plan was parsed, since the path comes from it.
        env.run_cli(&["resume", id, "x"])
            .assert_exit_code(2)
            .assert_stderr_contains("/home/user/minimist, which was deleted");
    }
}

#[test]
fn format_1_change_can_be_diffed_undone_and_applied() {
    let env = TestEnvironment::new();
    let sql = include_str!("../fixtures/store-1.sql");
    let repo = env.root.join("minimist");
    let sql = sql.replace("/home/user/minimist", repo.to_str().unwrap());
    rusqlite::Connection::open(env.get_database_path()).unwrap().execute_batch(&sql).unwrap();
    let fixture = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/changes-1");
    let directory = env.get_state_directory().join("store/jobs/989d998c-3741-4c3e-b602-5dd6e80b03e8");
    let run_script = |script| {
        CommandOutput::capture(env.create_command("sh").args(["-ec", script]).args([&fixture, &repo, &directory]))
            .assert_exit_code(0)
    };
    run_script(
        r#"git init -q "$1"; cd "$1"; . "$0/start.sh"; . "$0/in-place.sh"
          mkdir -p "$2"; cp -R "$0/in-place" "$2/changes""#,
    );

    assert_eq!(
        env.run_cli(&["diff", "989d"]).assert_exit_code(0).stdout_bytes,
        fs::read(fixture.join("in-place.patch")).unwrap()
    );
    let capture_files = || run_script(r#"cd "$1"; git status -s; cat .env; tail -qn1 draft shared"#).stdout;
    let files_with_change = capture_files();
    env.run_cli(&["undo", "989d"]).assert_exit_code(0);
    assert_eq!(capture_files(), " M shared\n M tangled\n M theirs\n?? draft\nKEY=1\ndraft\n9\n");
    env.run_cli(&["apply", "989d"]).assert_exit_code(0);
    assert_eq!(capture_files(), files_with_change);
}
