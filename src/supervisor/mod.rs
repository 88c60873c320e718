//! Runs a plan. Every job has one supervisor process, whether or not a caller waits for it.
//! docs/architecture.md has the life cycle.

mod attempt_runner;
mod context_builder;
mod control;
mod environment;
mod event_sender;
mod finalize;
mod free_space;
mod git_guard;
mod job_loop;
mod job_recorder;
mod job_runner;
mod job_workspace;
mod kept_files;
mod pool;
mod proxy;
mod server;
mod worker;
mod workflows;

pub use self::control::{Attachment, ControlRequest, DETACH_MESSAGE, RunRequest, SUPERVISOR_SUBCOMMAND};
pub use self::environment::fingerprint_environment;
pub use self::finalize::finalize_abandoned_job;
pub use self::pool::{SupervisorPool, compute_pool_key};
pub use self::server::run_supervisor;
pub use self::worker::create_job_redactor;
