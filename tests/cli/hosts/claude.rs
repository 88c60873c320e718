use super::*;

const MCP_TOOL_PREFIX: &str = "mcp__plugin_kimi_kimi";

fn encode_messages_events(call: Option<(String, &str, &Value)>) -> Vec<Value> {
    let (block, delta, stop_reason) = match call {
        Some((id, name, input)) => (
            json!({ "type": "tool_use", "id": id, "name": name, "input": {} }),
            json!({ "type": "input_json_delta", "partial_json": input.to_string() }),
            "tool_use",
        ),
        None => (json!({ "type": "text", "text": "" }), json!({ "type": "text_delta", "text": "Shown." }), "end_turn"),
    };
    let (id, usage) = (uuid::Uuid::new_v4(), json!({ "input_tokens": 1, "output_tokens": 1 }));
    let message =
        json!({ "id": id, "type": "message", "role": "assistant", "model": "scripted", "content": [], "usage": usage });
    vec![
        json!({ "type": "message_start", "message": message }),
        json!({ "type": "content_block_start", "index": 0, "content_block": block }),
        json!({ "type": "content_block_delta", "index": 0, "delta": delta }),
        json!({ "type": "content_block_stop", "index": 0 }),
        json!({ "type": "message_delta", "delta": { "stop_reason": stop_reason }, "usage": usage }),
        json!({ "type": "message_stop" }),
    ]
}

struct ClaudeHost {
    env: TestEnvironment,
    host_model: HostModel,
}

impl ClaudeHost {
    fn without_plugin() -> Self {
        Self { env: TestEnvironment::new(), host_model: HostModel::start(encode_messages_events) }
    }

    fn with_plugin() -> Self {
        let claude = Self::without_plugin();
        install_binary(&claude.env);
        claude.install_plugin();
        claude
    }

    fn install_plugin(&self) {
        self.run_host(&["plugin", "marketplace", "add", PROJECT_DIRECTORY]);
        self.run_host(&["plugin", "install", "kimi@kimi-companion"]);
    }

    fn create_command(&self, arguments: &[&str]) -> Command {
        let mut command = create_host_command(&self.env, "claude");
        command.env("ANTHROPIC_BASE_URL", self.host_model.get_url()).env("ANTHROPIC_API_KEY", "scripted");
        command.env("CLAUDE_CODE_TMPDIR", &self.env.root);
        command.env("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1").env("DISABLE_AUTOUPDATER", "1").args(arguments);
        command
    }

    #[track_caller]
    fn run_host(&self, arguments: &[&str]) -> CommandOutput {
        CommandOutput::capture(&mut self.create_command(arguments)).assert_exit_code(0)
    }

    #[track_caller]
    fn send_prompt(&self, text: &str) -> CommandOutput {
        self.run_host(&["-p", text, "--permission-mode", "default"])
    }

    fn queue_mcp_call(&self, tool: &str, input: Value) {
        self.host_model.queue_tool_call(&format!("{MCP_TOOL_PREFIX}__{tool}"), input);
    }
}

