use super::*;

fn encode_responses_events(call: Option<(String, &str, &Value)>) -> Vec<Value> {
    let item = match call {
        Some((id, name, input)) => {
            let (namespace, arguments) = (name.starts_with("kimi_").then_some("mcp__kimi"), input.to_string());
            json!({ "type": "function_call", "call_id": id, "name": name, "namespace": namespace, "arguments": arguments })
        }
        None => {
            json!({ "type": "message", "role": "assistant", "content": [{ "type": "output_text", "text": "Shown." }] })
        }
    };
    vec![
        json!({ "type": "response.created", "response": { "id": "scripted" } }),
        json!({ "type": "response.output_item.done", "item": item }),
        json!({ "type": "response.completed", "response": { "id": "scripted" } }),
    ]
}

struct CodexHost {
    env: TestEnvironment,
    host_model: HostModel,
}

impl CodexHost {
    fn without_plugin() -> Self {
        let (env, host_model) = (TestEnvironment::new(), HostModel::start(encode_responses_events));
        let config = format!(
            "model = 'gpt-5.5'\nmodel_provider = 'scripted'\ncheck_for_update_on_startup = false\n\
             analytics.enabled = false\nsandbox_workspace_write.exclude_slash_tmp = true\n\
             [model_providers.scripted]\nname = 'scripted'\nbase_url = '{}/v1'\nwire_api = 'responses'\n",
            host_model.get_url()
        );
        write_file(env.home.join(".codex/config.toml"), config);
        write_file(env.home.join(".profile"), format!("PATH='{}'", build_path_variable(&env)));
        install_binary(&env);
        Self { env, host_model }
    }

    fn install_plugin(&self) {
        self.run_host(&["plugin", "marketplace", "add", PROJECT_DIRECTORY]);
        self.run_host(&["plugin", "add", "kimi@kimi-companion"]);
    }

    #[track_caller]
    fn run_host(&self, arguments: &[&str]) -> CommandOutput {
        CommandOutput::capture(create_host_command(&self.env, "codex").args(arguments)).assert_exit_code(0)
    }

    /// Pre-approves the MCP tools, so that only the server can reject a call.
    #[track_caller]
    fn send_prompt(&self, sandbox: &str, prompt: &str) -> CommandOutput {
        let approve = "plugins.kimi@kimi-companion.mcp_servers.kimi.default_tools_approval_mode='approve'";
        self.run_host(&["exec", "--sandbox", sandbox, "--config", approve, prompt])
    }
}

#[test]
fn skills_call_the_mcp_tools_within_the_sandbox_mode() {
    run_without_network(|| {
        let mut codex = CodexHost::without_plugin();
        let state_directory = codex.env.root.join("other state");
        std::fs::rename(codex.env.get_state_directory(), &state_directory).unwrap();
        codex.env.set_env_var("KIMI_COMPANION_HOME", &state_directory);
        let CodexHost { env, host_model } = &codex;
        codex.run_host(&["exec", "hello"]);
        let baseline_length = host_model.get_last_request().body_length;
        codex.install_plugin();

        env.model.set_replies([make_text_reply("It adds.")]);
        host_model.queue_tool_call("kimi_ask", json!({ "prompt": SPECIAL_CHARACTERS }));
        host_model.queue_tool_call("kimi_rescue", json!({ "prompt": "make a file" }));
        host_model.queue_tool_call("kimi_ask", json!({ "prompt": "look", "folder": env.home }));
        host_model.queue_tool_call("exec_command", json!({ "cmd": "kimi-companion ask hello" }));
        codex.send_prompt("read-only", "$kimi:ask hello");
        for text in ["Call `kimi_ask`", "It adds.", "read-only mode", "outside this project", "inside Codex's sandbox"]
        {
            host_model.assert_last_request_contains(text);
        }
        assert_eq!(get_task(&env.model.get_last_request()), SPECIAL_CHARACTERS);
        assert_eq!(list_job_kinds(env), ["ask"]);

        codex.run_host(&["exec", "hello"]);
        host_model.assert_last_request_contains("kimi:swarm-write");
        assert!(
            host_model.get_last_request().body_length - baseline_length < MAX_IDLE_BYTES,
            "it adds {} bytes",
            host_model.get_last_request().body_length - baseline_length
        );

        env.model.set_replies([make_write_call("new.txt", "made"), make_text_reply("Made it.")]);
        host_model.queue_tool_call("kimi_rescue", json!({ "prompt": "make a file" }));
        codex.send_prompt("workspace-write", "$kimi:rescue make a file");
        host_model.assert_last_request_contains("Made it.");
        assert_eq!(env.read_file("new.txt"), "made");

        enable_gate_with_finding(env);
        codex.run_host(&["exec", "--dangerously-bypass-hook-trust", GATED_REQUEST]);
        host_model.assert_last_request_contains(FINDING_TITLE);
        assert_gate_received_task(env);

        let skill_directory =
            format!(".codex/plugins/cache/kimi-companion/kimi/{}/codex/skills/ask", env!("CARGO_PKG_VERSION"));
        let install_instructions =
            std::fs::read_to_string(env.home.join(skill_directory).join("../../../not-installed.txt")).unwrap();
        assert!(install_instructions.contains(INSTALL_COMMAND));
    });
}

#[test]
fn with_conversation_hands_over_the_transcript() {
    run_without_network(|| {
        let codex = CodexHost::without_plugin();
        codex.install_plugin();
        let CodexHost { env, host_model } = &codex;
        codex.send_prompt("read-only", &create_request_with_secret(env));
        host_model.queue_tool_call("exec_command", json!({ "cmd": "cat app.py" }));
        host_model.queue_tool_call("kimi_ask", json!({ "prompt": "What is left?", "with_conversation": true }));
        codex.run_host(&["exec", "resume", "--last", "Have Kimi finish this."]);
        assert_kimi_received_conversation(env, "exec_command");
    });
}
