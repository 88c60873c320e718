//! One Kimi process, from its prompt to its answer.

mod early_exit;

use std::fs::File;
use std::time::Duration;

use tokio::time::Instant;

use super::context::JobContext;
use super::error::WorkerError;
use super::hook_handler::HookHandler;
use super::launched_process::LaunchedProcess;
use super::process_monitor::ProcessMonitor;
use super::request_gate::ObservedAgent;
use super::request_throttle::{GatedAction, HookTiming, RequestThrottle, WaitReporter};
use super::run_output::RunOutput;
use super::running_commands::RunningCommands;
use super::stream_reader::StreamReader;
use crate::certify;
use crate::error::{Error, ErrorCode};
use crate::fs::open_private_file;
use crate::ipc::HookResponse;
use crate::job::JobEvent;
use crate::kimi::error_classifier::{self, MAX_STDERR_LINE_BYTES, classify_error};
use crate::kimi::hook_event::{HookEvent, MAIN_AGENT};
use crate::kimi::retry_notice::RetryNotice;
use crate::kimi::secret_redactor::SecretRedactor;
use crate::kimi::session_files::remove_session_lock;
use crate::kimi::session_log::SessionLog;
use crate::kimi::stream::StreamEvent;
use crate::process::{LineFrame, LineFramer, ProcessEvent, ProcessRequest, Responder};

const LOG_REFRESH_INTERVAL: Duration = Duration::from_millis(200);

struct KimiRun<'a> {
    context: &'a JobContext<'a>,
    monitor: ProcessMonitor<'a>,
    hooks: HookHandler<'a>,
    redactor: &'a SecretRedactor,
    throttle: &'a mut RequestThrottle,
    wait_reporter: &'a mut WaitReporter,
    output: RunOutput,
    commands: RunningCommands,
    /// The result of the model's last turn, if Kimi was killed because it had nothing left to do.
    early_result: Option<Result<String, WorkerError>>,
    /// Kimi has printed its answer and its last record.
    is_run_over: bool,
    last_activity: Instant,
    last_log_refresh: Instant,
    /// Set once a reply to this process has passed the token budget.
    budget_error: Option<WorkerError>,
}

/// Sends `input` to Kimi's stdin, and returns the answer once Kimi and its descendants are dead.
pub async fn run_kimi<'a>(
    context: &'a JobContext<'a>,
    hooks: HookHandler<'a>,
    redactor: &'a SecretRedactor,
    throttle: &'a mut RequestThrottle,
    wait_reporter: &'a mut WaitReporter,
    LaunchedProcess { mut process, index }: LaunchedProcess,
    input: String,
) -> Result<String, WorkerError> {
    let stream_file = open_private_file(&context.job_directory.get_stream_path(index))?;
    let (mut stdout_reader, mut stderr_framer) =
        (StreamReader::new(redactor, stream_file), LineFramer::new(MAX_STDERR_LINE_BYTES));
    process.send_input(input);
    let (monitor, now) = (ProcessMonitor::new(context, process), Instant::now());
    let mut run = KimiRun {
        context,
        monitor,
        hooks,
        redactor,
        throttle,
        wait_reporter,
        output: RunOutput::default(),
        commands: RunningCommands::default(),
        early_result: None,
        is_run_over: false,
        last_activity: now,
        last_log_refresh: now,
        budget_error: None,
    };
    let status = loop {
        match run.monitor.next_event().await {
            None => run.handle_tick().await,
            Some(ProcessEvent::Stdout(chunk)) => {
                run.handle_stdout(&mut stdout_reader, &chunk);
                run.skip_shutdown().await;
            }
            Some(ProcessEvent::Stderr(chunk)) => stderr_framer.push_chunk(&chunk, |frame| {
                if let LineFrame::Line(line) = frame {
                    run.handle_stderr_line(&String::from_utf8_lossy(&redactor.redact_line(&line)));
                }
            }),
            Some(ProcessEvent::Request(request, responder)) => run.handle_request(request, responder).await,
            Some(ProcessEvent::Exited(status)) => break status,
        }
        run.run_ready_actions().await;
    };
    tracing::debug!(?status, "Kimi exited");
    run.read_logs();
    let KimiRun { monitor, hooks, mut output, early_result, .. } = run;
    let status = monitor.finish(status)?;
    if let Some(result) = early_result {
        let session_id = hooks.sessions.get_current_log().and_then(SessionLog::get_id);
        session_id.iter().for_each(|id| remove_session_lock(&context.launch.directories.kimi_home, id));
        return result;
    }
    output.goal.iter().for_each(|goal| context.events.send_event(JobEvent::GoalUpdated(goal.clone())));
    let session_log = hooks.sessions.get_current_log().filter(|_| hooks.has_received_prompt_hook());
    let permanent_error = output.permanent_error.take().map(WorkerError::Provider);
    let answer = output.into_answer(status, session_log.and_then(|log| log.get_main_agent()));
    match permanent_error {
        // A lead can answer before its children's errors are read.
        Some(error) if answer.is_err() || context.launch.mode.get_swarm_spec().is_some() => Err(error),
        _ => answer,
    }
}

