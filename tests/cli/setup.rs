use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};

use crate::support::*;

#[test]
fn setup_preserves_the_users_config_and_uninstall_restores_it() {
    let env = TestEnvironment::new();
    let user_hook = "[[hooks]] # mine\nevent = \"Stop\"\ncommand = \"true\"";
    let original = format!("# 我的配置\n{}\n{user_hook}", env.model.render_kimi_config()).replace('\n', "\r\n");
    let link_target = env.home.join("dotfiles/kimi.toml");
    write_file(&link_target, &original);
    fs::set_permissions(&link_target, fs::Permissions::from_mode(0o640)).unwrap();
    fs::remove_file(env.get_kimi_config_path()).unwrap();
    symlink(&link_target, env.get_kimi_config_path()).unwrap();
    let read_config = || fs::read_to_string(&link_target).unwrap();

    env.run_cli(&["setup", "--check"]).assert_exit_code(3).assert_stderr_contains("Run `kimi-companion setup`");
    assert_eq!(read_config(), original);
    assert_eq!(env.run_cli_json(&["setup"], 0)["changed"], true);
    let config_after_setup = read_config();
    assert!(
        config_after_setup.starts_with(&original)
            && !config_after_setup.replace("\r\n", "").contains('\n')
            && !config_after_setup.contains(BINARY)
    );
    assert!(
        env.get_kimi_config_path().is_symlink()
            && link_target.metadata().unwrap().permissions().mode() & 0o777 == 0o640
    );
    assert_eq!((&env.run_cli_json(&["setup"], 0)["changed"], read_config()), (&json!(false), config_after_setup));
    env.run_cli(&["setup", "--check"]).assert_exit_code(0);
    env.run_cli(&["ask", "x"]).assert_exit_code(0);
    env.run_cli(&["setup", "--uninstall"]).assert_exit_code(0);
    assert_eq!(read_config(), original);
}

#[test]
fn missing_config_is_created_by_setup_and_removed_by_uninstall() {
    let env = TestEnvironment::new();
    fs::remove_file(env.get_kimi_config_path()).unwrap();
    env.run_cli(&["setup"]).assert_exit_code(0).assert_stderr_contains("kimi login");
    env.run_cli(&["setup", "--uninstall"]).assert_exit_code(0);
    assert!(!env.get_kimi_config_path().exists());

    let link_target = env.home.join("kimi.toml");
    symlink(&link_target, env.get_kimi_config_path()).unwrap();
    env.run_cli(&["setup"]).assert_exit_code(0);
    assert!(link_target.exists());
    env.run_cli(&["setup", "--uninstall"]).assert_exit_code(0);
    assert!(env.get_kimi_config_path().is_symlink() && !link_target.exists());
}

#[test]
fn uninstall_keeps_user_and_third_party_entries() {
    let env = TestEnvironment::new();
    let read_config = || fs::read_to_string(env.get_kimi_config_path()).unwrap();
    let third_party_entries = "# === BEGIN kimi-plugin-cc-managed ===\n[[hooks]]\nevent = 'PreToolUse'\n\
        command = 'node approval-hook.js'\n# === END kimi-plugin-cc-managed ===\n";
    write_file(env.get_kimi_config_path(), third_party_entries);
    env.run_cli(&["setup"]).assert_exit_code(0);
    let config_after_setup = read_config();

    write_file(env.get_kimi_config_path(), format!("{} # mine\n", config_after_setup.trim_end()));
    env.run_cli(&["setup", "--uninstall"]).assert_exit_code(0);
    assert_eq!(read_config().strip_prefix(third_party_entries).map(str::trim), Some("# mine"));

    let installed_command = config_after_setup.lines().rfind(|line| line.starts_with("command")).unwrap();
    for (config, expected_message) in [
        (format!("{config_after_setup}api_key = 'mine'\n"), "contains your `api_key`"),
        (
            format!("hooks = [{{ {installed_command} }} # why\n, {{ event = 'Stop', command = 'true' }}]"),
            "cannot be edited",
        ),
    ] {
        write_file(env.get_kimi_config_path(), &config);
        env.run_cli(&["setup", "--uninstall"]).assert_exit_code(3).assert_stderr_contains(expected_message);
        assert_eq!(read_config(), config);
    }
}

#[test]
fn enabling_the_gate_preserves_the_rest_of_the_config() {
    let env = TestEnvironment::without_setup();
    let config_path = env.home.join(".config/kimi-companion/config.toml");
    let original = "# 我的\r\nweb = true # why\r\n";
    write_file(&config_path, original);
    env.run_cli(&["setup", "--enable-review-gate"]).assert_exit_code(0);
    let saved = fs::read_to_string(&config_path).unwrap();
    assert!(saved.starts_with(original) && saved.ends_with("review_gate = true\r\n"), "{saved:?}");

    let gbk_config = b"web = true\n# \xce\xd2\n";
    write_file(&config_path, gbk_config);
    env.run_cli(&["setup", "--enable-review-gate"]).assert_exit_code(2).assert_stderr_contains("not UTF-8");
    assert_eq!(fs::read(&config_path).unwrap(), gbk_config);
}

#[test]
fn printed_entries_set_up_a_read_only_config() {
    let env = TestEnvironment::new();
    env.run_cli(&["setup", "--uninstall"]).assert_exit_code(0);
    fs::set_permissions(env.get_kimi_config_path(), fs::Permissions::from_mode(0o444)).unwrap();
    env.run_cli(&["setup"])
        .assert_exit_code(3)
        .assert_stderr_contains("read-only")
        .assert_stderr_contains("setup --print");
    fs::set_permissions(env.get_kimi_config_path(), fs::Permissions::from_mode(0o600)).unwrap();
    let entries = env.run_cli(&["setup", "--print"]).assert_exit_code(0).stdout;
    env.edit_kimi_config(|config| config + &entries);
    env.run_cli(&["setup", "--check"]).assert_exit_code(0);
}

#[test]
fn invalid_user_hook_entry_is_reported() {
    let env = TestEnvironment::new();
    env.edit_kimi_config(|config| config + "\n[[hooks]]\nevent = 'BeforeTool'\ncommand = 'true'\n");
    for arguments in [&["setup"][..], &["setup", "--check"], &["ask", "x"]] {
        env.run_cli(arguments)
            .assert_exit_code(3)
            .assert_stderr_contains("Hook entry 6")
            .assert_stderr_contains("`BeforeTool` is not a hook event");
    }
    env.run_kimi_directly("x").assert_stderr_contains("Ignored invalid config section");
    env.edit_kimi_config(|config| config.replace("event = 'BeforeTool'", ""));
    env.run_cli(&["setup"]).assert_exit_code(3).assert_stderr_contains("it has no `event`");
    env.edit_kimi_config(|config| config.replace("\"scripted-key\"", "\"scripted-key"));
    let output =
        env.run_cli(&["ask", "x"]).assert_exit_code(3).assert_stderr_contains("config.toml:6 is not valid TOML");
    assert!(!output.stderr.contains("scripted-key"));
}

#[test]
fn hooks_do_not_affect_the_users_own_kimi_sessions() {
    let env = TestEnvironment::with_replies([make_write_call("mine.txt", "mine")]);
    env.run_kimi_directly("x").assert_exit_code(0);
    assert_eq!(env.read_file("mine.txt"), "mine");
}
