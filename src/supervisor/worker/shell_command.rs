//! Runs one of the user's commands in the same sandbox as Kimi's own.

use std::process::ExitStatus;
use std::time::Instant;

use super::context::JobContext;
use super::error::WorkerError;
use super::process_monitor::ProcessMonitor;
use crate::ipc::{CommandProcesses, HookResponse};
use crate::job::{CommandOutcome, JobEvent};
use crate::process::{ProcessEvent, ProcessRequest};
use crate::secrets::mask_secrets;
use crate::text::{strip_terminal_codes, truncate_to_line};

const MAX_OUTPUT_BYTES: usize = 16 << 10;

pub struct ShellOutput {
    pub status: ExitStatus,
    /// The last lines of stdout and stderr, with secrets masked and without terminal codes.
    pub tail: String,
}

/// `on_start` gets the command's processes.
pub async fn run_shell_command(
    context: &JobContext<'_>,
    script: &str,
    on_start: impl Fn(CommandProcesses),
) -> Result<ShellOutput, WorkerError> {
    context.require_running()?;
    let mut monitor = ProcessMonitor::new(
        context,
        context.launcher.start_shell(context.launch, context.get_mounts(), script)?.process,
    );
    monitor.process.send_input(String::new());
    let (mut tail, started_at) = (Vec::new(), Instant::now());
    let status = loop {
        match monitor.next_event().await {
            None => {}
            Some(ProcessEvent::Stdout(chunk) | ProcessEvent::Stderr(chunk)) => {
                tail.extend(chunk);
                tail.drain(..tail.len().saturating_sub(MAX_OUTPUT_BYTES + 1));
            }
            Some(ProcessEvent::Request(ProcessRequest::Hook { .. }, responder)) => {
                responder.send_response(Ok(HookResponse::Deny { reason: "Kimi is not running.".into() }));
            }
            Some(ProcessEvent::Request(ProcessRequest::StartCommand { command_id, processes, .. }, responder)) => {
                monitor.start_command(command_id, None, responder).await;
                on_start(processes);
            }
            Some(ProcessEvent::Request(ProcessRequest::EndCommand { command_id, result }, responder)) => {
                monitor.end_command(command_id, result, None, responder).await;
            }
            Some(ProcessEvent::Request(ProcessRequest::Secrets(request), responder)) => {
                context.secrets.handle_request(request, responder).await;
            }
            Some(ProcessEvent::Exited(status)) => break monitor.finish(status)?,
        }
    };
    let (tail, description) = (format_tail(&tail), truncate_to_line(&mask_secrets(script), 200));
    let outcome = CommandOutcome::new(status.code(), started_at.elapsed(), &tail);
    context.events.send_event(JobEvent::CommandFinished { agent: None, description, outcome });
    Ok(ShellOutput { status, tail })
}

/// A `tail` over the limit was truncated, possibly inside a character or an escape sequence, so it loses its first line.
fn format_tail(tail: &[u8]) -> String {
    let text = String::from_utf8_lossy(tail);
    let whole_lines =
        text.split_once('\n').filter(|(_, rest)| tail.len() > MAX_OUTPUT_BYTES && !rest.trim().is_empty());
    strip_terminal_codes(whole_lines.map_or(&text, |(_, rest)| rest))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_truncated_tail_starts_at_a_line_unless_it_has_only_one() {
        let long_line = "x".repeat(MAX_OUTPUT_BYTES) + "\n";
        assert_eq!(format_tail(b"first\nlast\n"), "first\nlast\n");
        assert_eq!(format_tail(format!("1m{long_line}last\n").as_bytes()), "last\n");
        assert_eq!(format_tail(long_line.as_bytes()), long_line);
    }
}
