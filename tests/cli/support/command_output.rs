//! The exit code and output of a finished command, with chainable assertions.

use std::process::{Child, Command};

#[derive(Debug)]
pub struct CommandOutput {
    /// `None` if a signal terminated the command.
    pub exit_code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
    pub stdout_bytes: Vec<u8>,
}

impl From<Child> for CommandOutput {
    fn from(child: Child) -> Self {
        let output = child.wait_with_output().unwrap();
        let decode = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        Self {
            exit_code: output.status.code(),
            stdout: decode(&output.stdout),
            stderr: decode(&output.stderr),
            stdout_bytes: output.stdout,
        }
    }
}

impl CommandOutput {
    /// Runs `command` to completion. Only the streams that it pipes are captured.
    pub fn capture(command: &mut Command) -> Self {
        Self::from(command.spawn().unwrap())
    }

    #[track_caller]
    pub fn assert_exit_code(self, expected: i32) -> Self {
        assert_eq!(self.exit_code, Some(expected), "{}", self.format_streams());
        self
    }

    #[track_caller]
    pub fn assert_stdout_contains(self, expected: &str) -> Self {
        assert!(self.stdout.contains(expected), "stdout does not contain {expected:?}{}", self.format_streams());
        self
    }

    #[track_caller]
    pub fn assert_stderr_contains(self, expected: &str) -> Self {
        assert!(self.stderr.contains(expected), "stderr does not contain {expected:?}{}", self.format_streams());
        self
    }

    #[track_caller]
    pub fn parse_json(&self) -> serde_json::Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error}{}", self.format_streams()))
    }

    fn format_streams(&self) -> String {
        format!("\nstdout: {:.3000}\nstderr: {:.3000}", self.stdout, self.stderr)
    }
}
