//! What the workers of one job share. None of it is mutable state of the job, which belongs to the job loop.

use std::num::NonZeroU64;
use std::path::Path;
use std::time::Duration;

use nix::unistd::{AccessFlags, access};
use tokio_util::sync::CancellationToken;

use super::error::WorkerError;
use super::job_briefing::JobBriefing;
use super::launcher::Launcher;
use super::read_only_commands::ReadOnlyCommands;
use super::secret_guard::SecretGuard;
use super::steering::SteeringInbox;
use crate::error::{Error, ErrorCode, Result};
use crate::fs::{MountTable, read_regular_file};
use crate::job::{JobEvent, LaunchSpec};
use crate::kimi::config::KimiConfig;
use crate::kimi::instructions;
use crate::policy::Policy;
use crate::store::JobDirectory;
use crate::supervisor::environment::CommandVariables;
use crate::supervisor::event_sender::EventSender;
use crate::supervisor::job_workspace::WorkspaceHandle;
use crate::supervisor::proxy::{IncidentLog, ProxyIncident};
use crate::text::{MAX_LISTED_NAMES, decode_text, truncate_to_line};

const MAX_INSTRUCTION_BYTES: usize = 64 << 10;

pub struct JobContext<'a> {
    pub launch: &'a LaunchSpec,
    pub launcher: &'a Launcher,
    pub policy: Policy,
    pub briefing: JobBriefing,
    pub secrets: SecretGuard,
    pub variables: CommandVariables,
    pub proxy_incidents: IncidentLog,
    pub workspace: WorkspaceHandle,
    pub read_only_commands: ReadOnlyCommands,
    pub steering: &'a SteeringInbox,
    pub job_directory: JobDirectory,
    pub events: EventSender,
    pub cancellation: CancellationToken,
    pub stall_timeout: Option<Duration>,
    pub token_budget: Option<NonZeroU64>,
    pub is_background: bool,
    pub kimi_config: KimiConfig,
    pub fallback_model: Option<String>,
    /// Shown in `kimi session list`.
    pub session_title: String,
}

impl JobContext<'_> {
    pub fn require_running(&self) -> Result<(), WorkerError> {
        if self.cancellation.is_cancelled() { Err(WorkerError::Cancelled) } else { Ok(()) }
    }

    /// Records what the proxy has not served since the last call, and returns notes for the model.
    pub fn report_proxy_incidents(&self) -> Vec<String> {
        let incidents = self.proxy_incidents.take_new_incidents();
        incidents.iter().for_each(|incident| self.events.send_event(incident.to_event()));
        incidents.iter().take(MAX_LISTED_NAMES).map(ProxyIncident::to_string).collect()
    }

    /// Takes the messages that `steer` has queued. Only a worker that will deliver them may call this.
    pub async fn accept_messages(&self) {
        for message in self.job_directory.get_steering_queue().take_messages() {
            let message = self.secrets.redact_text(Path::new("a steering message"), &message).await;
            let progress = format!("Message from the user: {}", truncate_to_line(&message, 200));
            self.events.send_event(JobEvent::ProgressReported(progress));
            self.steering.add_message(message);
        }
    }

    /// Returns the text of the briefing's instruction files, with secrets masked.
    pub async fn load_instructions(&self) -> Option<String> {
        let mut sections = Vec::new();
        for path in &self.briefing.instruction_files {
            let content = read_regular_file(&self.get_mounts().resolve_to_host_path(path)).unwrap_or_default();
            let text = self.secrets.redact_text(path, &decode_text(&content).replace("\r\n", "\n")).await;
            let (start, rest) = text.split_at(text.floor_char_boundary(MAX_INSTRUCTION_BYTES));
            let note = if rest.is_empty() { "" } else { "\n[Read the file for the rest.]" };
            let format_section =
                || format!("The project's instructions in {}:\n{}{note}", path.display(), start.trim());
            sections.extend((!text.trim().is_empty()).then(format_section));
        }
        (!sections.is_empty()).then(|| sections.join("\n\n"))
    }

    pub fn get_mounts(&self) -> &MountTable {
        &self.policy.path_policy.mounts
    }

    /// Checked before more work starts, so that a reply that has been paid for still counts.
    pub async fn require_token_budget(&self) -> Result<(), WorkerError> {
        let Some(token_budget) = self.token_budget else { return Ok(()) };
        let used_count = self.events.query_state(|state| state.get_document().summary.usage.get_total()).await;
        if used_count < token_budget.get() { Ok(()) } else { Err(WorkerError::TokenBudgetSpent { token_budget }) }
    }

    /// Kimi starts its hooks in this directory, and allows every call when it cannot.
    pub fn require_working_directory(&self) -> Result<()> {
        let directory = self.launch.workspace.get_working_directory();
        access(&directory.join("."), AccessFlags::X_OK).map_err(|errno| {
            let message = format!(
                "The working directory {} was deleted or made inaccessible ({}), so Kimi's hooks cannot run.",
                directory.display(),
                errno.desc()
            );
            Error::new(ErrorCode::Enforcement, message)
                .with_hint("Restore the directory, or start again in one that exists.")
        })
    }

    /// Kimi sends these files to the model without a tool call, so the policy must allow reading each.
    pub fn require_readable_instructions(&self) -> Result<()> {
        let workspace = &self.launch.workspace;
        instructions::require_readable(
            self.get_mounts(),
            workspace.get_visible_root(),
            &workspace.get_visible_working_directory(),
            |path| self.policy.path_policy.allows_reading(path),
        )
    }
}
