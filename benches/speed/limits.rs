//! Jobs that share a provider with a concurrency limit, which they do not know beforehand.

use std::time::Duration;

use crate::measurement::{Target, print_comparison, time_operation};
use crate::support::*;

const JOB_COUNT: usize = 5;
const STEP_COUNT: usize = 3;
const STEP_DURATION: Duration = Duration::from_secs(4);

pub fn measure_concurrency_limits() {
    for (limit, status) in [(1, 429), (2, 429), (8, 429), (1, 403), (2, 403)] {
        let mut env = TestEnvironment::new();
        env.set_env_var("KIMI_LOOP_MAX_ATTEMPTS_PER_STEP", "10");
        env.run_cli(&["ask", "warm up"]).assert_exit_code(0);
        let reply_slowly = |request: &ModelRequest| {
            std::thread::sleep(STEP_DURATION);
            match request.count_replies() + 1 {
                step @ ..STEP_COUNT => ModelReply::tool_call("Glob", json!({ "pattern": format!("*{step}") })),
                _ => make_text_reply("Done."),
            }
        };
        env.model.set_script(limit_concurrency(limit, status, || {}, reply_slowly));
        let duration = time_operation(|| {
            let jobs: [_; JOB_COUNT] = std::array::from_fn(|_| env.spawn_cli(&["ask", "x"]));
            jobs.map(|job| CommandOutput::from(job).assert_exit_code(0))
        });
        let round_count = (JOB_COUNT * STEP_COUNT).div_ceil(limit).max(STEP_COUNT);
        print_comparison(
            &format!("{JOB_COUNT} jobs, provider allows {limit} (HTTP {status})"),
            &duration.into(),
            "the model's time alone",
            &(STEP_DURATION * round_count as u32).into(),
            &Target::AtMost(1.3),
        );
    }
}
