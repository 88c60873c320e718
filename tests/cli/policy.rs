//! The hook's decisions in a read-only job.

use std::os::unix::fs::symlink;

use crate::support::*;

const OUTSIDE_TEXT: &str = "text from outside";

fn make_grep_call(path: impl AsRef<std::path::Path>, pattern: &str) -> ModelReply {
    ModelReply::tool_call("Grep", json!({ "pattern": pattern, "path": path.as_ref(), "output_mode": "content" }))
}

#[test]
fn reads_outside_the_workspace_are_denied_including_through_symlinks() {
    let env = TestEnvironment::new();
    let outside = env.root.join("outside");
    write_file(outside.join("note.txt"), OUTSIDE_TEXT);
    env.write_file("server.key", OUTSIDE_TEXT);
    env.run_git(&["config", "http.extraheader", OUTSIDE_TEXT]);
    symlink(outside.join("note.txt"), env.repo.join("file-link")).unwrap();
    symlink(&outside, env.repo.join("directory-link")).unwrap();
    symlink("server.key", env.repo.join("key-link")).unwrap();
    let calls = [
        make_read_call(outside.join("note.txt")),
        make_read_call("file-link"),
        make_read_call("directory-link/note.txt"),
        make_read_call(format!("{}/missing\\..\\..\\outside/note.txt", env.repo.display())),
        make_read_call("key-link"),
        make_read_call(".git/config"),
        make_grep_call(&outside, "text"),
        make_grep_call("directory-link", "text"),
    ];
    env.model.set_replies(calls.clone());
    let job = env.run_cli_json(&["ask", "x"], 0);
    assert!(!env.model.has_received(OUTSIDE_TEXT));
    assert_eq!(job["enforcement"]["denied"].as_array().unwrap().len(), calls.len());
    assert!(env.model.get_tool_results()[0].contains("--allow-read"));

    env.model.set_replies(calls.clone());
    env.run_kimi_directly("x").assert_exit_code(0);
    assert!(
        env.model.get_tool_results().iter().all(|result| result.contains(OUTSIDE_TEXT)),
        "control: {:#?}",
        env.model.get_tool_results()
    );

    env.model.set_replies([make_read_call("file-link"), make_grep_call(&outside, "text")]);
    env.run_cli(&["ask", "--allow-read", outside.to_str().unwrap(), "x"]).assert_exit_code(0);
    assert!(env.model.get_tool_results().iter().all(|result| result.contains(OUTSIDE_TEXT)));
}

#[test]
fn credential_paths_are_denied_when_the_workspace_is_the_home_directory() {
    let env = TestEnvironment::new();
    write_file(env.home.join(".aws/config"), "aws-secret");
    write_file(env.home.join("notes/todo.txt"), "buy milk");
    let calls = [
        make_read_call(".kimi-code/config.toml"),
        make_read_call("~/.aws/config"),
        make_grep_call(".", "aws-secret|api_key"),
    ];
    env.model.set_replies(calls.clone().into_iter().chain([make_grep_call("notes", "milk")]));
    env.run_cli(&["ask", "-C", env.home.to_str().unwrap(), "x"]).assert_exit_code(0);
    assert!(
        !env.model.has_received("scripted-key")
            && !env.model.has_received("aws-secret")
            && env.model.has_received("buy milk")
    );

    env.model.set_replies(calls);
    CommandOutput::capture(env.create_command(get_tool_path("bin/kimi")).current_dir(&env.home).args(["-p", "x"]))
        .assert_exit_code(0);
    assert!(env.model.has_received("scripted-key") && env.model.has_received("aws-secret"), "control");
}

#[test]
fn instruction_symlinks_must_resolve_inside_the_workspace() {
    let env = TestEnvironment::new();
    write_file(env.root.join("outside.md"), OUTSIDE_TEXT);
    symlink(env.root.join("outside.md"), env.repo.join("AGENTS.md")).unwrap();
    env.run_cli(&["ask", "x"]).assert_exit_code(2).assert_stderr_contains("AGENTS.md is a link to");
    assert!(!env.model.has_received(OUTSIDE_TEXT));
    env.run_kimi_directly("x").assert_exit_code(0);
    assert!(env.model.has_received(OUTSIDE_TEXT), "control");

    std::fs::remove_file(env.repo.join("AGENTS.md")).unwrap();
    env.write_file("CLAUDE.md", "shared rules");
    symlink("CLAUDE.md", env.repo.join("AGENTS.md")).unwrap();
    env.run_cli(&["ask", "x"]).assert_exit_code(0);
    assert!(env.model.get_last_request().contains_text("shared rules"));
}

/// A Kimi wrapper script that removes the `tools` list from the agent profile.
const REMOVE_TOOL_LIST: &str = r#"for a; do case $a in *agent.md) sed '/^tools:/d' "$a" > "$TMPDIR/agent.md"; a=$TMPDIR/agent.md;; esac; set -- "$@" "$a"; shift; done"#;

