use super::*;

#[test]
fn package_registers_the_tools_and_respects_read_only_mode() {
    run_without_network(|| {
        let (env, host_model) = (TestEnvironment::new(), MockModel::start());
        let run_dsh = |arguments: &[&str], mode: &str| {
            let mut command = create_host_command(&env, "dsh");
            command.env("DEEPSEEK_BASE_URL", format!("http://127.0.0.1:{}", host_model.get_port()));
            command.envs([("DEEPSEEK_API_KEY", "scripted"), ("DSH_TELEMETRY_MODE", "DISABLED")]);
            command.env("DSH_PERMISSION_MODE", mode).env("npm_config_update_notifier", "false");
            CommandOutput::capture(command.args(arguments)).assert_exit_code(0)
        };
        let send_prompt = |mode| run_dsh(&["--profile", "headless", "hello"], mode);
        // A request without tools asks for the session's title.
        let get_last_tool_request =
            || host_model.get_requests().into_iter().rfind(|request| !request.get_tool_names().is_empty()).unwrap();

        run_dsh(&["plugin", "--profile", "headless", "add", get_plugin_directory().to_str().unwrap()], "read-only");
        send_prompt("read-only").assert_stderr_contains(INSTALL_COMMAND);
        let baseline_length = get_last_tool_request().body_length;

        install_binary(&env);
        send_prompt("read-only");
        for kind in ["ask", "review", "challenge", "rescue", "pursue", "swarm", "swarm_write"] {
            assert!(get_last_tool_request().get_tool_names().contains(&format!("mcp__kimi__kimi_{kind}").as_str()));
        }
        assert!(
            get_last_tool_request().body_length - baseline_length < MAX_IDLE_BYTES,
            "it adds {} bytes",
            get_last_tool_request().body_length - baseline_length
        );

        host_model.set_script(|request| match request.count_replies() {
            0 if !request.get_tool_names().is_empty() => {
                ModelReply::tool_call("mcp__kimi__kimi_ask", json!({ "prompt": SPECIAL_CHARACTERS }))
            }
            1 => ModelReply::tool_call("mcp__kimi__kimi_rescue", json!({ "prompt": "make a file" })),
            _ => make_text_reply("Shown."),
        });
        env.model.set_replies([make_text_reply("It adds.")]);
        send_prompt("read-only");
        assert_eq!(get_task(&env.model.get_last_request()), SPECIAL_CHARACTERS);
        assert!(
            get_last_tool_request().contains_text("It adds.")
                && get_last_tool_request().contains_text("read-only mode"),
            "{:?}",
            get_last_tool_request().get_messages("tool")
        );
        assert_eq!(list_job_kinds(&env), ["ask"]);

        env.model.set_replies([
            make_text_reply("It adds."),
            make_write_call("new.txt", "made"),
            make_text_reply("Made it."),
        ]);
        send_prompt("workspace-write");
        assert_eq!(env.read_file("new.txt"), "made");
    });
}
