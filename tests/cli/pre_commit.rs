//! `.pre-commit-hooks.yaml`, in the real pre-commit.

use crate::support::*;

#[test]
fn a_commit_is_refused_only_for_a_high_finding_in_what_it_would_contain() {
    let mut env = TestEnvironment::new();
    env.add_binary_to_path(&["pre-commit-bin"]);
    let manifest = std::fs::read(get_project_path(".pre-commit-hooks.yaml")).unwrap();
    write_file(env.root.join("hooks/.pre-commit-hooks.yaml"), manifest);
    for arguments in [&["init"][..], &["add", "."], &["commit", "--message=hooks"], &["tag", "v1"]] {
        env.run_git(&[&["-C", "../hooks"], arguments].concat());
    }
    let repository = json!({ "repo": env.root.join("hooks"), "rev": "v1", "hooks": [{ "id": "kimi-review" }] });
    env.write_file(".pre-commit-config.yaml", json!({ "repos": [repository] }).to_string());
    env.commit_all();
    CommandOutput::capture(env.create_command(get_tool_path("pre-commit-bin/pre-commit")).arg("install"))
        .assert_exit_code(0);

    env.write_file("app.py", "def add(a, b):\n    return a - b\n");
    let commit_with_finding = |severity: &'static str| {
        env.model.set_script(move |_| make_review_reply(&[make_finding(severity, "app.py", 2)]));
        CommandOutput::capture(env.create_command("git").args(["commit", "--all", "--message=subtract"]))
    };
    commit_with_finding("high").assert_exit_code(1).assert_stderr_contains("Bug in app.py");
    assert!(env.model.has_received("return a - b"));
    commit_with_finding("low").assert_exit_code(0);
}
