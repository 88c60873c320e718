//! Whole jobs and the hook, compared with plain Kimi and plain Node.js.

use std::time::Duration;

use crate::client::McpClient;
use crate::measurement::{Target, measure_interleaved, print_comparison, print_row, time_command, time_operation};
use crate::support::*;

const BASELINE_LABEL: &str = "bare `kimi -p`";

/// Returns an environment with kimi-companion set up and one without. Both have a small change to review.
fn create_env_pair(script: fn(&ModelRequest) -> ModelReply) -> (TestEnvironment, TestEnvironment) {
    let envs = (TestEnvironment::new(), TestEnvironment::without_setup());
    for env in [&envs.0, &envs.1] {
        env.write_file("app.py", "def add(a, b):\n    return a - b\n");
        (0..50).for_each(|file| env.write_file(&format!("lib/{file}.py"), format!("value = {file}\n")));
        env.run_git(&["add", "lib"]);
        env.run_git(&["commit", "--quiet", "--message=lib"]);
        env.model.set_script(script);
    }
    envs
}

pub fn time_cli(env: &TestEnvironment, arguments: &[&str]) -> Duration {
    time_command(&mut env.create_cli_command(arguments), "")
}

fn time_plain_kimi(env: &TestEnvironment) -> Duration {
    time_command(env.create_command(get_tool_path("bin/kimi")).args(["-p", "x", "--output-format", "stream-json"]), "")
}

pub fn time_node(env: &TestEnvironment) -> Duration {
    time_command(env.create_command(get_tool_path("bin/node")).args(["-e", "0"]), "")
}

pub fn measure_cold_jobs() {
    let (companion, baseline) = create_env_pair(|_| make_review_reply(&[]));
    let [ask, review, rescue, kimi] = measure_interleaved(
        21,
        [
            &mut || time_cli(&companion, &["ask", "x"]),
            &mut || time_cli(&companion, &["review"]),
            &mut || time_cli(&companion, &["rescue", "x"]),
            &mut || time_plain_kimi(&baseline),
        ],
    );
    print_comparison("`ask`, cold", &ask, BASELINE_LABEL, &kimi, &Target::AtMost(1.0));
    print_comparison("`review`, cold", &review, BASELINE_LABEL, &kimi, &Target::AtMost(1.0));
    print_comparison("`rescue`, cold", &rescue, BASELINE_LABEL, &kimi, &Target::AtMost(1.0));
    let mut time_background_start = || {
        let duration = time_cli(&companion, &["ask", "--background", "x"]);
        companion.run_cli(&["wait"]).assert_exit_code(0);
        duration
    };
    let [background, node] = measure_interleaved(9, [&mut time_background_start, &mut || time_node(&companion)]);
    print_comparison("`ask --background` returns", &background, "`node -e 0`", &node, &Target::None);
}

/// Waits until a Kimi has loaded for the next job, as it has while a user reads an answer.
fn time_warm(env: &TestEnvironment, time_job: impl FnOnce() -> Duration) -> Duration {
    let known_sessions = env.list_waiting_sessions();
    let duration = time_job();
    wait_until("a Kimi waits", || env.list_waiting_sessions().iter().any(|session| !known_sessions.contains(session)));
    duration
}

fn time_slash_command(env: &TestEnvironment) -> Duration {
    let typed_command = json!({ "session_id": "host", "command_name": "kimi:ask", "command_args": "x" });
    time_command(&mut env.create_cli_command(&["__keep-typed"]), &typed_command.to_string())
        + time_cli(env, &["__run-typed"])
}

pub fn measure_warm_jobs() {
    let (mut companion, baseline) = create_env_pair(|_| make_review_reply(&[]));
    let (mut gated, _) = create_env_pair(|_| make_review_reply(&[]));
    for env in [&mut companion, &mut gated] {
        env.enable_standby();
        env.set_env_var("CLAUDE_CODE_SESSION_ID", "host");
    }
    gated.run_cli(&["setup", "--enable-review-gate"]).assert_exit_code(0);
    let client = std::cell::RefCell::new(McpClient::start(&companion, &[]));
    let time_tool_call = |tool: &str| {
        let call_tool = || client.borrow_mut().call_tool_successfully(tool, json!({ "prompt": "x" }));
        time_warm(&companion, || time_operation(call_tool))
    };
    let time_subcommand = |arguments: &[&str]| time_warm(&companion, || time_cli(&companion, arguments));
    let mut time_gate = || {
        gated.write_file("app.py", format!("value = '{}'\n", uuid::Uuid::new_v4().as_u128() % 1_000_000));
        time_warm(&gated, || time_operation(|| gated.run_stop_hook()))
    };
    let [rows @ .., kimi] = measure_interleaved(
        15,
        [
            &mut || time_subcommand(&["ask", "x"]),
            &mut || time_warm(&companion, || time_slash_command(&companion)),
            &mut || time_tool_call("kimi_ask"),
            &mut || time_subcommand(&["review"]),
            &mut || time_tool_call("kimi_review"),
            &mut || time_subcommand(&["rescue", "x"]),
            &mut || time_tool_call("kimi_rescue"),
            &mut time_gate,
            &mut || time_plain_kimi(&baseline),
        ],
    );
    let labels = [
        "`ask`",
        "`/kimi:ask`",
        "`kimi_ask`",
        "`review`",
        "`kimi_review`",
        "`rescue`",
        "`kimi_rescue`",
        "the gate's review",
    ];
    for (label, samples) in labels.iter().zip(&rows) {
        let limit = if label.contains("ask") { 0.2 } else { 0.25 };
        print_comparison(&format!("{label}, warm"), samples, BASELINE_LABEL, &kimi, &Target::AtMost(limit));
    }
}

