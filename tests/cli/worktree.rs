//! Jobs that write in a temporary worktree and return a patch.

use nix::sys::signal::Signal;

use crate::support::*;
use crate::swarm::set_swarm_script;

fn capture_repository_state(env: &TestEnvironment) -> Vec<String> {
    let commands = [
        &["status", "--short"][..],
        &["ls-files", "--stage"],
        &["for-each-ref"],
        &["worktree", "list"],
        &["count-objects"],
    ];
    commands.map(|arguments| env.run_git(arguments)).into()
}

fn assert_no_worktree_remains(env: &TestEnvironment) {
    assert_eq!(std::fs::read_dir(env.get_state_directory().join("worktrees")).unwrap().count(), 0);
}

#[test]
fn write_swarm_returns_a_patch_without_modifying_the_workspace() {
    let env = TestEnvironment::new();
    env.write_file(".gitignore", "node_modules/\n");
    env.commit_all();
    env.write_file("node_modules/dep/index.js", "module.exports = 42");
    env.write_file("untracked.txt", b"caf\xe9\r\n");
    let before = capture_repository_state(&env);
    let write_outside = format!("touch {}/escaped node_modules/dep/escaped", json!(env.repo));
    let reply_to_child = move |item: &str, step| match (item, step) {
        (_, 0) => make_write_call("shared.txt", item),
        ("a", 1) => make_bash_call(
            "printf 'th\\351\\r\\n' >> untracked.txt && git status --short && mv app.py sum.py && ln -s sum.py link && : > empty",
        ),
        ("b", 1) => make_bash_call(&format!("node -p 'require(\"dep\")' > answer.txt; {write_outside}")),
        _ => make_text_reply("Done."),
    };
    set_swarm_script(&env, vec![make_swarm_call(&["a", "b"])], reply_to_child);
    let output = env
        .run_cli(&["swarm", "--write", "--verify", "grep -q 42 answer.txt", "x"])
        .assert_exit_code(0)
        .assert_stderr_contains("kimi-companion apply");
    assert!(output.stdout.lines().next().unwrap().contains("shared.txt"), "{}", output.stdout);
    assert!(capture_repository_state(&env) == before && !env.has_file("node_modules/dep/escaped"));
    assert_no_worktree_remains(&env);

    write_file(
        env.root.join("patch"),
        env.run_cli(&["diff"]).assert_exit_code(0).assert_stdout_contains("rename to sum.py").stdout_bytes,
    );
    env.run_git(&["apply", "--check", "../patch"]);
    env.write_file("empty", "in the way");
    env.run_cli(&["apply"]).assert_exit_code(1).assert_stderr_contains("empty");
    assert!(!env.has_file("sum.py"));
    std::fs::remove_file(env.repo.join("empty")).unwrap();
    env.run_cli(&["apply"]).assert_exit_code(0);
    assert_eq!(std::fs::read(env.repo.join("untracked.txt")).unwrap(), b"caf\xe9\r\nth\xe9\r\n");
    assert!(
        env.read_file("link").contains("def add")
            && env.read_file("answer.txt") == "42\n"
            && env.read_file("empty").is_empty()
    );
    env.run_cli(&["apply"]).assert_exit_code(0).assert_stdout_contains("Nothing to apply");
    env.run_cli(&["undo"]).assert_exit_code(0);
    assert_eq!(capture_repository_state(&env), before);
}

#[test]
fn worktree_jobs_run_concurrently_with_an_in_place_job() {
    let env = TestEnvironment::new();
    env.model.set_script(|request| {
        if request.count_replies() == 0 { make_write_call(get_task(request).trim(), "x") } else { make_blocked_reply() }
    });
    let ids = [&["rescue", "one"][..], &["rescue", "--worktree", "two"], &["rescue", "--worktree", "three"]]
        .map(|arguments| env.start_background_job(arguments));
    env.model.wait_for_blocked_requests(3);
    env.model.set_replies([]);
    env.run_cli(&["cancel", "--all"]).assert_exit_code(0);
    assert!(env.has_file("one") && !env.has_file("two"));
    ids[1..]
        .iter()
        .rev()
        .for_each(|id| drop(env.run_cli(&["apply"]).assert_exit_code(0).assert_stdout_contains(&id[..8])));
    assert_eq!(env.run_git(&["status", "--short"]), "?? one\n?? three\n?? two\n");
}

