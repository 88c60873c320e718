//! Snapshots of the formats that other programs parse. `INSTA_UPDATE=always scripts/test public_formats` updates them.

use crate::mcp::client::McpClient;
use crate::support::*;

/// Snapshots `document` with ids, times and paths redacted. Messages are redacted too: their wording may change.
#[track_caller]
fn assert_document_snapshot(name: &str, document: &Value) {
    let mut settings = insta::Settings::clone_current();
    settings.set_omit_expression(true);
    settings.add_filter(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", "[uuid]");
    settings.add_filter(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ", "[time]");
    settings.add_filter(r#""(workspace|sandbox|message|hint|reason|subject)": "(\\.|[^"\\])*""#, r#""$1": "[$1]""#);
    settings.bind(|| insta::assert_snapshot!(name, format!("{document:#}")));
}

#[test]
fn ask_documents() {
    let env = TestEnvironment::with_replies([
        make_read_call("/etc/hosts"),
        add_narration("Reading.", make_read_call("app.py")),
        make_text_reply("It adds."),
        ModelReply::Truncated("It also".into()),
    ]);
    let job = env.run_cli_json(&["ask", "What does it do?"], 0);
    assert_document_snapshot("ask", &job);
    assert_document_snapshot("status", &env.run_cli_json(&["status"], 0));
    let steps = env.run_cli(&["replay", "--json"]).assert_exit_code(0).stdout;
    let mut steps: Vec<Value> = steps.lines().map(|line| line.parse().unwrap()).collect();
    // The hook and Kimi's stream report steps concurrently, and a denial's text includes its reason.
    steps.sort_by_key(|step| step["kind"].to_string());
    steps.iter_mut().filter(|step| step["kind"] == "denied").for_each(|step| step["text"] = json!("[reason]"));
    assert_document_snapshot("replay", &json!(steps));
    assert_document_snapshot("stopped", &env.run_cli_json(&["resume", get_job_id(&job), "What else?"], 4));
    assert_document_snapshot("not_started", &env.run_cli_json(&["ask"], 2));
}

#[test]
fn review_documents() {
    let env = TestEnvironment::new();
    env.write_file("app.py", "def add(a, b):\n    return a - b\n");
    env.model.set_script(|_| make_review_reply(&[make_finding("high", "app.py", 2)]));
    for kind in ["review", "challenge"] {
        let mut job = env.run_cli_json(&[kind, "--uncommitted", "--fail-on", "high"], 5);
        job["title"] = json!("[subject]");
        assert_document_snapshot(kind, &job);
    }
}

#[test]
fn rescue_and_pursue_documents() {
    let env = TestEnvironment::with_replies([make_write_call("new.txt", "x")]);
    assert_document_snapshot("rescue", &env.run_cli_json(&["rescue", "--verify", "echo ok", "Add a file."], 0));
    env.model.set_replies([make_bash_call("rm app.py"), make_goal_update_call("complete")]);
    assert_document_snapshot("pursue", &env.run_cli_json(&["pursue", "--worktree", "Remove a file."], 0));
}

#[test]
fn swarm_documents() {
    let env = TestEnvironment::new();
    crate::swarm::set_swarm_script(&env, vec![make_swarm_call(&["a", "b"])], |item, _| make_text_reply(item));
    assert_document_snapshot("swarm", &env.run_cli_json(&["swarm", "Inspect."], 0));
    crate::swarm::set_swarm_script(&env, vec![make_swarm_call(&["a", "b"])], |item, step| {
        if step == 0 { make_write_call(item, "x") } else { make_text_reply(item) }
    });
    assert_document_snapshot("swarm_write", &env.run_cli_json(&["swarm", "--write", "Edit."], 0));
}

#[test]
fn mcp_tool_schemas() {
    fn remove_descriptions(value: &mut Value) {
        match value {
            Value::Object(fields) => {
                fields.retain(|key, field| !(field.is_string() && ["description", "title"].contains(&key.as_str())));
                fields.sort_keys();
                fields.values_mut().for_each(remove_descriptions);
            }
            Value::Array(items) => items.iter_mut().for_each(remove_descriptions),
            _ => {}
        }
    }
    let env = TestEnvironment::without_setup();
    let mut tools = McpClient::start(&env, &[]).send_request("tools/list", json!({}))["result"]["tools"].take();
    remove_descriptions(&mut tools);
    assert_document_snapshot("mcp_tools", &tools);
}
