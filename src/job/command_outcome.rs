//! How a shell command ended. The field names are public in `replay --json`.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::text::strip_terminal_codes;

const MAX_TAIL_LINES: usize = 10;
const MAX_TAIL_BYTES: usize = 2 << 10;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct CommandOutcome {
    /// `None` if the command was killed before it could report one.
    pub exit_code: Option<i32>,
    pub duration_ms: u64,
    #[serde(rename = "output")]
    pub output_tail: String,
}

impl CommandOutcome {
    /// Keeps the last lines of `masked_output`, whose secrets must already be masked.
    pub fn new(exit_code: Option<i32>, duration: Duration, masked_output: &str) -> Self {
        let output = strip_terminal_codes(masked_output);
        let output = output.trim_end();
        let line_start = output.rmatch_indices('\n').nth(MAX_TAIL_LINES - 1).map_or(0, |(offset, _)| offset + 1);
        let start = output.ceil_char_boundary(output.len().saturating_sub(MAX_TAIL_BYTES)).max(line_start);
        Self { exit_code, duration_ms: duration.as_millis() as u64, output_tail: output[start..].to_owned() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_tail_is_limited_in_lines_and_in_bytes() {
        let get_tail = |output: &str| CommandOutcome::new(None, Duration::ZERO, output).output_tail;
        assert_eq!(get_tail(&"\x1b[31mx\r\n".repeat(30)), ["x"; MAX_TAIL_LINES].join("\n"));
        assert_eq!(get_tail(&"库".repeat(5000)), "库".repeat(MAX_TAIL_BYTES / 3));
    }
}
