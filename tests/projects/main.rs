//! Runs jobs on a small project of each toolchain: in place and in a worktree, at both Linux levels.
//!
//! Each setup script installs the project's dependencies from their registry, and leaves a bug in `add`. Run this with
//! `scripts/test-projects`, which provides the toolchains.

#[expect(dead_code, unused_imports, reason = "this uses a part of the harness")]
#[path = "../cli/support/mod.rs"]
mod support;

use support::*;

const CERTIFICATE_VARIABLES: [&str; 3] = ["SSL_CERT_FILE", "PIP_CERT", "NODE_EXTRA_CA_CERTS"];

struct SampleProject {
    setup_scripts: &'static [&'static str],
    source_path: &'static str,
    test_command: &'static str,
    /// Adds a dependency from local files.
    install_command: Option<&'static str>,
}

fn run_shell(env: &TestEnvironment, script: &str) -> CommandOutput {
    CommandOutput::capture(env.create_command("bash").args(["-ec", script]))
}

impl SampleProject {
    fn create_env(&self) -> TestEnvironment {
        // Python's and make's scripts cannot have quotes in their paths.
        let mut env = TestEnvironment::with_directory_names("home", "calc");
        env.complete_setup();
        for (name, value) in
            std::env::vars().filter(|(name, _)| name == "PATH" || CERTIFICATE_VARIABLES.contains(&&**name))
        {
            env.set_env_var(&name, value);
        }
        env.set_env_var(
            "RUSTUP_HOME",
            std::env::var_os("RUSTUP_HOME").map_or(std::env::home_dir().unwrap().join(".rustup"), Into::into),
        );
        std::fs::create_dir(env.home.join("packages")).unwrap();
        env.run_git(&["init", "--quiet"]);
        for name in self.setup_scripts {
            let script = std::fs::read_to_string(get_project_path("tests/projects").join(name)).unwrap();
            run_shell(&env, &script).assert_exit_code(0);
        }
        env.commit_all();
        env
    }

    /// Leaves the user's checkout built, with `old_code`. Then a job changes that to `new_code` and verifies.
    fn run_job(&self, env: &TestEnvironment, options: &[&str], [old_code, new_code]: [&str; 2]) -> Value {
        let create_edit = |code| format!("sed -i 's/a . b/{code}/' {}", self.source_path);
        let user_run = run_shell(env, &format!("{}; {}", create_edit(old_code), self.test_command));
        assert_eq!(user_run.exit_code == Some(0), old_code == "a + b", "{}{}", user_run.stdout, user_run.stderr);
        env.model.set_replies([make_bash_call(&create_edit(new_code))]);
        env.run_cli(&[&["--json", "rescue", "--verify", self.test_command, "x"], options].concat()).parse_json()
    }

    fn run_matrix(&self) {
        let mut env = self.create_env();
        for sandbox_support in EACH_LEVEL {
            env.sandbox_support = sandbox_support;
            for options in [&[][..], &["--worktree"]] {
                let job = self.run_job(&env, options, ["a - b", "a + b"]);
                assert_eq!(job["status"], "completed", "{sandbox_support:?} {options:?} {job:#}");
                assert!(list_paths(&job["changes"]).contains(&self.source_path), "{job:#}");
                let job = self.run_job(&env, options, ["a + b", "a * b"]);
                assert_eq!(job["error"]["code"], "verify", "{sandbox_support:?} {options:?} {job:#}");
            }
            self.install_command.into_iter().for_each(|command| self.check_installation(&env, command));
        }
    }

