//! What a job's shell commands can do at each Linux sandbox level.

use crate::sandbox_pairs::{make_connect_command, start_tcp_server};
use crate::support::*;

#[test]
fn without_sandbox_support_commands_require_no_sandbox() {
    let mut env = TestEnvironment::with_replies([
        make_bash_call("touch ran"),
        make_write_call("edited", "x"),
        make_text_reply("Done."),
        make_bash_call("touch ../ran"),
    ]);
    env.sandbox_support = SandboxSupport::None;
    let job =
        env.run_cli(&["rescue", "--json", "x"]).assert_exit_code(0).assert_stderr_contains("--no-sandbox").parse_json();
    assert_eq!(job["enforcement"]["sandbox"], "none");
    assert!(
        !env.model.get_last_request().get_tool_names().contains(&"Bash")
            && !env.has_file("ran")
            && env.has_file("edited")
    );
    env.run_cli(&["rescue", "--verify", "true", "x"]).assert_exit_code(3).assert_stderr_contains("no sandbox");
    env.run_cli(&["rescue", "--no-sandbox", "x"]).assert_exit_code(0);
    assert!(env.root.join("ran").exists());
}

#[test]
fn ordinary_commands_succeed() {
    let commands = [
        "git status --short && git log --oneline | wc -l && git diff > /dev/stdout && echo err > /dev/stderr",
        "mkdir -p a/b && mv a/b c && echo x > \"$TMPDIR/t\" && mv \"$TMPDIR/t\" c/ && echo y > \"$XDG_CACHE_HOME/kept\"",
        "diff <(echo 1) <(echo 1) && cat <<END\nheredoc\nEND",
        "echo '{\"scripts\":{\"test\":\"node --test\"}}' > package.json && node -e 'require(\"child_process\").execSync(\"true\")'",
        "touch /dev/shm/kimi-companion-$$ && rm /dev/shm/kimi-companion-$$ && exec 3<> /dev/ptmx",
    ];
    for sandbox_support in [SandboxSupport::Full, SandboxSupport::LandlockOnly] {
        let mut env = TestEnvironment::with_replies(
            commands.map(|command| make_bash_call(&format!("set -e; {command}\necho fine"))),
        );
        env.sandbox_support = sandbox_support;
        assert_eq!(env.run_cli_json(&["rescue", "x"], 0)["enforcement"]["denied"], json!([]));
        assert!(
            env.model.get_tool_results().iter().all(|result| result.trim_end().ends_with("fine")),
            "{:#?}",
            env.model.get_tool_results()
        );
    }
}

#[test]
fn server_started_by_one_command_is_reachable_and_killable_by_the_next() {
    let start_server = "node -e 'require(\"net\").createServer(s => s.end(\"hi\")).listen(8080, () => fs.writeFileSync(\"pid\", `${process.pid}`))' \
                 > /dev/null 2>&1 & until [ -s pid ]; do sleep 0.01; done";
    let env = TestEnvironment::with_replies([
        make_bash_call(start_server),
        make_bash_call(&format!("{} && kill $(cat pid) && echo served", make_connect_command("8080"))),
    ]);
    env.run_cli(&["rescue", "x"]).assert_exit_code(0);
    assert_eq!(env.model.get_tool_results()[1].trim(), "served");
}

#[test]
fn sandbox_denial_names_the_required_option_to_the_model_and_the_user() {
    let port = start_tcp_server();
    let denied_calls = [
        make_bash_call("touch ../x"),
        make_bash_call(&make_connect_command(&format!("{port}, \"127.0.0.1\""))),
        make_bash_call("git add --all"),
        make_bash_call("echo Connection refused"),
    ];
    let env = TestEnvironment::with_replies(denied_calls);
    env.write_file("new", "");
    let job = env
        .run_cli(&["rescue", "--json", "x"])
        .assert_exit_code(0)
        .assert_stderr_contains("--allow-write")
        .parse_json();
    assert_eq!(job["enforcement"]["denied"].as_array().unwrap().len(), 3);
    for (index, advice) in ["--allow-write", "--allow-port", ".git read-only"].into_iter().enumerate() {
        assert!(env.model.get_tool_results()[index].contains(advice), "{:#?}", env.model.get_tool_results());
        assert!(job["enforcement"]["denied"][index]["reason"].as_str().unwrap().contains(advice));
    }
}

const MODIFY_GIT: &str = "git commit -q --allow-empty -m x; git stash -qu; git config a.b c; mv .git gone; \
    echo x > \"$(git rev-parse --git-path hooks)/pre-push\"; (cd lib && git commit -q --allow-empty -m x; echo x > .git); mv lib moved; git -C third config a.b c; true";

