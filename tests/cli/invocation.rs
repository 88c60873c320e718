//! Unusual paths, variables and resource limits. Every test already runs in the C locale, in directories whose names
//! contain special characters.

use crate::support::*;

#[test]
fn symlinked_workspace_resolves_to_the_same_workspace() {
    let env = TestEnvironment::new();
    let link = env.root.join("link");
    std::os::unix::fs::symlink(&env.repo, &link).unwrap();
    env.model.set_replies([make_write_call(link.join("new.txt"), "x"), make_bash_call("echo y > other.txt")]);
    CommandOutput::capture(env.create_cli_command(&["rescue", "x"]).current_dir(&link).env("PWD", &link))
        .assert_exit_code(0)
        .assert_stdout_contains("new.txt")
        .assert_stdout_contains("other.txt");
    env.run_cli(&["undo"]).assert_exit_code(0);
    assert_eq!(env.run_git(&["status", "--short"]), "");
}

#[test]
fn inherited_git_variables_of_another_repository_are_ignored() {
    let mut env = TestEnvironment::with_replies([
        make_bash_call("git ls-files; echo x > new.txt"),
        make_text_reply("Done."),
        make_review_reply(&[]),
    ]);
    env.run_git(&["init", "--quiet", "../other"]);
    env.set_env_var("GIT_DIR", env.root.join("other/.git"));
    env.set_env_var("GIT_INDEX_FILE", env.root.join("other/.git/index"));
    assert_eq!(env.run_cli_json(&["rescue", "x"], 0)["changes"].as_array().unwrap().len(), 1);
    assert_eq!(env.model.get_tool_results(), ["app.py"]);
    assert_eq!(env.run_cli_json(&["review"], 0)["review"]["coverage"]["reviewed"], json!(["new.txt"]));
    assert!(!env.root.join("other/.git/index").exists());
}

#[test]
fn commands_inherit_the_users_glibc_tunables_instead_of_kimis() {
    let mut env = TestEnvironment::new();
    env.install_fake_kimi("echo \"$GLIBC_TUNABLES\" > \"$KIMI_CODE_HOME/tuning\"\nexec \"$REAL\" \"$@\"");
    let read_tunables = |env: &TestEnvironment| {
        env.model.set_replies([make_bash_call("echo ${GLIBC_TUNABLES-unset}")]);
        env.run_cli(&["rescue", "x"]).assert_exit_code(0);
        std::fs::read_to_string(env.get_kimi_home().join("tuning")).unwrap() + &env.model.get_tool_results()[0]
    };
    assert_eq!(read_tunables(&env), "glibc.malloc.hugetlb=1\nunset");
    env.set_env_var("GLIBC_TUNABLES", "glibc.malloc.check=0");
    assert_eq!(read_tunables(&env), "glibc.malloc.check=0\nglibc.malloc.check=0");
}

#[test]
#[cfg(target_os = "linux")]
fn oversized_input_is_rejected_under_a_memory_limit() {
    let env = TestEnvironment::new();
    // Kimi cannot start under this limit, but rejecting input does not need it.
    let run_with_memory_limit = |arguments: &str| {
        CommandOutput::capture(env.create_command("sh").args([
            "-c",
            &format!("ulimit -d 200000; exec \"$0\" {arguments}"),
            BINARY,
        ]))
    };
    run_with_memory_limit("ask - < /dev/zero").assert_exit_code(2).assert_stderr_contains("limit of 8 MiB");
    std::fs::File::create(env.repo.join("huge.txt")).unwrap().set_len(8 << 30).unwrap();
    run_with_memory_limit("review")
        .assert_exit_code(0)
        .assert_stdout_contains("huge.txt")
        .assert_stdout_contains("too large");
    let create_sparse_file =
        |file| std::fs::File::create(env.repo.join(format!("big/{file}"))).unwrap().set_len(30 << 20).unwrap();
    std::fs::create_dir(env.repo.join("big")).unwrap();
    (0..35).for_each(create_sparse_file);
    run_with_memory_limit("review")
        .assert_exit_code(2)
        .assert_stderr_contains("a review is 512 MiB")
        .assert_stderr_contains("big/");
    run_with_memory_limit("rescue --worktree x").assert_exit_code(1).assert_stderr_contains("more than 1024 MiB");
    (0..3001).for_each(|file| env.write_file(&format!("untracked-directory/{file}"), ""));
    run_with_memory_limit("review").assert_exit_code(2).assert_stderr_contains("untracked-directory");
    (3001..20_001).for_each(|file| env.write_file(&format!("untracked-directory/{file}"), ""));
    run_with_memory_limit("rescue --worktree x")
        .assert_exit_code(1)
        .assert_stderr_contains("more than 20000 untracked");
    assert!(env.model.get_requests().is_empty());
}

#[test]
#[cfg(target_os = "linux")]
fn read_only_state_directory_allows_queries_and_rejects_jobs() {
    let env = TestEnvironment::with_replies([make_text_reply("Kept.")]);
    env.run_cli(&["ask", "x"]).assert_exit_code(0);
    env.wait_until_processes_exit();
    // A read-only mount is used because permissions do not restrict root.
    let run_with_read_only_state = |arguments: &str| {
        let script = format!("mount --bind -o ro \"$1\" \"$1\" && exec \"$0\" {arguments}");
        CommandOutput::capture(
            env.create_command("unshare").args(["-Urm", "sh", "-c", &script, BINARY]).arg(env.get_state_directory()),
        )
    };
    run_with_read_only_state("status").assert_exit_code(0).assert_stdout_contains("completed");
    run_with_read_only_state("result").assert_exit_code(0).assert_stdout_contains("Kept.");
    run_with_read_only_state("ask x")
        .assert_exit_code(3)
        .assert_stderr_contains("Read-only file system")
        .assert_stderr_contains("KIMI_COMPANION_HOME");
    assert_eq!(env.model.get_requests().len(), 1);
}

#[test]
fn control_characters_in_an_invalid_argument_are_escaped() {
    let mut env = TestEnvironment::without_setup();
    env.set_env_var("CLICOLOR_FORCE", "1");
    let output = env
        .run_cli(&["status", "--limit", "\x1b]0;title\x07\u{9b}2J"])
        .assert_exit_code(2)
        .assert_stderr_contains("--limit");
    assert!(!output.stderr.contains(['\x1b', '\x07', '\u{9b}']), "{:?}", output.stderr);
}

#[test]
fn only_subcommands_with_a_prompt_suggest_quoting_it() {
    let env = TestEnvironment::without_setup();
    env.run_cli(&["ask", "what", "is", "--odd"]).assert_exit_code(2).assert_stderr_contains("part of the prompt");
    assert!(!env.run_cli(&["status", "--odd"]).assert_exit_code(2).stderr.contains("prompt"));
}
