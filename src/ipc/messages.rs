//! What a hook or a command wrapper sends to its supervisor, and the responses.

use serde::{Deserialize, Serialize};

use crate::secrets::Placeholder;

#[derive(Serialize, Deserialize)]
pub enum SupervisorRequest {
    Hook {
        payload: String,
    },
    CommandStarts {
        command: String,
        processes: CommandProcesses,
    },
    /// Follows `CommandStarts` on the same connection, after the listener's descriptor if the response asked for one.
    CommandEnded {
        end: CommandResult,
    },
    Secrets(SecretsRequest),
}

#[derive(Serialize, Deserialize)]
pub enum SecretsRequest {
    /// The response is a `Redactor`.
    GetRedactor { access_token: String },
    /// `location` is an absolute path, or a description.
    ReportMasked { location: String, placeholders: Vec<Placeholder> },
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct CommandProcesses {
    pub wrapper_pid: u32,
    /// The process that reads the command's output.
    pub relay_pid: u32,
}

/// The default value describes a command whose wrapper was killed.
#[derive(Default, Serialize, Deserialize)]
pub struct CommandResult {
    pub succeeded: bool,
    /// As a shell reports it.
    pub exit_code: Option<i32>,
    /// The wrapper can observe background processes only at the `landlock` level.
    pub has_no_background_processes: bool,
    pub output_tail: String,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum HookResponse {
    Allow { stdout: String },
    Deny { reason: String },
}

impl HookResponse {
    pub const ALLOW: Self = Self::Allow { stdout: String::new() };
}
