//! `undo` reverts all of a job's changes and none of the user's, at both Linux levels and without a listener.

use std::fs;
use std::process::Child;
use std::time::SystemTime;

use crate::support::*;

const LINUX_LEVELS: [SandboxSupport; 2] = [SandboxSupport::Full, SandboxSupport::LandlockOnly];
/// Blocks a command until `run_during_command` has made the user's changes.
const WAIT_FOR_USER: &str = "mkdir -p .cache; touch .cache/waiting; until [ -e .cache/go ]; do sleep 0.01; done";

fn create_env(sandbox_support: SandboxSupport, replies: impl IntoIterator<Item = ModelReply>) -> TestEnvironment {
    let mut env = TestEnvironment::with_replies(replies);
    env.sandbox_support = sandbox_support;
    env.write_file(".gitignore", ".cache\n*.db\ndata\nreports\n");
    env.write_file("notes.md", "committed\n");
    env.commit_all();
    env
}

/// Calls `act_as_user` while a command of `job` is in [`WAIT_FOR_USER`], and returns the output of the job.
fn run_during_command(env: &TestEnvironment, job: Child, act_as_user: impl FnOnce()) -> CommandOutput {
    wait_until("the command is waiting", || env.has_file(".cache/waiting"));
    act_as_user();
    env.write_file(".cache/go", "");
    CommandOutput::from(job)
}

#[test]
fn edits_and_git_commands_of_the_user_during_a_command_or_verify_are_not_the_jobs() {
    let script = format!("echo job >> app.py; {WAIT_FOR_USER}; echo job > new.py");
    for (sandbox_support, is_verify) in LINUX_LEVELS.into_iter().flat_map(|level| [(level, false), (level, true)]) {
        let env = create_env(sandbox_support, (!is_verify).then(|| make_bash_call(&script)));
        env.run_git(&["switch", "--quiet", "--create", "topic"]);
        env.write_file("merged.py", "merged\n");
        env.commit_all();
        env.run_git(&["switch", "--quiet", "main"]);
        let job = env.spawn_cli(&["--json", "rescue", "--verify", if is_verify { &script } else { "" }, "x"]);
        let output = run_during_command(&env, job, || {
            env.run_git(&["merge", "--quiet", "topic"]);
            env.write_file("notes.md", "saved\n");
            env.run_git(&["commit", "--quiet", "--message=mine", "notes.md"]);
            env.write_file("draft.py", "draft\n");
            env.run_git(&["add", "draft.py"]);
            env.run_git(&["remote", "add", "mine", "../mine"]);
        });
        let job = output.assert_exit_code(0).parse_json();
        assert_eq!(list_paths(&job["changes"]), ["app.py", "new.py"]);
        assert_eq!(list_paths(&job["unattributed"]), ["draft.py", "merged.py", "notes.md"]);
        assert_eq!(env.run_cli(&["diff"]).stdout.matches("diff --git").count(), 2);
        env.run_cli(&["undo"]).assert_exit_code(0);
        assert_eq!(env.run_git(&["status", "--short"]) + &env.run_git(&["remote"]), "A  draft.py\nmine\n");
        assert_eq!(env.read_file("notes.md"), "saved\n");
    }
}

#[test]
fn without_a_listener_undo_names_and_backs_up_each_change_that_may_be_the_users() {
    let env =
        create_env(SandboxSupport::WithoutListener, [make_write_call("by-tool", "job"), make_bash_call(WAIT_FOR_USER)]);
    run_during_command(&env, env.spawn_cli(&["rescue", "x"]), || env.write_file("notes.md", "saved\n"))
        .assert_exit_code(0)
        .assert_stdout_contains("May include your own edits");
    assert_eq!(list_paths(&env.get_newest_job()["uncertain"]), ["notes.md"]);
    let result = env.run_cli(&["--json", "undo"]).assert_exit_code(0).assert_stderr_contains("notes.md").parse_json();
    assert_eq!(fs::read_to_string(format!("{}/notes.md", result["saved_in"].as_str().unwrap())).unwrap(), "saved\n");
}

