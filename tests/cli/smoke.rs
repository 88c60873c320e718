//! `scripts/smoke`, with a model that finds one of the two bugs and fixes both.

use crate::support::*;

fn create_reply(request: &ModelRequest) -> ModelReply {
    let tools = request.get_tool_names();
    let fix = "sed -i.old 's/floor/ceil/' pages.js; sed -i.old 's|1 - percent|& / 100|' price.js";
    match (get_swarm_item(request), request.count_replies()) {
        (None, 0) if tools.contains(&"AgentSwarm") => make_swarm_call(&["pages.js", "price.js"]),
        (None, step) if tools.contains(&"Write") && step == usize::from(tools.contains(&"AgentSwarm")) => {
            make_bash_call(fix)
        }
        (None, 1) if tools.contains(&"UpdateGoal") => make_goal_update_call("complete"),
        _ => make_review_reply(&[make_finding("medium", "price.js", 2)]),
    }
}

#[test]
fn it_reports_what_each_kind_found_fixed_and_spent_within_the_budget() {
    let mut env = TestEnvironment::new();
    env.add_binary_to_path(&[]);
    env.model.set_script(create_reply);
    let run_smoke =
        |budget: &str| CommandOutput::capture(env.create_command(get_project_path("scripts/smoke")).arg(budget));
    let output = run_smoke("100000").assert_exit_code(0);
    let count_rows = |pattern: &str| regex::Regex::new(pattern).unwrap().find_iter(&output.stdout).count();
    assert_eq!(
        [count_rows("completed +1 of 2 found"), count_rows("completed +2 of 2 fixed")],
        [4, 3],
        "{}",
        output.stdout
    );
    let request_count = env.model.get_requests().len();
    output.assert_stdout_contains(&format!("Spent {} of 100000 tokens.", request_count * 110));

    assert_eq!(run_smoke("1").assert_exit_code(1).stdout.matches("skipped").count(), 6);
    assert_eq!(env.model.get_requests().len(), request_count + 1);
    run_smoke("many").assert_exit_code(2).assert_stderr_contains("MAX_TOKENS");
}
