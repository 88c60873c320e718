//! The supervision that Kimi and a `--verify` command have in common: cancellation, the working directory check, and
//! the start and end of each shell command.

use std::io;
use std::process::ExitStatus;
use std::time::Duration;

use tokio::time::{Instant, Interval, MissedTickBehavior};

use super::context::JobContext;
use super::error::WorkerError;
use crate::error::{Context, Error, ErrorCode, Result};
use crate::ipc::CommandResult;
use crate::job::JobEvent;
use crate::process::{ManagedProcess, ProcessEvent, Responder};
use crate::supervisor::job_workspace::CommandDenial;
use crate::text::{format_name_list, join_paragraphs};

const TICK_INTERVAL: Duration = Duration::from_millis(50);

pub struct ProcessMonitor<'a> {
    context: &'a JobContext<'a>,
    pub process: ManagedProcess,
    ticker: Interval,
    running_command_count: usize,
    /// Why the process is being killed.
    abort_reason: Option<WorkerError>,
}

impl<'a> ProcessMonitor<'a> {
    pub fn new(context: &'a JobContext<'a>, process: ManagedProcess) -> Self {
        let mut ticker = tokio::time::interval_at(Instant::now() + TICK_INTERVAL, TICK_INTERVAL);
        ticker.set_missed_tick_behavior(MissedTickBehavior::Delay);
        Self { context, process, ticker, running_command_count: 0, abort_reason: None }
    }

    /// Returns `None` on each timer tick.
    pub async fn next_event(&mut self) -> Option<ProcessEvent> {
        tokio::select! {
            biased;
            () = self.context.cancellation.cancelled(), if !self.is_aborting() => self.abort(WorkerError::Cancelled),
            _ = self.ticker.tick() => {
                if let (false, Err(error)) = (self.is_aborting(), self.context.require_working_directory()) {
                    self.abort(error.into());
                }
            }
            event = self.process.next_event() => return Some(event),
        }
        if !self.is_aborting() {
            self.context.accept_messages().await;
        }
        None
    }

    /// Kills the process. The first reason stays, unless a safeguard fails later.
    pub fn abort(&mut self, reason: WorkerError) {
        let is_enforcement = |reason: &WorkerError| matches!(reason, WorkerError::Enforcement(_));
        if is_enforcement(&reason) {
            self.process.kill_without_barrier()
        } else {
            self.process.kill()
        }
        if self.abort_reason.as_ref().is_none_or(|first| is_enforcement(&reason) && !is_enforcement(first)) {
            self.abort_reason = Some(reason);
        }
    }

    pub fn is_aborting(&self) -> bool {
        self.abort_reason.is_some()
    }

    pub fn has_running_command(&self) -> bool {
        self.running_command_count > 0
    }

    pub async fn start_command(&mut self, command_id: u64, agent: Option<String>, responder: Responder) {
        if self.is_aborting() {
            return responder.send_response(Err::<(), _>(WorkerError::Cancelled.into()));
        }
        let JobContext { launch, launcher, policy, read_only_commands, workspace, .. } = self.context;
        let result = match launch.has_read_only_shell() {
            true => {
                let sandbox =
                    read_only_commands.get_sandbox(launch, launcher.paths, &policy.path_policy.withheld).await;
                sandbox.map(|sandbox| (sandbox, None))
            }
            false => workspace.start_command(command_id, agent).await,
        };
        match result {
            Ok((sandbox, listener_callback)) => {
                self.running_command_count += 1;
                responder.send_success(sandbox, listener_callback);
            }
            Err(error) => self.abort(error.into()),
        }
    }

    /// The wrapper blocks until it gets a response, so a command that disabled a safeguard is the last thing that runs.
    /// `message` is added to the command's output.
    pub async fn end_command(
        &mut self,
        command_id: u64,
        result: CommandResult,
        message: Option<String>,
        responder: Responder,
    ) {
        self.running_command_count -= 1;
        match self.check_finished_command(command_id, result).await {
            Ok(note) => responder.send_response(Ok(join_paragraphs([note, message]))),
            Err(error) => self.abort(error.into()),
        }
    }

    /// Returns a note for the model if the sandbox seems to have denied something.
    async fn check_finished_command(&self, command_id: u64, result: CommandResult) -> Result<Option<String>> {
        let (context, succeeded) = (self.context, result.succeeded);
        let variable_note = (!succeeded && context.launch.workspace.is_writable())
            .then(|| self.report_withheld_variables(&result.output_tail))
            .flatten();
        let denial = match context.launch.has_read_only_shell() {
            true => context.read_only_commands.explain_denial(&result.output_tail).map(CommandDenial::Inferred),
            false => context.workspace.end_command(command_id, result).await?,
        };
        context.require_working_directory()?;
        context.require_readable_instructions().map_err(|error| Error { code: ErrorCode::Enforcement, ..error })?;
        let proxy_notes = context.report_proxy_incidents();
        // A client may report the proxy's refusal in words that suggest another cause.
        let denial = denial.filter(|denial| proxy_notes.is_empty() || matches!(denial, CommandDenial::Observed(_)));
        let denial_note = denial.map(|denial| self.report_denial(denial, succeeded));
        Ok(denial_note
            .into_iter()
            .chain(proxy_notes)
            .chain(variable_note)
            .reduce(|first, second| format!("{first} {second}")))
    }

    fn report_denial(&self, denial: CommandDenial, succeeded: bool) -> String {
        let explanation = match denial {
            // A pipeline can hide a failure, but the same words could also be the content of a file.
            CommandDenial::Inferred(explanation) if succeeded => {
                return format!("If the error above is this command's own: {explanation}");
            }
            CommandDenial::Inferred(explanation) | CommandDenial::Observed(explanation) => explanation,
        };
        let (tool, reason) = ("Bash".to_owned(), explanation.clone());
        self.context.events.send_event(JobEvent::ToolDenied { agent: None, description: tool.clone(), tool, reason });
        explanation
    }

    /// The user is told every name, and the model only those in the failed command's `output`.
    fn report_withheld_variables(&self, output: &str) -> Option<String> {
        let variables = &self.context.variables;
        let (names, mentioned_names) = (variables.list_withheld_secrets(), variables.list_mentioned_names(output));
        let note = mentioned_names.first().map(|first_name| {
            let names = format_name_list(&mentioned_names);
            format!("The sandbox withholds {names} from commands. The user can pass --env {first_name}.")
        });
        if note.is_some() || !names.is_empty() {
            self.context.events.send_event(JobEvent::VariablesWithheld { names, mentioned_names });
        }
        note
    }

    /// Converts the last event of the process.
    pub fn finish(self, status: io::Result<ExitStatus>) -> Result<ExitStatus, WorkerError> {
        self.context.report_proxy_incidents();
        self.abort_reason.map_or_else(|| Ok(status.with_context("wait for the job's process")?), Err)
    }
}