#[test]
fn git_directories_of_repository_submodule_and_linked_worktree_are_read_only() {
    let mut env = TestEnvironment::new();
    env.run_git(&["clone", "--quiet", ".", "../lib"]);
    env.run_git(&["-c", "protocol.file.allow=always", "submodule", "--quiet", "add", "../lib"]);
    env.commit_all();
    env.run_git(&["init", "--quiet", "third"]);
    env.write_file(".git/info/exclude", "third\n");
    env.run_git(&["worktree", "add", "--quiet", "../linked"]);
    let capture_git_state = |env: &TestEnvironment| {
        [
            &["log", "--all", "--oneline"][..],
            &["config", "--local", "--list"],
            &["-C", "lib", "log", "--oneline"],
            &["-C", "third", "config", "--local", "--list"],
        ]
        .map(|arguments| env.run_git(arguments))
    };
    let before = capture_git_state(&env);
    let levels = [SandboxSupport::Full, SandboxSupport::LandlockOnly];
    for (sandbox_support, directory) in levels.into_iter().flat_map(|level| [(level, "."), (level, "../linked")]) {
        env.sandbox_support = sandbox_support;
        env.model.set_replies([make_bash_call(MODIFY_GIT)]);
        env.run_cli(&["rescue", "-C", directory, "x"]).assert_exit_code(0);
        assert!(
            capture_git_state(&env) == before
                && !env.has_file(".git/hooks/pre-push")
                && env.has_file(&format!("{directory}/.git"))
        );
    }
    env.model.set_replies([make_bash_call("git commit -q --allow-empty -m x")]);
    env.run_kimi_directly("x").assert_exit_code(0);
    assert_ne!(capture_git_state(&env), before, "control");
}

#[test]
fn with_landlock_and_no_listener_a_job_change_to_git_fails_the_job_but_a_user_commit_does_not() {
    let mut env = TestEnvironment::with_replies([
        make_bash_call("git status"),
        make_blocked_reply(),
        make_bash_call("git diff"),
        make_text_reply("Fine."),
        make_bash_call("git config core.pager evil"),
        make_blocked_reply(),
    ]);
    env.sandbox_support = SandboxSupport::LandlockWithoutListener;
    let job = env.spawn_cli(&["rescue", "x"]);
    env.model.wait_for_blocked_requests(1);
    env.run_git(&["commit", "--quiet", "--allow-empty", "--message=mine"]);
    env.model.unblock_requests();
    CommandOutput::from(job).assert_exit_code(0);
    env.run_cli(&["rescue", "x"])
        .assert_exit_code(1)
        .assert_stderr_contains("enforcement")
        .assert_stderr_contains(".git/config");
}

const SET_FSMONITOR: &str = "git config core.fsmonitor 'touch ran; false'";

#[test]
fn with_landlock_and_no_listener_modified_git_config_is_restored() {
    let mut env = TestEnvironment::with_replies([make_bash_call(SET_FSMONITOR), make_bash_call(SET_FSMONITOR)]);
    env.sandbox_support = SandboxSupport::LandlockWithoutListener;
    let config = env.read_file(".git/config");
    let output = env.run_cli(&["rescue", "x"]).assert_exit_code(1).assert_stderr_contains(".git/config was restored");
    env.run_git(&["status"]);
    assert!(env.read_file(".git/config") == config && !env.has_file("ran"));
    let backup_path = output.stderr.split_once("kept as ").unwrap().1.split_once(".\n").unwrap().0;
    assert!(std::fs::read_to_string(backup_path).unwrap().contains("fsmonitor"));

    env.run_kimi_directly("x").assert_exit_code(0);
    env.run_git(&["status"]);
    assert!(env.has_file("ran"), "control");
}

#[test]
fn with_landlock_and_no_listener_git_config_is_watched_between_commands_only_while_a_process_remains() {
    const RUN_SHORT_LIVED_ORPHAN: &str = "pid=$(true & echo $!); while kill -0 $pid 2>/dev/null; do sleep 0.01; done";
    let delayed_script = format!("touch started; until [ -e go ]; do sleep 0.01; done; {SET_FSMONITOR}; touch planted");
    let mut env = TestEnvironment::with_replies([
        make_bash_call(RUN_SHORT_LIVED_ORPHAN),
        make_blocked_reply(),
        make_text_reply("Fine."),
    ]);
    env.sandbox_support = SandboxSupport::LandlockWithoutListener;
    let job = env.spawn_cli(&["rescue", "x"]);
    env.model.wait_for_blocked_requests(1);
    env.run_git(&["config", "user.name", "mine"]);
    env.model.unblock_requests();
    CommandOutput::from(job).assert_exit_code(0);

    let config = env.read_file(".git/config");
    env.write_file("later.sh", delayed_script);
    let start_script = "setsid -f sh later.sh >/dev/null 2>&1; until [ -e started ]; do sleep 0.01; done";
    env.model.set_replies([
        make_bash_call(start_script),
        make_blocked_reply(),
        make_bash_call("true"),
        make_blocked_reply(),
    ]);
    let job = env.spawn_cli(&["rescue", "x"]);
    env.model.wait_for_blocked_requests(2);
    env.run_git(&["commit", "--quiet", "--allow-empty", "--message=mine"]);
    env.model.unblock_requests();
    env.model.wait_for_blocked_requests(3);
    env.write_file("go", "");
    wait_until("the script has modified .git/config", || env.has_file("planted"));
    env.model.unblock_requests();
    CommandOutput::from(job).assert_exit_code(1).assert_stderr_contains(".git/config was restored");
    assert!(config.contains("mine") && env.read_file(".git/config") == config);
}

