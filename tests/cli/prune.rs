//! What a job may consume, and what `prune` gives back.

use std::fs;

use kimi_companion::kimi::session_log::SessionLog;

use crate::support::*;

fn has_session(env: &TestEnvironment, job: &Value) -> bool {
    SessionLog::find(&env.get_kimi_home(), job["session_id"].as_str().unwrap()).is_some()
}

fn continue_in_kimi(env: &TestEnvironment, job: &Value) {
    let arguments = ["-S", job["session_id"].as_str().unwrap(), "-p", "the user's own question"];
    CommandOutput::capture(env.create_command(get_tool_path("bin/kimi")).args(arguments));
    assert!(env.model.get_requests().last().unwrap().contains_text("the user's own question"));
}

fn prune_all(env: &TestEnvironment) -> Value {
    env.run_cli_json(&["prune", "--older-than", "0s"], 0)
}

#[test]
fn session_is_removed_with_its_last_job_unless_the_user_continued_it() {
    let env = TestEnvironment::new();
    let [only_jobs, continued_after, continued_between] = [(); 3].map(|()| env.run_cli_json(&["ask", "x"], 0));
    continue_in_kimi(&env, &continued_after);
    continue_in_kimi(&env, &continued_between);
    env.run_cli(&["resume", get_job_id(&continued_between), "more"]).assert_exit_code(0);
    env.model.set_replies([make_blocked_reply()]);
    let running_id = env.start_background_job(&["resume", get_job_id(&only_jobs), "more"]);
    env.model.wait_for_blocked_requests(1);

    let result = prune_all(&env);
    assert_eq!((&result["removed"], &result["removed_sessions"]), (&json!(4), &json!(0)));
    env.model.unblock_requests();
    env.run_cli(&["wait", &running_id]).assert_exit_code(0);
    assert_eq!(prune_all(&env)["removed_sessions"], 1);
    assert_eq!(
        [&only_jobs, &continued_after, &continued_between].map(|job| has_session(&env, job)),
        [false, true, true]
    );
}

#[test]
fn tool_cache_is_removed_with_the_last_job_of_its_workspace_and_counted() {
    let env = TestEnvironment::with_replies([make_write_call("new.txt", "new")]);
    let unapplied_job = env.run_cli_json(&["rescue", "--worktree", "x"], 0);
    env.run_cli(&["ask", "x"]).assert_exit_code(0);
    let cache = fs::read_dir(env.get_state_directory().join("cache")).unwrap().next().unwrap().unwrap().path();
    let mut random = fastrand::Rng::with_seed(1);
    write_file(cache.join("download"), (0..3 << 20).map(|_| random.u8(..)).collect::<Vec<_>>());
    assert!(prune_all(&env)["freed_bytes"].as_u64().unwrap() < 1 << 20 && cache.exists());

    env.run_cli(&["apply", get_job_id(&unapplied_job)]).assert_exit_code(0);
    env.run_cli(&["prune", "--older-than", "0s"])
        .assert_stdout_contains("Removed 1 job and 1 Kimi session, which freed 3.");
    assert!(!cache.exists());
}

#[test]
#[cfg(target_os = "linux")]
fn job_that_fills_the_disk_is_stopped_while_there_is_room_to_undo_it() {
    let fill_slowly = "while head -c 100000 /dev/zero >> filler; do sleep 0.02; done";
    let env = TestEnvironment::with_replies([make_bash_call(fill_slowly)]);
    let script = r#"
        mkdir ../small && mount -t tmpfs -o size=32m tmpfs ../small && cp -a . ../small/repo && cd ../small/repo || exit
        "$0" rescue x; echo "rescue $?"
        echo still fits > probe && rm probe && "$0" undo && git status --short | wc -l
    "#;
    let output = CommandOutput::capture(env.create_command("unshare").args([
        "--map-root-user",
        "--mount",
        "sh",
        "-c",
        script,
        BINARY,
    ]));
    let output = output.assert_stdout_contains("rescue 4").assert_stderr_contains("small/repo has less than");
    assert!(output.stdout.contains("Undid job") && output.stdout.ends_with("\n0\n"), "{}", output.stdout);
}
