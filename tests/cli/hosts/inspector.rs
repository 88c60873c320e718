use super::*;

#[test]
fn official_inspector_lists_and_calls_the_tools() {
    run_without_network(|| {
        let env = TestEnvironment::with_replies([make_text_reply("It adds.")]);
        let run_inspector = |arguments: &[&str]| {
            let mut command = create_host_command(&env, "mcp-inspector");
            CommandOutput::capture(command.args(["--cli", BINARY, "mcp", "--method"]).args(arguments))
                .assert_exit_code(0)
                .parse_json()
        };
        assert_eq!(run_inspector(&["tools/list"])["tools"].as_array().unwrap().len(), 14);
        let result = run_inspector(&["tools/call", "--tool-name", "kimi_ask", "--tool-arg", "prompt=What does it do?"]);
        assert_eq!(result["structuredContent"]["answer"], "It adds.");
    });
}
