//! The concurrency limit that all jobs of a provider share.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use crate::supervisor_faults::create_env_with_batches;
use crate::support::*;
use crate::swarm::set_swarm_script;

/// Limits the model to `limit` requests, each of which waits until `is_released(refusal_count)`. The result counts refusals.
fn set_limited_script(
    env: &TestEnvironment,
    (limit, status): (usize, u16),
    is_released: impl Fn(usize) -> bool + Send + Sync + 'static,
    script: impl Fn(&ModelRequest) -> ModelReply + Send + Sync + 'static,
) -> impl Fn() -> usize + 'static {
    let refusal_count = Arc::new(AtomicUsize::new(0));
    let counter = refusal_count.clone();
    let get_refusal_count = move || refusal_count.load(Ordering::SeqCst);
    let count_refusals = get_refusal_count.clone();
    let on_refusal = move || _ = counter.fetch_add(1, Ordering::SeqCst);
    env.model.set_script(limit_concurrency(limit, status, on_refusal, move |request| {
        wait_until("the request is released", || is_released(count_refusals()));
        script(request)
    }));
    get_refusal_count
}

fn pin_limit_at_one(env: &TestEnvironment) {
    env.model.set_replies([make_error_reply(403, CONCURRENCY_ERROR)]);
    env.run_cli(&["ask", "x"]).assert_exit_code(0);
    freeze_limit(env);
}

/// Keeps the limit from rising however slowly the test runs, by dating it in the future.
fn freeze_limit(env: &TestEnvironment) {
    let queue = std::fs::read_dir(env.get_state_directory().join("store/queues")).unwrap().next().unwrap().unwrap();
    let limit_file = std::fs::File::open(queue.path().join("limit")).unwrap();
    limit_file.set_modified(std::time::SystemTime::now() + std::time::Duration::from_hours(1)).unwrap();
}

fn wait_until_waiting(env: &TestEnvironment, id: &str) {
    wait_until("the job is waiting", || env.run_cli_json(&["status", id], 0)["waiting"].is_string());
}

#[test]
fn a_review_covers_every_file_when_the_provider_allows_two_requests() {
    for status in [403, 429] {
        let env = create_env_with_batches(4);
        let _ = set_limited_script(&env, (2, status), |refusal_count| refusal_count >= 2, |_| make_review_reply(&[]));
        let job = env.run_cli_json(&["review"], 0);
        assert_eq!(job["review"]["coverage"]["reviewed"].as_array().unwrap().len(), 4, "{status}");
        assert_eq!((&job["notes"], &job["waiting"]), (&json!([]), &Value::Null));
    }
}

#[test]
fn a_refused_request_waits_without_using_up_its_retries_and_can_be_cancelled() {
    let mut env = TestEnvironment::new();
    env.set_env_var("KIMI_LOOP_MAX_ATTEMPTS_PER_STEP", "10");
    let is_released = Arc::new(AtomicBool::new(false));
    let flag = is_released.clone();
    let count_refusals =
        set_limited_script(&env, (1, 429), move |_| flag.load(Ordering::SeqCst), |_| make_text_reply("Done."));
    let running_id = env.start_background_job(&["ask", "running"]);
    wait_until("the first request runs", || env.model.has_received("running"));
    let refused_id = env.start_background_job(&["ask", "refused"]);
    wait_until_waiting(&env, &refused_id);
    env.run_cli(&["status"]).assert_stdout_contains("waiting: provider allows 1 at once");

    freeze_limit(&env);
    // A budget that is spent before Kimi has started gives another code.
    let get_error_code =
        |budget| env.run_cli_json(&["ask", "--budget", budget, "never sent"], 4)["error"]["code"].take();
    let code = ["4s", "8s", "16s", "32s"].into_iter().map(get_error_code).find(|code| code != "budget");
    assert_eq!(code, Some(json!("rate_limit")));
    assert!(count_refusals() <= 2 && !env.model.has_received("never sent"), "Kimi alone would have retried 3 times");
    is_released.store(true, Ordering::SeqCst);
    env.run_cli(&["wait", &running_id, &refused_id]).assert_exit_code(0);
    assert!(!env.model.has_received("interrupted"), "the same process sent the request again");

    env.model.set_script(|_| make_error_reply(429, CONCURRENCY_ERROR));
    let id = env.start_background_job(&["ask", "x"]);
    wait_until_waiting(&env, &id);
    env.run_cli(&["cancel", &id]).assert_exit_code(0);
    assert_eq!(env.list_job_processes(), []);
}

