//! Which changes the review gate reviews again after an error.

use crate::support::*;

const GATE_CONFIG: &str = "review_gate = true\nreview_gate_deadline = '80s'";

fn create_env_with_change() -> TestEnvironment {
    let env = TestEnvironment::new();
    env.write_config(GATE_CONFIG);
    env.model.set_script(|_| make_review_reply(&[make_finding("high", "app.py", 2)]));
    env.write_file("app.py", "def add(a, b):\n    return a - b\n");
    env
}

#[track_caller]
fn assert_not_reviewed(response: &Value, expected_cause: &str) {
    let message = response["systemMessage"].to_string();
    assert!(message.contains("not reviewed") && message.contains(expected_cause), "{response}");
}

#[test]
fn a_change_refused_for_a_setup_error_is_reviewed_once_the_setup_is_fixed() {
    let env = create_env_with_change();
    env.write_config(&format!("{GATE_CONFIG}\nbudget = 0"));
    assert_not_reviewed(&env.run_stop_hook(), "budget");
    env.write_config(GATE_CONFIG);
    assert_eq!(env.run_stop_hook()["decision"], "block");
}

#[test]
fn a_change_whose_review_was_cancelled_is_not_reviewed_again() {
    let env = create_env_with_change();
    env.model.set_replies([make_blocked_reply()]);
    std::thread::scope(|scope| {
        let stop_hook = scope.spawn(|| env.run_stop_hook());
        env.model.wait_for_blocked_requests(1);
        env.run_cli(&["cancel", "--all"]).assert_exit_code(0);
        assert_not_reviewed(&stop_hook.join().unwrap(), "was cancelled");
    });
    assert_eq!((env.run_stop_hook(), env.model.get_requests().len()), (Value::Null, 1));
}
