//! The relay between a command and Kimi, and the resources that a command gets.

use crate::support::*;

#[test]
fn a_flood_of_output_keeps_its_head_and_tail() {
    let env = TestEnvironment::with_replies([make_bash_call("echo first; yes | head -c 8000000; echo last")]);
    let list_large_files =
        || CommandOutput::capture(env.create_command("find").arg(env.get_kimi_home()).args(["-size", "+1000k"])).stdout;
    env.run_cli(&["rescue", "x"]).assert_exit_code(0);
    assert_eq!(list_large_files(), "");
    let search = ["-rhE", "^(first|last|.kimi-companion.*)$"];
    let kept_lines = CommandOutput::capture(env.create_command("grep").args(search).arg(env.get_kimi_home())).stdout;
    assert!(
        kept_lines.contains("first\n[kimi-companion] 7475723 bytes of output were dropped here.\nlast\n"),
        "{kept_lines}"
    );

    env.model.set_replies([make_bash_call("yes | head -c 8000000")]);
    env.run_kimi_directly("x").assert_exit_code(0);
    assert_ne!(list_large_files(), "", "control");
}

#[test]
fn output_keeps_its_order_and_a_background_process_can_still_write() {
    let start_writer =
        "(until [ -e go ]; do sleep 0.01; done; echo late && touch written) & echo a; echo b > /dev/stderr; printf c";
    for sandbox_support in EACH_LEVEL {
        let mut env = TestEnvironment::with_replies([
            make_bash_call(start_writer),
            make_bash_call("touch go"),
            make_blocked_reply(),
        ]);
        env.sandbox_support = sandbox_support;
        let id = env.start_background_job(&["rescue", "x"]);
        env.model.wait_for_blocked_requests(1);
        wait_until("the background process has written its output", || env.has_file("written"));
        assert_eq!(env.model.get_tool_results()[0].trim(), "a\nb\nc");
        env.run_cli(&["cancel", &id]).assert_exit_code(0);
        env.wait_until_processes_exit();
    }
}

#[test]
fn commands_are_killed_first_when_memory_runs_out() {
    let print_score = make_bash_call("cat /proc/self/oom_score_adj");
    for sandbox_support in EACH_LEVEL {
        let mut env = TestEnvironment::with_replies([print_score.clone()]);
        env.sandbox_support = sandbox_support;
        env.run_cli(&["rescue", "x"]).assert_exit_code(0);
        assert_eq!(env.model.get_tool_results()[0].trim(), "1000");
    }
}
