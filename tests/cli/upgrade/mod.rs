//! Jobs that the first release stored keep working, without a new `setup`.

mod fixture;

use self::fixture::Fixture;
use crate::support::*;

/// The fixture's jobs, oldest first, each with the exit code of `result` and a part of its text.
const JOBS: [(&str, i32, &str); 8] = [
    ("ask", 0, "It **adds** two numbers."),
    ("stopped-review", 130, "first.py:3"),
    ("review", 5, "app.py:2"),
    ("stopped-swarm", 130, "Found in a."),
    ("in-place-rescue", 0, "in_place_new.txt"),
    ("worktree-rescue", 0, "worktree_new.txt"),
    ("gate-review", 0, "app.py:2"),
    ("killed-rescue", 4, "killed_new.txt"),
];

/// Compares JSON values, but allows `actual` to have additional object fields, as docs/json.md does.
#[track_caller]
fn assert_json_includes(actual: &Value, expected: &Value, path: &str) {
    match (actual, expected) {
        (Value::Object(actual), Value::Object(expected)) => {
            for (key, value) in expected {
                let field = actual.get(key).unwrap_or_else(|| panic!("{path}.{key} is missing"));
                assert_json_includes(field, value, &format!("{path}.{key}"));
            }
        }
        (Value::Array(actual), Value::Array(expected)) if actual.len() == expected.len() => {
            for (index, value) in expected.iter().enumerate() {
                assert_json_includes(&actual[index], value, &format!("{path}[{index}]"));
            }
        }
        _ => assert_eq!(actual, expected, "{path}"),
    }
}

#[test]
fn status_and_result_print_the_recorded_documents() {
    let fixture = Fixture::restore();
    let env = &fixture.env;
    let listing = env.run_cli_json(&["status"], 0);
    let listed_ids: Vec<_> = listing.as_array().unwrap().iter().rev().map(get_job_id).collect();
    assert_eq!(listed_ids, JOBS.map(|(name, ..)| fixture.get_job_id(name)));

    for (name, exit_code, expected_text) in JOBS {
        let (id, mut expected) = (fixture.get_job_id(name), fixture.read_expected_output(name)["result"].take());
        if name == "killed-rescue" {
            // The running binary recovers this job, so it determines the finish time and the wording.
            expected.as_object_mut().unwrap().remove("finished_at");
            expected["error"] = json!({ "code": "interrupted" });
        }
        assert_json_includes(&env.run_cli_json(&["result", &id], exit_code), &expected, name);
        assert_json_includes(&env.run_cli_json(&["status", &id], 0), &expected, name);
        env.run_cli(&["result", &id]).assert_exit_code(exit_code).assert_stdout_contains(expected_text);
    }
    env.run_cli(&["setup", "--check"]).assert_exit_code(0);
}

#[test]
fn replay_prints_the_recorded_steps_and_streams() {
    let fixture = Fixture::restore();
    let replay = |arguments: &[&str]| fixture.env.run_cli(&[&["replay"], arguments].concat()).assert_exit_code(0);
    for (name, ..) in JOBS {
        let id = fixture.get_job_id(name);
        let steps = replay(&[&id, "--json"]).stdout.lines().map(|line| line.parse::<Value>().unwrap()).collect();
        assert_json_includes(&Value::Array(steps), &fixture.read_expected_output(name)["replay"], name);

        let stream_count = if name == "stopped-review" { 3 } else { 1 };
        let read_stream = |number| fixture.read_text(&format!("state/store/jobs/{id}/stream-{number:04}.jsonl"));
        assert_eq!(replay(&[&id, "--raw"]).stdout, (1..=stream_count).map(read_stream).collect::<String>(), "{name}");
    }
    replay(&[&fixture.get_job_id("ask")])
        .assert_stdout_contains("denied  Read /etc/hosts")
        .assert_stdout_contains("call    Read app.py");
}

#[test]
fn stopped_review_resumes_only_its_unanswered_batch() {
    let fixture = Fixture::restore();
    let env = &fixture.env;
    env.model.set_script(|_| make_review_reply(&[make_finding("high", "second.py", 7)]));
    let review = &env.run_cli_json(&["resume", &fixture.get_job_id("stopped-review")], 0)["review"];
    assert_eq!(review["coverage"]["reviewed"], json!(["first.py", "second.py", "third.py"]));
    assert_eq!([&review["findings"][0]["file"], &review["findings"][1]["file"]], ["second.py", "first.py"]);

    assert_eq!(env.model.get_requests().len(), 1);
    assert!(env.model.has_received("second_marker = 7\n"));
    assert!(env.model.get_tool_results()[0].contains("return a + b"), "the batch continues in its recorded session");
}

