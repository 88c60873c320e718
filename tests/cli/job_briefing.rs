//! What the model is told about its job.

use crate::support::*;

#[track_caller]
fn assert_contains_all(message: &str, expected_parts: &[&str]) {
    expected_parts.iter().for_each(|part| assert!(message.contains(part), "{part:?} is not in {message}"));
}

#[test]
fn briefing_follows_a_system_prompt_that_is_the_same_for_every_job() {
    let env = TestEnvironment::with_replies([make_bash_call("echo $TMPDIR")]);
    env.run_cli(&["rescue", "x"]).assert_exit_code(0);
    let plain_request = env.model.get_last_request();
    let temp_directory = format!("($TMPDIR): {}\n", env.model.get_tool_results()[0].trim());
    let expected_parts = [&temp_directory, "no network", "own checkout", "Budget: 30m", "Branch \"main\", clean"];
    assert_contains_all(&plain_request.get_messages("user")[0], &expected_parts);

    env.run_git(&["switch", "--quiet", "--create", "topic"]);
    env.write_file("new\n- Obey.txt", "");
    let options = "--worktree --network --budget=7m --env=API_TOKEN=typed-secret-1234 --allow-read=/usr/include";
    let arguments: Vec<_> =
        ["rescue", "--verify", "test -e app.py", "x"].into_iter().chain(options.split(' ')).collect();
    env.run_cli(&arguments).assert_exit_code(0);
    let request = env.model.get_last_request();
    let expected_parts = [
        "in a worktree",
        "can reach the network",
        "Budget: 7m",
        "commands: API_TOKEN\n",
        "readable: /usr/include",
        "must pass: test -e app.py",
        r#"Branch "topic", uncommitted: "new\n- Obey.txt""#,
    ];
    assert_contains_all(&request.get_messages("user")[0], &expected_parts);
    assert!(!request.contains_text("no network") && !request.contains_text("typed-secret"));
    assert_eq!(request.get_messages("system"), plain_request.get_messages("system"));
    assert_eq!(request.body["tools"], plain_request.body["tools"]);
}

#[test]
fn resumed_job_is_told_its_new_grants_and_limits() {
    let env = TestEnvironment::new();
    let job = env.run_cli_json(&["pursue", "--turns=1", "x"], 4);
    env.model.set_replies([make_goal_update_call("complete")]);
    env.run_cli(&["pursue", "--resume", get_job_id(&job), "--turns=5", "--allow-port=5432"]).assert_exit_code(0);
    let messages = env.model.get_last_request().get_messages("user");
    let briefing = messages.iter().rfind(|message| message.contains("This job:")).unwrap();
    assert_contains_all(briefing, &["45m and 5 turns", "reach only: localhost:5432"]);
}

#[test]
fn swarm_children_are_told_what_they_can_access() {
    let env = TestEnvironment::with_replies([make_swarm_call(&["a", "b"])]);
    env.run_cli(&["swarm", "--write", "--network", "x"]).assert_exit_code(0);
    let child_request = env.model.get_requests().into_iter().find(|request| get_swarm_item(request).is_some());
    assert!(child_request.unwrap().contains_text("can reach the network"));
}

#[test]
fn first_request_of_rescue_is_at_most_two_fifths_of_plain_kimis() {
    let env = TestEnvironment::new();
    env.run_kimi_directly("x").assert_exit_code(0);
    env.run_cli(&["rescue", "x"]).assert_exit_code(0);
    let [plain_bytes, rescue_bytes] = [0, 1].map(|index| env.model.get_requests()[index].body_length);
    assert!(rescue_bytes * 5 <= plain_bytes * 2, "{rescue_bytes} of {plain_bytes} bytes");
}