#[test]
fn a_foreground_job_goes_first_and_a_long_job_yields_after_each_step() {
    let env = TestEnvironment::new();
    pin_limit_at_one(&env);
    let (order, is_released) = (Arc::new(Mutex::new(Vec::new())), Arc::new(AtomicBool::new(false)));
    let (script_order, flag) = (order.clone(), is_released.clone());
    let script = move |request: &ModelRequest| {
        let name = ["LONG", "LATER", "URGENT"].into_iter().find(|name| request.contains_text(name)).unwrap();
        script_order.lock().unwrap().push(name);
        if name == "LONG" && request.count_replies() == 0 { make_read_call("app.py") } else { make_text_reply("Done.") }
    };
    let count_refusals = set_limited_script(&env, (1, 429), move |_| flag.load(Ordering::SeqCst), script);
    let long_id = env.start_background_job(&["ask", "LONG"]);
    wait_until("the first request runs", || env.model.has_received("LONG"));
    let later_id = env.start_background_job(&["ask", "LATER"]);
    wait_until_waiting(&env, &later_id);
    let urgent_job = env.spawn_cli(&["ask", "URGENT"]);
    wait_until("it is waiting", || {
        let job = env.get_newest_job();
        job["title"] == "URGENT" && job["waiting"].is_string()
    });
    is_released.store(true, Ordering::SeqCst);
    CommandOutput::from(urgent_job).assert_exit_code(0);
    env.run_cli(&["wait", &long_id, &later_id]).assert_exit_code(0);
    assert_eq!((order.lock().unwrap().as_slice(), count_refusals()), (&["LONG", "URGENT", "LATER", "LONG"][..], 0));
}

#[test]
fn no_permit_is_held_during_a_command_or_verify_or_after_a_crash() {
    let env = TestEnvironment::new();
    pin_limit_at_one(&env);
    let make_waiting_command = |name| format!("touch {name}; while [ -e {name} ]; do sleep 0.05; done");
    let command = make_waiting_command("command");
    env.model.set_script(move |request| match request.count_replies() {
        0 if request.contains_text("LONG") => make_bash_call(&command),
        _ if request.contains_text("CRASH") => make_blocked_reply(),
        _ => make_text_reply("Done."),
    });
    let id = env.start_background_job(&["rescue", "--verify", &make_waiting_command("verify"), "LONG"]);
    for name in ["command", "verify"] {
        wait_until(name, || env.has_file(name));
        env.run_cli(&["ask", "--budget", "1m", "x"]).assert_exit_code(0);
        std::fs::remove_file(env.repo.join(name)).unwrap();
    }
    env.run_cli(&["wait", &id]).assert_exit_code(0);
    env.wait_until_processes_exit();

    env.start_background_job(&["ask", "CRASH"]);
    env.model.wait_for_blocked_requests(1);
    let supervisor_pid = env.get_supervisor_pid();
    let id = env.start_background_job(&["ask", "x"]);
    wait_until_waiting(&env, &id);
    send_signal(supervisor_pid, nix::sys::signal::Signal::SIGKILL);
    env.run_cli(&["wait", &id]).assert_exit_code(0);
}

#[test]
fn a_swarm_runs_its_refused_children_again() {
    let env = TestEnvironment::new();
    let is_repeated = Arc::new(AtomicBool::new(false));
    env.model.set_script(move |request| {
        let is_asked_again = request.contains_text(r#"these items yet: ["b","c"]"#);
        match (get_swarm_item(request), request.count_replies()) {
            (Some(item), _) if item == "a" || is_repeated.load(Ordering::SeqCst) => make_text_reply(&item),
            (Some(_), _) => make_error_reply(403, CONCURRENCY_ERROR),
            (None, 0) => make_swarm_call(&["a", "b", "c"]),
            (None, _) if is_asked_again && !is_repeated.swap(true, Ordering::SeqCst) => make_swarm_call(&["b", "c"]),
            (None, _) => make_text_reply("Merged."),
        }
    });
    let job = env.run_cli_json(&["swarm", "--cap", "3", "x"], 0);
    assert_eq!(job["children"].as_array().unwrap().iter().filter(|child| child["status"] == "completed").count(), 3);

    for (message, expected_code) in [(CONCURRENCY_ERROR, "rate_limit"), ("No quota at this time.", "quota")] {
        let main_replies = vec![[make_swarm_call(&["a", "b"]), make_text_reply("Nothing.")]; 4].concat();
        set_swarm_script(&env, main_replies, move |_, _| make_error_reply(403, message));
        assert_eq!(env.run_cli_json(&["swarm", "x"], 4)["error"]["code"], expected_code);
    }
}

#[test]
fn max_concurrency_limits_the_batches_of_a_review() {
    let env = create_env_with_batches(3);
    env.model.set_script(|_| make_blocked_reply());
    let id = env.start_background_job(&["review", "--max-concurrency", "2"]);
    env.model.wait_for_blocked_requests(2);
    env.run_cli(&["replay", &id]).assert_stdout_contains("batch 2 of 3");
    assert!(!env.run_cli(&["replay", &id]).stdout.contains("batch 3 of 3"));
    env.model.set_script(|_| make_review_reply(&[]));
    env.model.unblock_requests();
    env.run_cli(&["wait", &id]).assert_exit_code(0);
    env.run_cli(&["review", "--max-concurrency", "0"]).assert_exit_code(2);
}
