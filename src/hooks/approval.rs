//! The client that Kimi runs for each hook event.

use std::io::{self, Read, Write};

use crate::error::{Context, Result};
use crate::ipc::{HookResponse, SupervisorConnection, SupervisorRequest};

const ALLOW_EXIT_CODE: u8 = 0;
/// Kimi treats every other exit code as permission.
const DENY_EXIT_CODE: u8 = 2;

/// Runs `approval-hook` and returns its exit code.
pub fn run_approval_hook() -> u8 {
    let reason = match forward_payload() {
        Ok(HookResponse::Allow { stdout }) => {
            return io::stdout().write_all(stdout.as_bytes()).map_or(DENY_EXIT_CODE, |()| ALLOW_EXIT_CODE);
        }
        Ok(HookResponse::Deny { reason }) => reason,
        Err(error) => format!("Denied, because kimi-companion cannot be asked ({error}). Stop and report this."),
    };
    let _ = writeln!(io::stderr(), "{reason}");
    DENY_EXIT_CODE
}

fn forward_payload() -> Result<HookResponse> {
    let mut payload = Vec::new();
    io::stdin().read_to_end(&mut payload).with_context("read the hook's payload")?;
    let payload = String::from_utf8_lossy(&payload).into_owned();
    SupervisorConnection::open()?.send_request(&SupervisorRequest::Hook { payload })
}