impl KimiRun<'_> {
    async fn handle_tick(&mut self) {
        if self.last_log_refresh.elapsed() < LOG_REFRESH_INTERVAL {
            return;
        }
        self.last_log_refresh = Instant::now();
        let earlier_usage = self.hooks.sessions.get_usage();
        let has_log_grown = self.read_logs();
        if has_log_grown {
            self.commands.reset_idle_timers();
        }
        if has_log_grown || self.monitor.has_running_command() {
            self.last_activity = Instant::now();
        }
        let is_requesting = self.hooks.sessions.list_agents().any(|(_, agent)| agent.is_requesting);
        self.check_stall_timeout(is_requesting);
        if self.hooks.sessions.get_usage() != earlier_usage {
            self.budget_error = self.context.require_token_budget().await.err();
        }
        // No hook precedes the request of a new child or a goal's next turn.
        if let Some(error) = self.budget_error.take_if(|_| is_requesting) {
            self.monitor.abort(error);
        }
        if self.early_result.is_none() {
            self.stop_idle_commands();
        }
    }

    fn check_stall_timeout(&mut self, is_requesting: bool) {
        let Some(stall_timeout) = self.context.stall_timeout.filter(|&timeout| self.last_activity.elapsed() >= timeout)
        else {
            return;
        };
        // Where the sockets cannot be inspected, Kimi's own timeouts end a request that is silent.
        let idle_duration = is_requesting.then(|| self.monitor.process.get_network_idle_duration().unwrap_or_default());
        match idle_duration.filter(|duration| *duration < stall_timeout) {
            Some(idle_duration) => self.last_activity = Instant::now() - idle_duration,
            None => self.monitor.abort(WorkerError::Stalled { stall_timeout }),
        }
    }

    /// Returns whether any agent's log has grown.
    fn read_logs(&mut self) -> bool {
        let has_grown = self.hooks.sessions.refresh_usage(self.context);
        let agents = self.hooks.sessions.list_agents();
        self.throttle.gate.observe_agents(agents.map(|(id, log)| ObservedAgent {
            id,
            is_requesting: log.is_requesting,
            is_turn_finished: log.finish_reason.is_some(),
        }));
        // The main agent's retries are in the stream.
        let is_swarm_running = self.hooks.is_swarm_running();
        for mut notice in self.hooks.sessions.read_new_retries().into_iter().filter(|_| is_swarm_running) {
            notice.message = self.redactor.redact_text(&notice.message);
            if !self.interrupt_if_quota_is_exhausted(&notice.message) {
                self.throttle.gate.record_child_retry(&notice.to_error(), notice.delay);
            }
        }
        for (agent_id, message) in self.hooks.sessions.take_child_errors() {
            let message = self.redactor.redact_text(&message);
            let error = classify_error(&message);
            if !self.interrupt_if_quota_is_exhausted(&message) && error.code.is_provider_limit() {
                self.throttle.gate.record_refusal(&agent_id, &error, Duration::ZERO);
                self.throttle.child_refusal = Some(error);
            }
        }
        has_grown
    }

    /// Kimi would retry for minutes, and a swarm without end.
    fn interrupt_if_quota_is_exhausted(&mut self, message: &str) -> bool {
        let Some(error) = error_classifier::detect_exhausted_quota(message) else { return false };
        self.output.permanent_error = Some(error);
        self.monitor.process.interrupt();
        true
    }

    async fn run_ready_actions(&mut self) {
        for action in self.throttle.gate.take_ready_actions() {
            match action {
                GatedAction::HandleHook(event, responder) => {
                    if let Some(response) = self.handle_hook(event).await {
                        responder.send_response(Ok(response));
                    }
                }
                GatedAction::SendResponse(response, responder) => responder.send_response(Ok(response)),
                GatedAction::ContinueProcess => self.monitor.process.set_paused(false),
            }
        }
        // Until its first hook, a restarted Kimi still waits for what ended the process before it.
        let wait_reason = self.throttle.gate.describe_wait();
        if wait_reason.is_some() {
            self.last_activity = Instant::now();
        }
        if wait_reason.is_some() || self.hooks.has_received_prompt_hook() {
            self.wait_reporter.report_wait(self.context, wait_reason);
        }
    }

    /// Returns `None` if the process is being killed, and must get no response.
    async fn handle_hook(&mut self, event: HookEvent) -> Option<HookResponse> {
        let result = self.hooks.handle_hook(event, self.monitor.is_aborting() || self.early_result.is_some()).await;
        result.map_err(|error| self.monitor.abort(error)).ok()
    }

    async fn route_hook(&mut self, payload: &str, responder: Responder) {
        let Ok(event) = serde_json::from_str(payload) else {
            return responder.send_response(Ok(self.hooks.deny_unreadable_hook()));
        };
        let timing = self.throttle.classify_hook(&event, self.hooks.is_swarm_running());
        if let HookTiming::BeforeRequest { agent } = &timing {
            return self.throttle.gate.request_permit(agent, GatedAction::HandleHook(event, responder));
        }
        match (self.handle_hook(event).await, timing) {
            (None, _) => {}
            (Some(response), HookTiming::AfterSlowTool) => {
                self.throttle.gate.request_permit(MAIN_AGENT, GatedAction::SendResponse(response, responder))
            }
            (Some(response), _) => responder.send_response(Ok(response)),
        }
    }

    fn handle_retry(&mut self, notice: &RetryNotice) {
        if self.interrupt_if_quota_is_exhausted(&notice.message) {
            return;
        }
        let progress = format!("Retrying: {}", error_classifier::sanitize_message(&notice.message));
        self.context.events.send_event(JobEvent::ProgressReported(progress));
        // No hook precedes a retry, so Kimi is stopped during its backoff, and continued once it has a permit.
        if self.throttle.gate.record_refusal(MAIN_AGENT, &notice.to_error(), notice.delay) {
            self.monitor.process.set_paused(true);
            self.throttle.gate.request_retry_permit(MAIN_AGENT, notice.delay, GatedAction::ContinueProcess);
        }
    }

    async fn handle_request(&mut self, request: ProcessRequest, responder: Responder) {
        match request {
            ProcessRequest::Hook { payload } => self.route_hook(&payload, responder).await,
            ProcessRequest::Secrets(request) => self.context.secrets.handle_request(request, responder).await,
            ProcessRequest::StartCommand { command_id, script, processes } => {
                let agent = self.hooks.allowed_calls.record_command_start(command_id, &script);
                let is_foreground = self.hooks.allowed_calls.is_foreground_command(command_id);
                let script = self.hooks.allowed_calls.get_script(command_id).unwrap_or(&script);
                self.commands.insert_command(command_id, processes, is_foreground, agent.clone(), script);
                self.monitor.start_command(command_id, agent, responder).await;
            }
            ProcessRequest::EndCommand { command_id, result } => {
                let event = self.commands.remove_command(command_id, &result);
                event.into_iter().for_each(|event| self.context.events.send_event(event));
                let message = if result.succeeded { None } else { self.hooks.handle_command_failure(command_id).await };
                self.monitor.end_command(command_id, result, message, responder).await;
            }
        }
        self.last_activity = Instant::now();
    }

    fn handle_stdout(&mut self, reader: &mut StreamReader<File>, chunk: &[u8]) {
        self.last_activity = Instant::now();
        reader.restored_secret_redactor = self.context.secrets.get_restored_secret_redactor();
        let (events, write_result) = reader.push_chunk(chunk);
        events.into_iter().for_each(|event| self.handle_stream_event(event));
        if let Err(error) = write_result {
            let error = Error::new(ErrorCode::Interrupted, format!("Kimi's output cannot be stored: {error}."));
            let hint = format!("Free disk space in {}.", self.context.launch.directories.state.display());
            self.monitor.abort(error.with_hint(hint).into());
        }
    }

    fn handle_stream_event(&mut self, event: StreamEvent) {
        let (output, launch) = (&mut self.output, self.context.launch);
        let is_from_model =
            matches!(event, StreamEvent::Answer(_) | StreamEvent::Narration(_) | StreamEvent::Oversized);
        if is_from_model && !self.hooks.has_received_prompt_hook() {
            return self.monitor.abort(WorkerError::from_violation("Kimi did not run the kimi-companion hooks."));
        }
        output.is_retrying = matches!(event, StreamEvent::Retrying(_)) || (output.is_retrying && !is_from_model);
        let report_text = |text: &str| {
            if !text.trim().is_empty() {
                self.context.events.send_event(JobEvent::TextReceived(text.to_owned()));
            }
        };
        match event {
            StreamEvent::Version(version) if version == launch.certified_version => output.has_started = true,
            StreamEvent::Version(version) => {
                certify::revoke_certificate(&launch.directories, &launch.program);
                let message =
                    format!("Kimi has changed since it was certified: {} is now {version}.", launch.certified_version);
                self.monitor.abort(Error::not_ready(message).with_hint("Run the job again to certify it.").into());
            }
            StreamEvent::Answer(text) => {
                report_text(&text);
                (output.answer, output.is_answer_oversized) = (Some(text), false);
                self.throttle.gate.release_permit(MAIN_AGENT);
            }
            StreamEvent::Narration(text) => {
                report_text(&text);
                output.answer = None;
            }
            StreamEvent::ResumeHint => self.is_run_over = output.answer.is_some(),
            StreamEvent::Oversized => output.is_answer_oversized = true,
            StreamEvent::Retrying(notice) => self.handle_retry(&notice),
            StreamEvent::Goal(goal) => output.goal = Some(goal),
            StreamEvent::Error(message) => output.error_message = Some(message),
        }
    }

    fn handle_stderr_line(&mut self, line: &str) {
        self.output.stderr.record_line(line);
        // Once a session exists, the same words could be the output of a tool.
        if error_classifier::reports_dropped_hooks(line) && !self.hooks.has_received_prompt_hook() {
            self.monitor.abort(WorkerError::from_violation(
                "Kimi dropped all hooks, because an entry in its config is invalid.",
            ));
        }
    }
}
