//! The plugins in headless hosts. The host, the binary and Kimi are real; both models are mocks.

mod claude;
mod codex;
mod dsh;
mod host_model;
mod inspector;
mod network_isolation;

use std::path::{Path, PathBuf};
use std::process::Command;

use self::host_model::HostModel;
use self::network_isolation::run_without_network;
use crate::support::*;

const PROJECT_DIRECTORY: &str = env!("CARGO_MANIFEST_DIR");
const INSTALL_COMMAND: &str = "npm install -g kimi-companion";
/// The limit on what an unused plugin adds to each request: under 1,000 tokens of JSON and English.
const MAX_IDLE_BYTES: usize = 4000;
/// Contains each construct that a shell or a host is known to alter.
const SPECIAL_CHARACTERS: &str =
    "it's \"x\"; $(touch ran) !`touch ran` a != b {\"a\": 1} \\ ${CLAUDE_SESSION_ID}\n```\n$HOME 你好\n```";

fn get_plugin_directory() -> PathBuf {
    Path::new(PROJECT_DIRECTORY).join("plugin")
}

/// Puts the binary on the hosts' PATH.
fn install_binary(env: &TestEnvironment) {
    std::fs::create_dir_all(env.root.join("bin")).unwrap();
    std::os::unix::fs::symlink(BINARY, env.root.join("bin/kimi-companion")).unwrap();
}

fn build_path_variable(env: &TestEnvironment) -> String {
    format!(
        "{}:{}:{}:/usr/bin:/bin",
        env.root.join("bin").display(),
        get_tool_path("hosts").display(),
        get_tool_path("bin").display()
    )
}

fn create_host_command(env: &TestEnvironment, name: &str) -> Command {
    let mut command = env.create_command(get_tool_path(&format!("hosts/{name}")));
    command.env("PATH", build_path_variable(env)).env("DO_NOT_TRACK", "1").env("NO_PROXY", "127.0.0.1");
    // Without a network namespace, these proxies still keep a host's requests on loopback.
    command
        .envs(["HTTP_PROXY", "HTTPS_PROXY"].map(|name| (name, format!("http://127.0.0.1:{}", env.model.get_port()))));
    command
}

const GATED_REQUEST: &str = "Make add() add.";
const FINDING_TITLE: &str = "Bug in app.py";

fn enable_gate_with_finding(env: &TestEnvironment) {
    env.write_config("review_gate_deadline = '80s'");
    env.run_cli(&["setup", "--enable-review-gate"]).assert_exit_code(0);
    env.write_file("app.py", "def add(a, b):\n    return a - b\n");
    env.model.set_script(|_| make_review_reply(&[make_finding("high", "app.py", 2)]));
}

#[track_caller]
fn assert_gate_received_task(env: &TestEnvironment) {
    let prompt = env.model.get_last_request().get_messages("user").concat();
    assert_eq!(prompt.matches("\n<request-").count(), 1, "{prompt}");
    assert!(
        prompt.contains(&format!(">\n{GATED_REQUEST}\n</request-")) && prompt.contains("<agent-message-"),
        "{prompt}"
    );
}

fn list_job_kinds(env: &TestEnvironment) -> Vec<String> {
    let jobs = env.run_cli_json(&["status"], 0);
    jobs.as_array().unwrap().iter().rev().map(|job| job["kind"].as_str().unwrap().to_owned()).collect()
}

#[test]
fn manifest_versions_match_the_crate_version() {
    for manifest in [".claude-plugin/plugin.json", ".codex-plugin/plugin.json", "package.json"] {
        let manifest: Value =
            serde_json::from_slice(&std::fs::read(get_plugin_directory().join(manifest)).unwrap()).unwrap();
        assert_eq!(manifest["version"], env!("CARGO_PKG_VERSION"));
    }
}

fn create_request_with_secret(env: &TestEnvironment) -> String {
    env.write_file(".env", "DB_PASSWORD=q8Zr2LmV7xTn4Kb9\n");
    "Port the parser, and log in with q8Zr2LmV7xTn4Kb9.".into()
}

/// The host's model has answered [`create_request_with_secret`], and has read `app.py` with `tool`.
fn assert_kimi_received_conversation(env: &TestEnvironment, tool: &str) {
    let prompt = env.model.get_last_request().get_messages("user").remove(0);
    let tool_call = format!("Agent's tool call: {tool}");
    for text in ["What is left?", "User: Port the parser, and log in with [masked secret", "Agent: Shown.", &tool_call]
    {
        assert_eq!(prompt.matches(text).count(), 1, "{text} in {prompt}");
    }
    assert!(!prompt.contains("return a + b"), "{prompt}");
}

#[test]
fn setup_installs_updates_and_removes_each_plugin_without_a_checkout() {
    run_without_network(|| {
        let mut env = TestEnvironment::new();
        install_binary(&env);
        env.set_env_var("PATH", build_path_variable(&env));
        for name in ["CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "DISABLE_AUTOUPDATER", "DO_NOT_TRACK"] {
            env.set_env_var(name, "1");
        }
        env.set_env_var("DSH_TELEMETRY_MODE", "DISABLED");
        env.set_env_var("npm_config_update_notifier", "false");
        env.run_cli(&["setup"])
            .assert_stdout_contains("Found Codex. To add its plugin: kimi-companion setup --host codex");
        let cache_path = format!("plugins/cache/kimi-companion/kimi/{}", env!("CARGO_PKG_VERSION"));
        let hosts =
            [("claude", &*cache_path), ("codex", &cache_path), ("dsh", "profiles/web/node_modules/kimi-companion-dsh")];
        for (index, (host, plugin_path)) in hosts.into_iter().enumerate() {
            let get_status = || env.run_cli_json(&["setup"], 0)["hosts"][index]["plugin"].take();
            let launcher = env.home.join(format!(".{host}")).join(plugin_path).join("launch");
            env.run_cli(&["setup", "--host", host]).assert_exit_code(0);
            assert_eq!(get_status(), "current", "{host}");
            CommandOutput::capture(env.create_command(&launcher).arg("--version"))
                .assert_stdout_contains("kimi-companion");

            write_file(&launcher, "an older launcher");
            assert_eq!(get_status(), "outdated", "{host}");
            env.run_cli(&["setup", "--host", host]).assert_exit_code(0);
            assert_eq!(get_status(), "current", "{host}");

            for expected in [true, false] {
                assert_eq!(
                    env.run_cli_json(&["setup", "--host", host, "--uninstall"], 0)["changed"],
                    expected,
                    "{host}"
                );
            }
            assert_eq!(get_status(), "missing", "{host}");
        }
        env.run_cli(&["setup", "--check"]).assert_exit_code(0);
    });
}
