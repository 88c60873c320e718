//! Serves the listener of each command on its own thread, which answers at once every call that needs no record.

use std::io;
use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::sync::mpsc::{self, Sender};
use std::thread::{self, JoinHandle};

use nix::errno::Errno;
use parking_lot::Mutex;

use super::decode::decode_write;
use super::protection::WriteProtection;
use super::recording::{RecorderMessage, run_recorder};
use crate::fs::MountTable;
use crate::sandbox::linux::listener::{InterceptedCall, is_listener_available, serve_listener};
use crate::sandbox::linux::loopback_broker::LoopbackBroker;
use crate::sandbox::{InnerSandbox, SandboxLevel};
use crate::workspace::{ChangeTracker, ExemptDirectories, WriteOperation, WriteRecorder};

pub struct WriteMonitor {
    handler: Arc<WriteHandler>,
    /// It shares the listener, of which a process can have only one.
    broker: Arc<LoopbackBroker>,
    recorder_thread: JoinHandle<()>,
}

struct WriteHandler {
    mounts: MountTable,
    protection: WriteProtection,
    exempt_directories: ExemptDirectories,
    recorder: Sender<RecorderMessage>,
}

impl WriteMonitor {
    /// Without a sandbox there is no listener, because its `no_new_privs` would break `sudo`.
    pub fn is_available(level: SandboxLevel) -> bool {
        level != SandboxLevel::None && is_listener_available()
    }

    pub fn start(tracker: Arc<Mutex<ChangeTracker>>, sandbox: &InnerSandbox) -> io::Result<Self> {
        let (recorder, (sender, messages)) = (WriteRecorder::new(&tracker.lock()), mpsc::channel());
        let exempt_directories = recorder.get_exempt_directories();
        let handler = WriteHandler {
            mounts: sandbox.mounts.clone(),
            protection: WriteProtection::new(sandbox),
            exempt_directories,
            recorder: sender,
        };
        let recorder_thread = thread::Builder::new().spawn(move || run_recorder(recorder, &tracker, &messages))?;
        Ok(Self { handler: Arc::new(handler), broker: LoopbackBroker::new(sandbox), recorder_thread })
    }

    /// Returns a function that starts to serve the listener of a command of `agent`. If it fails, so do the command's
    /// writes.
    pub fn create_listener_callback(&self, agent: Option<String>) -> impl FnOnce(OwnedFd) + Send + 'static {
        let (handler, broker) = (self.handler.clone(), self.broker.clone());
        let serve = move |listener| {
            let _ = handler.recorder.send(RecorderMessage::ListenerOpened);
            serve_listener(listener, |call| match LoopbackBroker::handles_call(&call) {
                true => broker.handle_call(call),
                false => handler.handle_call(call, agent.as_deref()),
            });
            let _ = handler.recorder.send(RecorderMessage::ListenerClosed);
        };
        move |listener| drop(thread::Builder::new().spawn(move || serve(listener)))
    }

    /// Records the writes that are over. Returns why writes were refused since the last call.
    pub fn flush_writes(&self) -> Vec<String> {
        let (sender, denial_reasons) = mpsc::channel();
        let _ = self.handler.recorder.send(RecorderMessage::Flush(sender));
        denial_reasons.recv().unwrap_or_default()
    }

    /// Records the remaining writes and releases the tracker. Any later write is refused.
    pub fn stop(self) {
        let _ = self.handler.recorder.send(RecorderMessage::Stop);
        let _ = self.recorder_thread.join();
    }
}

impl WriteHandler {
    fn handle_call(&self, call: InterceptedCall, agent: Option<&str>) {
        let operation = match decode_write(&call) {
            Ok(Some(operation)) => operation,
            Ok(None) => return call.allow(),
            // The kernel rejects a bad address or descriptor itself.
            Err(error)
                if matches!(
                    error.raw_os_error().map(Errno::from_raw),
                    Some(Errno::EFAULT | Errno::ENOENT | Errno::ESRCH)
                ) =>
            {
                return call.allow();
            }
            Err(error) => {
                let reason = format!("Cannot read the path of a write from its process: {error}.");
                let _ = self.recorder.send(RecorderMessage::Refused(reason));
                return call.deny(Errno::EPERM);
            }
        };
        // Nothing in an overlay outlasts the job, and the kernel refuses a link or a rename across its edge.
        if operation.iter_paths().any(|path| self.mounts.is_in_overlay(path)) {
            return call.allow();
        }
        let operation = operation.map_paths(|path| self.mounts.to_host_path(&path));
        let permission = self.protection.check_operation(&operation);
        if permission.is_ok() && self.exempt_directories.covers_operation(&operation) {
            return call.allow();
        }
        match (predict_error(&operation), permission) {
            (Some(errno), _) | (None, Err(errno)) => call.deny(errno),
            (None, Ok(())) => {
                drop(self.recorder.send(RecorderMessage::Write { call, operation, agent: agent.map(String::from) }))
            }
        }
    }
}

/// Returns the error of a call that fails because its path exists or does not. `mkdir -p` and `rm -f` rely on it.
fn predict_error(operation: &WriteOperation) -> Option<Errno> {
    match operation {
        WriteOperation::CreateDirectory(path) | WriteOperation::CreateNode(path) => {
            path.symlink_metadata().is_ok().then_some(Errno::EEXIST)
        }
        WriteOperation::Remove(path) => {
            path.symlink_metadata().is_err_and(|error| error.kind() == io::ErrorKind::NotFound).then_some(Errno::ENOENT)
        }
        _ => None,
    }
}