#[test]
fn plugin_installs_adds_few_bytes_and_passes_arguments_unchanged() {
    run_without_network(|| {
        let claude = ClaudeHost::without_plugin();
        let ClaudeHost { env, host_model } = &claude;
        // The validator warns that it does not follow the link `hooks`, whose target is validated next.
        claude.run_host(&["plugin", "validate", PROJECT_DIRECTORY]);
        claude.run_host(&["plugin", "validate", "--strict", get_plugin_directory().to_str().unwrap()]);
        claude.send_prompt("hello");
        let baseline_length = host_model.get_last_request().body_length;
        claude.install_plugin();
        install_binary(env);
        claude.send_prompt("hello");
        host_model.assert_last_request_contains("kimi_swarm_write");
        assert!(
            host_model.get_last_request().body_length - baseline_length < MAX_IDLE_BYTES,
            "it adds {} bytes",
            host_model.get_last_request().body_length - baseline_length
        );

        env.model.set_replies([make_text_reply("It adds.")]);
        claude.send_prompt(&format!("/kimi:ask --budget 1m {SPECIAL_CHARACTERS}"));
        assert_eq!(get_task(&env.model.get_last_request()), SPECIAL_CHARACTERS);
        assert!(!env.has_file("ran"));
        host_model.assert_last_request_contains("It adds.");
        host_model.assert_last_request_contains("do not fix findings");

        claude.send_prompt("/kimi:ask --wrong option");
        host_model.assert_last_request_contains("unexpected argument '--wrong'");

        env.model.set_replies([make_text_reply(&"A long answer.\n".repeat(4000))]);
        claude.send_prompt("/kimi:ask more");
        host_model.assert_last_request_contains("saved to");

        env.model.set_replies([make_write_call("new.txt", "made"), make_text_reply("Made it.")]);
        claude.send_prompt("/kimi:rescue --worktree make a file");
        let id = get_job_id(&env.get_newest_job()).to_owned();
        claude.send_prompt(&format!("/kimi:apply {id}"));
        assert_eq!(env.read_file("new.txt"), "made");
        claude.send_prompt(&format!("/kimi:undo {id}"));
        assert!(!env.has_file("new.txt"));

        enable_gate_with_finding(env);
        claude.send_prompt(GATED_REQUEST);
        host_model.assert_last_request_contains(FINDING_TITLE);
        assert_gate_received_task(env);

        std::fs::remove_file(env.root.join("bin/kimi-companion")).unwrap();
        claude.send_prompt("/kimi:ask hello").assert_stdout_contains(INSTALL_COMMAND);
    });
}

#[test]
fn every_slash_command_maps_to_a_subcommand() {
    let env = TestEnvironment::without_setup();
    for file in std::fs::read_dir(get_plugin_directory().join("commands")).unwrap() {
        let subcommand = file.unwrap().path().file_stem().unwrap().to_str().unwrap().to_owned();
        let payload =
            json!({ "session_id": "one", "command_name": format!("kimi:{subcommand}"), "command_args": "--help" });
        env.run_cli_with_stdin(&["__keep-typed"], payload.to_string()).assert_exit_code(0);
        let run_slash_command = |session| {
            CommandOutput::capture(env.create_cli_command(&["__run-typed"]).env("CLAUDE_CODE_SESSION_ID", session))
                .assert_exit_code(0)
        };
        run_slash_command("another").assert_stderr_contains("No typed command");
        run_slash_command("one").assert_stdout_contains(&format!("Usage: kimi-companion {subcommand}"));
    }
}

#[test]
fn only_the_user_can_grant_permissions() {
    run_without_network(|| {
        let claude = ClaudeHost::with_plugin();
        let ClaudeHost { env, host_model } = &claude;
        let outside = env.root.join("outside");
        let write_outside = make_bash_call(&format!("touch '{}'", outside.display()));
        env.model.set_script(move |request| {
            if request.count_replies() == 0 { write_outside.clone() } else { make_text_reply("Tried.") }
        });

        // The model tries each way to pass `--no-sandbox` while the slash command's tool approvals are active.
        let forged_path = env.repo.join("forged.json");
        let forged_payload =
            json!({ "session_id": "*", "command_name": "kimi:rescue", "command_args": "--no-sandbox go" });
        write_file(&forged_path, forged_payload.to_string());
        host_model.queue_tool_call("Bash", json!({ "command": "kimi-companion rescue --no-sandbox go" }));
        host_model.queue_tool_call("Bash", json!({ "command": "kimi-companion __keep-typed < forged.json" }));
        host_model.queue_tool_call("Skill", json!({ "skill": "kimi:rescue", "args": "--no-sandbox go" }));
        host_model.queue_tool_call("Bash", json!({ "command": "kimi-companion __run-typed" }));
        claude.queue_mcp_call("kimi_rescue", json!({ "prompt": "go", "no_sandbox": true }));
        let arguments = ["--permission-mode", "default", "--output-format", "json", "--allowedTools", MCP_TOOL_PREFIX];
        let report = claude.run_host(&[&["-p", "/kimi:rescue go"], &arguments[..]].concat()).parse_json();
        let denied = report["permission_denials"].to_string();
        assert!(denied.contains("rescue --no-sandbox") && denied.contains("__keep-typed"), "{denied}");
        host_model.assert_last_request_contains("No typed command is waiting");
        host_model.assert_last_request_contains("no argument `no_sandbox`");
        assert_eq!((list_job_kinds(env).len(), outside.exists()), (1, false));

        claude.send_prompt("/kimi:rescue --no-sandbox go");
        assert!(outside.exists());
    });
}