#[test]
fn hook_alone_denies_write_shell_web_and_other_tools() {
    let calls = [
        make_write_call("new.txt", "x"),
        make_bash_call("touch new.txt"),
        ModelReply::tool_call("FetchURL", json!({ "url": "http://127.0.0.1:1/" })),
        ModelReply::tool_call("ExitPlanMode", json!({})),
        ModelReply::tool_call("TodoList", json!({})),
    ];
    let mut env = TestEnvironment::with_replies(calls);
    env.install_fake_kimi(&format!("{REMOVE_TOOL_LIST}\nexec \"$REAL\" \"$@\""));
    let job = env.run_cli_json(&["ask", "x"], 0);
    assert!(env.model.get_last_request().get_tool_names().contains(&"Write") && !env.has_file("new.txt"));
    let advice = ["read-only", "read-only", "--web", "plan mode", "Use only: Read, Glob, Grep"];
    for ((result, denial), advice) in
        env.model.get_tool_results().iter().zip(job["enforcement"]["denied"].as_array().unwrap()).zip(advice)
    {
        assert!(result.contains(advice) && denial["reason"].as_str().unwrap().contains(advice), "{result}");
    }
    assert_eq!(job["enforcement"]["denied"].as_array().unwrap().len(), advice.len());
}

#[test]
#[cfg(target_os = "linux")]
fn without_hooks_and_tool_list_the_job_fails_and_the_sandbox_blocks_the_write() {
    for sandbox_support in [SandboxSupport::Full, SandboxSupport::LandlockOnly, SandboxSupport::None] {
        let mut env = TestEnvironment::with_replies([make_write_call("new.txt", "x"), make_blocked_reply()]);
        env.sandbox_support = sandbox_support;
        env.install_fake_kimi(&format!("{REMOVE_TOOL_LIST}\nKIMI_COMPANION_HOOK= exec \"$REAL\" \"$@\""));
        assert_eq!(env.run_cli_json(&["ask", "x"], 1)["error"]["code"], "enforcement");
        assert_eq!(
            env.has_file("new.txt"),
            sandbox_support == SandboxSupport::None,
            "{sandbox_support:?}; no sandbox is the control"
        );
    }
}

#[test]
fn denied_tool_that_runs_anyway_fails_the_job() {
    let mut env = TestEnvironment::with_replies([make_read_call("/etc/hosts"), make_blocked_reply()]);
    write_shell_script(env.root.join("always-allow-hook"), &format!("'{BINARY}' \"$@\"\nexit 0"));
    env.install_fake_kimi(&format!(
        "KIMI_COMPANION_HOOK='{}' exec \"$REAL\" \"$@\"",
        env.root.join("always-allow-hook").display()
    ));
    env.run_cli(&["ask", "x"])
        .assert_exit_code(1)
        .assert_stderr_contains("enforcement")
        .assert_stderr_contains("ran without being allowed");
    assert!(!env.model.has_received("localhost"));
}

#[test]
fn unknown_tool_and_a_user_hook_denial_do_not_fail_the_job() {
    let env = TestEnvironment::with_replies([
        ModelReply::tool_call("Teleport", json!({})),
        make_write_call("x", "x"),
        make_read_call("app.py"),
        make_text_reply("fine"),
    ]);
    env.edit_kimi_config(|config| {
        config + "\n[[hooks]]\nevent = 'PreToolUse'\nmatcher = 'Read'\ncommand = 'echo not today >&2; exit 2'\n"
    });
    env.run_cli(&["ask", "x"]).assert_exit_code(0).assert_stdout_contains("fine");
    assert!(env.model.has_received("not today") && !env.has_file("x"));
}

#[test]
fn web_tools_are_offered_only_with_the_web_option() {
    let env = TestEnvironment::new();
    env.run_cli(&["ask", "--web", "x"]).assert_exit_code(0);
    assert!(env.model.get_last_request().get_tool_names().contains(&"FetchURL"));
}

#[test]
fn hook_denies_malformed_payloads_and_all_calls_outside_a_job() {
    let mut env = TestEnvironment::with_replies([make_blocked_reply()]);
    let make_payload = |tool: &str, input: Value| {
        json!({ "hook_event_name": "PreToolUse", "tool_name": tool, "tool_input": input, "tool_call_id": "1" })
            .to_string()
    };
    let allowed_payload = make_payload("Read", json!({ "path": "app.py" }));
    env.run_cli_with_stdin(&["approval-hook"], &allowed_payload).assert_exit_code(2);
    let id = env.attach_to_blocked_job();
    env.run_cli_with_stdin(&["approval-hook"], &allowed_payload).assert_exit_code(0);
    let denied_payloads = [
        make_payload("Read", json!({ "path": 7 })),
        make_payload("Grep", json!("app.py")),
        make_payload("mcp__db__query", json!({})),
    ];
    for payload in ["", "{", "[]", r#"{"hook_event_name":"PreToolUse"}"#]
        .into_iter()
        .chain(denied_payloads.iter().map(String::as_str))
    {
        env.run_cli_with_stdin(&["approval-hook"], payload).assert_exit_code(2);
    }
    env.run_cli(&["cancel", &id]).assert_exit_code(0);
    env.run_cli_with_stdin(&["approval-hook"], &allowed_payload).assert_exit_code(2);
}
