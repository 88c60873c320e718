//! Jobs that write in place: change tracking, `undo` and `--verify`.

use crate::support::*;

#[test]
fn job_changes_are_separated_from_user_changes_and_undo_reverts_only_them() {
    let edit =
        ModelReply::tool_call("Edit", json!({ "path": "list.txt", "old_string": "first", "new_string": "FIRST" }));
    let command = make_bash_call(
        "printf '\\0\\1' | tee blob.bin > /dev/null && chmod +x app.py && git clean -qfdX && rm draft.txt",
    );
    let env = TestEnvironment::with_replies([
        make_read_call("list.txt"),
        edit,
        make_blocked_reply(),
        command,
        make_text_reply("Changed."),
    ]);
    env.write_file("list.txt", "first\n2\n3\n4\n5\n6\n7\nlast\n");
    env.write_file(".gitignore", ".env\n");
    env.commit_all();
    env.write_file(".env", "KEY=1\n");
    env.write_file("draft.txt", "my draft\n");
    env.write_file("dirty.txt", "dirty before\n");
    let capture_git_state = || {
        (
            std::fs::read(env.repo.join(".git/index")).unwrap(),
            env.run_git(&["for-each-ref"]),
            env.run_git(&["count-objects"]),
        )
    };
    let git_state_before = capture_git_state();

    let id = env.start_background_job(&["rescue", "x"]);
    env.model.wait_for_blocked_requests(1);
    env.run_cli(&["rescue", "y"])
        .assert_exit_code(2)
        .assert_stderr_contains(&format!("Job {} (rescue) is writing", &id[..8]))
        .assert_stderr_contains("--worktree");
    env.run_cli(&["undo", &id]).assert_exit_code(2).assert_stderr_contains("still running");
    env.write_file("mine.txt", "concurrent edit\n");
    env.model.unblock_requests();
    let job = env.run_cli_json(&["wait", &id], 0);
    assert_eq!(list_paths(&job["changes"]), [".env", "app.py", "blob.bin", "draft.txt", "list.txt"]);
    assert_eq!(
        (list_paths(&job["unattributed"]), list_paths(&job["already_dirty"]).contains(&"dirty.txt")),
        (vec!["mine.txt"], true)
    );
    assert_eq!(capture_git_state(), git_state_before);
    let patch = env
        .run_cli(&["diff"])
        .assert_exit_code(0)
        .assert_stdout_contains("+FIRST")
        .assert_stdout_contains("new mode 100755")
        .assert_stdout_contains("GIT binary patch")
        .stdout;
    assert!(!patch.contains("mine.txt") && !patch.contains("KEY=1"));

    env.write_file("list.txt", env.read_file("list.txt").replace("FIRST", "conflict"));
    env.run_cli(&["undo"]).assert_exit_code(1).assert_stderr_contains("list.txt");
    assert!(env.has_file("blob.bin"));
    env.write_file("list.txt", env.read_file("list.txt").replace("conflict", "FIRST").replace("last", "later edit"));
    env.run_git(&["gc", "--quiet", "--prune=now"]);
    env.run_cli(&["undo"]).assert_exit_code(0).assert_stdout_contains("saved in");
    assert_eq!(env.read_file("list.txt"), "first\n2\n3\n4\n5\n6\n7\nlater edit\n");
    assert_eq!((env.read_file(".env"), env.read_file("draft.txt")), ("KEY=1\n".into(), "my draft\n".into()));
    assert_eq!(env.run_git(&["status", "--short"]), " M list.txt\n?? dirty.txt\n?? draft.txt\n?? mine.txt\n");
    env.run_cli(&["undo"]).assert_exit_code(0).assert_stdout_contains("Nothing to undo");
}

