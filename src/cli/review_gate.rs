use std::path::PathBuf;

use super::output::write_stdout;
use crate::error::ExitCode;
use crate::hooks::review_gate::handle_stop_hook;
use crate::text::sanitize_json;

/// Always succeeds, because an error must not keep the host from stopping.
pub fn run_review_gate(directory: Option<PathBuf>) -> ExitCode {
    if let Some(response) = handle_stop_hook(directory).into_json() {
        let _ = write_stdout(sanitize_json(&format!("{response}\n")).as_bytes());
    }
    ExitCode::Success
}
