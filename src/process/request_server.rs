//! Serves the socket on which the hooks and command wrappers of one process send their requests.

use std::os::fd::OwnedFd;

use serde::Serialize;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, Interest};
use tokio::net::{UnixListener, UnixStream};
use tokio::sync::{mpsc, oneshot};
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use super::oom_score::raise_peer_oom_score;
use crate::error::Result;
use crate::ipc::{self, CommandProcesses, CommandResult, SecretsRequest, SupervisorRequest};

pub enum ProcessRequest {
    /// Expects a `HookResponse`.
    Hook {
        payload: String,
    },
    /// Expects an `InnerSandbox`.
    StartCommand {
        command_id: u64,
        script: String,
        processes: CommandProcesses,
    },
    /// Follows every `StartCommand` whose response was `Ok`. Expects an optional note for the model.
    EndCommand {
        command_id: u64,
        result: CommandResult,
    },
    Secrets(SecretsRequest),
}

struct EncodedResponse {
    line: Vec<u8>,
    is_ok: bool,
    descriptor_callback: Option<DescriptorCallback>,
}

pub type DescriptorCallback = Box<dyn FnOnce(OwnedFd) + Send>;

/// Dropping it without a response blocks the requester until the process has been killed.
pub struct Responder(oneshot::Sender<EncodedResponse>);

impl Responder {
    /// Returns false once the client of a hook has disconnected.
    pub fn is_awaited(&self) -> bool {
        !self.0.is_closed()
    }

    pub fn send_response(self, response: Result<impl Serialize>) {
        let _ = self.0.send(encode_response(&response));
    }

    /// If there is a `descriptor_callback`, the requester answers with a descriptor, which is passed to it.
    pub fn send_success(self, response: impl Serialize, descriptor_callback: Option<DescriptorCallback>) {
        let _ = self.0.send(EncodedResponse { descriptor_callback, ..encode_response(&Ok(response)) });
    }
}

fn encode_response(response: &Result<impl Serialize>) -> EncodedResponse {
    // A requester treats a line that does not parse as a denial.
    EncodedResponse {
        line: ipc::encode_line(response).unwrap_or(b"\n".into()),
        is_ok: response.is_ok(),
        descriptor_callback: None,
    }
}

/// Forwards requests to `sender` until `exited` is cancelled. Each connection has its own task, so a client that sends
/// nothing delays no other.
pub async fn serve_requests<Event: From<(ProcessRequest, Responder)> + Send + 'static>(
    listener: UnixListener,
    sender: mpsc::Sender<Event>,
    exited: CancellationToken,
) {
    let mut tasks = JoinSet::new();
    for connection_id in 0.. {
        let Some(accepted) = exited.run_until_cancelled(listener.accept()).await else { break };
        let Ok((stream, _)) = accepted else { continue };
        let connection =
            ClientConnection { stream: BufReader::new(stream), sender: sender.clone(), exited: exited.clone() };
        tasks.spawn(connection.serve(connection_id));
        while tasks.try_join_next().is_some() {}
    }
    tasks.join_all().await;
}

struct ClientConnection<Event> {
    stream: BufReader<UnixStream>,
    sender: mpsc::Sender<Event>,
    exited: CancellationToken,
}

impl<Event: From<(ProcessRequest, Responder)>> ClientConnection<Event> {
    async fn serve(mut self, command_id: u64) {
        match self.read_request().await {
            Some(Ok(SupervisorRequest::Hook { payload })) => {
                self.forward_request(ProcessRequest::Hook { payload }).await;
            }
            Some(Ok(SupervisorRequest::CommandStarts { command: script, processes })) => {
                raise_peer_oom_score(self.stream.get_ref());
                if self.forward_request(ProcessRequest::StartCommand { command_id, script, processes }).await {
                    // A wrapper that was killed ends its command by closing the connection.
                    let result = match self.read_request().await {
                        Some(Ok(SupervisorRequest::CommandEnded { end })) => end,
                        _ => CommandResult::default(),
                    };
                    self.forward_request(ProcessRequest::EndCommand { command_id, result }).await;
                }
            }
            Some(Ok(SupervisorRequest::Secrets(request))) => {
                self.forward_request(ProcessRequest::Secrets(request)).await;
            }
            Some(Err(error)) => self.write_line(&encode_response(&Err::<(), _>(error)).line).await,
            Some(Ok(SupervisorRequest::CommandEnded { .. })) | None => {}
        }
    }

    async fn read_request(&mut self) -> Option<Result<SupervisorRequest>> {
        self.exited.run_until_cancelled(ipc::read_request(&mut self.stream)).await?
    }

    async fn write_line(&mut self, line: &[u8]) {
        self.exited.run_until_cancelled(self.stream.write_all(line)).await;
    }

    /// Returns whether the response was `Ok`.
    async fn forward_request(&mut self, request: ProcessRequest) -> bool {
        let (responder, response) = oneshot::channel();
        let is_hook = matches!(request, ProcessRequest::Hook { .. });
        let _ = self.sender.send((request, Responder(responder)).into()).await;
        let response = tokio::select! {
            response = response => response,
            Ok([]) = self.stream.fill_buf(), if is_hook => return false,
        };
        let Ok(response) = response else {
            self.exited.cancelled().await;
            return false;
        };
        self.write_line(&response.line).await;
        if let Some(callback) = response.descriptor_callback {
            let stream = self.stream.get_ref();
            let receive = stream.async_io(Interest::READABLE, || ipc::receive_descriptor(stream));
            if let Some(Ok(Some(descriptor))) = self.exited.run_until_cancelled(receive).await {
                callback(descriptor);
            }
        }
        response.is_ok
    }
}
