//! Each subcommand and MCP tool, at a base input size and at ten times that size.

use std::time::Duration;

use crate::client::McpClient;
use crate::jobs::time_cli;
use crate::measurement::{Target, measure_interleaved, print_comparison, time_operation};
use crate::scale::{create_env_with_files, make_stream_script, write_source_files};
use crate::store::create_env_with_jobs;
use crate::support::*;

/// A label and an environment for each input size.
struct InputPair {
    base: (&'static str, TestEnvironment),
    large: (&'static str, TestEnvironment),
}

impl InputPair {
    /// `create_env` is called with the scale factors 1 and 10.
    fn new(base: &'static str, large: &'static str, create_env: impl Fn(usize) -> TestEnvironment) -> Self {
        Self { base: (base, create_env(1)), large: (large, create_env(10)) }
    }

    fn measure(&self, label: &str, time_run: impl Fn(&TestEnvironment, usize) -> Duration) -> &Self {
        let [large, base] =
            measure_interleaved(5, [&mut || time_run(&self.large.1, 10), &mut || time_run(&self.base.1, 1)]);
        print_comparison(&format!("{label}, {}", self.large.0), &large, self.base.0, &base, &Target::AtMost(10.0));
        self
    }

    /// `command_line` excludes the prompt, and is the row's label.
    fn measure_command(&self, command_line: &str, prompt: Option<&str>) -> &Self {
        let arguments: Vec<_> = command_line.split(' ').chain(prompt).collect();
        self.measure(&format!("`{command_line}`"), |env, _| time_cli(env, &arguments))
    }

    fn measure_tool(&self, tool_name: &str, arguments: impl Fn(&TestEnvironment, usize) -> Value) -> &Self {
        self.measure(&format!("`{tool_name}`"), |env, scale| {
            let (arguments, mut client) = (arguments(env, scale), McpClient::start(env, &[]));
            time_operation(|| client.call_tool_successfully(tool_name, arguments))
        })
    }
}

fn get_newest_job_arguments(env: &TestEnvironment, _: usize) -> Value {
    json!({ "id": env.run_cli_json(&["status", "--limit=1"], 0)[0]["id"] })
}

fn make_answer_script(answer: &str) -> String {
    format!("cat <<'END'\n{}\nEND\nexit", json!({ "role": "assistant", "content": answer }))
}

pub fn measure_growth() {
    let approve_script = make_answer_script(r#"{"verdict":"approve","summary":"Fine.","findings":[]}"#);
    InputPair::new("10,000 lines", "100,000-line diff", |scale| {
        let env = create_env_with_files(100 * scale, 50, &approve_script);
        write_source_files(&env, 100 * scale, 50, "new");
        env
    })
    .measure_command("review", None)
    .measure_tool("kimi_review", |_, _| json!({}))
    .measure_command("challenge", None)
    .measure_tool("kimi_challenge", |_, _| json!({}));

    InputPair::new("10,000 lines", "one repetitive file of 100,000 lines", |scale| {
        let records: String =
            (0..2500 * scale).map(|index| format!("{{\n  \"id\": {},\n  \"on\": true\n}},\n", index % 7)).collect();
        let env = create_env_with_files(1, 1, "");
        env.write_file("data.json", &records);
        env.commit_all();
        env.write_file("data.json", records.replacen("\"id\": 3", "\"id\": 9", 100 * scale));
        env
    })
    .measure_command("review --dry-run", None);

    let make_prompt = |scale: usize| "some words ".repeat(45_000 * scale);
    InputPair::new("500 kB", "5 MB prompt", |_| create_env_with_files(1, 1, ""))
        .measure("`ask`", |env, scale| {
            time_operation(|| env.run_cli_with_stdin(&["ask"], make_prompt(scale)).assert_exit_code(0))
        })
        .measure_tool("kimi_ask", |_, scale| json!({ "prompt": make_prompt(scale) }))
        .measure("`pursue`", |env, scale| {
            time_operation(|| env.run_cli_with_stdin(&["pursue"], make_prompt(scale)).assert_exit_code(0))
        })
        .measure_tool("kimi_pursue", |_, scale| json!({ "prompt": make_prompt(scale) }));

    InputPair::new("20 steps", "a session of 200 steps", create_session_env)
        .measure_command("ask -r", Some("x"))
        .measure_tool(
            "kimi_resume",
            |env, scale| json!({ "id": get_newest_job_arguments(env, scale)["id"], "prompt": "x" }),
        )
        .measure("`steer`", |env, _| {
            let id = start_blocked_job(env);
            let duration = time_cli(env, &["steer", &id, "x"]);
            time_cli(env, &["cancel"]);
            duration
        });

    InputPair::new("100 each", "1,000 models and skills", create_configured_env)
        .measure_command("setup", None)
        .measure_command("doctor", None)
        .measure_command("models", None)
        .measure_command("inventory", None);

    InputPair::new("10 MB", "100 MB stream", |scale| create_env_with_files(1, 1, &make_stream_script(10 * scale)))
        .measure_command("ask", Some("x"))
        .measure_tool("kimi_ask", |_, _| json!({ "prompt": "x" }))
        .measure_command("replay --raw", None);

    InputPair::new("100 kB", "1 MB answer", |scale| {
        let env = create_env_with_files(1, 1, "cat answer.json; exit");
        let answer = "- Some **words** and `code`.\n".repeat(3400 * scale);
        env.write_file("answer.json", json!({ "role": "assistant", "content": answer }).to_string());
        env.run_cli(&["ask", "x"]).assert_exit_code(0);
        env
    })
    .measure_command("result", None)
    .measure_tool("kimi_result", get_newest_job_arguments)
    .measure_command("wait", None)
    .measure_tool("kimi_wait", get_newest_job_arguments)
    .measure_command("replay", None);

    InputPair::new("10,000 jobs", "100,000 jobs", |scale| create_env_with_jobs(10_000 * scale as u32))
        .measure_command("status", None)
        .measure_tool("kimi_status", |_, _| json!({}))
        .measure_command("usage", None)
        .measure_command("prune", None)
        .measure("`cancel` of a running job", |env, _| {
            start_blocked_job(env);
            time_cli(env, &["cancel"])
        })
        .measure_tool("kimi_cancel", |env, _| json!({ "id": start_blocked_job(env) }));

    let edit_all = "for file in src/*/*.py; do echo more >> $file; done";
    InputPair::new("200 files", "2,000 changed files", |scale| create_env_with_files(200 * scale, 20, edit_all))
        .measure_command("rescue --worktree", Some("x"))
        .measure_tool("kimi_rescue", |_, _| json!({ "prompt": "x", "worktree": true }))
        .measure_command("diff", None)
        .measure_tool("kimi_diff", get_newest_job_arguments)
        .measure("`apply` and `undo`", |env, _| time_cli(env, &["apply"]) + time_cli(env, &["undo"]));
}

/// Returns the job id once the real Kimi is blocked on the model.
fn start_blocked_job(env: &TestEnvironment) -> String {
    let request_count = env.model.get_requests().len();
    env.model.set_script(|_| make_blocked_reply());
    let id = env.start_background_job(&["ask", "x"]);
    wait_until("the model has received a request", || env.model.get_requests().len() > request_count);
    id
}

fn create_session_env(scale: usize) -> TestEnvironment {
    let env = TestEnvironment::new();
    (0..20 * scale).for_each(|file| env.write_file(&format!("{file}.py"), format!("value = {file}\n").repeat(50)));
    env.model.set_replies((0..20 * scale).map(|file| make_read_call(format!("{file}.py"))));
    time_cli(&env, &["ask", "x"]);
    env
}

fn create_configured_env(scale: usize) -> TestEnvironment {
    let env = TestEnvironment::new();
    let format_model =
        |index| format!("\n[models.m{index}]\nprovider = 'loopback'\nmodel = 'm'\nmax_context_size = 99999\n");
    env.edit_kimi_config(|config| config + &(0..100 * scale).map(format_model).collect::<String>());
    for index in 0..100 * scale {
        let skill = format!("---\nname: skill-{index}\ndescription: A skill.\n---\nText.\n");
        env.write_file(&format!(".agents/skills/skill-{index}/SKILL.md"), skill);
    }
    env
}
