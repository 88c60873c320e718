//! Limits how much of a command's output is kept.

use std::collections::VecDeque;
use std::io::{self, Write};

const HEAD_BYTES: usize = 256 << 10;
const TAIL_BYTES: usize = 256 << 10;

/// Writes the head of its input at once, and the tail on [`Self::write_tail`].
pub struct HeadTailWriter<W> {
    writer: W,
    head_length: usize,
    tail: VecDeque<u8>,
    dropped_byte_count: u64,
}

impl<W: Write> HeadTailWriter<W> {
    pub fn new(writer: W) -> Self {
        Self { writer, head_length: 0, tail: VecDeque::new(), dropped_byte_count: 0 }
    }

    pub fn write_bytes(&mut self, bytes: &[u8]) -> io::Result<()> {
        let (head, rest) = bytes.split_at(bytes.len().min(HEAD_BYTES - self.head_length));
        self.head_length += head.len();
        self.tail.extend(rest);
        let excess_length = self.tail.len().saturating_sub(TAIL_BYTES);
        self.tail.drain(..excess_length);
        self.dropped_byte_count += excess_length as u64;
        self.writer.write_all(head).and_then(|()| self.writer.flush())
    }

    pub fn write_tail(&mut self) -> io::Result<()> {
        let dropped_byte_count = std::mem::take(&mut self.dropped_byte_count);
        if dropped_byte_count > 0 {
            writeln!(self.writer, "\n[kimi-companion] {dropped_byte_count} bytes of output were dropped here.")?;
        }
        io::copy(&mut self.tail, &mut self.writer).and_then(|_| self.writer.flush())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn limit_output(input: &[u8]) -> Vec<u8> {
        let mut writer = HeadTailWriter::new(Vec::new());
        input.chunks(100_000).for_each(|chunk| writer.write_bytes(chunk).unwrap());
        writer.write_tail().unwrap();
        writer.writer
    }

    #[test]
    fn only_the_middle_of_a_long_output_is_dropped() {
        let (head, tail) = (vec![b'h'; HEAD_BYTES], vec![b't'; TAIL_BYTES]);
        assert!(limit_output(&[&head[..], &tail].concat()) == [&head[..], &tail].concat());
        let note = b"\n[kimi-companion] 6 bytes of output were dropped here.\n";
        assert!(limit_output(&[&head[..], b"middle", &tail].concat()) == [&head[..], note, &tail].concat());
    }
}
