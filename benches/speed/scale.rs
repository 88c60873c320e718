//! Large inputs. A fake Kimi answers immediately, so that only kimi-companion is measured.

use std::time::Duration;

use crate::jobs::time_cli;
use crate::measurement::{Target, measure_interleaved, print_comparison, print_row, time_operation};
use crate::support::*;

pub fn make_stream_script(megabytes: usize) -> String {
    let line = json!({ "role": "tool", "content": "x".repeat(9970) });
    format!("yes '{line}' | head -n {}\n{PRINT_ANSWER}", megabytes * 100)
}

pub fn measure_memory() {
    let mut env = TestEnvironment::new();
    env.install_instant_kimi(&format!("{}\n{RECORD_PEAK_MEMORY}", make_stream_script(200)));
    time_cli(&env, &["ask", "x"]);
    for (label, field) in
        [("supervisor's peak memory, 200 MB stream", "VmHWM"), ("its private memory at the end", "RssAnon")]
    {
        let megabytes = f64::from(env.read_memory_kb(field)) / 1e3;
        print_row(label, &format!("{megabytes:.1} MB"), "the limit", &"30 MB", megabytes / 30.0, &Target::AtMost(1.0));
    }
}

/// Commits `file_count` files of `line_count` lines, 25 to a directory, and installs `script` as a fake Kimi.
pub fn create_env_with_files(file_count: usize, line_count: usize, script: &str) -> TestEnvironment {
    let mut env = TestEnvironment::new();
    env.install_instant_kimi(&format!("{script}\n{PRINT_ANSWER}"));
    env.run_git(&["config", "gc.auto", "0"]);
    write_source_files(&env, file_count, line_count, "old");
    env.commit_all();
    // Git re-reads every file whose mtime equals the index's, until the index is rewritten.
    std::thread::sleep(Duration::from_millis(1100));
    env.run_git(&["status", "--short"]);
    env
}

pub fn write_source_files(env: &TestEnvironment, file_count: usize, line_count: usize, prefix: &str) {
    for file in 0..file_count {
        env.write_file(
            &format!("src/{}/{file}.py", file / 25),
            (0..line_count).map(|line| format!("{prefix}_{file} = {line}\n")).collect::<String>(),
        );
    }
}

pub fn measure_large_repository() {
    let env = create_env_with_files(50_000, 1, "echo $$ > changed.txt");
    let [rescue, status] = measure_interleaved(
        9,
        [&mut || time_cli(&env, &["rescue", "x"]), &mut || time_operation(|| env.run_git(&["status"]))],
    );
    print_comparison("`rescue` start and finish, 50,000 files", &rescue, "`git status`", &status, &Target::AtMost(3.0));
}
