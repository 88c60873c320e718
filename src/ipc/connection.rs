//! The client end of the socket that the supervisor opens for each process that it starts.

use std::io::{self, BufReader};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::time::Duration;

use serde::de::DeserializeOwned;

use super::framing::{read_response, write_request};
use super::messages::SupervisorRequest;
use crate::error::{Context, Error, Result};

pub const SOCKET_VARIABLE: &str = "KIMI_COMPANION_SOCKET";
/// The path of this binary, for the hook entries. It is unset in the user's own Kimi sessions.
pub const EXECUTABLE_VARIABLE: &str = "KIMI_COMPANION_HOOK";
pub const HOOK_TIMEOUT: Duration = Duration::from_secs(600);
/// Kimi allows a call when its hook times out, so this must be shorter than [`HOOK_TIMEOUT`].
const RESPONSE_TIMEOUT: Duration = Duration::from_secs(540);
const ACTION: &str = "reach the job's supervisor";

pub struct SupervisorConnection(BufReader<UnixStream>);

impl SupervisorConnection {
    pub fn open() -> Result<Self> {
        let socket_path = std::env::var_os(SOCKET_VARIABLE)
            .ok_or_else(|| Error::system(format!("No job is running here: {SOCKET_VARIABLE} is not set.")))?;
        let connect = || -> io::Result<Self> {
            let stream = UnixStream::connect(socket_path)?;
            stream.set_read_timeout(Some(RESPONSE_TIMEOUT))?;
            Ok(Self(BufReader::new(stream)))
        };
        connect().with_context(ACTION)
    }

    pub fn clone_socket(&self) -> Result<OwnedFd> {
        self.0.get_ref().try_clone().map(OwnedFd::from).with_context(ACTION)
    }

    pub fn send_request<T: DeserializeOwned>(&mut self, request: &SupervisorRequest) -> Result<T> {
        write_request(self.0.get_ref(), request).and_then(|()| read_response(&mut self.0)).with_context(ACTION)?
    }
}
