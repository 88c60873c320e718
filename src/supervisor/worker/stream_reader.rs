//! Splits Kimi's stdout into lines, redacts them, stores them and parses them, in that order.

use std::io::{self, BufWriter, Write};

use crate::fs::BoundedLine;
use crate::kimi::secret_redactor::SecretRedactor;
use crate::kimi::stream::{self, StreamEvent};
use crate::process::{LineFrame, LineFramer};

pub struct StreamReader<'a, Output: Write> {
    framer: LineFramer,
    redactor: &'a SecretRedactor,
    /// Kimi prints a tool call with its replaced input, in which placeholders have been restored.
    pub restored_secret_redactor: Option<SecretRedactor>,
    output: BufWriter<Output>,
    /// The rest of an oversized error record is dropped, because it cannot be redacted in pieces.
    is_dropping_overflow: bool,
}

impl<'a, Output: Write> StreamReader<'a, Output> {
    pub fn new(redactor: &'a SecretRedactor, output: Output) -> Self {
        let framer = LineFramer::new(stream::MAX_LINE_BYTES);
        Self {
            framer,
            redactor,
            restored_secret_redactor: None,
            output: BufWriter::new(output),
            is_dropping_overflow: false,
        }
    }

    /// Returns the events of the lines that `chunk` completes, and whether those lines could be stored.
    pub fn push_chunk(&mut self, chunk: &[u8]) -> (Vec<StreamEvent>, io::Result<()>) {
        let (mut events, mut write_result) = (Vec::new(), Ok(()));
        let mut store_bytes = |bytes: &[u8]| {
            if write_result.is_ok() {
                write_result = self.output.write_all(bytes);
            }
        };
        // What the model wrote stays as it is; only records that quote a provider can contain a key.
        let select_redactor = |line: &[u8]| {
            stream::may_quote_provider(line).then_some(self.redactor).or(self.restored_secret_redactor.as_ref())
        };
        self.framer.push_chunk(chunk, |frame| match frame {
            LineFrame::Line(line) if let Some(redactor) = select_redactor(line.bytes) => {
                let redacted = redactor.redact_line(&line);
                store_bytes(&redacted);
                events.extend(stream::parse_line(&BoundedLine { bytes: &redacted, ..line }));
                self.is_dropping_overflow = line.is_truncated;
            }
            LineFrame::Line(line) => {
                store_bytes(line.bytes);
                events.extend(stream::parse_line(&line));
                self.is_dropping_overflow = false;
            }
            LineFrame::Overflow(_) if self.is_dropping_overflow => {}
            LineFrame::Overflow(bytes) => store_bytes(bytes),
        });
        (events, write_result.and_then(|()| self.output.flush()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_is_redacted_wherever_a_chunk_or_the_line_limit_cuts_it() {
        let key = "secret-provider-key";
        let redactor = SecretRedactor::new(vec![key.into()]);
        let prefix = r#"{"type":"error","message":""#;
        for key_offset in [100, (64 << 10) - 8, stream::MAX_LINE_BYTES - 8, stream::MAX_LINE_BYTES + 100] {
            let padding = "x".repeat(key_offset - prefix.len());
            let input = format!("{prefix}{padding}{key}\"}}\n{{\"role\":\"assistant\",\"content\":\"Next.\"}}\n");
            let mut stored = Vec::new();
            let mut reader = StreamReader::new(&redactor, &mut stored);
            let events: Vec<_> =
                input.as_bytes().chunks(64 << 10).flat_map(|chunk| reader.push_chunk(chunk).0).collect();
            drop(reader);
            let stored = String::from_utf8(stored).unwrap();
            assert!(!format!("{stored}{events:?}").contains(&key[..4]), "offset {key_offset}");
            assert_eq!((stored.lines().count(), events.last()), (2, Some(&StreamEvent::Answer("Next.".into()))));
        }
    }
}
