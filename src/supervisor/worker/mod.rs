//! A worker drives one Kimi session, over as many Kimi processes as that takes. It does not know the kind of its job.

mod allowed_calls;
mod context;
mod error;
mod file_view;
mod hook_handler;
mod job_briefing;
mod kimi_run;
mod launched_process;
mod launcher;
mod process_monitor;
mod read_only_commands;
mod request_gate;
mod request_throttle;
mod run_output;
mod running_commands;
mod secret_guard;
mod session_tracker;
mod session_worker;
mod shell_command;
mod steering;
mod stream_reader;
mod waiting_kimi;

pub use self::context::JobContext;
pub use self::error::{ErrorScope, WorkerError};
pub use self::job_briefing::JobBriefing;
pub use self::launcher::Launcher;
pub use self::read_only_commands::ReadOnlyCommands;
pub use self::secret_guard::{SecretGuard, create_job_redactor, find_written_placeholders};
pub use self::session_worker::{Worker, WorkerPrompt, append_child_answers};
pub use self::steering::SteeringInbox;
pub use self::waiting_kimi::WaitEnd;
