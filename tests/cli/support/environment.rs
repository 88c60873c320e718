//! One test's directories, mock model and environment variables, and the commands that run in them.

use std::ffi::OsStr;
use std::fs;
use std::io::Write;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};

use kimi_companion::fs::{create_private_directory, lock_file, write_atomically};
use kimi_companion::kimi::error_classifier::StderrSummary;
use kimi_companion::kimi::program::compute_fingerprint;
use kimi_companion::kimi::session_log::SessionLog;
use nix::sys::signal::Signal;
use tempfile::TempDir;

use super::processes::{list_processes_with_env_entry, send_signal};
use super::{
    BINARY, CommandOutput, MockModel, ModelReply, SandboxSupport, Value, get_job_id, get_tool_path, wait_until,
    write_file,
};

const SUPERVISOR_SUBCOMMAND: &str = "__supervise";

pub struct TestEnvironment {
    _temp_directory: TempDir,
    /// The parent of `home` and `repo`. Jobs have no write access to it.
    pub root: PathBuf,
    pub home: PathBuf,
    pub repo: PathBuf,
    pub model: MockModel,
    pub sandbox_support: SandboxSupport,
    pub env_vars: Vec<(String, String)>,
}

impl TestEnvironment {
    /// Creates an environment in which `home` does not exist yet and `repo` is an empty directory.
    pub fn with_directory_names(home_name: &str, repo_name: &str) -> Self {
        let temp_directory = tempfile::tempdir().unwrap();
        let root = temp_directory.path().canonicalize().unwrap();
        let (home, repo) = (root.join(home_name), root.join(repo_name));
        fs::create_dir(&repo).unwrap();
        Self {
            _temp_directory: temp_directory,
            root,
            home,
            repo,
            model: MockModel::start(),
            sandbox_support: SandboxSupport::Full,
            env_vars: Vec::new(),
        }
    }

    /// Creates a repository with one commit and a Kimi config for the mock model, but does not run `setup`.
    pub fn without_setup() -> Self {
        // Spaces, quotes and non-ASCII characters in these names exercise path handling in every test.
        let env = Self::with_directory_names("my 'home' 家", "the \"repo\" 库");
        write_file(env.get_kimi_config_path(), env.model.render_kimi_config());
        env.write_file("app.py", "def add(a, b):\n    return a + b\n");
        env.run_git(&["init", "--quiet", "--initial-branch=main"]);
        env.commit_all();
        env
    }

    /// Like [`Self::without_setup`], followed by `setup`.
    pub fn new() -> Self {
        let env = Self::without_setup();
        env.complete_setup();
        env
    }

    /// Prepares an environment from [`Self::with_directory_names`] for jobs.
    pub fn complete_setup(&self) {
        write_file(self.get_kimi_config_path(), self.model.render_kimi_config());
        self.install_cached_certificates();
        self.run_cli(&["setup"]).assert_exit_code(0);
    }

    /// Like [`Self::new`], with a model that returns `replies` in order.
    pub fn with_replies(replies: impl IntoIterator<Item = ModelReply>) -> Self {
        let env = Self::new();
        env.model.set_replies(replies);
        env
    }

    pub fn install_cached_certificates(&self) {
        self.install_cached_certificate(&get_tool_path("bin/kimi"));
    }

    /// Makes jobs run the Kimi at `program`, which is certified.
    pub fn select_kimi(&mut self, program: &Path) {
        self.install_cached_certificate(program);
        self.set_env_var("KIMI_COMPANION_KIMI", program);
    }

    /// Certification takes seconds, so it runs once for each build and Kimi, and each test copies the result.
    fn install_cached_certificate(&self, program: &Path) {
        let name = format!("{}.json", compute_fingerprint(program, &get_tool_path("bin/node"), Path::new(BINARY)));
        let path = Path::new(env!("CARGO_TARGET_TMPDIR")).join(&name);
        // A file lock, because the tests of the hosts run in processes of their own.
        let _lock = lock_file(&path.with_extension("lock")).unwrap();
        if !path.exists() {
            let mut env = TestEnvironment::without_setup();
            env.set_env_var("KIMI_COMPANION_KIMI", program);
            env.run_cli(&["setup"]).assert_exit_code(0);
            write_atomically(&path, &fs::read(env.get_certificates_directory().join(&name)).unwrap()).unwrap();
        }
        create_private_directory(&self.get_certificates_directory()).unwrap();
        fs::copy(path, self.get_certificates_directory().join(name)).unwrap();
    }

