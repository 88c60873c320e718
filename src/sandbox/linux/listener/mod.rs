//! Seccomp user notification: selected system calls of a command block until the supervisor has answered them.
//!
//! A process can have only one listener. It reads a call's arguments before the kernel does, so it stops accidents but
//! not a process that races it on purpose.

mod call;
mod filter;
mod target;

pub use self::call::{InterceptedCall, RunningCall, serve_listener};
pub use self::filter::{InterceptRule, install_listener, is_listener_available};
pub use self::target::{TargetThread, can_duplicate_descriptors};
