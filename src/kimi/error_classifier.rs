//! Maps Kimi's error messages to an error code and a hint.

use std::collections::VecDeque;
use std::process::ExitStatus;

use super::error_causes::{CONCURRENCY_PHRASES, find_cause};
use crate::error::{Error, ErrorCode};
use crate::{secrets, text};

pub const MAX_STDERR_LINE_BYTES: usize = 4096;

/// The relevant lines of Kimi's stderr, which also carries the output of tools.
#[derive(Default)]
pub struct StderrSummary {
    error: Option<String>,
    is_history_unsaved: bool,
    last_lines: VecDeque<String>,
}

pub fn reports_dropped_hooks(stderr_line: &str) -> bool {
    stderr_line.contains("Ignored invalid config section") && stderr_line.contains("hooks")
}

impl StderrSummary {
    pub fn record_line(&mut self, line: &str) {
        if let Some(error) = line.strip_prefix("error: failed to run prompt: ") {
            self.error = Some(error.trim().to_owned());
        }
        self.is_history_unsaved |= line.starts_with("Error: Session history was not fully saved");
        if !line.trim().is_empty() && !line.trim_start().starts_with("at ") {
            self.last_lines.push_back(line.trim().to_owned());
            self.last_lines.drain(..self.last_lines.len().saturating_sub(5));
        }
    }

    pub fn has_error(&self) -> bool {
        self.error.is_some()
    }

    /// Kimi gives its log three seconds to reach the disk, and then exits with 1, even after a successful run.
    pub fn is_session_save_error(&self, status: ExitStatus) -> bool {
        status.code() == Some(1) && self.is_history_unsaved && !self.has_error()
    }

    /// Why Kimi exited with `status`. `has_started` is true if it printed its first record.
    pub fn into_error(self, status: ExitStatus, has_started: bool) -> Error {
        if let Some(error) = &self.error {
            return classify_error(error);
        }
        if self.is_session_save_error(status) {
            return Error::new(
                ErrorCode::Interrupted,
                "Kimi could not save its session: the disk is full or very slow.",
            );
        }
        if has_started {
            return Error::new(ErrorCode::Kimi, format!("Kimi ended unexpectedly ({status})."));
        }
        let last_output = sanitize_message(&Vec::from(self.last_lines).join(" "));
        detect_node_error(&last_output).unwrap_or_else(|| {
            Error::new(ErrorCode::Kimi, format!("Kimi did not start ({status}): {last_output}"))
                .with_hint("Run `kimi-companion doctor`.")
        })
    }
}

/// A message from Kimi or a provider as one line, with secrets masked.
pub fn sanitize_message(message: &str) -> String {
    text::truncate_to_line(&secrets::mask_secrets(message), 600)
}

/// Called only after a failed start, so that no job pays for a version probe.
fn detect_node_error(message: &str) -> Option<Error> {
    let cause = match detect_node_version() {
        Some(NodeVersion::TooOld(version)) if message.contains("Node") || message.contains("Error") => {
            format!("Node {version} is too old")
        }
        None if message.contains("node") => "Node was not found".to_owned(),
        _ => return None,
    };
    Some(
        Error::not_ready(format!("{cause}: Node.js 26 or later is required."))
            .with_hint("Put a newer `node` first on PATH."),
    )
}

pub enum NodeVersion {
    Supported(String),
    TooOld(String),
}

/// Returns the version of the `node` on PATH.
pub fn detect_node_version() -> Option<NodeVersion> {
    let output = crate::fs::trusted_path::create_command("node").arg("--version").output().ok()?;
    let version = String::from_utf8_lossy(&output.stdout).trim().trim_start_matches('v').to_owned();
    let numbers: Vec<u32> = version.split('.').map_while(|part| part.parse().ok()).collect();
    let is_supported = numbers.as_slice() >= [26].as_slice();
    Some(if is_supported { NodeVersion::Supported(version) } else { NodeVersion::TooOld(version) })
}

/// Returns the error if a retry cannot help. Some providers call a limit per minute a quota, and say when to retry.
pub fn detect_exhausted_quota(message: &str) -> Option<Error> {
    let transient_phrases = ["retry in", "retry after", "try again in", "per minute", "at this time"];
    let is_transient = transient_phrases.iter().any(|phrase| message.to_lowercase().contains(phrase));
    Some(classify_error(message)).filter(|error| error.code == ErrorCode::Quota && !is_transient)
}

pub fn names_concurrency_limit(error: &Error) -> bool {
    let message = error.message.to_lowercase();
    error.code == ErrorCode::RateLimit && CONCURRENCY_PHRASES.iter().any(|phrase| message.contains(phrase))
}

pub fn classify_error(message: &str) -> Error {
    let cause = find_cause(message);
    let message = format!("{} ({}).", cause.summary, sanitize_message(message).trim_end_matches('.'));
    Error { code: cause.code, message, hint: cause.hint.map(str::to_owned) }
}