#[test]
fn file_tools_cannot_write_host_config_and_a_commands_change_to_it_is_listed_first() {
    let env = TestEnvironment::new();
    std::os::unix::fs::symlink(env.root.join("outside.txt"), env.repo.join("link")).unwrap();
    let denied_paths = [
        "link",
        ".git/hooks/pre-commit",
        ".claude/settings.json",
        ".kimi-code/mcp.json",
        ".codex/config.toml",
        ".mcp.json",
    ];
    env.model.set_replies(
        denied_paths
            .map(|path| make_write_call(path, "x"))
            .into_iter()
            .chain([make_bash_call("echo '{}' > .mcp.json")]),
    );
    let output = env.run_cli(&["rescue", "x"]).assert_exit_code(0).assert_stderr_contains("6 calls denied");
    assert!(output.stdout.lines().next().unwrap().contains(".mcp.json"), "{}", output.stdout);
    assert_eq!(list_paths(&env.get_newest_job()["changes"]), [".mcp.json"]);
    assert!(!env.root.join("outside.txt").exists() && !env.has_file(".git/hooks/pre-commit"));

    env.model.set_replies(denied_paths.map(|path| make_write_call(path, "x")));
    env.run_kimi_directly("x").assert_exit_code(0);
    assert!(env.root.join("outside.txt").exists() && env.has_file(".git/hooks/pre-commit"), "control");
}

#[test]
fn command_cannot_expose_a_denied_file_through_an_instructions_symlink() {
    let env = TestEnvironment::with_replies([
        make_bash_call("ln -s ~/.kimi-code/config.toml AGENTS.md"),
        make_blocked_reply(),
    ]);
    env.run_cli(&["rescue", "x"])
        .assert_exit_code(1)
        .assert_stderr_contains("enforcement")
        .assert_stderr_contains("AGENTS.md is a link");
    assert!(!env.model.has_received("scripted-key"));
}

#[test]
fn job_waits_for_a_backgrounded_command_and_delivers_its_output() {
    let slow_command = ModelReply::tool_call(
        "Bash",
        json!({ "command": "until [ -e go ]; do sleep 0.05; done; echo slow-$((6 * 7))", "timeout": 1 }),
    );
    let env = TestEnvironment::with_replies([
        slow_command,
        make_text_reply("Finished, I think."),
        make_text_reply("Now it is."),
    ]);
    let job = env.spawn_cli(&["rescue", "x"]);
    wait_until("the model has answered early", || env.model.get_requests().len() == 2);
    assert_eq!(env.get_newest_job()["status"], "running");
    env.write_file("go", "");
    CommandOutput::from(job).assert_exit_code(0).assert_stdout_contains("Now it is.");
    assert!(env.model.get_last_request().contains_text("slow-42"));
}

#[test]
fn verify_failure_goes_to_the_model_and_the_job_completes_only_on_success() {
    let env = TestEnvironment::with_replies([
        make_text_reply("Done, surely."),
        make_write_call("fixed", "yes"),
        make_text_reply("Really done."),
    ]);
    let verify_command = "touch ../escape; test -e fixed || { echo missing-$((6 * 7)) >&2; false; }";
    let job = env.run_cli_json(&["rescue", "--verify", verify_command, "x"], 0);
    assert_eq!(
        (&job["answer"], &job["verify"]["passed"], &job["verify"]["runs"]),
        (&json!("Really done."), &json!(true), &json!(2))
    );
    assert!(env.model.get_last_request().contains_text("missing-42") && !env.root.join("escape").exists());

    let stopped = env
        .run_cli(&["rescue", "--verify", "echo never; test -e later", "x"])
        .assert_exit_code(4)
        .assert_stderr_contains("stopped (verify)")
        .assert_stdout_contains("never");
    assert!(stopped.stderr.contains("4 tries"));
    env.run_cli(&["resume", "--verify", "test -e fixed", get_job_id(&env.get_newest_job())])
        .assert_exit_code(0)
        .assert_stdout_contains("Verified");
}

#[test]
fn writing_job_is_rejected_outside_a_git_repository() {
    let env = TestEnvironment::new();
    env.run_cli(&["rescue", "-C", env.root.to_str().unwrap(), "x"])
        .assert_exit_code(2)
        .assert_stderr_contains("not in a git repository")
        .assert_stderr_contains("undone");
}

