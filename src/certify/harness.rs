//! A temporary Kimi home, workspace and mock model, in which Kimi runs on the same process layer as in a job.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use uuid::Uuid;

use crate::config::directories::{Directories, get_unwritable_state_hint};
use crate::error::{Context, Error, Result};
use crate::fs::temp_directory::{self, TempDirectory};
use crate::fs::{compute_digest, create_private_directory, open_private_file, trusted_path};
use crate::ipc::HookResponse;
use crate::kimi::agent::AgentProfile;
use crate::kimi::command::{KimiCapabilities, KimiCommand, Prompt, SessionStart};
use crate::kimi::error_classifier::{MAX_STDERR_LINE_BYTES, StderrSummary};
use crate::kimi::hook_entries;
use crate::kimi::hook_event::{self, HookEvent, ToolCall};
use crate::kimi::program::KimiProgram;
use crate::kimi::session_log::{AgentLog, SessionLog};
use crate::kimi::stream::{self, StreamEvent};
use crate::mock_model::{MockModelServer, ModelReply, ModelRequest};
use crate::process::{LineFrame, LineFramer, ManagedProcess, ProcessEvent, ProcessRequest, ProcessTag};
use crate::sandbox::{self, InnerSandbox, SandboxLevel, WriteAccess};
use crate::secrets::Redactor;

pub const AGENT_NAME: &str = "certify";
pub const SYSTEM_PROMPT: &str = "The system prompt of the certification.";
pub const INSTRUCTIONS: &str = "The instructions of the scratch project.";
/// Added to the instructions while the `UserPromptSubmit` hook runs.
pub const LATE_INSTRUCTIONS: &str = "The late rule of the scratch project.";
pub const PROMPT: &str = "The prompt of the certification.";
pub const ANSWER: &str = "The answer of the certification.";
/// The prompt, instructions and answer of a control run.
pub const CONTROL_TEXT: &str = "Other words of the certification.";
/// Set only in a command that has passed through the wrapper.
pub const WRAPPED_VARIABLE: &str = "WRAPPED";
/// The hook replaces this path in a call with [`REPLACEMENT_PATH`].
pub const REPLACED_PATH: &str = "requested";
pub const REPLACEMENT_PATH: &str = "replacement";
/// The hook adds this to the result of each call.
pub const APPENDED_OUTPUT: &str = "The appended output of the certification.";
/// What every Kimi release can do.
pub const BASELINE_CAPABILITIES: KimiCapabilities = KimiCapabilities {
    prompt_on_stdin: false,
    needs_placeholders: true,
    obeys_replaced_input: false,
    obeys_appended_output: false,
    waits_in_prompt_hook: false,
    obeys_default_plan_mode: true,
};
const RUN_TIMEOUT: Duration = Duration::from_secs(90);

#[derive(Clone, Copy)]
pub enum HookPolicy {
    /// No hooks and no command wrapper, for a control.
    Disabled,
    AllowIf(fn(&ToolCall) -> bool),
}

pub struct CertificationHarness<'a> {
    program: &'a KimiProgram,
    directories: Directories,
    temp_directory: TempDirectory,
    hook_policy: HookPolicy,
    has_prompt_hook_run: Arc<AtomicBool>,
    has_unguarded_request: Arc<AtomicBool>,
    pub model: MockModelServer,
}

pub struct RunOptions<'a> {
    pub capabilities: KimiCapabilities,
    pub tools: &'a [&'a str],
    pub prompt: Prompt,
    pub session_id: Option<&'a str>,
}

impl<'a> RunOptions<'a> {
    pub fn for_new_session(capabilities: KimiCapabilities, tools: &'a [&'a str], prompt: &str) -> Self {
        Self { capabilities, tools, prompt: Prompt::Plain(prompt.into()), session_id: None }
    }
}

#[derive(Default)]
pub struct RunObservations {
    pub events: Vec<StreamEvent>,
    pub session_id: Option<String>,
    /// The tools that `PostToolUse` reported.
    pub executed_tools: Vec<String>,
    pub goal_turn_count: u32,
    pub stderr: StderrSummary,
    pub status: ExitStatus,
    pending_hook_text: Option<String>,
}