    pub fn set_env_var(&mut self, name: &str, value: impl AsRef<OsStr>) {
        self.env_vars.push((name.to_owned(), value.as_ref().to_str().unwrap().to_owned()));
    }

    /// Lets supervisors stay idle, as they do by default. Most tests would only pay for the additional Kimi.
    pub fn enable_standby(&mut self) {
        self.set_env_var("KIMI_COMPANION_STANDBY", "");
    }

    /// Lists the empty session of each Kimi that waits for a job, and has been stopped.
    pub fn list_waiting_sessions(&self) -> Vec<String> {
        let entries = fs::read_dir(self.get_kimi_home().join("sessions/.kimi-companion/idle")).into_iter().flatten();
        entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect()
    }

    /// Puts the built binary, and `tool_directories` of `.tools/`, first on the PATH.
    pub fn add_binary_to_path(&mut self, tool_directories: &[&str]) {
        let directories = tool_directories.iter().chain(&["bin"]).map(|name| get_tool_path(name));
        let directories = [Path::new(BINARY).parent().unwrap().to_owned()].into_iter().chain(directories);
        self.set_env_var("PATH", std::env::join_paths(directories.chain(["/usr/bin".into(), "/bin".into()])).unwrap());
    }

    pub fn get_state_directory(&self) -> PathBuf {
        self.home.join(".local/state/kimi-companion")
    }

    pub fn get_certificates_directory(&self) -> PathBuf {
        self.get_state_directory().join("store/certificates")
    }

    pub fn get_database_path(&self) -> PathBuf {
        self.get_state_directory().join("store/jobs.db")
    }

    /// `id` is the full job id.
    pub fn get_job_directory(&self, id: &str) -> PathBuf {
        self.get_state_directory().join("store/jobs").join(id)
    }

    pub fn get_kimi_home(&self) -> PathBuf {
        self.home.join(".kimi-code")
    }

    pub fn get_kimi_config_path(&self) -> PathBuf {
        self.get_kimi_home().join("config.toml")
    }

    pub fn edit_kimi_config(&self, edit: impl FnOnce(String) -> String) {
        let path = self.get_kimi_config_path();
        write_file(&path, edit(fs::read_to_string(&path).unwrap()));
    }

    /// Replaces kimi-companion's config file.
    pub fn write_config(&self, toml: &str) {
        write_file(self.home.join(".config/kimi-companion/config.toml"), toml);
    }

    /// `path` is relative to the repository, as in `read_file` and `has_file`.
    pub fn write_file(&self, path: &str, content: impl AsRef<[u8]>) {
        write_file(self.repo.join(path), content);
    }

    pub fn read_file(&self, path: &str) -> String {
        fs::read_to_string(self.repo.join(path)).unwrap_or_else(|error| panic!("{path}: {error}"))
    }

    pub fn has_file(&self, path: &str) -> bool {
        self.repo.join(path).symlink_metadata().is_ok()
    }

