//! `steer`: a message reaches the model of a running job once.

use crate::support::*;

const MESSAGE: &str = "Leave the public API as it is.";

fn count_messages(request: &ModelRequest) -> usize {
    request.body["messages"].to_string().matches(MESSAGE).count()
}

/// Steers the job while the model's first request is blocked. The model then gives `replies`.
fn run_steered_job(env: &TestEnvironment, subcommand: &str, replies: Vec<ModelReply>) -> Vec<ModelRequest> {
    let earlier_count = env.model.get_requests().len();
    env.model.set_replies([make_blocked_reply()].into_iter().chain(replies));
    let id = env.start_background_job(&[subcommand, "Look"]);
    wait_until("the model has a request", || env.model.get_requests().len() > earlier_count);
    env.run_cli(&["steer", &id, MESSAGE]).assert_exit_code(0);
    wait_until("the job has ended", || {
        env.model.unblock_requests();
        env.run_cli_json(&["status", &id], 0)["status"] != "running"
    });
    env.run_cli(&["result", &id]).assert_exit_code(0);
    env.model.get_requests().split_off(earlier_count)
}

#[test]
fn a_message_is_in_the_next_request_whatever_the_result_of_the_call() {
    let env = TestEnvironment::new();
    let calls = [
        make_write_call("new.txt", "made"),
        make_bash_call("seq 100000; exit 3"),
        make_read_call("missing.txt"),
        make_read_call("/proc/self/environ"),
    ];
    for call in calls {
        let requests = run_steered_job(&env, "rescue", vec![call.clone(), make_read_call("app.py")]);
        assert_eq!(requests.iter().map(count_messages).collect::<Vec<_>>(), [0, 1, 1], "{call:?}");
        let result = requests[1].get_messages("tool").remove(0);
        let tag = &result[result.find("<user-").unwrap()..][.."<user-01234567>".len()];
        assert!(requests[0].get_messages("user")[0].contains(tag), "the model was not told of {tag}");
    }
    assert_eq!(env.read_file("new.txt"), "made");
}

#[test]
fn a_message_that_follows_the_last_call_gets_another_turn_and_a_later_one_is_refused() {
    let env = TestEnvironment::new();
    let requests = run_steered_job(&env, "ask", vec![make_text_reply("First."), make_text_reply("Second.")]);
    assert_eq!(requests.iter().map(count_messages).collect::<Vec<_>>(), [0, 1]);
    assert_eq!(requests[1].get_messages("assistant"), ["First."]);
    let job = env.get_newest_job();
    assert_eq!(job["answer"], "Second.");
    env.run_cli(&["replay", get_job_id(&job)]).assert_stdout_contains(MESSAGE);
    env.run_cli(&["steer", get_job_id(&job), MESSAGE]).assert_exit_code(2).assert_stderr_contains("had ended");
    env.run_cli(&["steer", get_job_id(&job), " "]).assert_exit_code(2).assert_stderr_contains("empty");
}

#[test]
fn an_answer_is_kept_if_the_turn_for_a_late_message_fails() {
    let env = TestEnvironment::new();
    run_steered_job(&env, "ask", vec![make_text_reply("First."), make_error_reply(500, "Down.")]);
    env.run_cli(&["result"]).assert_stdout_contains("First.").assert_stderr_contains("from before your message");
}

#[test]
fn a_message_during_a_passing_verification_is_delivered_and_verified_again() {
    let env = TestEnvironment::new();
    let command = "echo run >> runs; until [ -e release ]; do sleep 0.02; done";
    let id = env.start_background_job(&["rescue", "--verify", command, "Fix it"]);
    wait_until("the command runs", || env.has_file("runs"));
    env.run_cli(&["steer", &id, MESSAGE]).assert_exit_code(0);
    env.write_file("release", "");
    env.run_cli(&["wait", &id]).assert_exit_code(0);
    assert_eq!(count_messages(&env.model.get_last_request()), 1);
    assert_eq!(env.read_file("runs"), "run\nrun\n");
}

#[test]
fn a_job_that_is_cancelled_names_the_message_that_it_did_not_deliver() {
    let env = TestEnvironment::with_replies([make_blocked_reply()]);
    let id = env.start_background_job(&["ask", "Look"]);
    env.model.wait_for_blocked_requests(1);
    env.run_cli(&["steer", &id, MESSAGE]).assert_exit_code(0);
    assert!(env.run_cli_json(&["cancel", &id], 0)["notes"][0].as_str().unwrap().ends_with(MESSAGE));
}

#[test]
fn each_running_child_and_the_lead_get_a_message() {
    let env = TestEnvironment::new();
    let create_script = |child_reply: fn() -> ModelReply| {
        move |request: &ModelRequest| match (get_swarm_item(request), request.count_replies()) {
            (None, 0) => make_swarm_call(&["one", "two"]),
            (Some(_), 0) => child_reply(),
            _ => make_text_reply("Done."),
        }
    };
    env.model.set_script(create_script(make_blocked_reply));
    let id = env.start_background_job(&["swarm", "Look"]);
    env.model.wait_for_blocked_requests(2);
    env.run_cli(&["steer", &id, MESSAGE]).assert_exit_code(0);
    env.model.set_script(create_script(|| make_read_call("app.py")));
    env.model.unblock_requests();
    env.run_cli(&["wait", &id]).assert_exit_code(0);
    let requests = env.model.get_requests().into_iter().filter(|request| request.count_replies() == 1);
    assert_eq!(requests.map(|request| count_messages(&request)).collect::<Vec<_>>(), [1, 1, 1]);
}

#[test]
fn an_older_kimi_gets_the_message_as_a_denial() {
    let mut env = TestEnvironment::new();
    env.select_kimi(&get_tool_path("older-kimi"));
    let requests = run_steered_job(&env, "ask", vec![make_read_call("app.py"), make_read_call("app.py")]);
    assert_eq!(requests.iter().map(count_messages).collect::<Vec<_>>(), [0, 1, 1]);
}
