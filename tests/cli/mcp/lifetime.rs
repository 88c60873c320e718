use super::client::*;
use crate::support::*;

#[test]
fn job_outlives_the_server_once_its_id_was_returned() {
    let env = TestEnvironment::with_replies([make_blocked_reply(), make_text_reply("At last.")]);
    let mut client = McpClient::start(&env, &["--detach-after", "1s"]);
    let result = client.call_tool("kimi_ask", json!({ "prompt": "Slowly." }));
    let job = &result["structuredContent"];
    assert!(job["status"] == "running" && get_result_text(&result).contains("call kimi_wait"), "{result}");
    env.model.wait_for_blocked_requests(1);
    let (wait_request, _) = client.start_tool_call("kimi_wait", json!({ "id": job["id"] }));
    client.cancel_request(wait_request);
    assert_eq!(client.call_tool_successfully("kimi_wait", json!({ "id": job["id"] }))["status"], "running");
    drop(client);

    env.model.unblock_requests();
    assert_eq!(
        McpClient::start(&env, &[]).call_tool_successfully("kimi_wait", json!({ "id": job["id"] }))["answer"],
        "At last."
    );
}

#[test]
fn job_is_cancelled_with_its_pending_call() {
    let env = TestEnvironment::with_replies([make_blocked_reply(), make_blocked_reply()]);
    let mut client = McpClient::start(&env, &[]);
    let (request, progress) = client.start_tool_call("kimi_ask", json!({ "prompt": "Slowly." }));
    assert!(progress["message"].as_str().unwrap().contains(&get_job_id(&env.get_newest_job())[..8]));
    env.model.wait_for_blocked_requests(1);
    client.cancel_request(request);
    env.run_cli(&["wait"]).assert_exit_code(130);

    client.start_tool_call("kimi_ask", json!({ "prompt": "Slowly." }));
    env.model.wait_for_blocked_requests(2);
    drop(client);
    env.run_cli(&["wait"]).assert_exit_code(130);
    env.wait_until_processes_exit();
}
