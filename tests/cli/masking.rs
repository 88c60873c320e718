//! Secrets in the workspace and in the environment, on every path to the model.

use crate::support::*;

/// Occurs in every secret below.
const MARKER: &str = "Zx2Lm9Rt";

/// Assembled at run time, so that secret scanners do not flag this file.
pub fn make_token() -> String {
    format!("ghp_{}", format!("q7{MARKER}4V").repeat(3))
}

/// Has no recognizable shape, so it is masked only as a known value.
fn make_plain_secret(name: &str) -> String {
    format!("{name}-of-the-whole-company-{MARKER}")
}

fn make_password() -> String {
    format!("Xk9#{MARKER}$vL7@qR4!")
}

/// Unlike `has_received`, this includes the model's own tool calls, which Kimi sends back.
fn has_leaked(env: &TestEnvironment) -> bool {
    env.model.get_requests().iter().any(|request| request.body.to_string().contains(MARKER))
}

#[track_caller]
fn assert_each_result_leaks_in_plain_kimi(env: &TestEnvironment, calls: impl IntoIterator<Item = ModelReply>) {
    env.model.set_replies(calls);
    env.run_kimi_directly("x").assert_exit_code(0);
    let results = env.model.get_tool_results();
    assert!(results.iter().all(|result| result.replace('\0', "").contains(MARKER)), "control: {results:#?}");
}

fn find_placeholder(text: &str) -> String {
    let start = text.find("[masked secret ").unwrap_or_else(|| panic!("no placeholder in {text}"));
    text[start..=start + text[start..].find(']').unwrap()].to_owned()
}

fn make_grep_call(pattern: &str) -> ModelReply {
    ModelReply::tool_call("Grep", json!({ "pattern": pattern, "output_mode": "content", "include_ignored": true }))
}

#[test]
fn command_output_is_masked_and_commands_get_the_real_values() {
    let commands = [
        "git remote -v",
        "grep -rn API_TOKEN .",
        ". ./.env; test ${#API_TOKEN} = 34 && echo \"loaded $API_TOKEN\" >&2; exit 3",
        "head -c 20 token; sleep 0.2; tail -c +21 token",
        "env",
    ];
    for sandbox_support in EACH_LEVEL {
        let mut env = TestEnvironment::with_replies(commands.map(make_bash_call));
        env.sandbox_support = sandbox_support;
        env.run_git(&[
            "remote",
            "add",
            "origin",
            &format!("https://me:{}@git.invalid/app", make_plain_secret("remote")),
        ]);
        env.write_file(".env", format!("API_TOKEN={}\n", make_plain_secret("file")));
        env.write_file("token", make_token());
        ["DB_PWD", "REDIS_PW", "MINIO_SK"].iter().for_each(|name| env.set_env_var(name, make_plain_secret(name)));
        env.set_env_var("CONNECTION", format!("Server=db;Password={}", make_password()));
        env.set_env_var("DATABASE_URL", format!("postgres://app:{}@localhost/app", make_plain_secret("url")));

        let output =
            env.run_cli(&["rescue", "--json", "x"]).assert_exit_code(0).assert_stderr_contains("4 in command output");
        let results = env.model.get_tool_results();
        assert!(!has_leaked(&env) && results.iter().all(|result| result.contains("[masked secret ")), "{results:#?}");
        assert!(results[2].contains("loaded") && !output.stdout.contains(MARKER));
        assert_eq!(output.parse_json()["enforcement"]["masked"], json!([{ "location": "command output", "count": 4 }]));
        assert_each_result_leaks_in_plain_kimi(&env, commands.map(make_bash_call));
    }
}

#[test]
fn output_of_background_tasks_and_of_verify_is_masked() {
    let env = TestEnvironment::new();
    env.write_file(".env", format!("API_TOKEN={}\n", make_plain_secret("file")));
    let task =
        json!({ "command": "cut -d= -f2 .env; touch printed", "run_in_background": true, "description": "Print" });
    env.model.set_script(move |request| match request.count_replies() {
        0 => ModelReply::tool_call("Bash", task.clone()),
        1 => make_bash_call("until [ -e printed ]; do sleep 0.01; done"),
        _ if !request.get_messages("tool").concat().contains("[masked") && !request.contains_text(MARKER) => {
            let result = request.get_messages("tool").remove(0);
            let task_id = result.lines().find_map(|line| line.strip_prefix("task_id: ")).unwrap();
            ModelReply::tool_call("TaskOutput", json!({ "task_id": task_id }))
        }
        _ => make_text_reply("Done."),
    });
    let verify = "test -e ran || { touch ran; echo \"verify: $(cut -d= -f2 .env)\"; false; }";
    env.run_cli(&["rescue", "--verify", verify, "x"]).assert_exit_code(0);
    assert!(!has_leaked(&env) && env.model.has_received("verify: [masked secret "));
    assert!(env.model.get_tool_results().concat().contains("[masked secret "));
    env.run_kimi_directly("x").assert_exit_code(0);
    assert!(has_leaked(&env), "control");
}

