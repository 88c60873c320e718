//! The test harness: the built binary and the real Kimi, with a temporary home, a repository and a mock model.

mod command_output;
mod environment;
mod fake_kimi;
mod limited_provider;
mod mock_github;
mod mock_model;
mod oauth_server;
mod processes;
mod replies;
mod sandbox_support;

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};

pub use kimi_companion::mock_model::{ModelReply, ModelRequest};
pub use serde_json::{Value, json};

pub use self::command_output::CommandOutput;
pub use self::environment::TestEnvironment;
pub use self::fake_kimi::*;
pub use self::limited_provider::{CONCURRENCY_ERROR, limit_concurrency};
pub use self::mock_github::{GITHUB_TOKEN, MockGitHub};
pub use self::mock_model::MockModel;
pub use self::oauth_server::{LOGIN_MODEL_ALIAS, OauthServer, expire_access_token};
pub use self::processes::send_signal;
pub use self::replies::*;
pub use self::sandbox_support::{EACH_LEVEL, SandboxSupport};

pub const BINARY: &str = env!("CARGO_BIN_EXE_kimi-companion");
const WAIT_TIMEOUT: Duration = Duration::from_secs(90);

pub fn get_project_path(relative_path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(relative_path)
}

/// Returns the path of a tool that `scripts/test` has installed.
pub fn get_tool_path(name: &str) -> PathBuf {
    let path = get_project_path(".tools").join(name);
    assert!(path.exists(), "{} is missing: run the tests with scripts/test", path.display());
    path
}

/// Polls `condition` until it is true. Panics with `description` after [`WAIT_TIMEOUT`].
#[track_caller]
pub fn wait_until(description: &str, mut condition: impl FnMut() -> bool) {
    let deadline = Instant::now() + WAIT_TIMEOUT;
    while !condition() {
        assert!(Instant::now() < deadline, "timed out waiting until {description}");
        std::thread::sleep(Duration::from_millis(10));
    }
}

/// Writes `content` to `path`, creating the parent directories.
pub fn write_file(path: impl AsRef<Path>, content: impl AsRef<[u8]>) {
    fs::create_dir_all(path.as_ref().parent().unwrap()).unwrap();
    fs::write(path, content).unwrap();
}

pub fn write_shell_script(path: impl AsRef<Path>, script: &str) {
    let path = path.as_ref();
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    // A child process writes the file. If this process did, a concurrent test's fork could inherit the open
    // descriptor, and executing the file would fail with ETXTBSY.
    let mut command = Command::new("sh");
    command.args(["-c", r#"printf %s "$1" > "$0""#]).arg(path).arg(format!("#!/bin/sh\n{script}\n"));
    CommandOutput::capture(&mut command).assert_exit_code(0);
    fs::set_permissions(path, fs::Permissions::from_mode(0o755)).unwrap();
}

pub fn get_job_id(job: &Value) -> &str {
    job["id"].as_str().expect("the job document has an id")
}

/// Returns the paths in one of the lists of a job's change report.
pub fn list_paths(list: &Value) -> Vec<&str> {
    list.as_array().unwrap().iter().map(|entry| entry["path"].as_str().or(entry.as_str()).unwrap()).collect()
}