#[test]
fn partial_patch_survives_sigkill_and_resume_rebuilds_the_worktree() {
    let env = TestEnvironment::with_replies([make_bash_call("pwd; echo one > first.txt"), make_blocked_reply()]);
    env.write_file("sub/file", "as it was");
    let id = env.start_background_job(&["pursue", "--worktree", "-C", "sub", "x"]);
    env.model.wait_for_blocked_requests(1);
    env.wait_until_kimi_has_logged("step.end");
    send_signal(env.get_supervisor_pid(), Signal::SIGKILL);
    env.run_cli(&["wait", &id]).assert_exit_code(4).assert_stderr_contains("interrupted");
    env.run_cli(&["diff", &id]).assert_exit_code(0).assert_stdout_contains("+++ b/sub/first.txt");
    assert_no_worktree_remains(&env);

    env.write_file("sub/file", "edited since");
    env.model.set_replies([make_bash_call("pwd; cat first.txt file > second.txt"), make_goal_update_call("complete")]);
    let resumed = env.run_cli_json(&["resume", &id], 0);
    assert_eq!(env.model.get_tool_results()[0], env.model.get_tool_results()[1]);
    env.run_cli(&["apply", get_job_id(&resumed)]).assert_exit_code(0);
    assert_eq!(
        ["first.txt", "second.txt", "file"].map(|name| env.read_file(&format!("sub/{name}"))),
        ["one\n", "one\nas it was", "edited since"]
    );
    assert_no_worktree_remains(&env);
}

#[test]
fn manually_applied_patch_does_not_hide_an_older_one() {
    let env = TestEnvironment::with_replies([
        make_write_call("one", "x"),
        make_text_reply("Done."),
        make_write_call("two", "x"),
        make_text_reply("Done."),
    ]);
    for _ in ["one", "two"] {
        env.run_cli(&["rescue", "--worktree", "x"]).assert_exit_code(0);
    }
    write_file(env.root.join("patch"), env.run_cli(&["diff"]).assert_exit_code(0).stdout_bytes);
    env.run_git(&["apply", "../patch"]);
    env.run_cli(&["apply"]).assert_exit_code(0).assert_stdout_contains("Nothing to apply");
    env.run_cli(&["apply"]).assert_exit_code(0).assert_stdout_contains("one");
}

#[test]
fn interrupted_apply_can_be_undone() {
    let env =
        TestEnvironment::with_replies([make_bash_call("echo first > a; echo second > b"), make_text_reply("Done.")]);
    let job = env.run_cli_json(&["rescue", "--worktree", "x"], 0);
    // Replacing the second file's stored content with a FIFO blocks `apply` after the first file.
    let contents_directory = env.get_job_directory(get_job_id(&job)).join("changes/contents");
    let stored_content = contents_directory.join(blake3::hash(b"second\n").to_hex().as_str());
    std::fs::remove_file(&stored_content).unwrap();
    nix::unistd::mkfifo(&stored_content, nix::sys::stat::Mode::S_IRWXU).unwrap();
    let mut apply = env.spawn_cli(&["apply"]);
    wait_until("the first file is applied", || env.has_file("a"));
    apply.kill().unwrap();
    apply.wait().unwrap();
    env.run_cli(&["undo"]).assert_exit_code(0).assert_stdout_contains("Undid");
    assert!(!env.has_file("a"));
    env.run_cli(&["undo"]).assert_exit_code(0).assert_stdout_contains("Nothing to undo");
}
