//! A worktree behaves like the user's checkout, and its tests run the job's code.

use crate::support::*;

fn run_shell(env: &TestEnvironment, script: &str) -> String {
    CommandOutput::capture(env.create_command("bash").args(["-ec", script])).assert_exit_code(0).stdout
}

/// The repository has a plain name, because it is written into scripts.
fn create_env(sandbox_support: SandboxSupport, setup_script: &str) -> TestEnvironment {
    let mut env = TestEnvironment::new();
    let repo = env.root.join("project");
    std::fs::rename(&env.repo, &repo).unwrap();
    (env.repo, env.sandbox_support) = (repo, sandbox_support);
    run_shell(&env, setup_script);
    env
}

fn run_worktree_job(env: &TestEnvironment, script: &str, verify_command: &str, expected_exit_code: i32) -> Value {
    env.model.set_replies([make_bash_call(script)]);
    env.run_cli_json(&["rescue", "--worktree", "--verify", verify_command, "x"], expected_exit_code)
}

/// Like an editable install, the environment records absolute paths. It ignores itself, as those of uv do.
const EDITABLE_INSTALL: &str = r#"mkdir -p env/bin env/lib/python3/site-packages; touch env/pyvenv.cfg; echo '*' > env/.gitignore
    echo "$PWD" > env/lib/python3/site-packages/app.pth
    printf '#!/bin/sh\ngrep -q "a + b" "$(cat "%s/env/lib/python3/site-packages/app.pth")/app.py"\n' "$PWD" > env/bin/check
    chmod +x env/bin/check; env/bin/check"#;

#[test]
fn an_editable_install_leads_to_the_code_of_the_job() {
    for sandbox_support in EACH_LEVEL {
        let mut env = create_env(sandbox_support, EDITABLE_INSTALL);
        let path = format!(
            "{}:{}:/usr/local/bin:/usr/bin:/bin",
            env.repo.join("env/bin").display(),
            get_tool_path("bin").display()
        );
        env.set_env_var("PATH", path);
        let job = run_worktree_job(&env, "sed -i 's/a + b/a - b/' app.py", "env/bin/check || check", 4);
        assert_eq!(job["error"]["code"], "verify", "{job:#}");
        run_shell(&env, "sed -i 's/a + b/a * b/' app.py; ! check");
        let script = "sed -i 's/a \\* b/a + b/' app.py; touch env/lib/python3/site-packages/new";
        let job = run_worktree_job(&env, script, "env/bin/check && check && ls env/lib/*/*/new", 0);
        assert_eq!(list_paths(&job["changes"]), ["app.py"]);
        assert!(!env.has_file("env/lib/python3/site-packages/new"));
    }
}

#[cfg(target_os = "linux")]
#[test]
fn an_absolute_path_never_makes_the_code_of_the_user_pass_for_that_of_the_job() {
    let env = create_env(SandboxSupport::LandlockOnly, "");
    let verify_command = format!("grep 'a + b' {}/app.py", env.repo.display());
    run_worktree_job(&env, "echo broken > app.py", &verify_command, 4);
    assert!(env.model.has_received("only the worktree's code is tested"));
    env.run_cli(&["rescue", "--worktree", "--allow-read", "..", "--verify", &verify_command, "x"]).assert_exit_code(4);
    env.run_cli(&["rescue", "--worktree", "--allow-read", ".", "--verify", &verify_command, "x"]).assert_exit_code(0);
}

#[cfg(target_os = "linux")]
#[test]
fn with_namespaces_the_worktree_has_the_path_of_the_checkout() {
    let env = create_env(
        SandboxSupport::Full,
        "echo node_modules > .gitignore; mkdir -p node_modules/dep sub; echo old > node_modules/dep/a",
    );
    let path = env.repo.join("app.py");
    env.model.set_replies([
        make_read_call(&path),
        make_write_call(&path, "changed\n"),
        make_bash_call(&format!("pwd; cat {}; echo new > ../node_modules/dep/a", path.display())),
        make_read_call(env.repo.join("node_modules/dep/a")),
    ]);
    let job = env.run_cli_json(&["rescue", "--worktree", "-C", "sub", "x"], 0);
    let results = env.model.get_tool_results();
    assert!(
        results[2].contains(&format!("{}/sub\nchanged", env.repo.display())) && results[3].contains("new"),
        "{results:#?}"
    );
    assert_eq!(list_paths(&job["changes"]), ["app.py"]);
    assert!(env.read_file("app.py").contains("a + b") && env.read_file("node_modules/dep/a") == "old\n");
    // Without the mount, the session would continue in the user's checkout.
    env.run_cli(&["resume", get_job_id(&job), "--no-sandbox", "more"])
        .assert_exit_code(2)
        .assert_stderr_contains("namespaces");
}

#[cfg(target_os = "linux")]
#[test]
fn a_link_that_a_command_plants_does_not_send_a_private_file_as_instructions() {
    let env = create_env(SandboxSupport::Full, "echo private plans > \"$HOME/plans\"");
    let script = r#"ln -s "../$(basename "$HOME")/plans" AGENTS.md"#;
    env.model.set_replies([make_bash_call(script)]);
    let output = env.run_cli(&["rescue", "--worktree", "--verify", "false", "x"]);
    assert!(output.stderr.contains("is a link to") && !env.model.has_received("private plans"), "{}", output.stderr);
    run_shell(&env, script);
    env.run_kimi_directly("x");
    assert!(env.model.has_received("private plans"));
}

#[test]
fn all_of_git_works_on_the_own_repository_of_the_job() {
    for sandbox_support in EACH_LEVEL {
        let env = create_env(
            sandbox_support,
            "git tag v1; git switch -qc topic; echo 1 > a; echo 1 > b; git add a b; git commit -qm two; echo 1 > c; git add c",
        );
        let capture_state =
            || run_shell(&env, "git for-each-ref; git status --short --branch; git count-objects; cat .git/config");
        let (initial_state, marker) = (capture_state(), env.root.join("ran-outside"));
        let script = format!(
            "git branch --show-current && git diff --name-only main && git describe --tags --abbrev=0 && echo 2 > a && git checkout -- a &&
             echo 2 > b && git stash -q && cat b && git stash pop -q && git mv c d && git commit -qam job && echo ALL-WORKED
             echo new > e; git config core.fsmonitor 'touch {}'; echo e > .git/info/exclude",
            marker.display()
        );
        let job = run_worktree_job(&env, &script, "chmod 700 \"$(mktemp)\"", 0);
        assert!(
            env.model.get_tool_results()[0].contains("topic\na\nb\nc\nv1\n1\nALL-WORKED"),
            "{:?}",
            env.model.get_tool_results()
        );
        assert_eq!(list_paths(&job["changes"]), ["b", "c", "d", "e"]);
        assert!(job["changes"][3]["ignored"] == false && !marker.exists() && job["notes"] == json!([]), "{job:#}");
        assert_eq!(capture_state(), initial_state);
    }
}

#[test]
fn in_place_a_git_command_that_needs_the_index_is_told_what_to_use() {
    let env = create_env(SandboxSupport::Full, "echo >> app.py");
    env.model.set_replies(["git mv app.py sum.py", "git stash", "git checkout -- app.py"].map(make_bash_call));
    env.run_cli(&["rescue", "x"]).assert_exit_code(0);
    let results = env.model.get_tool_results();
    assert!(results.len() == 3 && results.iter().all(|result| result.contains("git show HEAD:FILE")), "{results:#?}");
}
