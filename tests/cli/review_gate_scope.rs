//! Which work the review gate takes as the agent's, and what it knows of the task.

use crate::review_gate::{assert_non_blocking_message, create_env_with_gate};
use crate::support::*;

/// Runs `script` and then a stop. Returns the response, and the diff rows that were sent as added.
#[track_caller]
fn run_turn(env: &TestEnvironment, script: &str) -> (Value, Vec<String>) {
    let functions = "commit() { echo $1 > $1; git add -A; git commit -qm $1; }";
    CommandOutput::capture(env.create_command("sh").args(["-ec", &format!("{functions}; {script}")]))
        .assert_exit_code(0);
    let earlier_count = env.model.get_requests().len();
    let response = env.run_stop_hook();
    let requests = env.model.get_requests().split_off(earlier_count);
    let prompts: String =
        requests.iter().filter(|it| !is_recheck_request(it)).flat_map(|it| it.get_messages("user")).collect();
    let rows = prompts.lines().filter(|row| row.starts_with('+') || row.starts_with("-|"));
    let mut lines: Vec<_> = rows.filter_map(|row| Some(row.split_once('|')?.1.to_owned())).collect();
    lines.sort();
    (response, lines)
}

#[test]
fn received_commits_are_not_reviewed_and_the_agents_own_are() {
    let env = create_env_with_gate();
    env.model.set_script(|_| make_review_reply(&[]));
    let turns: [(&str, &[&str]); 9] = [
        ("seq 30 > shared; git add -A; git commit -qm shared; git reset -q --hard HEAD~", &[]),
        (
            "git clone -q . ../origin; git remote add origin ../origin; (cd ../origin; seq 30 > shared; commit a); git pull -q origin main",
            &[],
        ),
        ("commit mine1; (cd ../origin; commit b); git pull -q --rebase origin main", &["mine1"]),
        ("sed -i.old '1s/.*/top/' shared; rm shared.old", &["1", "top"]),
        (
            "(cd ../origin; echo end >> shared; commit c); git pull -q --no-rebase --no-edit --autostash origin main",
            &[],
        ),
        ("(cd ../origin; commit d); git fetch -q origin; commit mine2; git merge -q --no-edit origin/main", &["mine2"]),
        ("git switch -qc topic origin/main~2; commit mine3; git push -q origin topic", &["mine3"]),
        ("git reset -q --soft HEAD~; git commit -qm squashed", &[]),
        (
            "git worktree add -qb side ../side; (cd ../side; commit mine4); git merge -q side; git worktree remove ../side",
            &["mine4"],
        ),
    ];
    for (script, expected) in turns {
        let (response, lines) = run_turn(&env, script);
        assert_eq!((response, json!(lines)), (Value::Null, json!(expected)), "{script}");
    }
    let (response, lines) = run_turn(&env, "git switch -qc left; commit mine5; git switch -q main");
    assert_non_blocking_message(&response, "commits on left were not reviewed");
    assert!(lines.is_empty(), "{lines:?}");
}

#[test]
fn commits_on_a_branch_that_the_agent_leaves_and_returns_to_are_reviewed() {
    let env = create_env_with_gate();
    env.model.set_script(|_| make_review_reply(&[]));
    run_turn(&env, "commit start; git clone -q . ../origin; git remote add origin ../origin");
    let turns: [(&str, &[&str]); 5] = [
        ("git switch -qc f1; commit a1; commit a2; git switch -q main; commit a3; git switch -q f1", &["a1", "a2"]),
        (
            "git switch -qc f2 main; commit b1; (cd ../origin; commit theirs1); git fetch -q origin; \
             git merge -q --no-edit origin/main; git switch -q main; commit b2; git switch -q f2",
            &["b1"],
        ),
        ("git switch -qc f3 main; commit c1; git switch -q main; commit c2; git rebase -q main f3", &["c1", "c2"]),
        (
            "git switch -qc f4 main; git worktree add -qb side ../side; (cd ../side; commit d1); git merge -q side; \
             git worktree remove ../side; git switch -q main; git merge -q --no-edit origin/main; git switch -q f4",
            &["d1"],
        ),
        (
            "git switch -qc f5 main; commit e1; git push -q origin f5; git switch -q main; git merge -q origin/f5",
            &["e1"],
        ),
    ];
    for (script, expected) in turns {
        assert_eq!(run_turn(&env, script).1, expected, "{script}");
    }
}