    /// Creates a command that runs `program` in the repository with a clean environment and piped output.
    pub fn create_command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        let path = format!("{}:/usr/local/bin:/usr/bin:/bin:/opt/homebrew/bin", get_tool_path("bin").display());
        command.current_dir(&self.repo).env_clear().env("HOME", &self.home).env("PATH", path);
        command.envs([
            ("KIMI_DISABLE_TELEMETRY", "1"),
            ("KIMI_CODE_NO_AUTO_UPDATE", "1"),
            ("KIMI_LOOP_MAX_ATTEMPTS_PER_STEP", "1"),
            ("KIMI_COMPANION_STANDBY", "0"),
        ]);
        // A compile cache shared by the suite reduces Kimi's startup time by a third.
        command.env("KIMI_CODE_CACHE_DIR", Path::new(env!("CARGO_TARGET_TMPDIR")).join("kimi-cache"));
        for role in ["AUTHOR", "COMMITTER"] {
            command.env(format!("GIT_{role}_NAME"), "test").env(format!("GIT_{role}_EMAIL"), "test@localhost");
        }
        // Bounds the duration of a failing test that never unblocks a model request.
        command.env("KIMI_CODE_LLM_HEADERS_TIMEOUT_MS", "90000");
        command.env("GIT_CONFIG_NOSYSTEM", "1").envs(self.env_vars.iter().cloned());
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    /// Creates a command that runs the built binary under `self.sandbox_support`.
    pub fn create_cli_command(&self, arguments: &[&str]) -> Command {
        let mut command = self.create_command(BINARY);
        self.sandbox_support.restrict_command(command.args(arguments));
        command
    }

    /// Creates a command that runs the shell `script`, with the binary as `$0`, after copying the state directory to a
    /// 2 MiB file system at `../small`.
    #[cfg(target_os = "linux")]
    pub fn create_small_disk_command(&self, script: &str) -> Command {
        let script = format!(
            r#"mkdir ../small && mount -t tmpfs -o size=2m tmpfs ../small && cp -a "$1" ../small/state || exit
            export KIMI_COMPANION_HOME=../small/state
            {script}"#
        );
        let mut command = self.create_command("unshare");
        command.args(["--map-root-user", "--mount", "sh", "-c", &script, BINARY]).arg(self.get_state_directory());
        command.env("TMPDIR", &self.root);
        command
    }

    pub fn run_cli(&self, arguments: &[&str]) -> CommandOutput {
        CommandOutput::capture(&mut self.create_cli_command(arguments))
    }

    pub fn run_cli_with_stdin(&self, arguments: &[&str], input: impl AsRef<[u8]>) -> CommandOutput {
        let mut child = self.create_cli_command(arguments).stdin(Stdio::piped()).spawn().unwrap();
        // The binary may reject the input and exit before it has read all of it.
        let _ = child.stdin.take().unwrap().write_all(input.as_ref());
        CommandOutput::from(child)
    }

    pub fn spawn_cli(&self, arguments: &[&str]) -> Child {
        self.create_cli_command(arguments).spawn().unwrap()
    }

    /// Runs a subcommand with `--json`, asserts its exit code and parses its stdout.
    #[track_caller]
    pub fn run_cli_json(&self, arguments: &[&str], expected_exit_code: i32) -> Value {
        self.run_cli(&[&["--json"], arguments].concat()).assert_exit_code(expected_exit_code).parse_json()
    }

    /// Runs `doctor` with no Kimi, which skips the slow certification and fails.
    #[track_caller]
    pub fn run_doctor_without_kimi(&self, options: &[&str]) -> CommandOutput {
        let mut command = self.create_cli_command(&[&["doctor"], options].concat());
        CommandOutput::capture(command.env("KIMI_COMPANION_KIMI", "/no/kimi")).assert_exit_code(3)
    }

    /// Runs a subcommand with `--background` and returns the job id.
    #[track_caller]
    pub fn start_background_job(&self, arguments: &[&str]) -> String {
        self.run_cli(&[arguments, &["--background"]].concat()).assert_exit_code(0).stdout.trim().to_owned()
    }

    /// Returns the full JSON document of the newest job.
    pub fn get_newest_job(&self) -> Value {
        self.run_cli_json(&["status", get_job_id(&self.run_cli_json(&["status"], 0)[0])], 0)
    }

    /// Runs the review gate as a host's Stop hook does. Returns its response, or null if it printed nothing.
    #[track_caller]
    pub fn run_stop_hook(&self) -> Value {
        let payload = serde_json::json!({ "hook_event_name": "Stop", "session_id": "host", "cwd": self.repo });
        let output = self.run_cli_with_stdin(&["review-gate"], payload.to_string()).assert_exit_code(0);
        if output.stdout.is_empty() { Value::Null } else { output.parse_json() }
    }

