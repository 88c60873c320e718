//! Dispatches between the command line and the internal subcommands with which this binary starts itself.

use std::ffi::OsString;
use std::path::Path;

use super::root_command::{run_command_line, start_tracing};
use super::{review_gate, slash_command};
use crate::hooks::{self, approval};
use crate::kimi::search_filter;
use crate::{render, sandbox, supervisor, text};

/// As in a shell, for a command that was found but could not be run.
const INTERNAL_ERROR_EXIT_CODE: u8 = 126;

/// Runs the program and returns its exit code.
pub fn main() -> u8 {
    let arguments: Vec<OsString> = std::env::args_os().collect();
    let operands = arguments.get(2..).unwrap_or_default();
    // These run for every tool call or need a single-threaded process, so nothing is initialized before them.
    let result = match arguments.get(1).and_then(|subcommand| subcommand.to_str()) {
        _ if arguments.first().is_some_and(|name| Path::new(name).ends_with(search_filter::PROGRAM_NAME)) => {
            search_filter::run_filter(&arguments[1..])
        }
        Some("approval-hook") if operands.is_empty() => return approval::run_approval_hook(),
        Some(sandbox::OUTER_SUBCOMMAND) => sandbox::run_outer_sandbox(operands),
        Some(sandbox::PROBE_SUBCOMMAND) => sandbox::run_probe(operands),
        Some(sandbox::command::WRAPPER_SUBCOMMAND) => sandbox::command::run_wrapper(operands),
        Some("review-gate") if operands.is_empty() => return review_gate::run_review_gate(None) as u8,
        Some(hooks::review_gate::REVIEWER_SUBCOMMAND) => hooks::review_gate::run_reviewer(),
        Some(slash_command::SAVE_SUBCOMMAND) => slash_command::save_typed_command(),
        Some(slash_command::RUN_SUBCOMMAND) => slash_command::run_typed_command(),
        Some(supervisor::SUPERVISOR_SUBCOMMAND) => {
            start_tracing();
            supervisor::run_supervisor()
        }
        _ => return run_command_line(&arguments, false) as u8,
    };
    result.unwrap_or_else(|error| {
        text::print_diagnostic(&render::job::render_error("kimi-companion", &error));
        INTERNAL_ERROR_EXIT_CODE
    })
}
