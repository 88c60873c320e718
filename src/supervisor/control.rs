//! The connection between a client and its supervisor: the supervisor's stdin, or a socket of the pool.
//!
//! The supervisor responds to `Run` twice, with the job's document: once it is stored, and once it has finished.

use std::io;

use serde::{Deserialize, Serialize};
use tokio::io::{AsyncWrite, AsyncWriteExt, BufReader};
use tokio::net::UnixStream;
use tokio::signal::unix::{SignalKind, signal};

use crate::error::Result;
use crate::ipc;
use crate::job::{JobSubmission, LaunchSpec};

pub const SUPERVISOR_SUBCOMMAND: &str = "__supervise";
/// Sent after `Run`, it lets an attached job outlive its client.
pub const DETACH_MESSAGE: &[u8] = b"\n";

pub(super) type ControlConnection = BufReader<UnixStream>;

#[derive(Serialize, Deserialize)]
pub enum ControlRequest {
    /// Starts Kimi before the plan is ready. That process is used if the job's `LaunchSpec` is equal.
    Prestart(Box<LaunchSpec>),
    /// The first request to an idle supervisor. Without a response, another client has claimed it.
    Claim {
        access_token: String,
    },
    Run(Box<RunRequest>),
    /// Makes a new supervisor idle, with this pool key.
    JoinPool(Box<LaunchSpec>, String),
}

#[derive(Serialize, Deserialize)]
pub struct RunRequest {
    pub submission: JobSubmission,
    pub attachment: Attachment,
    /// With one, the supervisor becomes idle after a completed job.
    pub pool_key: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Attachment {
    /// The job is cancelled when the client closes the connection, which the kernel does if the client is killed.
    Attached,
    Detached,
}

/// The job does not depend on the client, which may have exited.
pub(super) async fn send_response(writer: &mut (impl AsyncWrite + Unpin), response: &Result<impl Serialize>) {
    let _ = writer.write_all(&ipc::encode_line(response).unwrap_or_default()).await;
}

/// Completes on SIGTERM, SIGINT or SIGHUP.
pub(super) fn wait_for_signal() -> io::Result<impl Future<Output = ()>> {
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut hangup = signal(SignalKind::hangup())?;
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
            _ = hangup.recv() => {}
        }
    })
}