#[test]
fn write_of_a_background_process_between_commands_is_the_jobs() {
    let script = format!("({WAIT_FOR_USER}; echo broken > app.py) > /dev/null 2>&1 &");
    for sandbox_support in LINUX_LEVELS {
        let env = create_env(sandbox_support, [make_bash_call(&script), make_blocked_reply()]);
        let job = env.spawn_cli(&["rescue", "x"]);
        env.model.wait_for_blocked_requests(1);
        env.write_file(".cache/go", "");
        wait_until("the background process has written", || env.read_file("app.py") == "broken\n");
        env.model.unblock_requests();
        CommandOutput::from(job).assert_exit_code(0);
        env.run_cli(&["undo"]).assert_exit_code(0);
        assert_eq!(env.run_git(&["status", "--short"]), "");
    }
}

#[test]
fn large_and_ignored_files_are_listed_and_restored() {
    for sandbox_support in LINUX_LEVELS {
        let env = create_env(
            sandbox_support,
            [make_bash_call("rm gone.db dump.sql; : > app.db; sed -i s/old/new/ data/*.csv")],
        );
        let mut files: Vec<_> =
            (0..300).map(|index| (format!("data/{index}.csv"), format!("old,{index}\r\n").into_bytes())).collect();
        let large_files = [("gone.db", 1, 2), ("app.db", 2, 2), ("dump.sql", 3, 101)];
        files.extend(large_files.map(|(path, byte, mebibytes)| (path.into(), vec![byte; mebibytes << 20])));
        files.iter().for_each(|(path, content)| env.write_file(path, content));
        env.run_cli(&["rescue", "x"])
            .assert_exit_code(0)
            .assert_stdout_contains("changed 303 files")
            .assert_stdout_contains("modified  data/ (300 files ignored by git)")
            .assert_stdout_contains("deleted   dump.sql");
        env.run_cli(&["undo"]).assert_exit_code(0);
        assert!(files.iter().all(|(path, content)| fs::read(env.repo.join(path)).unwrap() == *content));
    }
}

#[test]
fn write_that_cannot_be_saved_is_refused_with_the_cause() {
    let env = create_env(SandboxSupport::Full, [make_bash_call("rm huge.db"), make_write_call("huge.db", "job")]);
    let size = 15 << 40;
    fs::File::create(env.repo.join("huge.db")).unwrap().set_len(size).unwrap();
    let job = env.run_cli_json(&["rescue", "x"], 0);
    let reasons = job["enforcement"]["denied"].as_array().unwrap().iter().map(|denial| denial["reason"].to_string());
    let messages: Vec<_> = env.model.get_tool_results().into_iter().chain(reasons).collect();
    assert_eq!(
        messages.iter().filter(|text| text.contains("huge.db") && text.contains("MiB are free")).count(),
        4,
        "{messages:?}"
    );
    assert_eq!(env.repo.join("huge.db").metadata().unwrap().len(), size);
}

#[test]
fn file_that_the_user_saved_after_the_model_read_it_must_be_read_again() {
    let (read, write) = (make_read_call("notes.md"), make_write_call("notes.md", "job\n"));
    let env = create_env(SandboxSupport::Full, [read.clone(), make_blocked_reply(), write.clone(), read, write]);
    let job = env.spawn_cli(&["rescue", "x"]);
    env.model.wait_for_blocked_requests(1);
    env.write_file("notes.md", "saved meanwhile\n");
    env.model.unblock_requests();
    CommandOutput::from(job).assert_exit_code(0);
    let results = env.model.get_tool_results();
    assert!(results[1].contains("Read it again") && results[2].contains("saved meanwhile"), "{results:?}");
    assert_eq!(env.read_file("notes.md"), "job\n");
    env.run_cli(&["undo"]).assert_exit_code(0);
    assert_eq!(env.read_file("notes.md"), "saved meanwhile\n");
}

