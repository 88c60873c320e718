//! stdout has only the result. Everything else goes to stderr.

use std::io::{self, IsTerminal, Write};
use std::path::Path;

use serde::Serialize;
use serde_json::json;

use super::value_parser::create_enum_parser;
use crate::error::{Context, Error, ExitCode, Result};
use crate::job::{Job, JobKind, JobStatus};
use crate::render::review_comment::CommentRenderer;
use crate::render::{self, Screen};
use crate::review::Severity;
use crate::text::{escape_ci_commands, is_ci_log, print_diagnostic, sanitize_json};

/// Returns false if the reader has closed the pipe, which is no error: `status | head`.
pub fn try_write_stdout(bytes: &[u8]) -> Result<bool> {
    match is_ci_log() {
        true => try_write_verbatim(escape_ci_commands(&String::from_utf8_lossy(bytes)).as_bytes()),
        false => try_write_verbatim(bytes),
    }
}

/// Like [`try_write_stdout`], for output that a program needs byte for byte, such as a patch.
pub fn try_write_verbatim(bytes: &[u8]) -> Result<bool> {
    match io::stdout().write_all(bytes).and_then(|()| io::stdout().flush()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(false),
        result => result.map(|()| true).with_context("write to stdout"),
    }
}

pub fn write_stdout(bytes: &[u8]) -> Result<ExitCode> {
    try_write_stdout(bytes).map(|_| ExitCode::Success)
}

fn write_json(value: &impl Serialize) -> Result<ExitCode> {
    write_stdout(sanitize_json(&(serde_json::to_string_pretty(value).with_context("write JSON")? + "\n")).as_bytes())
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum ReviewFormat {
    Text,
    Json,
    Sarif,
    Markdown,
}

impl ReviewFormat {
    pub fn requires_review(self) -> bool {
        matches!(self, Self::Sarif | Self::Markdown)
    }
}

// A doc comment here would replace the help of each subcommand that flattens this.
#[derive(clap::Args, Clone, Copy, Default)]
pub struct ReviewOutputArgs {
    /// The format of a review's result
    #[arg(long, value_name = "FORMAT")]
    pub format: Option<ReviewFormat>,
    /// Exit 5 if a finding is at least this severe
    #[arg(long, value_name = "SEVERITY", value_parser = create_enum_parser::<Severity>())]
    pub fail_on: Option<Severity>,
}

#[derive(Clone, Copy)]
pub struct Output {
    pub is_json: bool,
}

impl Output {
    /// Prints `value` as JSON, or else the result of `render_text`.
    pub fn print_value(self, value: &impl Serialize, render_text: impl FnOnce() -> String) -> Result<ExitCode> {
        if self.is_json { write_json(value) } else { write_stdout(render_text().as_bytes()) }
    }

    /// Prints a job's result, with paths relative to `cwd`, and returns the job's exit code.
    pub fn print_job(self, job: &Job, cwd: &Path, args: ReviewOutputArgs) -> Result<ExitCode> {
        match (args.format, &job.details.review) {
            (Some(ReviewFormat::Sarif), Some(review)) => {
                write_json(&render::sarif::render_sarif(review, job.summary.phase.get_status()))?
            }
            (Some(ReviewFormat::Markdown), Some(review)) => {
                write_stdout(CommentRenderer::new(job, review).render_comment().as_bytes())?
            }
            (Some(format), None) if format.requires_review() && !job.is_running() => {
                let id = job.get_short_id();
                return Err(Error::usage(format!("Job {id} is not a review, so it has no SARIF or Markdown.")));
            }
            _ if self.is_json || args.format == Some(ReviewFormat::Json) => write_json(job)?,
            _ if job.is_running() => ExitCode::StillRunning,
            _ => write_stdout(render::job::render_result(job, &Screen::for_stdout(cwd)).as_bytes())?,
        };
        if io::stderr().is_terminal() {
            let _ = writeln!(io::stderr(), "{}", console::style(render::job::render_summary(job)).for_stderr().dim());
        }
        print_job_diagnostics(job);
        Ok(job.get_exit_code(args.fail_on))
    }

    /// Reports a subcommand that failed. Its JSON is that of a job that never started.
    pub fn print_error(self, error: &Error, kind: Option<JobKind>) -> ExitCode {
        if self.is_json {
            let _ = write_json(&json!({ "id": null, "kind": kind, "status": JobStatus::Failed, "error": error }));
        }
        print_diagnostic(&render::job::render_error("error", error));
        error.code.to_exit_code()
    }
}

pub fn print_job_diagnostics(job: &Job) {
    render::job::render_diagnostics(job).iter().for_each(|diagnostic| print_diagnostic(diagnostic));
}
