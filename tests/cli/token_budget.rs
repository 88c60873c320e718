//! `--max-tokens`. Each reply of the mock model counts 110 tokens.

use crate::supervisor_faults::create_env_with_batches;
use crate::support::*;
use crate::swarm::set_swarm_script;

fn count_replies(job: &Value) -> u64 {
    job["usage"]["output"].as_u64().unwrap() / 10
}

fn make_distinct_call(step: usize) -> ModelReply {
    ModelReply::tool_call("Glob", json!({ "pattern": format!("*{step}") }))
}

#[test]
fn a_job_stops_at_the_step_that_spends_its_tokens_and_can_be_resumed() {
    let env = TestEnvironment::new();
    env.model.set_script(|request| make_distinct_call(request.count_replies()));
    let output = env.run_cli(&["ask", "--json", "--max-tokens", "300", "x"]).assert_exit_code(4);
    let job = output.assert_stderr_contains("budget of 300 tokens").parse_json();
    assert_eq!(job["error"]["code"], "budget");
    // Kimi's log can trail by a step.
    assert!((3..=4).contains(&count_replies(&job)) && env.model.get_requests().len() <= 4, "{job}");

    let job = env.run_cli_json(&["resume", get_job_id(&job)], 4);
    assert!((3..=4).contains(&count_replies(&job)), "the resumed job has the same budget anew: {job}");
    env.model.set_replies([make_text_reply("The answer.")]);
    let job = env.run_cli_json(&["resume", get_job_id(&job), "--max-tokens", "1"], 0);
    assert_eq!(job["answer"], "The answer.", "an answer that passes the budget is kept");
    env.run_cli(&["ask", "--max-tokens", "0", "x"]).assert_exit_code(2).assert_stderr_contains("--max-tokens");
}

#[test]
fn the_budget_spans_the_batches_of_a_review() {
    let env = create_env_with_batches(7);
    env.write_config("max_tokens = 200");
    env.model.set_script(|_| make_review_reply(&[]));
    let job = env.run_cli_json(&["review"], 4);
    assert_eq!(job["error"]["code"], "budget");
    assert!(env.model.get_requests().len() <= 5);
    env.run_cli_json(&["resume", get_job_id(&job), "--max-tokens", "9000"], 0);
    assert_eq!(env.model.get_requests().len(), 7);
}

#[test]
fn the_budget_spans_the_children_of_a_swarm_and_the_turns_of_a_goal() {
    let env = TestEnvironment::new();
    set_swarm_script(&env, vec![make_swarm_call(&["a", "b"])], |_, step| make_distinct_call(step));
    let job = env.run_cli_json(&["swarm", "--max-tokens", "500", "x"], 4);
    assert!(job["error"]["code"] == "budget" && (5..=8).contains(&count_replies(&job)), "{job}");

    env.model.set_replies([make_text_reply("Not yet."), make_blocked_reply()]);
    assert_eq!(env.run_cli_json(&["pursue", "--max-tokens", "100", "x"], 4)["error"]["code"], "budget");
}
