//! The review step of `action.yml`, with the real `gh` and a mock GitHub. `scripts/test-install` runs the install step.

use std::collections::BTreeMap;

use crate::review_pull_request::{create_env_with_pull_request, make_cart_finding};
use crate::support::*;

const HOSTILE_TEXT: &str = "--post \"; touch ran; $(touch ran) `touch ran`\n::add-mask::x";

/// Runs the step as a runner does, with the variables that `action.yml` gives it for `inputs`.
fn run_review_step(env: &TestEnvironment, inputs: &BTreeMap<&str, &str>) -> CommandOutput {
    let action = std::fs::read_to_string(get_project_path("action.yml")).unwrap();
    assert!(
        action
            .lines()
            .filter(|line| line.contains(" run:"))
            .all(|line| line.contains("action/") && !line.contains("${{"))
    );
    let step = action.split("\n    - ").find(|step| step.starts_with("id: review")).unwrap();
    let script = step.split_once("run: '").unwrap().1.split_once("'\n").unwrap().0;
    let mut command = env.create_command("bash");
    command.args(["--noprofile", "--norc", "-eo", "pipefail", "-c", script]).env_remove("GH_TOKEN");
    for captures in regex::Regex::new(r"(\w+): \$\{\{ inputs\.([\w-]+) \}\}").unwrap().captures_iter(step) {
        command.env(&captures[1], inputs.get(&captures[2]).unwrap_or(&""));
    }
    command.env("GITHUB_ACTION_PATH", get_project_path("")).env("RUNNER_TEMP", &env.root);
    command.envs(["GITHUB_OUTPUT", "GITHUB_STEP_SUMMARY"].map(|name| (name, env.root.join(name))));
    CommandOutput::capture(command.envs([
        ("CI", "true"),
        ("GITHUB_ACTIONS", "true"),
        ("GITHUB_REPOSITORY", "acme/shop"),
    ]))
}

#[test]
fn it_reviews_with_a_platform_key_posts_and_gives_sarif_and_no_text_becomes_code() {
    let (mut env, github) = create_env_with_pull_request();
    env.add_binary_to_path(&["gh-bin"]);
    github.lock_state().description = HOSTILE_TEXT.into();
    env.model.set_script(|_| make_review_reply(&[make_cart_finding("Stale total", 10, 10)]));
    let base_url = format!("http://127.0.0.1:{}/v1", env.model.get_port());
    let mut inputs = BTreeMap::from([
        ("model", "platform-model"),
        ("base-url", &base_url),
        ("github-token", GITHUB_TOKEN),
        ("pull-request", "7"),
        ("focus", HOSTILE_TEXT),
        ("fail-on", "high"),
        ("post", "true"),
    ]);
    run_review_step(&env, &inputs).assert_exit_code(2).assert_stderr_contains("`api-key` is empty");
    inputs.insert("api-key", "platform-key");
    run_review_step(&env, &inputs).assert_exit_code(5);
    assert!(env.model.has_received(HOSTILE_TEXT) && !env.has_file("ran"));
    assert_eq!(env.model.get_last_request().body["model"], "platform-model");
    assert_eq!(github.lock_state().reviews[0]["comments"][0]["line"], 10);

    let read_file = |path: &str| std::fs::read_to_string(env.root.join(path)).unwrap();
    let outputs = read_file("GITHUB_OUTPUT");
    let outputs: BTreeMap<_, _> = outputs.lines().filter_map(|line| line.split_once('=')).collect();
    assert_eq!(outputs["head-commit"], env.run_git(&["-C", "../author", "rev-parse", "HEAD"]).trim());
    let sarif: Value = serde_json::from_str(&read_file(outputs["sarif-file"])).unwrap();
    assert_eq!(sarif["runs"][0]["results"][0]["level"], "error");
    assert!(read_file("GITHUB_STEP_SUMMARY").contains("Stale total"));
}
