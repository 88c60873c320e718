//! Claude Code's slash commands.
//!
//! The host alters the text that it substitutes into a command, and a shell would interpret it. So a hook, which gets
//! the exact text and fires only for the user, saves it to a file. The slash command then runs a fixed command line,
//! which consumes that file. A model that runs the same line finds no file.

mod tokenizer;

use std::ffi::OsString;
use std::fs::{self, File};
use std::io;
use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::json;

use super::output::try_write_verbatim;
use super::root_command::run_command_line;
use crate::config::directories::{Directories, get_unwritable_state_hint, read_env_var};
use crate::error::{Context, Error, Result};
use crate::fs::{compute_digest, create_private_directory, write_atomically};
use crate::{mcp, render, text};

/// Two subcommands, so that a permission rule which allows running a saved command cannot allow saving one.
pub const SAVE_SUBCOMMAND: &str = "__keep-typed";
pub const RUN_SUBCOMMAND: &str = "__run-typed";
/// A saved command normally runs at once, so an older one was abandoned.
const MAX_COMMAND_AGE: Duration = Duration::from_mins(1);

/// The relevant fields of the `UserPromptExpansion` hook's input.
#[derive(Serialize, Deserialize)]
struct TypedCommand {
    session_id: String,
    command_name: String,
    #[serde(default)]
    command_args: String,
}

fn get_command_path(session_id: &str) -> Result<PathBuf> {
    Ok(Directories::discover()?.get_store_directory().join("typed").join(compute_digest(session_id.as_bytes())))
}

pub fn save_typed_command() -> Result<u8> {
    let command: TypedCommand = serde_json::from_reader(io::stdin().lock()).with_context("read the hook's input")?;
    let path = get_command_path(&command.session_id)?;
    create_private_directory(path.parent().unwrap_or(&path))?;
    write_atomically(&path, json!(command).to_string().as_bytes())?;
    let guidance = [mcp::RESULT_GUIDANCE, include_str!("guidance.md")].concat();
    let response = json!({ "hookEventName": "UserPromptExpansion", "additionalContext": guidance });
    try_write_verbatim(json!({ "hookSpecificOutput": response }).to_string().as_bytes()).map(|_| 0)
}

/// Exits with 0 whatever the result, because the host truncates or drops the output of a command that fails.
pub fn run_typed_command() -> Result<u8> {
    // A missing prompt would be read from stdin, which does not come from the user.
    nix::unistd::dup2_stdin(File::open("/dev/null").with_context("open /dev/null")?).with_context("close stdin")?;
    match consume_typed_command()
        .and_then(|command| tokenizer::build_command_line(&command.command_name, &command.command_args))
    {
        Ok(arguments) => _ = run_command_line(&arguments.into_iter().map(OsString::from).collect::<Vec<_>>(), true),
        Err(error) => text::print_diagnostic(&render::job::render_error("error", &error)),
    }
    Ok(0)
}

fn consume_typed_command() -> Result<TypedCommand> {
    let create_missing_error = || {
        Error::usage("No typed command is waiting to run.")
            .with_hint("The /kimi: commands are for the user to type, and need the plugin's hooks to be enabled.")
    };
    let path = get_command_path(&read_env_var("CLAUDE_CODE_SESSION_ID").ok_or_else(create_missing_error)?)?;
    let file = File::open(&path).map_err(|_| create_missing_error())?;
    // Of two concurrent callers, only one can remove it.
    fs::remove_file(&path)
        .with_context(format_args!("remove {}", path.display()))
        .map_err(|error| error.with_hint(get_unwritable_state_hint()))?;
    let saved_at = file.metadata().and_then(|metadata| metadata.modified()).with_context("read the typed command")?;
    if saved_at.elapsed().is_ok_and(|age| age > MAX_COMMAND_AGE) {
        return Err(create_missing_error());
    }
    serde_json::from_reader(io::BufReader::new(file)).with_context("read the typed command")
}
