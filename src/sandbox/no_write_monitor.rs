//! The interface of the write monitor on a system that has no seccomp, where none can be started.

use std::io;
use std::os::fd::OwnedFd;
use std::process::Command;
use std::sync::Arc;

use parking_lot::Mutex;

pub use self::UnavailableMonitor as WriteMonitor;
use super::{InnerSandbox, SandboxLevel};
use crate::workspace::ChangeTracker;

pub enum UnavailableMonitor {}

impl UnavailableMonitor {
    pub fn is_available(_: SandboxLevel) -> bool {
        false
    }

    pub fn start(_: Arc<Mutex<ChangeTracker>>, _: &InnerSandbox) -> io::Result<Self> {
        Err(io::ErrorKind::Unsupported.into())
    }

    pub fn create_listener_callback(&self, _: Option<String>) -> fn(OwnedFd) {
        match *self {}
    }

    pub fn flush_writes(&self) -> Vec<String> {
        match *self {}
    }

    pub fn stop(self) {
        match self {}
    }
}

pub fn send_listener_before_exec(_: &mut Command, _: &InnerSandbox, _: OwnedFd) {}
