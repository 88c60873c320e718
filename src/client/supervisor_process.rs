//! Starts a supervisor or claims an idle one, and talks to it.

use std::io::{BufReader, Write};
use std::net::Shutdown;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::time::Duration;

use crate::config::directories::{get_current_executable, read_env_var};
use crate::error::{Context, Error, Result};
use crate::ipc;
use crate::job::{Job, LaunchSpec};
use crate::supervisor::{Attachment, ControlRequest, DETACH_MESSAGE, SUPERVISOR_SUBCOMMAND, SupervisorPool};

/// An idle supervisor that takes longer to respond is hung.
const CLAIM_TIMEOUT: Duration = Duration::from_millis(500);

/// A supervisor that has no job yet. When this is dropped, a new one exits and an idle one can be claimed again.
pub struct SupervisorProcess(BufReader<UnixStream>);

/// Dropping it cancels an attached job. The kernel does that if the client is killed.
pub struct JobLease(UnixStream);

impl JobLease {
    /// Lets the job outlive this process.
    pub fn detach_job(mut self) {
        // A supervisor that has exited has no job to cancel.
        let _ = self.0.write_all(DETACH_MESSAGE);
    }
}

impl Drop for JobLease {
    fn drop(&mut self) {
        let _ = self.0.shutdown(Shutdown::Write);
    }
}

pub struct StartedJob {
    pub job: Job,
    pub lease: JobLease,
    /// Receives the final document, even if the disk is too full to store it.
    pub connection: BufReader<UnixStream>,
}

pub enum SubmitError {
    /// The supervisor exited without a response.
    SupervisorUnavailable(Error),
    Refused(Error),
}

impl From<SubmitError> for Error {
    fn from(error: SubmitError) -> Self {
        let (SubmitError::SupervisorUnavailable(error) | SubmitError::Refused(error)) = error;
        error
    }
}

impl SupervisorProcess {
    /// With `RUST_LOG` set, the supervisor of an attached job shares this process's stderr.
    pub fn spawn(attachment: Attachment) -> Result<Self> {
        const ACTION: &str = "start the job's supervisor";
        let shares_stderr = attachment == Attachment::Attached && read_env_var("RUST_LOG").is_some();
        let (own_end, supervisor_end) = UnixStream::pair().with_context(ACTION)?;
        let mut command = Command::new(get_current_executable()?);
        command.arg(SUPERVISOR_SUBCOMMAND).current_dir("/").process_group(0);
        command.stdin(OwnedFd::from(supervisor_end)).stdout(Stdio::null());
        command.stderr(if shares_stderr { Stdio::inherit() } else { Stdio::null() });
        let mut child = command.spawn().with_context(ACTION)?;
        // This child forks and exits at once, so that the supervisor has no parent to die with.
        std::thread::spawn(move || child.wait());
        Ok(Self(BufReader::new(own_end)))
    }

    /// Returns the idle supervisor with `pool_key`, unless another client has claimed it.
    pub fn claim_idle(launch: &LaunchSpec, pool_key: &str) -> Option<Self> {
        let entry =
            SupervisorPool::new(&launch.directories).list_entries().into_iter().find(|entry| entry.key == pool_key)?;
        let mut connection = BufReader::new(UnixStream::connect(entry.socket_path).ok()?);
        connection.get_ref().set_read_timeout(Some(CLAIM_TIMEOUT)).ok()?;
        ipc::write_request(connection.get_ref(), &ControlRequest::Claim { access_token: entry.access_token }).ok()?;
        ipc::read_response::<()>(&mut connection).ok()?.ok()?;
        connection.get_ref().set_read_timeout(None).ok().map(|()| Self(connection))
    }

    /// For a request that has no response. If the supervisor has exited, `start_job` reports it.
    pub fn send_request(&self, request: &ControlRequest) {
        let _ = ipc::write_request(self.0.get_ref(), request);
    }

    /// Returns once the job of the `Run` request is stored.
    pub fn start_job(mut self, request: &ControlRequest) -> Result<StartedJob, SubmitError> {
        let (response, lease_stream) = ipc::write_request(self.0.get_ref(), request)
            .and_then(|()| Ok((ipc::read_response(&mut self.0)?, self.0.get_ref().try_clone()?)))
            .with_context("hand the job to its supervisor")
            .map_err(SubmitError::SupervisorUnavailable)?;
        Ok(StartedJob {
            job: response.map_err(SubmitError::Refused)?,
            lease: JobLease(lease_stream),
            connection: self.0,
        })
    }
}
