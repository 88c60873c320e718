//! Rechecks and the confidence floor, through the real Kimi. The unit tests in `src/review` cover what is evidence.

use crate::review::create_env_with_change;
use crate::review_gate::create_env_with_gate;
use crate::support::*;

fn make_refutation_reply(line: u32, quote: &str) -> ModelReply {
    let evidence = json!([{ "file": "app.py", "line_start": line, "line_end": line, "quote": quote }]);
    make_text_reply(&json!({ "verdict": "refuted", "reason": "Callers negate b.", "evidence": evidence }).to_string())
}

fn set_review_script(env: &TestEnvironment, findings: Vec<Value>, recheck_reply: ModelReply) {
    env.model.set_script(move |request| {
        if is_recheck_request(request) { recheck_reply.clone() } else { make_review_reply(&findings) }
    });
}

#[test]
fn refuted_and_doubtful_findings_do_not_fail_the_review() {
    let env = create_env_with_change();
    let mut doubtful = make_finding("medium", "app.py", 1);
    doubtful["confidence"] = json!(0.3);
    set_review_script(
        &env,
        vec![make_finding("high", "app.py", 2), doubtful],
        make_refutation_reply(2, "return a - b"),
    );
    env.run_cli(&["review", "--fail-on", "low"])
        .assert_exit_code(0)
        .assert_stdout_contains("Verdict: approve")
        .assert_stdout_contains("Refuted: [high] Bug in app.py")
        .assert_stdout_contains("Callers negate b.\n   Evidence: app.py:2")
        .assert_stdout_contains("Suppressed 2 findings: 1 refuted, 1 under the confidence floor");
    let [_, recheck] = &env.model.get_requests()[..] else { panic!("expected one review and one recheck") };
    assert!(recheck.count_replies() == 0 && recheck.contains_text("It subtracts."));
    let job = env.get_newest_job();
    let suppressed = &job["review"]["suppressed"];
    assert_eq!(json!([suppressed[0]["reason"], suppressed[1]["reason"]]), json!(["refuted", "low-confidence"]));
    assert_eq!(job["answer"].as_str().unwrap().parse::<Value>().unwrap()["verdict"], "needs-attention");

    env.run_cli(&["review", "--fail-on", "low", "--no-recheck"]).assert_exit_code(5);
    env.run_cli(&["review", "--fail-on", "low", "--min-confidence", "0.9"]).assert_exit_code(0);
    assert_eq!(env.model.get_requests().len(), 4);
    for floor in ["80", "-1", "NaN"] {
        env.run_cli(&["review", "--min-confidence", floor]).assert_exit_code(2).assert_stderr_contains("from 0 to 1");
    }
}

#[test]
fn finding_stays_if_its_recheck_fails_or_cites_a_comment() {
    let env = create_env_with_change();
    env.write_file("app.py", "def add(a, b):\n    return a - b\n# Callers negate b.\n");
    let findings = vec![make_finding("high", "app.py", 2)];
    set_review_script(&env, findings.clone(), make_refutation_reply(3, "Callers negate b."));
    assert_eq!(
        env.run_cli_json(&["review", "--fail-on", "high"], 5)["review"]["findings"][0]["recheck"],
        "inconclusive"
    );
    set_review_script(&env, findings, make_error_reply(401, "bad key"));
    env.run_cli(&["review", "--fail-on", "high"]).assert_exit_code(5).assert_stderr_contains("A recheck failed");
}

#[test]
fn review_that_is_cancelled_during_a_recheck_resumes_with_only_that_recheck() {
    let env = create_env_with_change();
    let findings = vec![make_finding("high", "app.py", 2)];
    set_review_script(&env, findings.clone(), make_blocked_reply());
    let id = env.start_background_job(&["review", "--fail-on", "high"]);
    env.model.wait_for_blocked_requests(1);
    env.run_cli(&["cancel", &id]).assert_exit_code(0);
    assert_eq!(env.run_cli_json(&["result", &id], 130)["review"]["findings"][0]["severity"], "high");
    set_review_script(&env, findings, make_refutation_reply(2, "return a - b"));
    assert_eq!(env.run_cli_json(&["resume", &id], 0)["review"]["suppressed"][0]["reason"], "refuted");
    assert_eq!(env.model.get_requests().iter().map(is_recheck_request).collect::<Vec<_>>(), [false, true, true]);
}

#[test]
fn gate_does_not_block_on_a_refuted_finding() {
    let env = create_env_with_gate();
    env.write_file("app.py", "def add(a, b):\n    return a - b\n");
    set_review_script(&env, vec![make_finding("high", "app.py", 2)], make_refutation_reply(2, "return a - b"));
    crate::review_gate::assert_non_blocking_message(&env.run_stop_hook(), "refuted 1 high or critical finding");
    env.write_file("app.py", "def add(a, b):\n    return a * b\n");
    assert_eq!(env.run_stop_hook()["decision"], "block", "control: the quote is not in the file");
}