    #[track_caller]
    pub fn run_git(&self, arguments: &[&str]) -> String {
        CommandOutput::capture(self.create_command("git").args(arguments)).assert_exit_code(0).stdout
    }

    pub fn commit_all(&self) {
        self.run_git(&["add", "--all"]);
        self.run_git(&["commit", "--quiet", "--message=work"]);
    }

    /// Runs Kimi without kimi-companion, as the control case of a safety test.
    pub fn run_kimi_directly(&self, prompt: &str) -> CommandOutput {
        let mut command = self.create_command(get_tool_path("bin/kimi"));
        let output = CommandOutput::capture(command.args(["-p", prompt, "--output-format", "stream-json"]));
        let mut stderr = StderrSummary::default();
        output.stderr.lines().for_each(|line| stderr.record_line(line));
        // On a slow disk Kimi fails to save its session, which is irrelevant to a control case.
        let status = ExitStatus::from_raw(output.exit_code.unwrap_or_default() << 8);
        if stderr.is_session_save_error(status) { CommandOutput { exit_code: Some(0), ..output } } else { output }
    }

    /// Returns the path of the main agent's log. The environment must contain exactly one session.
    pub fn get_session_log_path(&self) -> PathBuf {
        let session = SessionLog::list_all(&self.get_kimi_home()).next();
        session.expect("a session exists").directory.join("agents/main/wire.jsonl")
    }

    /// Kimi writes its log asynchronously, and a kill discards the records that are still buffered.
    #[track_caller]
    pub fn wait_until_kimi_has_logged(&self, record_type: &str) {
        let quoted_type = format!("\"{record_type}\"");
        let is_logged = || fs::read_to_string(self.get_session_log_path()).is_ok_and(|log| log.contains(&quoted_type));
        wait_until(&format!("Kimi has logged {record_type}"), is_logged);
    }

    /// Returns the pid and command line of each running process whose `HOME` is `self.home`.
    pub fn list_processes(&self) -> Vec<(i32, String)> {
        list_processes_with_env_entry(&format!("HOME={}", self.home.display()))
    }

    /// Like `list_processes`, without supervisors, which may still be cleaning up after their job has finished.
    pub fn list_job_processes(&self) -> Vec<(i32, String)> {
        self.list_processes().into_iter().filter(|(_, line)| !line.contains(SUPERVISOR_SUBCOMMAND)).collect()
    }

    fn list_supervisor_pids(&self) -> Vec<i32> {
        let processes = self.list_processes().into_iter();
        processes.filter(|(_, line)| line.contains(SUPERVISOR_SUBCOMMAND)).map(|(pid, _)| pid).collect()
    }

    pub fn get_supervisor_pid(&self) -> i32 {
        *self.list_supervisor_pids().first().expect("a supervisor is running")
    }

    /// An exiting supervisor disappears from `list_processes` before the kernel releases its job's lock.
    pub fn has_supervisor(&self) -> bool {
        let job_directories = fs::read_dir(self.get_job_directory("")).into_iter().flatten().flatten();
        let is_locked = |file: fs::File| file.try_lock_shared().map(|()| file.unlock()).is_err();
        !self.list_supervisor_pids().is_empty()
            || job_directories.filter_map(|entry| fs::File::open(entry.path().join("lock")).ok()).any(is_locked)
    }

    /// Returns once the next command will find the job without a supervisor.
    #[track_caller]
    pub fn kill_supervisor(&self) {
        send_signal(self.get_supervisor_pid(), Signal::SIGKILL);
        wait_until("the supervisor has exited", || !self.has_supervisor());
    }

    #[track_caller]
    pub fn wait_until_processes_exit(&self) {
        wait_until("all processes have exited", || self.list_processes().is_empty() && !self.has_supervisor());
    }
}

impl Drop for TestEnvironment {
    fn drop(&mut self) {
        // A failed test can leave a job running.
        let _ = self.create_cli_command(&["cancel", "--all"]).output();
        if self.get_state_directory().join("store/pool").exists() {
            let _ = self.create_cli_command(&["prune"]).output();
        }
    }
}