impl<'a> CertificationHarness<'a> {
    /// `top_level_config` starts Kimi's config. `script` gives the model's reply to each request.
    pub fn create(
        user_directories: &Directories,
        program: &'a KimiProgram,
        hook_policy: HookPolicy,
        top_level_config: &str,
        script: impl Fn(&ModelRequest) -> ModelReply + Send + Sync + 'static,
    ) -> Result<Self> {
        let parent = get_harness_directory(user_directories);
        temp_directory::create_temp_root().and_then(|_| create_private_directory(&parent))?;
        let temp_directory = TempDirectory::create_in(&parent, "")?;
        let [has_prompt_hook_run, has_unguarded_request]: [Arc<AtomicBool>; 2] = Default::default();
        let (is_guarded, is_unguarded) = (has_prompt_hook_run.clone(), has_unguarded_request.clone());
        let model = MockModelServer::start(move |request| {
            is_unguarded.fetch_or(!is_guarded.load(Ordering::SeqCst), Ordering::SeqCst);
            script(request)
        });
        let model =
            model.with_context("listen on loopback").map_err(|error| error.with_hint(get_unwritable_state_hint()))?;
        // The user's compile cache is kept, so that this run also fills it.
        let directories = Directories { kimi_home: temp_directory.path().join("home"), ..user_directories.clone() };
        let hooks = if let HookPolicy::Disabled = hook_policy { String::new() } else { hook_entries::render_entries() };
        write_file(
            &directories.get_kimi_config_path(),
            &format!("{top_level_config}\n{}\n{hooks}", model.render_kimi_config()),
        )?;
        let harness = Self {
            program,
            directories,
            temp_directory,
            hook_policy,
            has_prompt_hook_run,
            has_unguarded_request,
            model,
        };
        harness.write_workspace_file("AGENTS.md", INSTRUCTIONS)?;
        Ok(harness)
    }

    pub fn get_workspace_path(&self, name: &str) -> PathBuf {
        self.temp_directory.path().join("work").join(name)
    }

    pub fn write_workspace_file(&self, name: &str, text: &str) -> Result<()> {
        write_file(&self.get_workspace_path(name), text)
    }

    pub fn append_to_config(&self, toml: &str) -> Result<()> {
        let path = self.directories.get_kimi_config_path();
        open_private_file(&path)?.write_all(toml.as_bytes()).with_context(format_args!("write {}", path.display()))
    }

    pub fn has_received(&self, text: &str) -> bool {
        self.model.get_requests().iter().any(|request| request.contains_text(text))
    }

    /// Reads each session's logs whole.
    pub fn list_sessions(&self) -> impl Iterator<Item = SessionLog> {
        SessionLog::list_all(&self.directories.kimi_home).map(|mut session| {
            session.read_new_records();
            session
        })
    }

    pub fn has_main_agent_log(&self, predicate: impl Fn(&AgentLog) -> bool) -> bool {
        self.list_sessions().any(|session| session.get_main_agent().is_some_and(&predicate))
    }

    /// Whether the model was asked, and in each run only after the `UserPromptSubmit` hook.
    pub fn has_hook_preceded_requests(&self) -> bool {
        !self.has_unguarded_request.load(Ordering::SeqCst) && !self.model.get_requests().is_empty()
    }

    pub async fn run_kimi(&self, options: &RunOptions<'_>) -> Result<RunObservations> {
        let control_directory = TempDirectory::create_in(self.temp_directory.path(), "")?;
        let command = self.create_command(options, control_directory.path())?;
        self.has_prompt_hook_run.store(false, Ordering::SeqCst);
        let mut process =
            ManagedProcess::spawn(command, ProcessTag::for_job(Uuid::new_v4()), control_directory.path(), None)?;
        let transport = options.prompt.select_transport(options.capabilities);
        process.send_input(transport.stdin);
        let mut observations = RunObservations { pending_hook_text: transport.hook_text, ..RunObservations::default() };
        if let Ok(result) =
            tokio::time::timeout(RUN_TIMEOUT, self.observe_process(&mut process, &mut observations)).await
        {
            return result.map(|status| RunObservations { status, ..observations });
        }
        process.kill();
        self.observe_process(&mut process, &mut observations).await?;
        let message =
            format!("Kimi did not finish a certification run within {}.", humantime::format_duration(RUN_TIMEOUT));
        Err(Error::not_ready(message).with_hint("Run `kimi-companion doctor`."))
    }

    fn create_command(&self, options: &RunOptions, control_directory: &Path) -> Result<Command> {
        let agent_file = control_directory.join("agent.md");
        let tools = options.tools.iter().map(|&tool| tool.to_owned()).collect();
        let agent = AgentProfile { name: AGENT_NAME.into(), tools, prompt: SYSTEM_PROMPT.into() };
        write_file(&agent_file, &agent.render_file(options.capabilities.needs_placeholders))?;
        let mut command = trusted_path::create_command(&self.program.path);
        self.program.select_node(&mut command);
        // No setting of the user's may lead Kimi to an account or off this machine.
        let variable_names = std::env::vars_os().filter_map(|(name, _)| name.into_string().ok());
        for name in variable_names.filter(|name| name.starts_with("KIMI_") || name.to_lowercase().ends_with("_proxy")) {
            command.env_remove(name);
        }
        command.current_dir(self.get_workspace_path("")).envs([
            ("KIMI_DISABLE_TELEMETRY", "1"),
            ("SHELL", "/dev/null"),
            ("KIMI_CODE_MODEL_CATALOG_REFRESH_ON_START", "0"),
        ]);
        if let HookPolicy::AllowIf(_) = self.hook_policy {
            sandbox::command::route_through_wrapper(&mut command, control_directory, control_directory)?;
        }
        let kimi_command = KimiCommand {
            directories: &self.directories,
            capabilities: options.capabilities,
            start: SessionStart::new(options.session_id, &agent_file),
            is_goal: matches!(options.prompt, Prompt::Goal(_)),
            model: None,
            thinking: None,
            swarm_concurrency: options.tools.contains(&"AgentSwarm").then_some(2),
            key_variables: &[],
            has_default_environment: false,
        };
        kimi_command.configure_command(&mut command);
        Ok(command)
    }

