//! What a job's processes run in: their directories, mounts, sandboxes and variables.

mod command_variables;
mod fingerprint;
mod job_access;
mod job_mounts;
mod job_paths;
mod job_sandboxes;
mod read_only_shell;
mod tool_variables;

pub use self::command_variables::CommandVariables;
pub use self::fingerprint::{fingerprint_directory, fingerprint_environment};
pub use self::job_mounts::list_external_environments;
pub use self::job_paths::JobPaths;