    fn check_installation(&self, env: &TestEnvironment, install_command: &str) {
        run_shell(env, &format!("sed -i 's/a . b/a + b/' {}", self.source_path)).assert_exit_code(0);
        let list_user_files = || {
            let find =
                r#"find . "$HOME" -name .git -prune -o -name '*kimi*' -prune -o -type f -printf '%p %s %T@\n' | sort"#;
            run_shell(env, find).assert_exit_code(0).stdout
        };
        let (user_files, packages) = (list_user_files(), env.home.join("packages").display().to_string());
        env.model.set_replies([make_bash_call(&format!("{install_command} && echo INSTALLED"))]);
        let job = env
            .run_cli(&[
                "--json",
                "rescue",
                "--worktree",
                "--network",
                "--allow-read",
                &packages,
                "--verify",
                self.test_command,
                "x",
            ])
            .parse_json();
        let output = env.model.get_tool_results().concat();
        assert!(
            output.contains("INSTALLED") && job["status"] == "completed",
            "{:?} {output} {job:#}",
            env.sandbox_support
        );
        assert!(list_user_files() == user_files, "{:?}: the job changed a file of the user's", env.sandbox_support);
    }
}

#[test]
fn pip_with_an_editable_install() {
    let install_command =
        Some("env/bin/pip install --no-index --find-links ~/packages six && env/bin/python -c 'import six'");
    SampleProject {
        setup_scripts: &["pip.sh"],
        source_path: "src/calc/__init__.py",
        test_command: "env/bin/pytest -q",
        install_command,
    }
    .run_matrix();
}

#[test]
fn uv() {
    let install_command = Some(
        "uv pip install --offline --no-index --find-links ~/packages six && uv run --offline python -c 'import six'",
    );
    SampleProject {
        setup_scripts: &["uv.sh"],
        source_path: "src/calc/__init__.py",
        test_command: "uv run pytest -q",
        install_command,
    }
    .run_matrix();
}

#[test]
fn npm_workspaces() {
    let install_command =
        Some("npm install --offline --no-audit ~/packages/is-number-6.0.0.tgz && node -e 'require(\"is-number\")'");
    let (setup_scripts, source_path) = (&["node-workspace.sh", "npm.sh"], "packages/calc/index.js");
    SampleProject { setup_scripts, source_path, test_command: "npm test --workspace app", install_command }
        .run_matrix();
}

#[test]
fn pnpm_workspace() {
    let install_command =
        Some("pnpm add --offline --workspace-root ~/packages/is-number-6.0.0.tgz && node -e 'require(\"is-number\")'");
    let (setup_scripts, source_path) = (&["node-workspace.sh", "pnpm.sh"], "packages/calc/index.js");
    SampleProject { setup_scripts, source_path, test_command: "pnpm --filter app test", install_command }.run_matrix();
}

#[test]
fn cargo() {
    let install_command = Some("cargo add --offline strsim && cargo build --offline");
    SampleProject {
        setup_scripts: &["cargo.sh"],
        source_path: "src/lib.rs",
        test_command: "cargo test --offline --quiet --lib",
        install_command,
    }
    .run_matrix();
}

#[test]
fn go() {
    SampleProject {
        setup_scripts: &["go.sh"],
        source_path: "calc.go",
        test_command: "go test ./...",
        install_command: None,
    }
    .run_matrix();
}

#[test]
fn java() {
    let test_command = "javac -d out *.java && java -cp out CalcTest";
    SampleProject { setup_scripts: &["java.sh"], source_path: "Calc.java", test_command, install_command: None }
        .run_matrix();
}

#[test]
fn make_with_c() {
    SampleProject {
        setup_scripts: &["make.sh"],
        source_path: "calc.c",
        test_command: "make check",
        install_command: None,
    }
    .run_matrix();
}

/// `git status` runs the LFS filter, which writes to `.git`.
#[test]
fn git_lfs() {
    let project =
        SampleProject { setup_scripts: &["lfs.sh"], source_path: "", test_command: "", install_command: None };
    let mut env = project.create_env();
    let changes = "echo job > data.bin && git status --short | grep 'M data.bin'";
    let restores =
        format!("test -z \"$(git status --short)\" && {changes} && git checkout -- data.bin && grep user data.bin");
    for sandbox_support in EACH_LEVEL {
        env.sandbox_support = sandbox_support;
        env.run_cli(&["rescue", "--worktree", "--verify", &restores, "x"]).assert_exit_code(0);
        env.run_cli(&["rescue", "--verify", changes, "x"]).assert_exit_code(0);
        env.run_cli(&["undo"]).assert_exit_code(0);
    }
}
