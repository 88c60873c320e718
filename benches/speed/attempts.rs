//! `rescue --attempts`, with a model that is as slow as a real one.

use std::time::Duration;

use crate::jobs::time_cli;
use crate::measurement::{Target, measure_interleaved, print_comparison};
use crate::support::*;

const STEP_DURATION: Duration = Duration::from_secs(2);

pub fn measure_attempts() {
    let env = TestEnvironment::new();
    env.model.set_script(|request| {
        std::thread::sleep(STEP_DURATION);
        match request.count_replies() {
            0 => make_read_call("app.py"),
            1 => make_write_call("fixed.txt", "fixed\n"),
            2 => make_bash_call("cat fixed.txt"),
            _ => make_text_reply("Done."),
        }
    });
    let time_job = |option| time_cli(&env, &["rescue", option, "--verify", "test -f fixed.txt", "x"]);
    let [several, one] = measure_interleaved(3, [&mut || time_job("--attempts=4"), &mut || time_job("--worktree")]);
    print_comparison("4 attempts, 4 steps of 2 s", &several, "one worktree job", &one, &Target::AtMost(1.5));
}