#[test]
fn file_that_the_user_saved_between_a_job_and_its_resume_must_be_read_again() {
    let [write_notes, write_own] = ["notes.md", "own.md"].map(|path| make_write_call(path, "job\n"));
    let env = create_env(SandboxSupport::Full, [make_read_call("notes.md"), write_own.clone()]);
    env.run_cli(&["rescue", "x"]).assert_exit_code(0);
    env.write_file("notes.md", "saved meanwhile\n");
    // A supervisor that is slow to finalize records its last heartbeat after the user's save.
    let lock_path = env.get_job_directory(get_job_id(&env.get_newest_job())).join("lock");
    std::fs::File::open(lock_path).unwrap().set_modified(SystemTime::now()).unwrap();
    env.model.set_replies([write_own, write_notes.clone(), make_read_call("notes.md"), write_notes]);
    let job = env.run_cli_json(&["rescue", "-r", "more"], 0);
    let denials = job["enforcement"]["denied"].as_array().unwrap();
    assert!(
        denials.len() == 1 && denials[0]["reason"].as_str().unwrap().starts_with("notes.md has changed"),
        "{job:#}"
    );
    assert_eq!(env.read_file("notes.md"), "job\n");
}

#[test]
fn ignored_and_large_output_of_a_worktree_job_is_delivered() {
    let script = "mkdir reports; echo ok > reports/summary; head -c 105000000 /dev/zero > export.bin";
    let env = create_env(SandboxSupport::Full, [make_bash_call(script)]);
    let job = env.run_cli_json(&["rescue", "--worktree", "x"], 0);
    assert_eq!(list_paths(&job["changes"]), ["export.bin", "reports/summary"]);
    env.run_cli(&["apply"]).assert_exit_code(0);
    assert_eq!(env.read_file("reports/summary"), "ok\n");
    assert_eq!(env.repo.join("export.bin").metadata().unwrap().len(), 105_000_000);
}

#[test]
fn with_landlock_alone_commits_and_stashes_survive_a_destructive_command() {
    let script = "git reset --hard HEAD~1; git stash clear; rm -rf .git";
    let run_job = |sandbox_support| {
        let env = create_env(sandbox_support, [make_bash_call(script)]);
        env.write_file("notes.md", "stashed\n");
        env.run_git(&["stash", "--quiet"]);
        let output = env.run_cli(&["rescue", "x"]);
        (env, output)
    };
    let (env, output) = run_job(SandboxSupport::LandlockOnly);
    output.assert_exit_code(0);
    assert!(env.model.has_received("keeps .git read-only"));
    assert_eq!(env.run_git(&["show", "main:notes.md", "stash:notes.md"]), "committed\nstashed\n");

    let (env, output) = run_job(SandboxSupport::LandlockWithoutListener);
    assert!(!env.has_file(".git"), "control");
    let stderr = output.assert_exit_code(1).stderr;
    let backup_directory = stderr.split_once("is kept in ").unwrap().1.split_once(".\n").unwrap().0;
    assert_eq!(
        env.run_git(&["--git-dir", backup_directory, "show", "main:notes.md", "stash:notes.md"]),
        "committed\nstashed\n"
    );
}

#[test]
fn writes_of_a_command_whose_supervisor_is_killed_are_undone() {
    let script = format!("rm app.db; exec 3>> app.py; echo job >&3; {WAIT_FOR_USER}");
    for sandbox_support in LINUX_LEVELS {
        let env = create_env(sandbox_support, [make_bash_call(&script)]);
        env.write_file("app.db", "rows");
        let id = env.start_background_job(&["rescue", "x"]);
        wait_until("the command is waiting", || env.has_file(".cache/waiting"));
        env.write_file("notes.md", "saved\n");
        send_signal(env.get_supervisor_pid(), nix::sys::signal::Signal::SIGKILL);
        env.run_cli(&["wait", &id]).assert_exit_code(4);
        env.run_cli(&["undo"]).assert_exit_code(0);
        assert_eq!(env.run_git(&["status", "--short"]) + &env.read_file("app.db"), " M notes.md\nrows");
    }
}