#[test]
fn work_in_linked_worktrees_and_submodules_is_reviewed_or_reported() {
    let env = create_env_with_gate();
    env.model.set_script(|_| make_review_reply(&[make_finding("high", "mine", 1)]));
    let (response, lines) = run_turn(&env, "git worktree add -q ../linked; cd ../linked; commit mine");
    assert!(response["reason"].to_string().contains("linked: Kimi reviewed your change"), "{response}");
    assert_eq!(lines, ["mine"]);
    assert_eq!(env.run_stop_hook(), Value::Null);

    let (linked, transcript) = (env.root.join("linked"), env.root.join("transcript.jsonl"));
    write_file(linked.join("mine"), "edited\n");
    write_file(&transcript, "{}\n");
    let run_stop = |cwd: &std::path::Path| {
        let payload = json!({ "session_id": "other", "cwd": cwd, "transcript_path": transcript });
        env.run_cli_with_stdin(&["review-gate"], payload.to_string())
    };
    assert_non_blocking_message(&run_stop(&env.repo).parse_json(), "never names that worktree");
    assert_eq!(run_stop(&env.repo).stdout, "");
    assert_eq!(run_stop(&linked).parse_json()["decision"], "block", "the repository's setting applies");

    env.model.set_script(|_| make_review_reply(&[]));
    run_turn(&env, "git clone -q . ../library; git -c protocol.file.allow=always submodule add -q \"$PWD/../library\"");
    assert_eq!(run_turn(&env, "cd library; commit inner").1, ["inner"]);
    let (response, _) = run_turn(&env, "git init -q nested; echo 1 > Cargo.lock");
    assert_non_blocking_message(&response, "it is a separate repository");
    assert_non_blocking_message(&response, "Cargo.lock (lock file)");
    std::fs::File::create(env.repo.join("huge.log")).unwrap().set_len(33 << 20).unwrap();
    assert_non_blocking_message(&env.run_stop_hook(), "huge.log (too large)");
    assert_eq!(run_turn(&env, "echo more > more").0, Value::Null);
}

#[test]
fn gate_sends_the_task_masked_to_its_own_model() {
    let env = create_env_with_gate();
    env.model.set_script(|_| make_review_reply(&[]));
    let (token, transcript) = (format!("ghp_{}", "a1B2".repeat(9)), env.root.join("transcript.jsonl"));
    let request = format!("Add retries with {token}. {} And a test.", "Details. ".repeat(50_000));
    write_file(&transcript, json!({ "type": "user", "message": { "content": request } }).to_string());
    let payload = json!({ "cwd": env.repo, "transcript_path": transcript, "last_assistant_message": "Both are done." });
    let run_stop = || env.run_cli_with_stdin(&["review-gate"], payload.to_string());
    env.write_file("app.py", "x = 1\n");
    env.write_config("review_gate = true\nreview_gate_deadline = '80s'\nreview_gate_model = 'no-such-alias'");
    assert_non_blocking_message(&run_stop().parse_json(), "no-such-alias");
    env.write_config("review_gate = true\nreview_gate_deadline = '80s'");
    assert_eq!(run_stop().stdout, "");
    for text in ["Add retries with [masked secret]", "And a test.", "Both are done."] {
        assert!(env.model.has_received(text), "{text}");
    }
    assert!(!env.model.has_received(&token));
}

#[test]
fn settings_apply_in_linked_worktrees_only_and_must_be_utf8() {
    let env = TestEnvironment::new();
    env.write_config(&format!("[repositories.{}]\nbudget = '7m'", json!(env.repo)));
    env.run_git(&["worktree", "add", "--quiet", "../linked"]);
    write_file(env.root.join("forged/.git"), std::fs::read(env.root.join("linked/.git")).unwrap());
    let get_budget = |directory| {
        env.run_cli_json(&["ask", "-C", directory, "--dry-run", "x"], 0)["plan"]["limits"]["time_budget"].clone()
    };
    assert_eq!(["../linked", "../forged"].map(get_budget), ["7m", "15m"]);
    write_file(env.home.join(".config/kimi-companion/config.toml"), b"\n[repositories.'/caf\xe9']\n");
    env.run_cli(&["ask", "x"]).assert_exit_code(2).assert_stderr_contains("config.toml:2 is not UTF-8");
}

#[test]
fn of_a_conflicting_pull_only_the_resolution_is_reviewed() {
    let env = create_env_with_gate();
    env.model.set_script(|_| make_review_reply(&[]));
    run_turn(&env, "git clone -q . ../origin; git remote add origin ../origin; commit mine");
    let conflict = "(cd ../origin; echo theirs > mine; commit other); git pull -q --no-rebase origin main || true";
    let (_, lines) = run_turn(&env, &format!("{conflict}; echo resolved > mine"));
    assert_eq!(lines, ["mine", "resolved"]);
    assert_eq!(
        run_turn(&env, "git commit -qam merged; echo more >> mine; git commit -qa --amend --no-edit").1,
        ["more"]
    );
}

#[test]
fn findings_in_a_notebook_or_another_encoding_block() {
    let env = create_env_with_gate();
    env.write_file(".gitattributes", "gbk.py working-tree-encoding=GBK\n");
    env.write_file("gbk.py", b"x = '\xc4\xe3\xba\xc3'\n");
    env.write_file("latin.py", b"x = 'caf\xe9'\n");
    env.write_file("a.ipynb", "{\"cells\": [{\"cell_type\": \"code\", \"source\": [\n\"f(\\\"a\\\")\"\n]}]}\n");
    let findings =
        [("gbk.py", 1), ("latin.py", 1), ("a.ipynb", 2)].map(|(file, line)| make_finding("high", file, line));
    env.model.set_script(move |_| make_review_reply(&findings));
    let response = env.run_stop_hook();
    for excerpt in ["> 1 | x = '你好'", r"> 1 | x = 'caf\xe9'", "> 2 | f(\"a\")"] {
        assert!(response["reason"].as_str().unwrap().contains(excerpt), "{response}");
    }
}
