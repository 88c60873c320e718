//! The wrapper that runs each shell command of a job in the inner sandbox.

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::Command;

use super::output_relay::OutputRelay;
use super::{InnerSandbox, environment, platform, write_monitor};
use crate::error::{Context, Error, Result};
use crate::ipc::{CommandProcesses, CommandResult, EXECUTABLE_VARIABLE, SupervisorConnection, SupervisorRequest};
use crate::process;

pub const WRAPPER_SUBCOMMAND: &str = "__command";
const SCRIPT_NAME: &str = "bash-env";

/// Routes each `bash -c` that `command` starts through the wrapper, with a `BASH_ENV` script in `control_directory`,
/// which `command` sees at `visible_directory`.
pub fn route_through_wrapper(command: &mut Command, control_directory: &Path, visible_directory: &Path) -> Result<()> {
    // Kimi's login shell is exempt: it only prints `PATH`. If `exec` fails, bash exits.
    let script = format!(
        "if [ -n \"${{BASH_EXECUTION_STRING+set}}\" ] && ! shopt -q login_shell; then\n  \
         exec \"${EXECUTABLE_VARIABLE}\" {WRAPPER_SUBCOMMAND} \"$BASH\" \"$BASH_EXECUTION_STRING\" \"$0\" \"$@\"\n  exit 126\nfi\n"
    );
    let script_path = control_directory.join(SCRIPT_NAME);
    std::fs::write(&script_path, script).with_context(format_args!("write {}", script_path.display()))?;
    // Bash expands the value of `BASH_ENV` as a double-quoted string.
    let escape_byte = |byte: u8| b"$`\\\"".contains(&byte).then_some(b'\\').into_iter().chain([byte]);
    let visible_path = visible_directory.join(SCRIPT_NAME).into_os_string().into_vec();
    let script_path = OsString::from_vec(visible_path.into_iter().flat_map(escape_byte).collect());
    // Bash ignores `BASH_ENV` in POSIX mode, in privileged mode, and when it detects a remote shell.
    command.env("BASH_ENV", script_path).env("SHLVL", "1").env_remove("POSIXLY_CORRECT").env_remove("SHELLOPTS");
    Ok(())
}

/// Requests the inner sandbox's settings from the supervisor, runs the command in it, and reports the result.
pub fn run_wrapper(arguments: &[OsString]) -> Result<u8> {
    let [shell, script, arguments @ ..] = arguments else {
        return Err(Error::usage("Usage: __command SHELL SCRIPT [ARGUMENT...]"));
    };
    // First, so that the relay does not inherit the connection, whose end tells that the wrapper was killed.
    let (relay, output) = OutputRelay::spawn().with_context("start the output relay")?;
    let mut supervisor = SupervisorConnection::open()?;
    let processes = CommandProcesses { wrapper_pid: std::process::id(), relay_pid: relay.get_pid() };
    let start_request = SupervisorRequest::CommandStarts { command: script.to_string_lossy().into_owned(), processes };
    let mut sandbox = supervisor.send_request::<InnerSandbox>(&start_request)?;
    environment::add_login_path(&mut sandbox);
    let mut command = platform::enter_inner_sandbox(&sandbox, shell).with_context("run the command in the sandbox")?;
    environment::apply_environment(&mut command, &sandbox);
    if sandbox.has_listener {
        write_monitor::send_listener_before_exec(&mut command, &sandbox, supervisor.clone_socket()?);
    }
    command.stdout(output.try_clone().with_context("duplicate the output pipe")?).stderr(output);
    let status = process::run_as_subreaper(command.arg("-c").arg(script).args(arguments))
        .with_context("run the command in the sandbox")?;
    drop(command);
    let output_tail = relay.flush_output().with_context("relay the command's output")?;
    let exit_code = status.code().or(status.signal().map(|signal| 128 + signal));
    let end = CommandResult {
        exit_code,
        succeeded: status.success(),
        has_no_background_processes: !process::has_living_child(),
        output_tail,
    };
    if let Ok(Some(note)) = supervisor.send_request::<Option<String>>(&SupervisorRequest::CommandEnded { end }) {
        eprintln!("\n[kimi-companion] {note}");
    }
    Ok(exit_code.unwrap_or(1) as u8)
}
