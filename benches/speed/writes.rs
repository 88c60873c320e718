//! Real builds and tests under the write listener, against the same commands outside a job.
//!
//! A script times itself, so that Kimi's start is excluded. `cargo`, `npm` and `pytest` must be on `PATH`.

use std::fs;
use std::time::Duration;

use crate::jobs::time_cli;
use crate::measurement::{Target, measure_interleaved, print_comparison};
use crate::scale::write_source_files;
use crate::support::*;

const ROUND_COUNT: usize = 5;
const MAX_SLOWDOWN: Target = Target::AtMost(1.15);

fn create_env(ignore_rules: &str) -> TestEnvironment {
    let mut env = TestEnvironment::new();
    env.write_file(".gitignore", ignore_rules);
    env.set_env_var("PATH", format!("{}:{}", get_tool_path("bin").display(), std::env::var("PATH").unwrap()));
    for (name, directory) in [("CARGO_HOME", ".cargo"), ("RUSTUP_HOME", ".rustup")] {
        env.set_env_var(name, std::env::var_os(name).map_or(std::env::home_dir().unwrap().join(directory), Into::into));
    }
    env
}

fn run_shell(env: &TestEnvironment, script: &str) -> String {
    CommandOutput::capture(env.create_command("bash").args(["-ec", script])).assert_exit_code(0).stdout
}

/// Compares `script` as a job's `--verify` command with `script` in a shell. `reset_script` runs before each.
fn compare_script(label: &str, env: &TestEnvironment, reset_script: &str, script: &str) {
    env.commit_all();
    let timed_script =
        format!("start=$EPOCHREALTIME; {{ {script}; }} > /dev/null && echo $start $EPOCHREALTIME > duration");
    let time_run = |run_script: &dyn Fn()| {
        run_shell(env, &format!("{reset_script}; sync"));
        run_script();
        let times: Vec<f64> = env.read_file("duration").split_whitespace().map(|time| time.parse().unwrap()).collect();
        Duration::from_secs_f64(times[1] - times[0])
    };
    let [inside, outside] = measure_interleaved(
        ROUND_COUNT,
        [&mut || time_run(&|| _ = time_cli(env, &["rescue", "--verify", &timed_script, "x"])), &mut || {
            time_run(&|| _ = run_shell(env, &timed_script))
        }],
    );
    print_comparison(label, &inside, "outside a job", &outside, &MAX_SLOWDOWN);
}

pub fn measure_cargo_build() {
    let env = create_env("target\n");
    let dependencies = "serde_json = '1'";
    env.write_file(
        "Cargo.toml",
        format!("[package]\nname = 'sample'\nedition = '2024'\n[dependencies]\n{dependencies}"),
    );
    env.write_file("src/main.rs", "fn main() {}");
    // This project's lock file selects versions that are already downloaded.
    fs::copy(get_project_path("Cargo.lock"), env.repo.join("Cargo.lock")).unwrap();
    run_shell(&env, "cargo build --offline --quiet");
    compare_script(
        "`cargo build` of serde_json and its dependencies",
        &env,
        "rm -rf target",
        "cargo build --offline --quiet",
    );
}

pub fn measure_npm_install() {
    let env = create_env("node_modules\n.cache\n");
    let dependencies = json!({ "eslint": "9.39.1", "express": "5.1.0", "lodash": "4.17.21", "typescript": "5.9.3" });
    env.write_file("package.json", json!({ "dependencies": dependencies }).to_string());
    // Only this download uses the user's own npm settings.
    let mut download = std::process::Command::new("npm");
    download.args(["install", "--ignore-scripts", "--silent", "--cache", ".cache/npm"]).current_dir(&env.repo);
    download.arg("--omit-lockfile-registry-resolved=false");
    CommandOutput::capture(&mut download).assert_exit_code(0);
    let script = "npm install --offline --ignore-scripts --silent --no-audit --no-update-notifier --cache .cache/npm";
    compare_script("`npm install` of eslint, express, lodash and typescript", &env, "rm -rf node_modules", script);
}

pub fn measure_pytest() {
    let env = create_env("__pycache__\n");
    for index in 0..200 {
        let test = "import json, pytest\n@pytest.mark.parametrize('value', range(5))\ndef test_round_trip(tmp_path, value):\n    \
                    (tmp_path / 'a').write_text(json.dumps(value))\n    assert json.loads((tmp_path / 'a').read_text()) == value\n";
        env.write_file(&format!("tests/group_{}/test_{index}.py", index / 20), test);
    }
    compare_script("`pytest`, 1,000 tests that each write a file", &env, "git clean -qfdX", "pytest -q");
}

pub fn measure_changed_file_growth() {
    let [large, base] = [5000, 500].map(|file_count| {
        let env = create_env("src\n");
        write_source_files(&env, file_count, 20, "old");
        env
    });
    let time_job = |env: &TestEnvironment| {
        time_cli(env, &["rescue", "--verify", "sed -i s/old/new/ src/*/*.py", "x"]) + time_cli(env, &["undo"])
    };
    let [large, base] = measure_interleaved(ROUND_COUNT, [&mut || time_job(&large), &mut || time_job(&base)]);
    print_comparison(
        "a job's `sed -i` and `undo`, 5,000 ignored files",
        &large,
        "500 files",
        &base,
        &Target::AtMost(10.0),
    );
}