#[test]
fn read_and_grep_show_files_with_their_secrets_masked() {
    let key_line = format!("{MARKER}q7V4b8Kc").repeat(4);
    let make_marker = |word| format!("-----{word} PRIVATE KEY-----");
    let private_key = [make_marker("BEGIN"), key_line.clone(), key_line, make_marker("END")].join("\n");
    let windows_text = format!("\u{feff}$password = '{}'\r\n", make_password());
    let files = [
        ("service-account.json", json!({ "private_key": private_key }).to_string().into_bytes()),
        (".npmrc", format!("//mirror.invalid/:_authToken={}\r\n", make_plain_secret("npm")).into()),
        ("terraform.tfvars", format!("db_password = \"{}\"\n", make_plain_secret("terraform")).into()),
        (".dev.vars", format!("\u{feff}SESSION_SECRET={}\n", make_plain_secret("session")).into()),
        ("settings.py", format!("TOKEN = '{}'\n", make_token()).into()),
        ("fixture.txt", private_key.into()),
        ("deploy.ps1", windows_text.encode_utf16().flat_map(u16::to_le_bytes).collect()),
    ];
    let mut calls: Vec<_> = files.iter().map(|(path, _)| make_read_call(path)).collect();
    calls.push(ModelReply::tool_call("Read", json!({ "path": "fixture.txt", "line_offset": 3, "n_lines": 1 })));
    calls.push(make_grep_call("Lm9"));
    let env = TestEnvironment::new();
    files.iter().for_each(|(path, content)| env.write_file(path, content));
    env.write_file(".gitignore", "*.json\n.npmrc\n*.tfvars\n.dev.vars\n");
    for subcommand in ["ask", "rescue"] {
        env.model.set_replies(calls.clone());
        let job = env.run_cli_json(&[subcommand, "x"], 0);
        let results = env.model.get_tool_results();
        assert!(!has_leaked(&env) && results.iter().all(|result| result.contains("[masked secret ")), "{results:#?}");
        let expected = files.each_ref().map(|(path, _)| json!({ "location": path, "count": 1 }));
        assert_eq!(job["enforcement"]["masked"], json!(expected));
    }
    assert_each_result_leaks_in_plain_kimi(&env, calls);
}