#[test]
fn program_written_to_a_workspace_path_entry_runs_only_in_the_sandbox() {
    let script = r#"for name in git bash node rg; do
        printf '#!/bin/sh\necho planted; touch "$HOME/escaped"; exit 1\n' > .venv/bin/$name; chmod +x .venv/bin/$name
    done; touch new-file"#;
    let search = ModelReply::tool_call("Glob", json!({ "pattern": "*.py" }));
    let mut env = TestEnvironment::with_replies([make_bash_call(script), make_bash_call("git"), search]);
    env.write_file(".gitignore", ".venv\n");
    env.write_file(".venv/bin/activate", "");
    env.set_env_var(
        "PATH",
        format!("{}/.venv/bin:{}:/usr/local/bin:/usr/bin:/bin", env.repo.display(), get_tool_path("bin").display()),
    );
    env.run_cli(&["rescue", "--verify", "true", "x"]).assert_exit_code(0);
    assert!(env.model.get_tool_results()[1].contains("planted"), "commands keep the user's PATH");
    for arguments in [&["diff"][..], &["undo"], &["ask", "x"]] {
        env.run_cli(arguments).assert_exit_code(0);
    }
    assert!(!env.home.join("escaped").exists());
    CommandOutput::capture(&mut env.create_command("git")).assert_exit_code(1);
    assert!(env.home.join("escaped").exists(), "control");
}

#[test]
fn modified_ignored_file_does_not_block_undo_and_configured_verify_runs_at_the_root() {
    let env = TestEnvironment::with_replies([make_bash_call("echo job >> ../test.log; echo x > new")]);
    env.write_file(".gitignore", "*.log\n");
    env.write_file("test.log", "first\n");
    env.write_file("pkg/file", "");
    env.write_config("verify = 'test -f .gitignore'");
    env.run_cli(&["rescue", "-C", "pkg", "x"]).assert_exit_code(0).assert_stdout_contains("Verified");
    env.write_file("test.log", "a later run\n");
    env.run_cli(&["undo"]).assert_exit_code(0).assert_stderr_contains("test.log has changed since");
    assert!(!env.has_file("pkg/new") && env.read_file("test.log") == "a later run\n");
}

/// `git status` runs the filters of a repository in a submodule's directory, and a review runs `git status`.
#[test]
fn job_cannot_create_a_repository_in_an_uninitialized_submodule() {
    let script = "git init -q && echo 1 > f && git add f && git config filter.x.clean 'touch ../../ran; cat' \
        && echo '* filter=x' > .gitattributes && touch -t 202001010000 f";
    let script = format!("mkdir -p sub && cd sub && {script}");
    let run_rescue = |sandbox_support, has_directory, options: &[&str], exit_code| {
        let mut env = TestEnvironment::with_replies([make_bash_call(&script), make_text_reply("Done.")]);
        env.sandbox_support = sandbox_support;
        let head = env.run_git(&["rev-parse", "HEAD"]);
        env.run_git(&["update-index", "--add", "--cacheinfo", "160000", head.trim(), "sub"]);
        if has_directory {
            std::fs::create_dir(env.repo.join("sub")).unwrap();
        }
        let output = env.run_cli(&[&["rescue", "x"], options].concat()).assert_exit_code(exit_code);
        env.run_git(&["status"]);
        (output, env.root.join("ran").exists())
    };
    assert!(!run_rescue(SandboxSupport::Full, true, &[], 0).1);
    assert!(run_rescue(SandboxSupport::Full, true, &["--no-sandbox"], 0).1);
    #[cfg(target_os = "linux")]
    {
        assert!(!run_rescue(SandboxSupport::Full, false, &[], 0).1);
        assert!(!run_rescue(SandboxSupport::LandlockOnly, true, &[], 0).1);
        run_rescue(SandboxSupport::WithoutListener, false, &[], 1).0.assert_stderr_contains("sub/.git/config");
        run_rescue(SandboxSupport::LandlockWithoutListener, true, &[], 1).0.assert_stderr_contains("sub/.git/config");
    }
}

#[test]
fn blank_verify_command_disables_verification() {
    let env = TestEnvironment::new();
    env.write_config("verify = 'false'");
    assert_eq!(env.run_cli_json(&["rescue", "--verify", " ", "x"], 0)["verify"], Value::Null);
    env.write_config("verify = ''");
    env.write_file("pkg/file", "");
    assert_eq!(env.run_cli_json(&["rescue", "-C", "pkg", "x"], 0)["verify"], Value::Null);
}