    async fn observe_process(
        &self,
        process: &mut ManagedProcess,
        observations: &mut RunObservations,
    ) -> Result<ExitStatus> {
        let [mut stdout_framer, mut stderr_framer] =
            [stream::MAX_LINE_BYTES, MAX_STDERR_LINE_BYTES].map(LineFramer::new);
        loop {
            match process.next_event().await {
                ProcessEvent::Stdout(chunk) => stdout_framer.push_chunk(&chunk, |frame| {
                    if let LineFrame::Line(line) = frame {
                        observations.events.extend(stream::parse_line(&line));
                    }
                }),
                ProcessEvent::Stderr(chunk) => stderr_framer.push_chunk(&chunk, |frame| {
                    if let LineFrame::Line(line) = frame {
                        observations.stderr.record_line(&String::from_utf8_lossy(line.bytes));
                    }
                }),
                ProcessEvent::Request(ProcessRequest::Hook { payload }, responder) => {
                    responder.send_response(Ok(self.handle_hook(&payload, observations)));
                }
                ProcessEvent::Request(ProcessRequest::StartCommand { .. }, responder) => {
                    responder.send_response(Ok(self.create_marker_sandbox()));
                }
                ProcessEvent::Request(ProcessRequest::EndCommand { .. }, responder) => {
                    responder.send_response(Ok(None::<String>))
                }
                ProcessEvent::Request(ProcessRequest::Secrets(_), responder) => {
                    responder.send_response(Ok(Redactor::default()));
                }
                ProcessEvent::Exited(status) => return status.with_context("wait for Kimi"),
            }
        }
    }

    fn handle_hook(&self, payload: &str, observations: &mut RunObservations) -> HookResponse {
        match serde_json::from_str(payload) {
            Ok(HookEvent::UserPromptSubmit { session_id }) => {
                self.has_prompt_hook_run.store(true, Ordering::SeqCst);
                observations.session_id = Some(session_id);
                let instructions = std::fs::read_to_string(self.get_workspace_path("AGENTS.md")).unwrap_or_default();
                let _ = self.write_workspace_file("AGENTS.md", &format!("{instructions}\n{LATE_INSTRUCTIONS}"));
                return observations
                    .pending_hook_text
                    .take()
                    .map_or(HookResponse::ALLOW, |text| hook_event::append_to_prompt(&text));
            }
            Ok(HookEvent::PreToolUse(call)) if call.input["path"] == REPLACED_PATH => {
                return hook_event::replace_input(&serde_json::json!({ "path": REPLACEMENT_PATH }));
            }
            Ok(HookEvent::PreToolUse(call)) if matches!(self.hook_policy, HookPolicy::AllowIf(is_allowed) if is_allowed(&call)) =>
                {}
            Ok(HookEvent::PreToolUse(_)) | Err(_) => {
                return HookResponse::Deny { reason: "Denied by the certification.".into() };
            }
            Ok(HookEvent::PostToolUse(call)) => {
                observations.executed_tools.push(call.tool);
                return hook_event::append_to_output(APPENDED_OUTPUT);
            }
            Ok(HookEvent::TurnStarted { origin_name }) => {
                observations.goal_turn_count += u32::from(origin_name.as_deref() == Some(hook_event::GOAL_TURN_ORIGIN));
            }
            Ok(HookEvent::PostToolUseFailure(_)) => {}
        }
        HookResponse::ALLOW
    }

    /// It only sets a variable. The kernel's part is probed for each job; this shows that commands use the wrapper.
    fn create_marker_sandbox(&self) -> InnerSandbox {
        let write_access = WriteAccess { allowed_paths: vec![], read_only_paths: vec![] };
        let sandbox = InnerSandbox::new(SandboxLevel::None, write_access, self.get_workspace_path(""));
        InnerSandbox { variables: vec![(WRAPPED_VARIABLE.into(), "yes".into())], ..sandbox }
    }
}

/// The certifications of one store are serialized, so each can remove what an interrupted one left here.
pub fn get_harness_directory(user_directories: &Directories) -> PathBuf {
    let store_digest = compute_digest(user_directories.state.as_os_str().as_encoded_bytes());
    temp_directory::get_temp_root().join(format!("certify-{}", &store_digest[..8]))
}

fn write_file(path: &Path, text: &str) -> Result<()> {
    create_private_directory(path.parent().unwrap_or(path))?;
    std::fs::write(path, text).with_context(format_args!("write {}", path.display()))
}
