use std::time::Duration;

use nix::sys::signal::Signal;

use crate::support::*;

#[test]
fn sixty_concurrent_commands_share_a_new_store() {
    let mut env = TestEnvironment::new();
    env.install_instant_kimi(PRINT_ANSWER);
    let argument_lists = [&["ask", "x"][..], &["ask", "--background", "--wait", "x"], &["status"], &["prune"]];
    let commands: Vec<_> = argument_lists.iter().cycle().take(60).map(|arguments| env.spawn_cli(arguments)).collect();
    commands
        .into_iter()
        .for_each(|command| assert!(!CommandOutput::from(command).assert_exit_code(0).stderr.contains("locked")));
    let jobs = env.run_cli_json(&["status"], 0);
    assert_eq!(jobs.as_array().unwrap().iter().filter(|job| job["status"] == "completed").count(), 30);
}

#[test]
fn every_job_has_an_accurate_status_after_sigkill_at_random_times() {
    let env = TestEnvironment::new();
    env.model.set_script(|request| {
        if request.count_replies() < 3 {
            make_bash_call(&format!("echo {0} > step{0}", request.count_replies()))
        } else {
            make_text_reply("Done.")
        }
    });
    let mut random = fastrand::Rng::with_seed(3);
    for target in ["rescue x", "__supervise", "kimi"].iter().cycle().take(9) {
        let caller = env.spawn_cli(&["rescue", "x"]);
        // This sleep is the test's random input, not a wait for a condition.
        std::thread::sleep(Duration::from_millis(random.u64(0..2000)));
        let is_target = |line: &str| if *target == "kimi" { !line.contains(BINARY) } else { line.contains(target) };
        env.list_processes()
            .iter()
            .filter(|(_, line)| is_target(line))
            .for_each(|(pid, _)| send_signal(*pid, Signal::SIGKILL));
        drop(CommandOutput::from(caller));
        wait_until("all processes have exited", || {
            env.run_cli(&["status"]).exit_code == Some(0) && env.list_processes().is_empty() && !env.has_supervisor()
        });
    }
    let jobs = env.run_cli_json(&["status"], 0);
    assert!(
        jobs.as_array().unwrap().iter().any(|job| job["status"] != "completed"),
        "control: at least one kill interrupted a job"
    );
    for summary in jobs.as_array().unwrap() {
        let job = env.run_cli_json(&["status", get_job_id(summary)], 0);
        assert!(job["status"] != "running" && (job["status"] != "completed" || job["answer"] == "Done."), "{job:#}");
    }
}

#[test]
#[cfg(target_os = "linux")]
fn huge_line_invalid_records_and_stderr_flood_use_bounded_memory() {
    let mut env = TestEnvironment::new();
    let flood = r#"
        printf '{"role":"tool","content":"'; head -c 50000000 /dev/zero | tr '\0' x; echo '"}'
        printf '\377\376 not json\n{"type":"from.the.future"}\n{"role":"assistant","content":[7]}\n'
        head -c 50000000 /dev/zero >&2; yes noise | head -n 200000 >&2
    "#;
    env.install_instant_kimi(&format!("{flood}\n{RECORD_PEAK_MEMORY}\n{PRINT_ANSWER}"));
    assert_eq!(env.run_cli(&["ask", "x"]).assert_exit_code(0).stdout, "The end.\n");
    assert!(env.read_peak_memory_kb() < 40_000, "the flood was 100,000 kB");
    assert!(env.run_cli(&["replay", "--raw"]).stdout_bytes.len() > 50_000_000);

    env.install_instant_kimi(
        r#"printf '{"role":"assistant","content":"'; head -c 9000000 /dev/zero | tr '\0' x; echo '"}'"#,
    );
    assert_eq!(env.run_cli_json(&["ask", "x"], 4)["error"]["code"], "truncated");
}

#[test]
#[cfg(target_os = "linux")]
fn full_disk_stops_the_job_and_resume_works_after_space_is_freed() {
    let mut env = TestEnvironment::new();
    env.install_instant_kimi(&format!("[ -e \"$KIMI_CODE_HOME/quiet\" ] || head -c 9000000 /dev/zero\n{PRINT_ANSWER}"));
    let script = r#"
        head -c 1000000 /dev/zero > ../small/filler
        "$0" ask x; echo "ask $?"
        "$0" status
        rm ../small/filler; touch "$HOME/.kimi-code/quiet"
        "$0" resume "$("$0" status | awk 'NR == 2 { print $1 }')"; echo "resume $?"
    "#;
    CommandOutput::capture(&mut env.create_small_disk_command(script))
        .assert_stderr_contains("Free disk space")
        .assert_stdout_contains("ask 4")
        .assert_stdout_contains("stopped: interrupted")
        .assert_stdout_contains("The end.\nresume 0");
}
