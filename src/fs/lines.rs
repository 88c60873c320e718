//! Reading lines of unbounded length with bounded memory.

use std::io::{self, BufRead, Read};

pub struct BoundedLine<'a> {
    /// The line with its terminator, or only a prefix if `is_truncated`.
    pub bytes: &'a [u8],
    pub is_truncated: bool,
    /// The number of bytes that the whole line occupies in the stream.
    pub stream_length: usize,
}

/// Calls `on_line` for every line of `reader`, buffering at most `max_bytes` of each.
pub fn for_each_line(
    mut reader: impl BufRead,
    max_bytes: usize,
    mut on_line: impl FnMut(BoundedLine),
) -> io::Result<()> {
    let mut bytes = Vec::new();
    loop {
        bytes.clear();
        let read_length = reader.by_ref().take(max_bytes as u64).read_until(b'\n', &mut bytes)?;
        if read_length == 0 {
            return Ok(());
        }
        let is_truncated = read_length == max_bytes && !bytes.ends_with(b"\n");
        let skipped_length = if is_truncated { reader.skip_until(b'\n')? } else { 0 };
        on_line(BoundedLine { bytes: &bytes, is_truncated, stream_length: read_length + skipped_length });
    }
}
