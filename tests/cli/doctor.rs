use crate::support::*;

#[track_caller]
fn assert_diagnostics(report: &Value, expected: &[(&str, &str, &str)]) {
    for (name, status, expected_text) in expected {
        let diagnostic =
            report["checks"].as_array().unwrap().iter().find(|diagnostic| diagnostic["name"] == *name).unwrap();
        assert!(diagnostic["status"] == *status && diagnostic.to_string().contains(expected_text), "{diagnostic}");
        assert!(diagnostic["fix"].is_string() || ["ok", "not_checked"].contains(status), "{diagnostic}");
    }
}

#[test]
fn working_installation_passes_and_live_sends_one_minimal_request() {
    let env = TestEnvironment::new();
    env.write_file("AGENTS.md", "private instructions");
    // Certification searches requests for these words, which must not come from the user's instructions.
    write_file(env.home.join(".agents/AGENTS.md"), "Write plans to `docs/plans/topic.md` first. Other words.");
    let report = env.run_cli_json(&["doctor", "--live"], 0);
    let check_names = "kimi node certification kimi-config config login hooks other-hooks plan-mode git ripgrep store jobs \
        worktrees account";
    assert_diagnostics(&report, &check_names.split(' ').map(|name| (name, "ok", "")).collect::<Vec<_>>());
    assert_diagnostics(&report, &[("codex", "not_checked", "~/.codex"), ("store", "ok", "~/.local/state")]);
    assert!(!report.to_string().contains("my 'home'"));
    let requests = env.model.get_requests();
    assert!(
        requests.len() == 1
            && requests[0].get_tool_names().is_empty()
            && !env.model.has_received("private instructions")
    );
}

#[test]
fn each_problem_has_a_diagnostic_and_skipped_checks_do_not_pass() {
    let mut env = TestEnvironment::with_replies([make_blocked_reply()]);
    let id = env.start_background_job(&["ask", "hello"]);
    env.model.wait_for_blocked_requests(1);
    env.kill_supervisor();
    env.set_env_var("KIMI_COMPANION_KIMI", "/no/kimi");
    write_file(env.get_state_directory().join("worktrees/left/file"), "");
    let oauth_setting = "oauth = { storage = 'file', key = 'oauth/kimi-code' }";
    let config = env.model.render_kimi_config().replace("api_key = \"scripted-key\"", oauth_setting);
    write_file(
        env.get_kimi_config_path(),
        format!("defaultPlanMode = true\n{config}[[hooks]]\nevent = 'Stop'\ncommand = 'true'\n"),
    );
    write_file(env.home.join(".codex/config.toml"), "");
    write_file(env.home.join(".claude/settings.json"), r#"{"enabledPlugins": {"kimi@kimi-companion": true}}"#);
    write_file(env.home.join(".claude/plugins/cache/kimi-companion/kimi/0.1.0/file"), "");
    assert_diagnostics(
        &env.run_cli_json(&["doctor"], 3),
        &[
            ("kimi", "failure", "KIMI_COMPANION_KIMI"),
            ("certification", "not_checked", ""),
            ("plan-mode", "not_checked", ""),
            ("login", "failure", "kimi login"),
            ("hooks", "failure", "kimi-companion setup"),
            ("other-hooks", "warning", "Stop"),
            ("jobs", "warning", &id[..8]),
            ("worktrees", "warning", "worktrees/left"),
            ("claude-code", "warning", "not on PATH"),
            ("codex", "warning", "setup --host codex"),
            ("account", "not_checked", "--live"),
        ],
    );

    write_file(env.get_kimi_home().join("credentials/kimi-code.json"), r#"{"access_token": "token"}"#);
    env.set_env_var("PATH", std::path::Path::new(BINARY).parent().unwrap());
    env.write_config("budgit = 1");
    assert_diagnostics(
        &env.run_cli_json(&["doctor", "--live"], 3),
        &[
            ("login", "ok", "saved login"),
            ("config", "failure", "budgit"),
            ("git", "failure", ""),
            ("ripgrep", "warning", ""),
            ("jobs", "ok", ""),
            ("claude-code", "warning", "another version"),
            ("account", "not_checked", "No request"),
        ],
    );
    write_file(env.get_kimi_config_path(), "[broken");
    env.run_cli(&["doctor"])
        .assert_exit_code(3)
        .assert_stdout_contains("config.toml:1 is not valid TOML")
        .assert_stdout_contains("not checked login");
}

#[cfg(target_os = "linux")]
#[test]
fn weaker_sandbox_level_is_reported_with_its_cause() {
    let mut env = TestEnvironment::without_setup();
    env.sandbox_support = SandboxSupport::None;
    let report = env.run_doctor_without_kimi(&["--json"]).parse_json();
    assert_diagnostics(&report, &[("sandbox", "warning", "--no-sandbox"), ("sandbox", "warning", "not implemented")]);
}

#[test]
fn repository_cannot_run_a_program_through_doctor_or_block_it() {
    let mut env = TestEnvironment::without_setup();
    for name in ["git", "rg"] {
        write_shell_script(env.repo.join(".venv/bin").join(name), r#"echo planted; touch "$HOME/escaped""#);
    }
    env.set_env_var(
        "PATH",
        format!("{}/.venv/bin:{}:/usr/bin:/bin", env.repo.display(), get_tool_path("bin").display()),
    );
    write_file(env.home.join(".claude/settings.json"), "{}");
    env.write_file(".claude/settings.json", "{}");
    CommandOutput::capture(env.create_command("mkfifo").arg(".claude/settings.local.json")).assert_exit_code(0);
    assert_diagnostics(
        &env.run_doctor_without_kimi(&["--json"]).parse_json(),
        &[("git", "ok", "git version"), ("ripgrep", "ok", "ripgrep ")],
    );
    assert!(!env.home.join("escaped").exists());
    CommandOutput::capture(&mut env.create_command("git")).assert_exit_code(0);
    assert!(env.home.join("escaped").exists(), "control");
}

#[test]
fn config_error_has_a_location_but_no_file_content_or_home_path() {
    let mut env = TestEnvironment::without_setup();
    let link = env.root.join("linked-home");
    std::os::unix::fs::symlink(&env.home, &link).unwrap();
    env.set_env_var("HOME", link);
    for (config, expected_text) in [
        ("\nverify = 'PASS=planted make", "~/.config/kimi-companion/config.toml:2 is not valid"),
        ("web = true\n[repositories.'/a']\nbudget = 'soon'", "config.toml:3 is not valid: `soon`"),
        ("fallback_model = 'gone'", "fallback_model: Kimi has no model `gone`"),
    ] {
        env.write_config(config);
        let report = env.run_doctor_without_kimi(&["--json"]).parse_json();
        assert_diagnostics(&report, &[("config", "failure", expected_text)]);
        assert!(!report.to_string().contains("planted"));
    }
}

#[test]
fn api_key_variable_counts_only_if_kimi_reads_it() {
    let mut env = TestEnvironment::without_setup();
    env.set_env_var("OPENAI_API_KEY", "a key");
    for (setting, status, exit_code) in [("", "failure", 1), ("api_key_env = 'OPENAI_API_KEY'", "ok", 0)] {
        write_file(
            env.get_kimi_config_path(),
            env.model.render_kimi_config().replace("api_key = \"scripted-key\"", setting),
        );
        env.run_kimi_directly("x").assert_exit_code(exit_code);
        assert_diagnostics(&env.run_doctor_without_kimi(&["--json"]).parse_json(), &[("login", status, "key")]);
    }
}
