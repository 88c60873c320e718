use crate::support::*;

#[test]
fn long_goal_runs_for_several_turns_until_complete() {
    let raise_budget = ModelReply::tool_call("SetGoalBudget", json!({ "value": 99, "unit": "turns" }));
    let replace_goal = ModelReply::tool_call("CreateGoal", json!({ "objective": "Do nothing.", "replace": true }));
    let env = TestEnvironment::with_replies([
        raise_budget,
        replace_goal,
        make_text_reply("Turn one."),
        make_write_call("done", "x"),
        make_goal_update_call("complete"),
        make_text_reply("Met."),
    ]);
    let goal = format!("First line.\n\n  indented {}\nThe very end.", "word ".repeat(2000));
    let job = env.run_cli_json(&["pursue", &goal], 0);
    assert_eq!(
        (&job["goal"]["status"], &job["answer"], &job["changes"][0]["path"]),
        (&json!("complete"), &json!("Met."), &json!("done"))
    );
    assert!(env.model.get_requests()[0].contains_text(&goal) && !env.model.has_received("Do nothing."));
    assert!(
        env.model
            .get_last_request()
            .get_tool_names()
            .iter()
            .all(|tool| !["SetGoalBudget", "CreateGoal"].contains(tool))
    );
}

#[test]
fn blocked_paused_and_turn_limited_goals_have_distinct_codes_and_can_be_resumed() {
    let env = TestEnvironment::with_replies([
        make_goal_update_call("blocked"),
        make_text_reply("I need a key."),
        make_error_reply(429, "Too many requests"),
    ]);
    let blocked = env.run_cli_json(&["pursue", "the goal"], 4);
    assert_eq!((&blocked["error"]["code"], &blocked["goal"]["status"]), (&json!("blocked"), &json!("blocked")));
    let paused = env.run_cli_json(&["resume", get_job_id(&blocked), "The key is there."], 4);
    assert_eq!((&paused["error"]["code"], &paused["goal"]["status"]), (&json!("rate_limit"), &json!("paused")));

    env.model.set_replies([
        make_text_reply("One."),
        make_write_call("two", "x"),
        make_text_reply("Two."),
        make_blocked_reply(),
    ]);
    let turn_limited = env.run_cli_json(&["pursue", "-r", "--turns", "2"], 4);
    assert_eq!((&turn_limited["error"]["code"], env.has_file("two")), (&json!("budget"), true));
    assert!(turn_limited["error"]["message"].as_str().unwrap().contains("2 turns"));

    env.model.set_replies([make_goal_update_call("complete"), make_text_reply("Met.")]);
    let id = env.start_background_job(&["resume", get_job_id(&turn_limited)]);
    assert_eq!(env.run_cli_json(&["wait", &id], 0)["session_id"], blocked["session_id"]);
    assert!(env.model.get_last_request().contains_text("The key is there."));
}