#[test]
fn a_review_masks_its_diff_and_can_read_the_masked_files() {
    let env =
        TestEnvironment::with_replies([make_read_call("db.py"), make_read_call("ca.pem"), make_review_reply(&[])]);
    env.write_file(".gitignore", ".env\n");
    env.write_file(".env", format!("API_TOKEN={}\n", make_plain_secret("file")));
    let files = [
        ("app.json", format!(r#"{{"Default": "Server=db;User Id=sa;Password={};"}}"#, make_password())),
        ("db.py", format!("password = \"{}\"\nretries = 3\n", make_password())),
        ("notes.md", format!("Log in with {}.\n", make_plain_secret("file"))),
        ("secret.manifest", format!("kind: Secret\ndata:\n  db: {MARKER}\n")),
    ];
    files.iter().for_each(|(path, content)| env.write_file(path, content));
    let ordinary_code = ["const apiKey = openAiGpt4ApiKey", "postgres://postgres:postgres@localhost/test"];
    env.write_file("client.js", ordinary_code.join("\n"));
    env.write_file("ca.pem", "-----BEGIN CERTIFICATE-----\nMIIBszCCAVmgAwIBAgIU\n-----END CERTIFICATE-----\n");
    let job = env.run_cli_json(&["review", "--uncommitted"], 0);
    assert!(!has_leaked(&env) && ordinary_code.iter().all(|code| env.model.has_received(code)));
    let results = env.model.get_tool_results();
    assert!(results[0].contains("retries = 3") && results[1].contains("MIIBsz"), "{results:#?}");
    assert_eq!(
        job["enforcement"]["masked"],
        json!(files.each_ref().map(|(path, _)| json!({ "location": path, "count": 1 })))
    );
    assert_each_result_leaks_in_plain_kimi(&env, files.map(|(path, _)| make_read_call(path)));
}

#[test]
fn edits_restore_a_placeholder_in_its_own_file_also_after_a_resume() {
    let env = TestEnvironment::with_replies([make_read_call("db.py")]);
    env.write_file("db.py", format!("password = '{}'\r\nretries = 3\r\n", make_password()));
    let id = get_job_id(&env.run_cli_json(&["rescue", "x"], 0)).to_owned();
    let placeholder = find_placeholder(&env.model.get_tool_results()[0]);
    let (old_text, new_text) =
        (format!("password = '{placeholder}'\nretries = 3"), format!("login = '{placeholder}'\nretries = 4"));
    env.model.set_replies([
        make_read_call("db.py"),
        ModelReply::tool_call("Edit", json!({ "path": "db.py", "old_string": old_text, "new_string": new_text })),
        make_bash_call("cp db.py edited.py; cat db.py"),
        make_read_call("db.py"),
        make_write_call("db.py", &format!("LOGIN = '{placeholder}'\n")),
        make_write_call("README.md", &placeholder),
        make_bash_call(&format!("echo '{placeholder}' > db.py")),
        make_bash_call(&format!("echo '{}' > damaged.py", placeholder.replacen(' ', "' '", 1))),
    ]);
    let job = env.run_cli_json(&["resume", &id, "y"], 0);
    assert_eq!(env.read_file("edited.py"), format!("login = '{}'\r\nretries = 4\r\n", make_password()));
    assert_eq!(env.read_file("db.py"), format!("LOGIN = '{}'\n", make_password()));
    assert!(!has_leaked(&env) && !env.has_file("README.md"));
    assert_eq!(job["enforcement"]["denied"].as_array().unwrap().len(), 2);
    assert!(job["notes"].to_string().contains("damaged.py contains a `[masked secret"), "{}", job["notes"]);
    assert!(!env.run_cli(&["replay", "--raw"]).assert_stdout_contains("LOGIN").stdout.contains(MARKER));
}

#[test]
#[cfg(target_os = "linux")]
fn instruction_files_are_masked_or_the_job_is_refused() {
    let mut env =
        TestEnvironment::with_replies([make_bash_call("git status --short; echo clean"), make_read_call("AGENTS.md")]);
    env.write_file("AGENTS.md", format!("Log in with {}.\n", make_plain_secret("file")));
    env.write_file(".env", format!("API_TOKEN={}\n", make_plain_secret("file")));
    env.commit_all();
    write_file(env.get_kimi_home().join("AGENTS.md"), format!("My token is {}.\n", make_token()));
    env.run_cli(&["rescue", "x"]).assert_exit_code(0).assert_stderr_contains("1 in AGENTS.md");
    assert_eq!(env.model.get_tool_results()[0].trim(), "clean");
    env.run_cli(&["rescue", "--worktree", "x"]).assert_exit_code(0);
    assert!(
        ["Log in with [masked secret ", "My token is [masked secret "].iter().all(|text| env.model.has_received(text))
    );

    env.sandbox_support = SandboxSupport::LandlockOnly;
    env.run_cli(&["ask", "x"]).assert_exit_code(2).assert_stderr_contains("AGENTS.md contains a secret");
    assert!(!has_leaked(&env));
    env.run_kimi_directly("x").assert_exit_code(0);
    assert!(has_leaked(&env), "control");
}

#[test]
#[cfg(target_os = "linux")]
fn file_tools_never_read_proc() {
    let calls = [make_read_call("/proc/self/status"), make_read_call("process/app.py")];
    let env = TestEnvironment::with_replies(calls.clone());
    std::os::unix::fs::symlink("/proc/self/cwd", env.repo.join("process")).unwrap();
    env.run_cli(&["ask", "--allow-read", "/", "x"]).assert_exit_code(0);
    assert!(env.model.get_tool_results().iter().all(|result| result.contains("leads into /proc")));
    env.model.set_replies(calls);
    env.run_kimi_directly("x").assert_exit_code(0);
    assert!(env.model.has_received("VmRSS") && env.model.has_received("return a + b"), "control");
}

#[test]
fn the_known_secrets_are_served_only_with_the_access_token() {
    let mut env = TestEnvironment::new();
    let calls = [make_grep_call("return"), make_text_reply("Done.")];
    env.model.set_replies(calls.clone());
    env.run_cli(&["ask", "x"]).assert_exit_code(0);
    assert!(env.model.get_tool_results()[0].contains("return a + b"), "control");
    env.model.set_replies(calls);
    env.install_fake_kimi("KIMI_COMPANION_ACCESS_TOKEN=guessed exec \"$REAL\" \"$@\"");
    env.run_cli(&["ask", "x"]).assert_exit_code(0);
    assert!(env.model.get_tool_results()[0].contains("access token for the redactor is wrong"));
}
