//! A child process whose output, requests and exit arrive as one sequence of events.

use std::collections::VecDeque;
use std::io;
use std::path::Path;
use std::process::{Command, ExitStatus, Stdio};
use std::sync::Arc;
use std::time::Duration;

use nix::sys::signal::{Signal, kill, killpg};
use nix::unistd::Pid;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};
use tokio::net::UnixListener;
use tokio::process::{Child, ChildStdin};
use tokio::sync::{mpsc, watch};
use tokio_util::sync::CancellationToken;

use super::network_activity;
use super::request_server::{ProcessRequest, Responder, serve_requests};
use super::tag::ProcessTag;
use crate::config::directories;
use crate::error::{Context, Result};
use crate::ipc;

const CHUNK_BYTES: usize = 64 << 10;
const MAX_QUEUED_EVENTS: usize = 8;
/// How long a pipe may stay open and silent after the exit. Only a process that has dropped its tag can hold it.
const PIPE_CLOSE_TIMEOUT: Duration = Duration::from_millis(100);

pub enum ProcessEvent {
    /// An empty chunk marks the end of the stream.
    Stdout(Vec<u8>),
    Stderr(Vec<u8>),
    Request(ProcessRequest, Responder),
    /// The last event. The process's descendants have been killed.
    Exited(io::Result<ExitStatus>),
}

impl From<(ProcessRequest, Responder)> for ProcessEvent {
    fn from((request, responder): (ProcessRequest, Responder)) -> Self {
        Self::Request(request, responder)
    }
}

/// Blocks until the process can be signalled without harm.
pub type SignalBarrier = Arc<dyn Fn() + Send + Sync>;

#[derive(Clone, Default)]
struct LifecycleTokens {
    interrupt: CancellationToken,
    kill: CancellationToken,
    skip_grace_period: CancellationToken,
    skip_barrier: CancellationToken,
    exited: CancellationToken,
    is_paused: watch::Sender<bool>,
}

/// Dropping it kills the process and its descendants.
pub struct ManagedProcess {
    pid: Option<u32>,
    stdin: Option<ChildStdin>,
    events: mpsc::Receiver<ProcessEvent>,
    buffered_events: VecDeque<ProcessEvent>,
    tokens: LifecycleTokens,
}

impl ManagedProcess {
    /// `control_directory` receives the socket, and must not be writable by the process.
    ///
    /// Call this on the runtime's own thread: the kernel kills the process when the calling thread ends.
    pub fn spawn(
        mut command: Command,
        tag: ProcessTag,
        control_directory: &Path,
        barrier: Option<SignalBarrier>,
    ) -> Result<Self> {
        let socket_path = control_directory.join("socket");
        let listener =
            UnixListener::bind(&socket_path).with_context(format_args!("listen on {}", socket_path.display()))?;
        command.env(ipc::SOCKET_VARIABLE, socket_path);
        command.env(ipc::EXECUTABLE_VARIABLE, directories::get_current_executable()?);
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        tag.apply_tag(&mut command);
        let mut child = tokio::process::Command::from(command).kill_on_drop(true).spawn().with_context("start Kimi")?;
        tracing::debug!(pid = child.id(), "process started");
        let (sender, events) = mpsc::channel(MAX_QUEUED_EVENTS);
        let process = Self {
            pid: child.id(),
            stdin: child.stdin.take(),
            events,
            buffered_events: VecDeque::new(),
            tokens: LifecycleTokens::default(),
        };
        tokio::spawn(produce_events(child, tag, listener, sender, process.tokens.clone(), barrier));
        Ok(process)
    }

    pub fn is_alive(&self) -> bool {
        !self.tokens.exited.is_cancelled()
    }

    /// Stops or continues the process and its process group, which does not include Kimi's commands.
    pub fn set_paused(&self, is_paused: bool) {
        self.tokens.is_paused.send_replace(is_paused);
    }

    /// How long ago the process last received data over TCP. `None` if that cannot be determined.
    pub fn get_network_idle_duration(&self) -> Option<Duration> {
        network_activity::get_idle_duration(self.pid.filter(|_| self.is_alive())?)
    }

    /// Writes `input` in the background, then closes stdin.
    pub fn send_input(&mut self, input: String) {
        if let Some(mut stdin) = self.stdin.take() {
            tokio::spawn(async move { stdin.write_all(input.as_bytes()).await });
        }
    }

    /// Sends SIGTERM to the process alone, and lets it take as long as it needs to exit.
    pub fn interrupt(&self) {
        self.tokens.interrupt.cancel();
    }

    /// Starts killing the process and its descendants. Events continue until `Exited`.
    pub fn kill(&self) {
        self.tokens.kill.cancel();
    }

    /// Like [`Self::kill`], but the process itself gets SIGKILL, before its descendants get any signal.
    pub fn kill_without_grace_period(&self) {
        self.tokens.skip_grace_period.cancel();
        self.kill();
    }

    /// Like [`Self::kill_without_grace_period`], without waiting for the [`SignalBarrier`].
    pub fn kill_immediately(&self) {
        self.tokens.skip_barrier.cancel();
        self.kill_without_grace_period();
    }

    /// Like [`Self::kill`], without waiting for the [`SignalBarrier`].
    pub fn kill_without_barrier(&self) {
        self.tokens.skip_barrier.cancel();
        self.kill();
    }

    pub async fn kill_and_wait(mut self) {
        self.kill();
        self.wait_for_exit().await;
    }

