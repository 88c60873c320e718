//! Redacts text that arrives in pieces.

use std::collections::BTreeSet;

use super::placeholder::Placeholder;
use super::redactor::Redactor;

/// How much earlier text is examined again, so that the lines of a private key or a manifest are recognized.
const CONTEXT_BYTES: usize = 16 << 10;

pub struct StreamRedactor<'a> {
    redactor: &'a Redactor,
    /// The context, followed by the pending text.
    buffer: Vec<u8>,
    context_length: usize,
    pub placeholders: BTreeSet<Placeholder>,
}

impl<'a> StreamRedactor<'a> {
    pub fn new(redactor: &'a Redactor) -> Self {
        Self { redactor, buffer: Vec::new(), context_length: 0, placeholders: BTreeSet::new() }
    }

    pub fn push_bytes(&mut self, bytes: &[u8]) {
        self.buffer.extend_from_slice(bytes);
    }

    pub fn get_pending_length(&self) -> usize {
        self.buffer.len() - self.context_length
    }

    /// Returns the redacted pending text, except the end of an incomplete line, where a secret may continue.
    pub fn take_complete_lines(&mut self) -> Vec<u8> {
        let line_start = memchr::memrchr2(b'\n', b'\r', &self.buffer).map_or(0, |offset| offset + 1);
        self.take_until(line_start.max(self.buffer.len().saturating_sub(CONTEXT_BYTES)))
    }

    /// Returns all of the redacted pending text.
    pub fn take_remainder(&mut self) -> Vec<u8> {
        self.take_until(self.buffer.len())
    }

    fn take_until(&mut self, end: usize) -> Vec<u8> {
        let start = self.context_length;
        if end <= start {
            return Vec::new();
        }
        let mut ranges = self.redactor.find_secrets(&self.buffer);
        ranges.retain(|range| range.end > start && range.start < end);
        let end = ranges.last().map_or(end, |range| range.end.max(end));
        let pending_ranges = ranges.into_iter().map(|range| range.start.saturating_sub(start)..range.end - start);
        let redacted = self.redactor.replace_ranges(&self.buffer[start..end], pending_ranges);
        self.placeholders.extend(redacted.secrets.into_keys());
        self.context_length = end.min(CONTEXT_BYTES);
        self.buffer.drain(..end - self.context_length);
        redacted.bytes
    }
}