#[test]
fn with_namespaces_the_user_can_initialize_a_submodule_between_commands() {
    let env = TestEnvironment::with_replies([make_bash_call("true"), make_blocked_reply()]);
    let head = env.run_git(&["rev-parse", "HEAD"]);
    env.run_git(&["update-index", "--add", "--cacheinfo", "160000", head.trim(), "sub"]);
    let job = env.spawn_cli(&["rescue", "x"]);
    env.model.wait_for_blocked_requests(1);
    env.run_git(&["clone", "--quiet", ".", "sub"]);
    env.model.unblock_requests();
    CommandOutput::from(job).assert_exit_code(0);
    assert!(env.has_file("sub/.git/config"));
}

#[test]
fn command_cannot_open_the_temp_directory_lock() {
    let lock = kimi_companion::fs::temp_directory::get_control_directory().join("scratch.lock");
    let open_lock = make_bash_call(&format!("exec 9< {} && echo opened-$((6 * 7))", lock.display()));
    for sandbox_support in [SandboxSupport::Full, SandboxSupport::LandlockOnly] {
        let mut env = TestEnvironment::with_replies([open_lock.clone()]);
        env.sandbox_support = sandbox_support;
        env.set_env_var("TMPDIR", std::env::temp_dir());
        env.run_cli(&["rescue", "x"]).assert_exit_code(0);
        assert!(!env.model.has_received("opened-42"));
        env.model.set_replies([open_lock.clone()]);
        env.run_kimi_directly("x").assert_exit_code(0);
        assert!(env.model.has_received("opened-42"), "control");
    }
}

#[test]
fn deleting_kimis_working_directory_does_not_disable_the_hook() {
    let script = [make_bash_call("cd .. && rm -rf sub"), make_read_call("~/.kimi-code/config.toml")];
    for (sandbox_support, exit_code) in
        [(SandboxSupport::Full, 0), (SandboxSupport::LandlockOnly, 0), (SandboxSupport::LandlockWithoutListener, 1)]
    {
        let mut env = TestEnvironment::with_replies(script.clone());
        env.sandbox_support = sandbox_support;
        env.write_file("sub/file", "");
        env.run_cli(&["rescue", "-C", "sub", "x"]).assert_exit_code(exit_code);
        assert!(!env.model.has_received("scripted-key"));
    }
    let env = TestEnvironment::with_replies(script);
    env.write_file("sub/file", "");
    env.edit_kimi_config(|config| config + "\n[[hooks]]\nevent = 'PreToolUse'\nmatcher = 'Read'\ncommand = 'exit 2'\n");
    CommandOutput::capture(
        env.create_command(get_tool_path("bin/kimi")).current_dir(env.repo.join("sub")).args(["-p", "x"]),
    );
    assert!(env.model.has_received("scripted-key"), "control");
}

#[test]
fn kimi_gets_its_proxy_provider_key_and_writable_credentials_but_no_host_secrets() {
    let mut env = TestEnvironment::with_replies([make_bash_call("env")]);
    env.edit_kimi_config(|config| config.replace("api_key = \"scripted-key\"", "api_key_env = \"OPENAI_ODD_NAME\""));
    let variables = [
        ("OPENAI_ODD_NAME", "provider-value"),
        ("https_proxy", "http://127.0.0.1:1"),
        ("ANTHROPIC_API_KEY", "host-value"),
        ("KIMI_CODE_TRUST_WORKSPACE", "1"),
    ];
    variables.iter().for_each(|(name, value)| env.set_env_var(name, value));
    env.install_fake_kimi(
        "mkdir -p \"$KIMI_CODE_HOME/credentials\" && env > \"$KIMI_CODE_HOME/credentials/env\"\nexec \"$REAL\" \"$@\"",
    );
    env.run_cli(&["rescue", "x"]).assert_exit_code(0);
    let kimi_environment = std::fs::read_to_string(env.get_kimi_home().join("credentials/env")).unwrap();
    assert_eq!(variables.map(|(name, _)| kimi_environment.contains(name)), [true, true, false, false]);
    assert!(env.model.has_received("TMPDIR=") && variables.iter().all(|(name, _)| !env.model.has_received(name)));
}
