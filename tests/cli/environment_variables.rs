//! Which environment variables commands get, `--env`, and how the result reports the others.

use crate::support::*;

const PASSWORD: &str = "correct-horse-42";
const REQUIRE_PASSWORD: &str = r#"test "${DB_PASSWORD:?}" = correct-horse-$((6 * 7))"#;

fn create_env_with_secrets() -> TestEnvironment {
    let mut env = TestEnvironment::new();
    let variables = [
        ("DB_PASSWORD", PASSWORD),
        ("ANTHROPIC_API_KEY", "host-key-1234567"),
        ("SORT_KEY", "created_at"),
        ("OPENAI_BASE_URL", "http://localhost:1/v1"),
    ];
    variables.iter().for_each(|(name, value)| env.set_env_var(name, value));
    env
}

#[test]
fn failure_names_the_withheld_variables_and_resume_passes_one() {
    let env = create_env_with_secrets();
    env.model.set_replies([make_bash_call("echo $SORT_KEY $OPENAI_BASE_URL $ANTHROPIC_API_KEY")]);
    assert_eq!(env.run_cli_json(&["rescue", "x"], 0)["enforcement"]["withheld_env"], Value::Null);
    assert_eq!(env.model.get_tool_results()[0].trim(), "created_at http://localhost:1/v1");

    env.model.set_replies([make_bash_call(REQUIRE_PASSWORD)]);
    let output = env.run_cli(&["--json", "rescue", "x"]).assert_exit_code(0);
    let job = output.parse_json();
    let id = &get_job_id(&job)[..8];
    output.assert_stderr_contains(&format!(
        "DB_PASSWORD, ANTHROPIC_API_KEY. To pass one, run: kimi-companion resume {id} --env"
    ));
    assert_eq!(job["enforcement"]["withheld_env"], json!(["DB_PASSWORD", "ANTHROPIC_API_KEY"]));
    assert!(env.model.has_received("--env DB_PASSWORD") && !env.model.has_received("ANTHROPIC_API_KEY."));

    let arguments = ["resume", id, "--env", "DB_PASSWORD", "--verify", REQUIRE_PASSWORD, "Try again"];
    env.run_cli(&arguments).assert_exit_code(0).assert_stdout_contains("Verified");
}

#[test]
fn passed_secrets_reach_commands_and_stay_masked() {
    let env = create_env_with_secrets();
    env.write_config("env = ['ANTHROPIC_API_KEY', 'MODE=configured', 'MISSING']");
    env.model.set_replies([make_bash_call("echo $MODE $SIGNING_SECRET $ANTHROPIC_API_KEY | tee seen")]);
    let arguments = ["rescue", "--env", "SIGNING_SECRET=typed-secret-1234", "--env", "MODE=typed", "x"];
    env.run_cli(&arguments).assert_exit_code(0).assert_stderr_contains("MISSING is not set");
    assert_eq!(env.read_file("seen"), "typed typed-secret-1234 host-key-1234567\n");
    assert!(env.model.get_tool_results()[0].starts_with("typed [masked secret"));
    assert!(!env.model.has_received("typed-secret") && !env.model.has_received("host-key"));
    for options in [&["--dry-run"][..], &["--dry-run", "--json"]] {
        let plan = env.run_cli(&[&arguments, options].concat()).assert_stdout_contains("MODE=typed").stdout;
        assert!(plan.contains("SIGNING_SECRET=") && !plan.contains("typed-secret"), "{plan}");
    }
}

#[test]
fn commands_without_a_sandbox_get_every_variable() {
    let mut env = create_env_with_secrets();
    env.set_env_var("ftp_proxy", "http://127.0.0.1:1");
    env.model.set_replies([make_bash_call("echo $DB_PASSWORD $ANTHROPIC_API_KEY $ftp_proxy | tee seen; false")]);
    assert_eq!(env.run_cli_json(&["rescue", "--no-sandbox", "x"], 0)["enforcement"]["withheld_env"], Value::Null);
    assert_eq!(env.read_file("seen"), format!("{PASSWORD} host-key-1234567 http://127.0.0.1:1\n"));
    assert!(!env.model.has_received(PASSWORD));
}

#[test]
fn invalid_variable_is_a_usage_error() {
    let env = TestEnvironment::new();
    env.run_cli(&["rescue", "--env", "A B", "x"]).assert_exit_code(2).assert_stderr_contains("NAME=VALUE");
    env.write_config("\nenv = ['1A=hunter2']");
    let output = env.run_cli(&["rescue", "x"]).assert_exit_code(2).assert_stderr_contains("config.toml:2");
    assert!(!output.stderr.contains("hunter2"));
}
