use std::collections::BTreeSet;

use crate::support::*;

/// Occurs in every secret below. No secret resembles a token, so pattern-based masking cannot pass the test.
const SECRET_MARKER: &str = "planted";

#[test]
fn no_subcommand_prints_or_stores_a_secret() {
    let mut env = TestEnvironment::new();
    env.set_env_var("KIMI_LOOP_MAX_ATTEMPTS_PER_STEP", "2");
    env.set_env_var("RUST_LOG", "trace");
    env.set_env_var("SERVICE_TOKEN", "planted-variable");
    env.set_env_var("HTTPS_PROXY", format!("http://me:planted-proxy@127.0.0.1:{}", env.model.get_port()));
    let url = format!("http://me:planted-url@127.0.0.1:{}/v1", env.model.get_port());
    env.edit_kimi_config(|config| {
        config.replace("\"scripted-key\"", "'planted-key'\ncustom_headers = { X-Team = 'planted-header' }")
            + &format!("\n[providers.far]\ntype = 'openai'\napi_key = 'planted-far'\nbase_url = '{url}'\n")
            + "env = { NAME = 'planted-env' }\n[models.far]\nprovider = 'far'\nmodel = 'm'\nmax_context_size = 99999\n"
            + "[[hooks]]\nevent = 'Stop'\ncommand = 'true planted-hook'\n"
    });
    let kimi_home = env.get_kimi_home();
    let servers = json!({
        "local": { "command": "true", "args": ["--key", "planted-argument"], "env": { "KEY": "planted-server" } },
        "remote": { "url": format!("{url}?key=planted-query"), "headers": { "X": "planted-mcp" }, "enabled": false },
    });
    let manifest =
        json!({ "name": "p", "mcpServers": servers, "hooks": [{ "event": "Stop", "command": "true planted" }] });
    write_file(kimi_home.join("mcp.json"), json!({ "mcpServers": servers }).to_string());
    write_file(kimi_home.join("plugins/p/kimi.plugin.json"), manifest.to_string());
    let record = json!({ "id": "p", "root": kimi_home.join("plugins/p"), "enabled": true, "originalSource": url });
    write_file(kimi_home.join("plugins/installed.json"), json!({ "plugins": [record] }).to_string());
    write_file(kimi_home.join("credentials/kimi-code.json"), r#"{"access_token": "planted-login"}"#);
    env.write_file(".mcp.json", r#"{"mcpServers": "planted-misplaced"}"#);
    env.commit_all();
    env.write_file("new.py", "x = 1\n");

    let mut tested_subcommands = BTreeSet::new();
    let mut run_and_assert_no_secret = |line: &str| {
        let arguments: Vec<_> = line.split(' ').collect();
        tested_subcommands.insert(arguments[0].to_owned());
        let output = env.run_cli(&arguments);
        assert!(
            !format!("{}{}", output.stdout, output.stderr).contains(SECRET_MARKER),
            "{line}:\n{}{}",
            output.stdout,
            output.stderr
        );
        output
    };
    env.model.set_replies([
        make_read_call(env.get_kimi_config_path()),
        make_bash_call("env; cat ~/.kimi-code/config.toml"),
        make_write_call("out", "x"),
    ]);
    run_and_assert_no_secret("rescue --worktree work").assert_exit_code(0);
    let id = get_job_id(&env.get_newest_job()).to_owned();
    run_and_assert_no_secret(&format!("resume {id} more")).assert_exit_code(0);
    for line in
        "diff,apply,undo,usage,status,result,wait,replay,models,inventory --sessions,setup,setup --check,setup --print,\
        ask --dry-run hello,steer 0 hello,dismiss --list,cancel"
            .split(',')
    {
        run_and_assert_no_secret(line);
        run_and_assert_no_secret(&format!("{line} --json"));
    }
    run_and_assert_no_secret(&format!("status {id} --json")).assert_exit_code(0);
    run_and_assert_no_secret(&format!("replay {id} --raw")).assert_exit_code(0).assert_stdout_contains("tool_call_id");
    assert!(run_and_assert_no_secret("ask -m far hello").exit_code != Some(0));
    // The provider's error message quotes the key.
    env.model.set_replies([make_error_reply(500, "Down for planted-key with planted-header")]);
    run_and_assert_no_secret("ask hello").assert_exit_code(0);
    run_and_assert_no_secret("replay --raw").assert_stdout_contains("Down for");
    env.model.set_script(|_| make_error_reply(401, "Incorrect API key provided: planted-key"));
    for line in ["ask hello", "review", "challenge", "pursue win", "swarm look", "doctor --live --json"] {
        run_and_assert_no_secret(line).assert_exit_code(3);
    }
    run_and_assert_no_secret("setup --enable-review-gate").assert_exit_code(0);
    run_and_assert_no_secret("review-gate").assert_stdout_contains("not reviewed");

    let list_files_with_secret = |directory: &std::path::Path| {
        CommandOutput::capture(env.create_command("grep").args(["-rl", SECRET_MARKER]).arg(directory)).stdout
    };
    assert_eq!(list_files_with_secret(&env.get_state_directory()), "");
    assert_ne!(list_files_with_secret(&kimi_home), "");
    env.edit_kimi_config(|config| config + "api_key = planted-unquoted\n");
    for line in ["models", "inventory", "setup", "ask hello", "setup --uninstall", "prune", "man", "completions bash"] {
        run_and_assert_no_secret(line);
    }

    let help = env.run_cli(&["--help"]).stdout;
    let listed_subcommands =
        help.lines().skip_while(|line| *line != "Commands:").skip(1).take_while(|line| !line.is_empty());
    let listed_subcommands = listed_subcommands.filter_map(|line| line.strip_prefix("  ")?.split(' ').next());
    // The excluded subcommands only implement protocols on top of the tested ones.
    let expected: Vec<_> =
        listed_subcommands.filter(|subcommand| !["", "help", "approval-hook", "mcp"].contains(subcommand)).collect();
    assert!(
        expected.len() > 15 && expected.iter().all(|subcommand| tested_subcommands.contains(*subcommand)),
        "expected {expected:?}, tested {tested_subcommands:?}"
    );
}

#[test]
fn provider_registry_key_is_withheld_and_redacted() {
    let mut env = TestEnvironment::new();
    env.set_env_var("OPENAI_TEAM", "planted-variable");
    env.set_env_var("SHOWN", "control");
    env.edit_kimi_config(|config| {
        let provider = "registry = 'team'\ncustom_headers = { X-Team = 'Bearer planted-header' }";
        config.replace("api_key = \"scripted-key\"", provider).replace("\nprovider =", "\nprovider_id =")
            + &format!("[provider_registries.team]\nurl = 'http://127.0.0.1:{}/api.json'\n", env.model.get_port())
            + "api_key_env = 'OPENAI_TEAM'\n"
    });
    env.model.set_replies([make_bash_call("echo $OPENAI_TEAM $SHOWN")]);
    env.run_cli(&["rescue", "work"]).assert_exit_code(0);
    assert_eq!(env.model.get_tool_results()[0].trim(), "control");

    env.edit_kimi_config(|config| config.replace("api_key_env = 'OPENAI_TEAM'", "api_key = 'planted-key'"));
    env.model.set_script(|_| make_error_reply(401, "Refused planted-key and planted-header"));
    assert!(
        !env.run_cli(&["ask", "hello"])
            .assert_exit_code(3)
            .assert_stderr_contains("Refused")
            .stderr
            .contains(SECRET_MARKER)
    );
    env.run_doctor_without_kimi(&[]).assert_stdout_contains("a key in Kimi's config is present");
}