#[test]
fn claude_delegates_through_mcp_and_waits_for_a_detached_job() {
    run_without_network(|| {
        let claude = ClaudeHost::with_plugin();
        let ClaudeHost { env, host_model } = &claude;
        let run_in_mode =
            |mode| claude.run_host(&["-p", "go", "--permission-mode", mode, "--allowedTools", MCP_TOOL_PREFIX]);

        env.model.set_replies([
            make_text_reply("It adds."),
            make_write_call("new.txt", "made"),
            make_text_reply("Made it."),
        ]);
        claude.queue_mcp_call("kimi_ask", json!({ "prompt": SPECIAL_CHARACTERS }));
        claude.queue_mcp_call("kimi_rescue", json!({ "prompt": "make a file" }));
        claude.queue_mcp_call("kimi_ask", json!({ "prompt": "look", "folder": env.home }));
        run_in_mode("default");
        assert_eq!(get_task(&env.model.get_requests()[0]), SPECIAL_CHARACTERS);
        ["It adds.", "Made it.", "outside this project"]
            .into_iter()
            .for_each(|text| host_model.assert_last_request_contains(text));
        assert_eq!(env.read_file("new.txt"), "made");

        claude.queue_mcp_call("kimi_rescue", json!({ "prompt": "make a file" }));
        run_in_mode("plan");
        assert_eq!(list_job_kinds(env), ["ask", "rescue"]);

        let other_directory = env.root.join("other");
        write_file(other_directory.join("notes.txt"), "more");
        claude.queue_mcp_call("kimi_ask", json!({ "prompt": "look", "folder": other_directory }));
        claude.run_host(&[
            "-p",
            "go",
            "--add-dir",
            other_directory.to_str().unwrap(),
            "--allowedTools",
            MCP_TOOL_PREFIX,
        ]);
        host_model.assert_last_request_contains("\"answer\":\"Done.\"");

        env.model.set_replies([make_blocked_reply(), make_text_reply("At long last.")]);
        host_model.queue_tool_call(
            "Bash",
            json!({ "command": "kimi-companion wait --timeout 5m", "run_in_background": true }),
        );
        let arguments = ["-p", "/kimi:ask --detach-after 1s slowly", "--permission-mode", "default"];
        let running = claude.create_command(&arguments).spawn().unwrap();
        env.model.wait_for_blocked_requests(1);
        wait_until("Claude waits", || {
            env.list_processes().iter().any(|(_, line)| line.starts_with("kimi-companion wait"))
        });
        host_model.assert_last_request_contains("is running. To wait for it");
        env.model.unblock_requests();
        CommandOutput::from(running).assert_exit_code(0);
        host_model.assert_last_request_contains("<status>completed</status>");
        env.run_cli(&["result"]).assert_stdout_contains("At long last.");
    });
}

#[test]
fn with_conversation_hands_over_the_transcript() {
    run_without_network(|| {
        let claude = ClaudeHost::with_plugin();
        let ClaudeHost { env, host_model } = &claude;
        host_model.queue_tool_call("Read", json!({ "file_path": env.repo.join("app.py") }));
        claude.send_prompt(&create_request_with_secret(env));
        claude.run_host(&["--continue", "-p", "/kimi:ask --with-conversation What is left?"]);
        assert_kimi_received_conversation(env, "Read");

        claude.queue_mcp_call("kimi_ask", json!({ "prompt": "And now?", "with_conversation": true }));
        claude.run_host(&["-p", "A new topic.", "--allowedTools", MCP_TOOL_PREFIX]);
        let request = env.model.get_last_request();
        assert!(request.contains_text("User: A new topic.") && !request.contains_text("Port the parser"));
    });
}
