//! Splits the chunks of an output stream into lines, with bounded memory.

use crate::fs::BoundedLine;

pub enum LineFrame<'a> {
    /// A whole line, or the first `max_line_bytes` of a longer one.
    Line(BoundedLine<'a>),
    /// Further bytes of a truncated line.
    Overflow(&'a [u8]),
}

pub struct LineFramer {
    max_line_bytes: usize,
    buffer: Vec<u8>,
    is_overflowing: bool,
}

impl LineFramer {
    pub fn new(max_line_bytes: usize) -> Self {
        Self { max_line_bytes, buffer: Vec::new(), is_overflowing: false }
    }

    /// An empty `chunk` marks the end of the stream, and flushes a last line that has no line ending.
    pub fn push_chunk(&mut self, chunk: &[u8], mut on_frame: impl FnMut(LineFrame)) {
        if chunk.is_empty() && !self.buffer.is_empty() {
            self.flush_line(false, &mut on_frame);
        }
        for segment in chunk.split_inclusive(|&byte| byte == b'\n') {
            let free_bytes = if self.is_overflowing { 0 } else { self.max_line_bytes - self.buffer.len() };
            let (fitting, overflow) = segment.split_at(free_bytes.min(segment.len()));
            self.buffer.extend_from_slice(fitting);
            let ends_line = segment.ends_with(b"\n");
            if !self.is_overflowing && (ends_line || !overflow.is_empty()) {
                self.flush_line(!overflow.is_empty(), &mut on_frame);
            }
            if !overflow.is_empty() {
                on_frame(LineFrame::Overflow(overflow));
                self.is_overflowing = !ends_line;
            }
        }
    }

    fn flush_line(&mut self, is_truncated: bool, on_frame: &mut impl FnMut(LineFrame)) {
        on_frame(LineFrame::Line(BoundedLine { bytes: &self.buffer, is_truncated, stream_length: self.buffer.len() }));
        self.buffer.clear();
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded(256))]
        #[test]
        fn lines_do_not_depend_on_chunk_boundaries(stream in "[ab\n]{0,60}", chunk_size in 1..20usize, limit in 1..8usize) {
            let mut framer = LineFramer::new(limit);
            let (mut lines, mut reassembled) = (Vec::new(), Vec::<u8>::new());
            for chunk in stream.as_bytes().chunks(chunk_size).chain([[].as_slice()]) {
                framer.push_chunk(chunk, |frame| match frame {
                    LineFrame::Line(line) => {
                        lines.push((line.bytes.to_vec(), line.is_truncated));
                        reassembled.extend(line.bytes);
                    }
                    LineFrame::Overflow(bytes) => reassembled.extend(bytes),
                });
            }
            let truncate = |line: &str| (line.as_bytes()[..line.len().min(limit)].to_vec(), line.len() > limit);
            prop_assert_eq!(lines, stream.split_inclusive('\n').map(truncate).collect::<Vec<_>>());
            prop_assert_eq!(reassembled, stream.into_bytes());
        }
    }
}
