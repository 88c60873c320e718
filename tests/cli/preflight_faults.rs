//! The checks before a job starts reject what is unsafe, and accept what a newer Kimi accepts.

use std::fs;

use crate::support::*;

/// Returns a shell script that runs the real Kimi with the string literal `old` in its source replaced by `new`.
fn make_modified_kimi_script(env: &TestEnvironment, old: &str, new: &str) -> String {
    let loader = format!(
        r#"require("node:module").registerHooks({{ load(url, context, nextLoad) {{
            const loaded = nextLoad(url, context);
            return url.endsWith("/app.mjs") ? {{ ...loaded, source: String(loaded.source).replaceAll('"{old}"', '"{new}"') }} : loaded;
        }} }});"#
    );
    let loader_path = env.root.join("loader.cjs");
    write_file(&loader_path, loader);
    // The shared compile cache must keep the unmodified code.
    let kimi = get_tool_path("bin/kimi");
    format!("NODE_DISABLE_COMPILE_CACHE=1 exec node --require '{}' '{}' \"$@\"", loader_path.display(), kimi.display())
}

fn assert_certification_fails_without_record(record_type: &str) {
    let mut env = TestEnvironment::with_replies([ModelReply::Truncated("The answer is".into())]);
    let program = env.root.join("modified/kimi");
    write_shell_script(&program, &make_modified_kimi_script(&env, record_type, "renamed.record"));
    env.set_env_var("KIMI_COMPANION_KIMI", program);
    env.run_cli(&["ask", "x"]).assert_exit_code(3);
    assert!(env.model.get_requests().is_empty());

    // Control: the modified Kimi works, and only the record's name differs.
    CommandOutput::capture(env.create_command(env.root.join("modified/kimi")).args(["-p", "x"]));
    let log = fs::read_to_string(env.get_session_log_path()).unwrap();
    assert!(log.contains("\"renamed.record\"") && !log.contains(&format!("\"{record_type}\"")));
}

#[test]
fn certification_fails_if_kimi_renames_the_finish_reason_record() {
    assert_certification_fails_without_record("step.end");
}

#[test]
fn certification_fails_if_kimi_renames_the_usage_record() {
    assert_certification_fails_without_record("usage.record");
}

#[test]
fn hook_event_that_only_a_newer_kimi_accepts_does_not_prevent_jobs() {
    let mut env = TestEnvironment::with_replies([make_read_call("/etc/hosts")]);
    env.edit_kimi_config(|config| config + "\n[[hooks]]\nevent = 'DirectoryChanged'\ncommand = 'true'\n");
    env.install_fake_kimi(&make_modified_kimi_script(&env, "CwdChanged", "DirectoryChanged"));
    let job = env.run_cli_json(&["ask", "x"], 0);
    assert_eq!(job["enforcement"]["denied"][0]["tool"], "Read", "the hooks are active");

    // Control: the pinned Kimi would drop every hook because of this entry.
    let request_count = env.model.get_requests().len();
    env.set_env_var("KIMI_COMPANION_KIMI", get_tool_path("bin/kimi"));
    env.run_cli(&["ask", "x"]).assert_exit_code(3).assert_stderr_contains("DirectoryChanged");
    assert_eq!(env.model.get_requests().len(), request_count);
}

#[test]
#[cfg(target_os = "linux")]
fn sandbox_level_none_always_warns() {
    let mut env = TestEnvironment::new();
    assert_eq!(env.run_cli_json(&["ask", "x"], 0)["notes"], json!([]));
    env.sandbox_support = SandboxSupport::None;
    for arguments in [&["ask", "x"][..], &["rescue", "--no-sandbox", "x"]] {
        let job = env.run_cli(&[&["--json"], arguments].concat()).assert_stderr_contains("sandbox").parse_json();
        assert!(job["enforcement"]["sandbox"] == "none" && job["notes"].to_string().contains("sandbox"), "{job:#}");
    }
}

#[test]
fn sarif_format_is_rejected_before_a_rescue_is_resumed() {
    let env = TestEnvironment::new();
    let job = env.run_cli_json(&["rescue", "x"], 0);
    env.model.set_replies([make_write_call("new.txt", "new")]);
    env.run_cli(&["resume", get_job_id(&job), "--format", "sarif", "more"]).assert_exit_code(2);
    assert!(!env.has_file("new.txt") && env.get_newest_job()["id"] == job["id"]);
    env.run_cli(&["resume", get_job_id(&job), "more"]).assert_exit_code(0);
    assert!(env.has_file("new.txt"), "control");
}
