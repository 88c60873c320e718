//! Messages between the processes of a job, as versioned JSON lines.
//!
//! The policy and the event log stay in the supervisor, where a job cannot reach them. A client that gets no
//! response denies the operation.

mod connection;
mod descriptor;
mod framing;
mod messages;
mod secrets;

pub use self::connection::{EXECUTABLE_VARIABLE, HOOK_TIMEOUT, SOCKET_VARIABLE, SupervisorConnection};
pub use self::descriptor::{receive_descriptor, send_descriptor};
pub use self::framing::{encode_line, read_request, read_response, write_request};
pub use self::messages::{CommandProcesses, CommandResult, HookResponse, SecretsRequest, SupervisorRequest};
pub use self::secrets::{ACCESS_TOKEN_VARIABLE, fetch_redactor, report_masked_secrets};
