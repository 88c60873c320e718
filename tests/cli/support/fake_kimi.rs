//! Shell scripts that replace Kimi, for errors that the real Kimi cannot be made to produce.

use std::fs;
use std::path::Path;

use kimi_companion::kimi::program::compute_fingerprint;

use super::{BINARY, TestEnvironment, get_tool_path, write_shell_script};

/// A shell command that prints a final assistant message in Kimi's stream format.
pub const PRINT_ANSWER: &str = r#"echo '{"role":"assistant","content":"The end."}'"#;
/// A shell command that records the supervisor's peak memory for [`TestEnvironment::read_peak_memory_kb`].
#[cfg_attr(not(target_os = "linux"), allow(dead_code))]
pub const RECORD_PEAK_MEMORY: &str = r#"cat /proc/$PPID/status > "$KIMI_CODE_HOME/peak""#;

impl TestEnvironment {
    /// Replaces Kimi with `script`, in which `$REAL` is the path of the real Kimi. The script gets a copy of the real
    /// Kimi's certificate, so that certification does not reject it before a job can run it.
    pub fn install_fake_kimi(&mut self, script: &str) {
        let program = self.root.join("fake/kimi");
        write_shell_script(&program, &format!("REAL='{}'\n{script}", get_tool_path("bin/kimi").display()));
        self.set_env_var("KIMI_COMPANION_KIMI", &program);
        let directory = self.get_certificates_directory();
        let mut paths = fs::read_dir(&directory).unwrap().map(|entry| entry.unwrap().path());
        let certificate = paths.find(|path| path.extension().is_some()).unwrap();
        let fingerprint = compute_fingerprint(&program, &get_tool_path("bin/node"), Path::new(BINARY));
        fs::write(directory.join(format!("{fingerprint}.json")), fs::read(certificate).unwrap()).unwrap();
    }

    /// Replaces Kimi with a script that reads the prompt, calls the `UserPromptSubmit` hook and then runs `script`.
    pub fn install_instant_kimi(&mut self, script: &str) {
        let call_hook = r#"echo '{"hook_event_name":"UserPromptSubmit","session_id":"s'$$'"}' | "$KIMI_COMPANION_HOOK" approval-hook > /dev/null"#;
        self.install_fake_kimi(&format!("cat > /dev/null\n{call_hook}\n{script}"));
    }

    #[cfg_attr(not(target_os = "linux"), allow(dead_code))]
    pub fn read_peak_memory_kb(&self) -> u32 {
        self.read_memory_kb("VmHWM")
    }

    /// Returns `field` of the supervisor's `/proc/PID/status`, as [`RECORD_PEAK_MEMORY`] saved it.
    pub fn read_memory_kb(&self, field: &str) -> u32 {
        let status = fs::read_to_string(self.get_kimi_home().join("peak")).unwrap();
        let line = status.lines().find(|line| line.starts_with(field)).unwrap();
        line.split_whitespace().nth(1).unwrap().parse().unwrap()
    }

    /// Starts an `ask` job, waits until its model request is blocked, and returns the job id. Afterwards
    /// `approval-hook` connects to that job's socket, as it does when Kimi runs it.
    pub fn attach_to_blocked_job(&mut self) -> String {
        self.install_fake_kimi(
            "printf %s \"$KIMI_COMPANION_SOCKET\" > \"$KIMI_CODE_HOME/socket-path\"\nexec \"$REAL\" \"$@\"",
        );
        let id = self.start_background_job(&["ask", "x"]);
        self.model.wait_for_blocked_requests(1);
        self.set_env_var(
            "KIMI_COMPANION_SOCKET",
            fs::read_to_string(self.get_kimi_home().join("socket-path")).unwrap(),
        );
        id
    }
}
