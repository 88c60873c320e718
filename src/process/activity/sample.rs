//! The activity of a command at one instant.

use std::time::Duration;

#[derive(Clone, Copy, Debug, Default)]
pub struct ActivitySample {
    /// The total of the command's processes since it started.
    pub cpu_time: Duration,
    /// Grows whenever the command prints.
    pub output_bytes: u64,
    /// A process listens on a TCP port or watches files.
    pub is_serving: bool,
}