#[test]
fn stopped_swarm_resumes_only_its_unfinished_children() {
    let fixture = Fixture::restore_certified();
    let env = &fixture.env;
    crate::swarm::set_swarm_script(env, vec![make_swarm_call(&["b", "c"])], |item, _| make_text_reply(item));
    let mut job = env.run_cli_json(&["resume", &fixture.get_job_id("stopped-swarm")], 0);
    job["children"].as_array_mut().unwrap().sort_by_key(|child| child["item"].to_string());
    let children = [("a", "Found in a."), ("b", "b"), ("c", "c")]
        .map(|(item, answer)| json!({ "item": item, "status": "completed", "answer": answer }));
    assert_json_includes(&job["children"], &json!(children), "children");
    assert_eq!(job["session_id"], fixture.read_expected_output("stopped-swarm")["result"]["session_id"]);
    assert!(env.model.get_requests()[0].contains_text("Found in a."));
}

#[test]
fn completed_and_killed_jobs_resume_in_their_sessions() {
    let fixture = Fixture::restore_certified();
    let env = &fixture.env;
    env.run_cli(&["resume", &fixture.get_job_id("ask"), "And then?"]).assert_exit_code(0);
    assert_eq!(env.model.get_last_request().get_messages("assistant").last().unwrap(), "It **adds** two numbers.");

    env.model.set_replies([make_write_call("resumed.txt", "new")]);
    env.run_cli(&["resume", &fixture.get_job_id("killed-rescue")]).assert_exit_code(0);
    assert_eq!(env.model.get_last_request().get_messages("assistant")[0], "Editing.");
    assert!(env.has_file("resumed.txt"));
}

#[test]
fn worktree_job_resumes_in_a_worktree_that_contains_its_changes() {
    let fixture = Fixture::restore_certified();
    let env = &fixture.env;
    env.model.set_replies([make_bash_call("cat worktree.txt worktree_new.txt > resumed.txt")]);
    let job = env.run_cli_json(&["resume", &fixture.get_job_id("worktree-rescue"), "Continue."], 0);
    assert_eq!(job["worktree"], true);
    assert_eq!(job["session_id"], fixture.read_expected_output("worktree-rescue")["result"]["session_id"]);
    assert!(!env.has_file("resumed.txt") && !env.has_file("worktree_new.txt"));

    env.run_cli(&["apply", get_job_id(&job)]).assert_exit_code(0);
    assert_eq!(["resumed.txt", "worktree.txt"].map(|path| env.read_file(path)), ["edited\nnew\n", "edited\n"]);
}

#[test]
fn recorded_changes_can_be_diffed_applied_and_undone() {
    let fixture = Fixture::restore();
    let env = &fixture.env;
    // Without an id, `apply` selects the newest unapplied patch.
    env.run_cli(&["apply"]).assert_exit_code(0).assert_stdout_contains("worktree_new.txt");
    for (name, file_stem) in
        [("in-place-rescue", "in_place"), ("worktree-rescue", "worktree"), ("killed-rescue", "killed")]
    {
        let id = fixture.get_job_id(name);
        let patch = env.run_cli(&["diff", &id]).assert_exit_code(0).stdout;
        assert_eq!(patch, fixture.read_text(&format!("expected/{name}.patch")));

        let read_files = || (env.read_file(&format!("{file_stem}.txt")), env.has_file(&format!("{file_stem}_new.txt")));
        assert_eq!(read_files(), ("edited\n".into(), true), "{name}");
        env.run_cli(&["undo", &id]).assert_exit_code(0);
        assert_eq!(read_files(), ("original\n".into(), false), "{name}");
    }
    assert_eq!(env.run_git(&["status", "--short"]), " M app.py\n");
}

#[test]
fn prune_keeps_the_unapplied_patch() {
    let fixture = Fixture::restore();
    let env = &fixture.env;
    env.run_cli(&["prune", "--older-than", "0s"]).assert_exit_code(0);
    assert_json_includes(
        &env.run_cli_json(&["status"], 0),
        &json!([{ "id": fixture.get_job_id("worktree-rescue") }]),
        "jobs",
    );
}

#[test]
fn review_gate_continues_from_its_checkpoint_and_block_count() {
    let fixture = Fixture::restore_certified();
    let env = &fixture.env;
    env.model.set_script(|_| make_review_reply(&[make_finding("high", "killed.txt", 1)]));
    assert_eq!(env.run_stop_hook()["decision"], "block");
    assert!(env.model.has_received("killed_new.txt") && !env.model.has_received("return a - b"));

    // The recorded block and the one above reach the limit of two consecutive blocks.
    env.write_file("killed.txt", "edited again\n");
    let response = env.run_stop_hook();
    assert!(
        response["decision"].is_null() && response["systemMessage"].to_string().contains("1 finding"),
        "{response}"
    );
}
