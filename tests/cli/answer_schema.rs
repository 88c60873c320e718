//! `ask --schema`.

use crate::mcp::client::McpClient;
use crate::support::*;

const SCHEMA: &str = "{\n\"required\": [\"count\"],\n\"properties\": {\"count\": {\"type\": \"integer\"}}\n}\n";
const ASK: [&str; 4] = ["ask", "--schema", "schema.json", "How many?"];

#[test]
fn invalid_answer_is_sent_back_once_and_only_valid_json_is_printed() {
    let env = TestEnvironment::with_replies([
        add_narration("Counting.", make_read_call("app.py")),
        make_text_reply(r#"{"count": "one"}"#),
        make_text_reply("Sorry.\n```json\n{\"count\": 1, \"name\": \"*a*\u{9b}\"}\n```"),
    ]);
    env.write_file("schema.json", format!("\u{feff}{}", SCHEMA.replace('\n', "\r\n")));
    let output = env.run_cli(&ASK).assert_exit_code(0);
    assert_eq!(output.stdout, "{\"count\": 1, \"name\": \"*a*\\u009b\"}\n");
    assert_eq!(env.run_cli(&["result"]).stdout, output.stdout);
    let requests = env.model.get_requests();
    assert!(requests[0].contains_text(r#""required":["count"]"#) && requests[2].contains_text("at '/count': "));

    env.model.set_replies(["One.", "{}"].map(make_text_reply));
    let output = env.run_cli(&["resume", "And now?"]).assert_exit_code(1).assert_stderr_contains("(bad_answer)");
    assert_eq!(output.assert_stderr_contains("count").stdout, "");
    assert_eq!((env.model.get_requests().len(), &env.get_newest_job()["answer"]), (5, &json!("{}")));
    env.run_cli(&["ask", "-r", "In prose?"]).assert_exit_code(0).assert_stdout_contains("Done.");
}

#[test]
fn unusable_schema_is_refused_before_anything_starts() {
    let env = TestEnvironment::new();
    env.run_cli(&ASK).assert_exit_code(2).assert_stderr_contains("schema.json");
    for (schema, message) in [
        ("{\n\"type\": }", "line 2"),
        ("", "not JSON"),
        (r#"{"type": "int"}"#, "at '/type'"),
        (r#"{"pattern": "("}"#, "regex"),
        (r#"{"$ref": "other.json"}"#, "other documents are off"),
    ] {
        env.write_file("schema.json", schema);
        env.run_cli(&ASK).assert_exit_code(2).assert_stderr_contains(message);
    }
    assert_eq!(env.run_cli_json(&["status"], 0), json!([]));
}

#[test]
fn hosts_model_can_name_only_a_schema_that_the_job_may_read() {
    let env = TestEnvironment::new();
    env.model.set_script(|_| make_text_reply("1"));
    write_file(env.root.join("outside.json"), r#"{"title": "private words"}"#);
    env.write_file("inside.json", "{}");
    let mut client = McpClient::start(&env, &[]);
    client.assert_tool_error("kimi_ask", json!({ "prompt": "x", "schema": "../outside.json" }), "the job may read");
    assert_eq!(
        client.call_tool_successfully("kimi_ask", json!({ "prompt": "x", "schema": "inside.json" }))["answer"],
        "1"
    );
    assert!(!env.model.has_received("private words"));
    env.run_cli(&["ask", "--schema", "../outside.json", "x"]).assert_exit_code(0);
    assert!(env.model.has_received("private words"));
}
