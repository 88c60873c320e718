//! Attributes each write of a job's commands to the job, and saves the old content before the write.

mod decode;
mod monitor;
mod protection;
mod recording;
#[cfg(test)]
mod tests;

use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::process::CommandExt;
use std::process::Command;

pub use self::monitor::WriteMonitor;
use super::listener::install_listener;
use super::loopback_broker;
use crate::ipc::send_descriptor;
use crate::sandbox::InnerSandbox;

/// Makes the child of `command` intercept its writes, and send the listener over `socket`.
pub fn send_listener_before_exec(command: &mut Command, sandbox: &InnerSandbox, socket: OwnedFd) {
    let rules = [decode::list_write_rules(), loopback_broker::list_intercept_rules(sandbox)].concat();
    // SAFETY: the closure only allocates and makes system calls, and the allocator is usable after `fork`.
    unsafe { command.pre_exec(move || send_descriptor(&socket, install_listener(&rules)?.as_fd())) };
}
