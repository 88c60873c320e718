//! The process between a command and Kimi's output file. It masks secrets and limits the size of the output.
//!
//! It stays outside the inner sandbox, and outlives the wrapper while a background process holds the pipe. It is not a
//! thread, because the wrapper must be single-threaded to join namespaces.

use std::io::{self, PipeReader, PipeWriter, Read, Stdout, Write};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::time::{Duration, Instant};

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::wait::waitpid;
use nix::unistd::{ForkResult, Pid, fork, setsid};
use serde::{Deserialize, Serialize};

use super::output_limit::HeadTailWriter;
use crate::ipc;
use crate::secrets::StreamRedactor;

const READ_BYTES: usize = 64 << 10;
/// Output is masked in batches, because a later line can reveal that an earlier one is secret.
const BATCH_DURATION: Duration = Duration::from_millis(50);
const MAX_BATCH_BYTES: usize = 256 << 10;
const REPORTED_TAIL_BYTES: usize = 8 << 10;
const LOCATION: &str = "command output";

pub struct OutputRelay {
    pid: Pid,
    control_socket: UnixStream,
}

#[derive(Serialize, Deserialize)]
struct FlushResponse {
    masked_tail: String,
    is_exiting: bool,
}

impl OutputRelay {
    /// Forks the relay, and returns it with the pipe that it reads. This process must be single-threaded.
    pub fn spawn() -> io::Result<(Self, PipeWriter)> {
        let ((reader, writer), (control_socket, relay_socket)) = (io::pipe()?, UnixStream::pair()?);
        // SAFETY: this process has one thread.
        if let ForkResult::Parent { child } = unsafe { fork() }? {
            return Ok((Self { pid: child, control_socket }, writer));
        }
        drop((writer, control_socket));
        // Kimi stops a command by signalling its process group, and the output until then must still be written.
        let _ = setsid();
        std::process::exit(i32::from(relay_output(reader, relay_socket).is_err()));
    }

    pub fn get_pid(&self) -> u32 {
        self.pid.as_raw().cast_unsigned()
    }

    /// Waits until all output so far has been written, and returns its masked end.
    pub fn flush_output(mut self) -> io::Result<String> {
        self.control_socket.write_all(&[0])?;
        let response: FlushResponse = serde_json::from_reader(io::BufReader::new(&self.control_socket))?;
        if response.is_exiting {
            let _ = waitpid(self.pid, None);
        }
        Ok(response.masked_tail)
    }
}

struct RelayState<'a> {
    pipe: PipeReader,
    is_pipe_closed: bool,
    stream: StreamRedactor<'a>,
    output: HeadTailWriter<Stdout>,
    batch_deadline: Option<Instant>,
    masked_tail: Vec<u8>,
    reported_secret_count: usize,
}

fn relay_output(pipe: PipeReader, control_socket: UnixStream) -> io::Result<()> {
    let redactor = ipc::fetch_redactor().map_err(io::Error::other)?;
    let mut state = RelayState {
        pipe,
        is_pipe_closed: false,
        stream: StreamRedactor::new(&redactor),
        output: HeadTailWriter::new(io::stdout()),
        batch_deadline: None,
        masked_tail: Vec::new(),
        reported_secret_count: 0,
    };
    state.relay_until_readable(Some(&control_socket))?;
    state.drain_pipe()?;
    state.write_remainder()?;
    let masked_tail = String::from_utf8_lossy(&state.masked_tail).into_owned();
    // The wrapper may have been killed.
    let _ = (&control_socket).read_exact(&mut [0]).and_then(|()| {
        (&control_socket)
            .write_all(&ipc::encode_line(&FlushResponse { masked_tail, is_exiting: state.is_pipe_closed })?)
    });
    drop(control_socket);
    state.relay_until_readable(None)?;
    state.write_remainder()
}

impl RelayState<'_> {
    /// Returns whether the pipe and `control_socket` are readable.
    fn poll_inputs(&self, control_socket: Option<&UnixStream>, timeout: Option<Duration>) -> io::Result<(bool, bool)> {
        let descriptors = [self.pipe.as_fd()].into_iter().chain(control_socket.map(AsFd::as_fd));
        let mut entries: Vec<_> = descriptors.map(|descriptor| PollFd::new(descriptor, PollFlags::POLLIN)).collect();
        let timeout = timeout.map_or(Ok(PollTimeout::NONE), PollTimeout::try_from).map_err(io::Error::other)?;
        while poll(&mut entries, timeout) == Err(nix::Error::EINTR) {}
        let is_readable = |index: usize| entries.get(index).and_then(PollFd::any).unwrap_or(false);
        Ok((is_readable(0), is_readable(1)))
    }

    /// Also returns when the pipe is closed.
    fn relay_until_readable(&mut self, control_socket: Option<&UnixStream>) -> io::Result<()> {
        while !self.is_pipe_closed {
            let timeout = self.batch_deadline.map(|deadline| deadline.saturating_duration_since(Instant::now()));
            match self.poll_inputs(control_socket, timeout)? {
                (_, true) => break,
                (true, false) => self.read_pipe().map(drop)?,
                (false, false) => {}
            }
            if timeout.is_some_and(|timeout| timeout.as_millis() == 0)
                || self.stream.get_pending_length() >= MAX_BATCH_BYTES
            {
                let lines = self.stream.take_complete_lines();
                self.write_masked(&lines)?;
            }
        }
        Ok(())
    }

    /// Reads what the pipe contains now. A background process may refill it forever.
    fn drain_pipe(&mut self) -> io::Result<()> {
        let (queued_length, mut read_length) = (rustix::io::ioctl_fionread(&self.pipe)?, 0);
        while !self.is_pipe_closed && read_length <= queued_length && self.poll_inputs(None, Some(Duration::ZERO))?.0 {
            read_length += self.read_pipe()? as u64;
        }
        Ok(())
    }

    fn read_pipe(&mut self) -> io::Result<usize> {
        let mut buffer = [0; READ_BYTES];
        let length = self.pipe.read(&mut buffer)?;
        self.is_pipe_closed = length == 0;
        self.stream.push_bytes(&buffer[..length]);
        self.batch_deadline.get_or_insert_with(|| Instant::now() + BATCH_DURATION);
        Ok(length)
    }

    fn write_remainder(&mut self) -> io::Result<()> {
        let remainder = self.stream.take_remainder();
        self.write_masked(&remainder).and_then(|()| self.output.write_tail())
    }

    fn write_masked(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.batch_deadline = None;
        if self.stream.placeholders.len() > self.reported_secret_count {
            self.reported_secret_count = self.stream.placeholders.len();
            ipc::report_masked_secrets(LOCATION, self.stream.placeholders.iter().cloned());
        }
        self.masked_tail.extend(&bytes[bytes.len().saturating_sub(REPORTED_TAIL_BYTES)..]);
        self.masked_tail.drain(..self.masked_tail.len().saturating_sub(REPORTED_TAIL_BYTES));
        self.output.write_bytes(bytes)
    }
}