    /// Discards all events.
    pub async fn wait_for_exit(&mut self) {
        while !matches!(self.next_event().await, ProcessEvent::Exited(_)) {}
    }

    /// Cancel-safe.
    pub async fn next_event(&mut self) -> ProcessEvent {
        match self.buffered_events.pop_front() {
            Some(event) => event,
            None => self.receive_event().await,
        }
    }

    /// Cancel-safe. Returns a further event, which [`Self::next_event`] will return too.
    pub async fn buffer_next_event(&mut self) -> &ProcessEvent {
        let event = self.receive_event().await;
        self.buffered_events.push_back(event);
        self.buffered_events.back().expect("an event was pushed")
    }

    /// Returns whether the newest buffered event is a request whose sender still waits.
    pub fn is_awaiting_response(&self) -> bool {
        matches!(self.buffered_events.back(), Some(ProcessEvent::Request(_, responder)) if responder.is_awaited())
            && self.is_alive()
    }

    async fn receive_event(&mut self) -> ProcessEvent {
        let event = self.events.recv().await;
        event.unwrap_or_else(|| ProcessEvent::Exited(Err(io::Error::other("the task that monitors it has panicked"))))
    }
}

impl Drop for ManagedProcess {
    fn drop(&mut self) {
        self.kill();
    }
}

async fn produce_events(
    mut child: Child,
    tag: ProcessTag,
    listener: UnixListener,
    sender: mpsc::Sender<ProcessEvent>,
    tokens: LifecycleTokens,
    barrier: Option<SignalBarrier>,
) {
    let (Some(stdout), Some(stderr)) = (child.stdout.take(), child.stderr.take()) else {
        unreachable!("stdout and stderr are piped")
    };
    let (status, ..) = tokio::join!(
        wait_for_exit(child, tag, &tokens, barrier),
        forward_output(stdout, ProcessEvent::Stdout, &sender, &tokens.exited),
        forward_output(stderr, ProcessEvent::Stderr, &sender, &tokens.exited),
        serve_requests(listener, sender.clone(), tokens.exited.clone()),
    );
    let _ = sender.send(ProcessEvent::Exited(status)).await;
}

async fn wait_for_exit(
    mut child: Child,
    tag: ProcessTag,
    tokens: &LifecycleTokens,
    barrier: Option<SignalBarrier>,
) -> io::Result<ExitStatus> {
    let _exited_guard = tokens.exited.drop_guard_ref();
    let pass_barrier = async || {
        if let Some(barrier) = barrier.clone() {
            tokens.skip_barrier.run_until_cancelled(tokio::task::spawn_blocking(move || barrier())).await;
        }
    };
    let wait = async {
        if let Some(status) = tokens.interrupt.run_until_cancelled(wait_and_apply_pauses(&mut child, tokens)).await {
            return status;
        }
        pass_barrier().await;
        let _ = get_pid(&child).map(|pid| kill(pid, Signal::SIGTERM).and(killpg(pid, Signal::SIGCONT)));
        child.wait().await
    };
    let status = tokens.kill.run_until_cancelled(wait).await;
    if status.is_none() {
        pass_barrier().await;
        if *tokens.is_paused.borrow() && !tokens.skip_grace_period.is_cancelled() {
            // SIGTERM comes first, so that the process saves its session instead of sending its request.
            let _ = get_pid(&child).map(|pid| killpg(pid, Signal::SIGTERM).and(killpg(pid, Signal::SIGCONT)));
        }
    }
    if tokens.skip_grace_period.is_cancelled() {
        let _ = child.start_kill();
    }
    let surviving_pids = tokio::task::spawn_blocking(move || tag.kill_processes()).await?;
    match status {
        Some(status) => status,
        None if get_pid(&child).is_some_and(|pid| surviving_pids.contains(&pid)) => {
            Err(io::Error::other("the process is still alive after SIGKILL"))
        }
        None => child.kill().await.and(child.wait().await),
    }
}

/// `None` once the child has been reaped, after which its pid can be reused.
fn get_pid(child: &Child) -> Option<Pid> {
    child.id().map(|pid| Pid::from_raw(pid.cast_signed()))
}

async fn wait_and_apply_pauses(child: &mut Child, tokens: &LifecycleTokens) -> io::Result<ExitStatus> {
    let mut is_paused = tokens.is_paused.subscribe();
    loop {
        tokio::select! {
            status = child.wait() => return status,
            Ok(()) = is_paused.changed() => {
                let signal = if *is_paused.borrow() { Signal::SIGSTOP } else { Signal::SIGCONT };
                let _ = get_pid(child).map(|pid| killpg(pid, signal));
            }
        }
    }
}

async fn forward_output(
    mut pipe: impl AsyncRead + Unpin,
    create_event: fn(Vec<u8>) -> ProcessEvent,
    sender: &mpsc::Sender<ProcessEvent>,
    exited: &CancellationToken,
) {
    let mut buffer = vec![0; CHUNK_BYTES];
    loop {
        let length = tokio::select! {
            biased;
            length = pipe.read(&mut buffer) => length.unwrap_or(0),
            () = async { exited.cancelled().await; tokio::time::sleep(PIPE_CLOSE_TIMEOUT).await } => 0,
        };
        if sender.send(create_event(buffer[..length].to_vec())).await.is_err() || length == 0 {
            return;
        }
    }
}
