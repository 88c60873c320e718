//! The builder for git commands.

use std::ffi::OsStr;
use std::io::Write;
use std::path::Path;
use std::process::{Command, Output, Stdio};

use crate::error::{Context, Error, Result};
use crate::fs::trusted_path;

/// Git sets these for its hooks. They would redirect a command to another repository or index, or change its output.
pub const REDIRECTING_VARIABLES: [&str; 16] = [
    "GIT_DIR",
    "GIT_WORK_TREE",
    "GIT_INDEX_FILE",
    "GIT_COMMON_DIR",
    "GIT_PREFIX",
    "GIT_NAMESPACE",
    "GIT_OBJECT_DIRECTORY",
    "GIT_ALTERNATE_OBJECT_DIRECTORIES",
    "GIT_QUARANTINE_PATH",
    "GIT_CONFIG_PARAMETERS",
    "GIT_EXTERNAL_DIFF",
    "GIT_DIFF_OPTS",
    "GIT_GLOB_PATHSPECS",
    "GIT_NOGLOB_PATHSPECS",
    "GIT_ICASE_PATHSPECS",
    "GIT_LITERAL_PATHSPECS",
];

pub struct GitCommand {
    command: Command,
    subcommand: String,
    input: Vec<u8>,
}

impl GitCommand {
    pub fn new(directory: &Path, subcommand: &str) -> Self {
        let mut command = trusted_path::create_command("git");
        for name in REDIRECTING_VARIABLES {
            command.env_remove(name);
        }
        command
            .current_dir(directory)
            .envs([("GIT_OPTIONAL_LOCKS", "0"), ("GIT_TERMINAL_PROMPT", "0"), ("LC_ALL", "C")])
            .args(["--no-pager", "-c", "core.fsmonitor=false", "-c", "core.hooksPath=/dev/null", subcommand]);
        Self { command, subcommand: subcommand.to_owned(), input: Vec::new() }
    }

    #[must_use]
    pub fn arg(self, arg: impl AsRef<OsStr>) -> Self {
        self.args([arg])
    }

    #[must_use]
    pub fn args(mut self, args: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        self.command.args(args);
        self
    }

    #[must_use]
    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.command.env(name, value);
        self
    }

    /// Overrides git's config with these `key=value` pairs, which must not contain quotes.
    #[must_use]
    pub fn with_config(self, settings: &[&'static str]) -> Self {
        self.env("GIT_CONFIG_PARAMETERS", format!("'{}'", settings.join("' '")))
    }

    /// Writes `ids` to stdin, one per line.
    #[must_use]
    pub fn with_object_ids<'a>(self, ids: impl IntoIterator<Item = &'a str>) -> Self {
        self.with_stdin(ids.into_iter().flat_map(|id| [id, "\n"]).collect::<String>().into_bytes())
    }

    #[must_use]
    pub fn with_stdin(self, input: Vec<u8>) -> Self {
        Self { input, ..self }
    }

    /// Runs the command. A non-zero exit status is not an error.
    pub fn run_unchecked(mut self) -> Result<Output> {
        if self.input.is_empty() {
            return self.command.output().with_context("run git");
        }
        let pipes = self.command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = pipes.spawn().with_context("run git")?;
        let mut stdin = child.stdin.take().expect("stdin is piped");
        std::thread::scope(|scope| {
            // A write error means that git stopped reading; its exit status reports the cause.
            scope.spawn(move || stdin.write_all(&self.input));
            child.wait_with_output().with_context("run git")
        })
    }

    /// Runs the command and returns stdout. On a non-zero exit status, the error contains stderr.
    pub fn read_bytes(self) -> Result<Vec<u8>> {
        let subcommand = self.subcommand.clone();
        let output = self.run_unchecked()?;
        if output.status.success() {
            return Ok(output.stdout);
        }
        Err(Error::system(format!("git {subcommand} failed: {}", String::from_utf8_lossy(&output.stderr).trim())))
    }

    /// Runs the command and returns stdout without trailing newlines.
    pub fn read_text(self) -> Result<String> {
        Ok(String::from_utf8_lossy(&self.read_bytes()?).trim_end_matches('\n').to_owned())
    }
}
