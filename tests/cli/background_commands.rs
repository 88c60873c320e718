//! Commands that are still running when the model answers.

use crate::support::*;

const SERVER: &str = r#"node -e 'require("net").createServer().listen(0, "127.0.0.1")'"#;
const WATCHER: &str = r#"node -e 'fs.watch(".", () => {})'"#;

fn make_background_call(command: &str) -> ModelReply {
    ModelReply::tool_call("Bash", json!({ "command": command, "run_in_background": true, "description": "Start" }))
}

#[test]
fn server_is_stopped_and_the_job_is_verified_without_another_model_request() {
    let env = TestEnvironment::with_replies([
        make_background_call(SERVER),
        make_text_reply("It serves."),
        make_write_call("fixed", ""),
        make_text_reply("Fixed."),
    ]);
    let job = env.run_cli_json(&["rescue", "--budget=90s", "--verify", "test -e fixed", "x"], 0);
    assert_eq!((&job["answer"], &job["verify"]["runs"]), (&json!("Fixed."), &json!(2)));
    assert!(job["notes"][0].as_str().unwrap().starts_with("Stopped 1 command"), "{job}");
    assert_eq!(env.model.get_requests().len(), 4);
    assert!(env.model.get_last_request().get_messages("assistant").contains(&"It serves.".into()));
    assert_eq!(env.list_job_processes(), []);
}

#[test]
fn goal_completes_with_a_watcher_running() {
    let mut env = TestEnvironment::with_replies([
        make_background_call(WATCHER),
        make_text_reply("Turn one."),
        make_goal_update_call("complete"),
        make_text_reply("Met."),
    ]);
    env.sandbox_support = SandboxSupport::LandlockOnly;
    let job = env.run_cli_json(&["pursue", "--budget=90s", "x"], 0);
    assert_eq!((&job["answer"], &job["goal"]["status"]), (&json!("Met."), &json!("complete")));
}

#[test]
fn slow_command_beside_a_server_is_awaited() {
    // It is silent and uses no CPU for longer than the idle timeout of a server.
    let env = TestEnvironment::with_replies([
        make_background_call(SERVER),
        make_background_call("sleep 6; echo slow-$((6 * 7))"),
        make_text_reply("Waiting."),
        make_text_reply("It has finished."),
    ]);
    assert_eq!(env.run_cli_json(&["rescue", "--budget=90s", "x"], 0)["answer"], "It has finished.");
    assert!(env.model.get_last_request().contains_text("slow-42"));
}
