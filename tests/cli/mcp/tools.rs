use super::client::*;
use crate::support::*;

#[test]
fn tool_annotations_identify_the_writing_tools() {
    let env = TestEnvironment::without_setup();
    let mut client = McpClient::start(&env, &[]);
    let listing = client.send_request("tools/list", json!({}));
    let tools = listing["result"]["tools"].as_array().unwrap();
    let list_tools_with_hint = |hint: &str, value: bool| -> Vec<_> {
        tools
            .iter()
            .filter(|tool| tool["annotations"][hint] == value)
            .map(|tool| tool["name"].as_str().unwrap())
            .collect()
    };
    assert_eq!(
        list_tools_with_hint("readOnlyHint", false),
        ["kimi_rescue", "kimi_pursue", "kimi_swarm_write", "kimi_resume", "kimi_steer", "kimi_cancel"]
    );
    assert_eq!(
        list_tools_with_hint("destructiveHint", true),
        ["kimi_rescue", "kimi_pursue", "kimi_resume", "kimi_steer", "kimi_cancel"]
    );
    assert_eq!(tools[0]["inputSchema"]["required"], json!(["prompt"]));
    assert_eq!(tools[0]["inputSchema"]["properties"]["budget"]["type"], "string");

    assert_eq!(client.send_request("tools/call", json!({ "name": "kimi_other" }))["error"]["code"], -32602);
    client.assert_tool_error("kimi_ask", json!({ "prompt": "hello" }), "kimi-companion setup");
    client.assert_tool_error("kimi_ask", json!({}), "The prompt is empty");
    client.assert_tool_error("kimi_ask", json!({ "prompt": 3 }), "expected a string");
    client.assert_tool_error("kimi_pursue", json!({ "prompt": "go", "turns": 0 }), "at least 1");
    client.assert_tool_error("kimi_wait", json!({}), "missing field `id`");
    drop(client.server.stdin.take());
    assert!(client.server.wait().unwrap().success());
}

#[test]
fn each_tool_starts_its_job_kind_and_returns_the_document() {
    let env = TestEnvironment::with_replies([make_text_reply("It adds."), make_text_reply("It still adds.")]);
    let mut client = McpClient::start(&env, &[]);
    let ask_result = client.call_tool("kimi_ask", json!({ "prompt": "What?", "model": null }));
    assert!(get_result_text(&ask_result).starts_with("It adds.\n"));
    let ask_result = &ask_result["structuredContent"];
    assert!(ask_result["remarks"].to_string().contains("do not fix findings"));
    assert_eq!(client.call_tool_successfully("kimi_result", json!({})), *ask_result);
    let resumed_job =
        client.call_tool_successfully("kimi_resume", json!({ "id": ask_result["id"], "prompt": "And now?" }));
    assert_eq!((&resumed_job["answer"], &resumed_job["resumed_from"]), (&json!("It still adds."), &ask_result["id"]));

    env.model.set_replies([make_write_call("app.py", "def add(a, b):\n    return a - b\n")]);
    let rescue_job = client
        .call_tool_successfully("kimi_rescue", json!({ "prompt": "Change it.", "verify": "grep -q 'a - b' app.py" }));
    assert_eq!((&rescue_job["changes"][0]["path"], &rescue_job["verify"]["passed"]), (&json!("app.py"), &json!(true)));
    assert!(get_result_text(&client.call_tool("kimi_diff", json!({}))).contains("+    return a - b"));

    for tool in ["kimi_review", "kimi_challenge"] {
        env.model.set_replies([make_review_reply(&[make_finding("high", "app.py", 2)])]);
        assert_eq!(
            client.call_tool_successfully(tool, json!({ "uncommitted": true }))["review"]["findings"][0]["located"],
            true
        );
    }
    env.model.set_script(|_| make_blocked_reply());
    for tool in ["kimi_pursue", "kimi_swarm", "kimi_swarm_write"] {
        let job = client.call_tool_successfully(tool, json!({ "prompt": "Go.", "background": true }));
        assert_eq!(client.call_tool_successfully("kimi_status", json!({ "id": job["id"] }))["status"], "running");
        assert_eq!(client.call_tool_successfully("kimi_cancel", json!({ "id": job["id"] }))["status"], "cancelled");
    }
    let jobs = client.call_tool_successfully("kimi_status", json!({}));
    let kinds: Vec<_> = jobs["jobs"].as_array().unwrap().iter().rev().map(|job| &job["kind"]).collect();
    assert_eq!(kinds, ["ask", "ask", "rescue", "review", "challenge", "pursue", "swarm", "swarm-write"]);

    env.model.set_replies([make_error_reply(401, "invalid key")]);
    client.assert_tool_error("kimi_ask", json!({ "prompt": "What?" }), "failed (auth)");
}

#[test]
fn long_result_is_paginated_below_the_host_limits() {
    let answer: String = (0..5000).map(|line| format!("\"行\" {line}\n")).collect();
    let env = TestEnvironment::with_replies([make_text_reply(&answer)]);
    let mut client = McpClient::start(&env, &[]);
    let (mut page, mut joined) =
        (client.call_tool_successfully("kimi_ask", json!({ "prompt": "Count." })), String::new());
    while !page["next_offset"].is_null() {
        assert!(page.to_string().len() < 39_000);
        let (page_text, continuation_hint) = page["text"].as_str().unwrap().rsplit_once('\n').unwrap();
        assert!(continuation_hint.contains("call kimi_result"));
        joined += page_text;
        page = client.call_tool_successfully("kimi_result", json!({ "id": page["id"], "offset": page["next_offset"] }));
    }
    assert!(!joined.is_empty() && (joined + page["text"].as_str().unwrap()).starts_with(&answer));
    client.assert_tool_error("kimi_result", json!({ "offset": 2 }), "No part starts");
}
