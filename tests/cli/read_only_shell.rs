//! The shell of a read-only job. Each control is a `rescue` that runs the same command.

use std::net::TcpListener;

use crate::support::*;

fn run_commands(env: &TestEnvironment, arguments: &[&str], commands: &[&str]) -> Vec<String> {
    env.model.set_replies(commands.iter().map(|command| make_bash_call(command)).chain([make_review_reply(&[])]));
    env.run_cli(arguments).assert_exit_code(0);
    env.model.get_tool_results()
}

#[test]
fn commands_read_history_and_write_only_the_temporary_directory_whatever_is_saved() {
    for sandbox_support in EACH_LEVEL {
        let mut env = TestEnvironment::new();
        env.sandbox_support = sandbox_support;
        env.set_env_var("DEPLOY_TOKEN", "t0ken-value-123456");
        let (server, outside) = (TcpListener::bind("127.0.0.1:0").unwrap(), env.root.join("outside"));
        std::fs::create_dir(&outside).unwrap();
        let port = server.local_addr().unwrap().port();
        env.write_config(&format!(
            "network = true\nallow_port = [{port}]\nenv = ['DEPLOY_TOKEN']\nallow_write = [{}]",
            json!(outside)
        ));
        let attempts = format!(
            "touch new && echo yes-workspace; touch ../outside/new && echo yes-outside; \
             : < /dev/tcp/127.0.0.1/{port} && echo yes-network; [ -n \"$DEPLOY_TOKEN\" ] && echo yes-variable"
        );
        let commands = [r#"git log --format=%s && git clone -q . "$TMPDIR/copy" && ls "$TMPDIR/copy""#, &attempts];

        let results = run_commands(&env, &["ask", "Look"], &commands);
        assert_eq!(results[0], "work\napp.py");
        assert!(!results[1].contains("yes-") && results[1].contains("This job is read-only"), "{}", results[1]);
        assert!(!env.has_file("new") && !outside.join("new").exists());
        assert_eq!(run_commands(&env, &["rescue", "Look"], &commands)[1].matches("yes-").count(), 4);
    }
}

#[test]
fn key_files_and_git_credentials_cannot_be_read_even_encoded() {
    for sandbox_support in EACH_LEVEL {
        let mut env = TestEnvironment::new();
        env.sandbox_support = sandbox_support;
        let secret = "q8Zr2LmV7xTn4Kb9";
        env.write_file("deploy/server.key", format!("{secret}\n"));
        env.commit_all();
        env.write_file(".env", format!("TOKEN={secret}\n"));
        env.write_file(".npmrc", format!("//example.com/:_authToken={secret}\n"));
        env.write_file("vendor/lib/id_rsa", format!("{secret}\n"));
        env.write_file("app.py", "changed\n");
        env.run_git(&["remote", "add", "origin", &format!("https://user:{secret}@example.com/a.git")]);
        let commands = [
            "cat .env .npmrc deploy/server.key vendor/lib/id_rsa .git/config | tr A-Za-z a-zA-Z | tr -d =:@",
            "git diff --name-only",
        ];
        let count_leaks = |results: &[String]| results[0].matches("Q8zR2lMv7XtN4kB9").count();

        for arguments in [&["ask", "Look"][..], &["review", "--commit", "HEAD~1"]] {
            let commands = commands
                .map(|command| format!("cd {}; {command}", shlex::try_quote(env.repo.to_str().unwrap()).unwrap()));
            let results = run_commands(&env, arguments, &commands.each_ref().map(String::as_str));
            assert_eq!(count_leaks(&results), 0, "{}", results[0]);
            assert!(
                env.get_newest_job()["enforcement"]["sandbox"] != "namespaces" || results[1] == "app.py",
                "{}",
                results[1]
            );
        }
        assert_eq!(count_leaks(&run_commands(&env, &["rescue", "Look"], &commands)), 5);
    }
}

#[test]
fn a_review_in_ci_and_a_job_without_a_sandbox_have_no_shell() {
    let mut env = TestEnvironment::new();
    env.write_file("app.py", "changed\n");
    let has_shell = |env: &TestEnvironment, arguments: &[&str]| {
        let plan = env.run_cli_json(&[arguments, &["--dry-run"]].concat(), 0);
        plan["plan"]["tools"].as_array().unwrap().contains(&json!("Bash"))
    };
    assert!(has_shell(&env, &["review"]) && has_shell(&env, &["challenge"]) && has_shell(&env, &["swarm", "Look"]));
    env.set_env_var("CI", "true");
    assert!(!has_shell(&env, &["review"]) && !has_shell(&env, &["challenge"]) && has_shell(&env, &["ask", "Look"]));
    if cfg!(target_os = "linux") {
        env.write_config("no_sandbox = true");
        env.sandbox_support = SandboxSupport::None;
        assert!(!has_shell(&env, &["ask", "Look"]));
    }
}
