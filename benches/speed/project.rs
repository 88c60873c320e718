//! Every subcommand that reads the workspace, in a clone of the repository that `BENCH_REPOSITORY` names.

use crate::client::McpClient;
use crate::jobs::time_cli;
use crate::measurement::{Target, measure_interleaved, print_comparison, time_operation};
use crate::support::*;

const REPOSITORY_VARIABLE: &str = "BENCH_REPOSITORY";

pub fn measure_project() {
    let Ok(repository) = std::env::var(REPOSITORY_VARIABLE) else {
        return eprintln!("The `project` group needs the path of a large repository in {REPOSITORY_VARIABLE}.");
    };
    let mut env = TestEnvironment::with_directory_names("home", "repo");
    env.complete_setup();
    env.run_git(&["clone", "--quiet", "--config=gc.auto=0", &repository, "."]);
    let answer = json!({ "role": "assistant", "content": r#"{"verdict":"approve","summary":"Fine.","findings":[]}"# });
    env.install_instant_kimi(&format!("(echo $$ > by-job.txt) 2> /dev/null\ncat <<'END'\n{answer}\nEND"));
    let paths = env.run_git(&["ls-files", "-z"]);
    let paths: Vec<_> = paths.split_terminator('\0').collect();
    for path in paths.iter().step_by(paths.len().div_ceil(20)) {
        env.write_file(path, [std::fs::read(env.repo.join(path)).unwrap_or_default(), b"changed\n".into()].concat());
    }
    // Git re-reads every file whose mtime equals the index's, until the index is rewritten.
    std::thread::sleep(std::time::Duration::from_millis(1100));
    let measure = |label: &str, time_run: &mut dyn FnMut() -> std::time::Duration| {
        let [run, status] = measure_interleaved(3, [time_run, &mut || time_operation(|| env.run_git(&["status"]))]);
        print_comparison(&format!("`{label}`, {} files", paths.len()), &run, "`git status`", &status, &Target::None);
    };
    for command_line in ["ask x", "review", "rescue x", "diff", "rescue --worktree x", "inventory"] {
        measure(command_line.trim_end_matches(" x"), &mut || time_cli(&env, &Vec::from_iter(command_line.split(' '))));
    }
    let mut client = McpClient::start(&env, &[]);
    for tool in ["kimi_ask", "kimi_review", "kimi_rescue"] {
        measure(tool, &mut || time_operation(|| client.call_tool_successfully(tool, json!({ "prompt": "x" }))));
    }
    env.run_cli(&["setup", "--enable-review-gate"]).assert_exit_code(0);
    measure("review-gate", &mut || time_operation(|| env.run_stop_hook()));
}