/// The time from the end of a failing 2 s check to the start of the next, which is one answer of the model.
pub fn measure_verify_round() {
    let (companion, baseline) = create_env_pair(|_| make_text_reply("Done."));
    companion.write_file("times/log", "");
    let record_time = r#"perl -MTime::HiRes=time -le 'print time' >> times/log"#;
    let command = format!("{record_time}; [ $(wc -l < times/log) = 3 ] || {{ sleep 2; {record_time}; false; }}");
    let mut time_round = || {
        companion.write_file("times/log", "");
        time_cli(&companion, &["rescue", "--verify", &command, "x"]);
        let times: Vec<f64> = companion.read_file("times/log").lines().map(|line| line.parse().unwrap()).collect();
        Duration::from_secs_f64(times[2] - times[1])
    };
    let [round, kimi] = measure_interleaved(7, [&mut time_round, &mut || time_plain_kimi(&baseline)]);
    print_comparison("a further `--verify` round", &round, BASELINE_LABEL, &kimi, &Target::AtMost(0.35));
}

pub fn measure_request_size() {
    let (companion, baseline) = create_env_pair(|_| make_text_reply("Done."));
    let get_request_size = |env: &TestEnvironment| env.model.get_last_request().body_length as f64;
    time_plain_kimi(&baseline);
    for (subcommand, limit) in [("ask", 0.3), ("rescue", 0.4)] {
        time_cli(&companion, &[subcommand, "x"]);
        let (measured_size, baseline_size) = (get_request_size(&companion), get_request_size(&baseline));
        print_row(
            &format!("first request of `{subcommand}`"),
            &format!("{measured_size} B"),
            BASELINE_LABEL,
            &format!("{baseline_size} B"),
            measured_size / baseline_size,
            &Target::AtMost(limit),
        );
    }
}

pub fn measure_tool_calls() {
    let read_script: fn(&ModelRequest) -> ModelReply = |request| {
        if request.count_replies() < 50 {
            make_read_call(format!("lib/{}.py", request.count_replies()))
        } else {
            make_text_reply("Done.")
        }
    };
    let command_script: fn(&ModelRequest) -> ModelReply = |request| {
        if request.count_replies() < 50 {
            make_bash_call(&format!("cat lib/{}.py", request.count_replies()))
        } else {
            make_text_reply("Done.")
        }
    };
    for (label, subcommand, script) in
        [("50 reads, warm", "ask", read_script), ("50 shell commands, warm", "rescue", command_script)]
    {
        let (mut companion, baseline) = create_env_pair(script);
        companion.enable_standby();
        let mut time_job = || time_warm(&companion, || time_cli(&companion, &[subcommand, "x"]));
        let [job, kimi] = measure_interleaved(7, [&mut time_job, &mut || time_plain_kimi(&baseline)]);
        assert!([&companion, &baseline].iter().all(|env| env.model.has_received("value = 49")));
        print_comparison(label, &job, BASELINE_LABEL, &kimi, &Target::AtMost(1.0));
    }
}

pub fn measure_swarm() {
    let items = ["1", "2", "3", "4", "5", "6", "7", "8"];
    for (label, subcommand) in [("reading", &["swarm"][..]), ("writing", &["swarm", "--write"])] {
        let env = TestEnvironment::new();
        (0..4).for_each(|file| env.write_file(&format!("{file}.py"), "value = 1\n"));
        env.model.set_script(move |request| {
            std::thread::sleep(Duration::from_secs(2));
            match (get_swarm_item(request), request.count_replies()) {
                (None, 0) => make_swarm_call(&items),
                (Some(_), step @ 0..4) => make_read_call(format!("{step}.py")),
                (Some(item), 4) if label == "writing" => make_write_call(item, "x"),
                (Some(_), 4) => ModelReply::tool_call("Grep", json!({ "pattern": "add" })),
                _ => make_text_reply("Done."),
            }
        });
        let time_swarm =
            |concurrency| time_cli(&env, &[subcommand, &["--max-concurrency", concurrency, "x"]].concat()).into();
        print_comparison(
            &format!("swarm of 8, {label}, 8 at once"),
            &time_swarm("8"),
            "1 at once",
            &time_swarm("1"),
            &Target::TimesAsFast(4.0),
        );
    }
}

pub fn measure_hook() {
    let mut env = TestEnvironment::with_replies([make_blocked_reply()]);
    env.attach_to_blocked_job();
    let payload = json!({ "hook_event_name": "PreToolUse", "tool_name": "Read", "tool_input": { "path": "app.py" }, "tool_call_id": "1" });
    let mut time_hook = || time_command(&mut env.create_cli_command(&["approval-hook"]), &payload.to_string());
    let [hook, node] = measure_interleaved(400, [&mut time_hook, &mut || time_node(&env)]);
    print_comparison("`approval-hook`, one decision", &hook, "`node -e 0`", &node, &Target::TimesAsFast(25.0));
}
