//! `events.jsonl`: one [`EventRecord`] per line, only ever appended to.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Write};
use std::path::{Path, PathBuf};

use jiff::Timestamp;

use crate::error::{Context, Result};
use crate::fs::open_private_file;
use crate::ipc;
use crate::job::{EventRecord, JobEvent, JobState};

/// Reads a log incrementally, while it is being written.
pub struct EventReader {
    path: PathBuf,
    /// Opened once the log exists.
    reader: Option<BufReader<File>>,
    /// The length of the complete lines that have been read.
    offset: u64,
    line_count: u64,
}

impl EventReader {
    pub fn new(path: PathBuf) -> Self {
        Self { path, reader: None, offset: 0, line_count: 0 }
    }

    /// Returns `None` when no further complete line exists yet. A line that does not parse is skipped.
    pub fn read_record(&mut self) -> Result<Option<EventRecord>> {
        self.try_read_record().with_context(format_args!("read {}", self.path.display()))
    }

    fn try_read_record(&mut self) -> io::Result<Option<EventRecord>> {
        let reader = match &mut self.reader {
            Some(reader) => reader,
            None if self.path.exists() => self.reader.insert(BufReader::new(File::open(&self.path)?)),
            None => return Ok(None),
        };
        loop {
            let mut line = Vec::new();
            let length = reader.read_until(b'\n', &mut line)?;
            if !line.ends_with(b"\n") {
                // The writer will complete this line or truncate it, so it is read again from the file.
                return io::Seek::seek(reader, io::SeekFrom::Start(self.offset)).map(|_| None);
            }
            self.offset += length as u64;
            self.line_count += 1;
            if let Ok(record) = serde_json::from_slice(&line) {
                return Ok(Some(record));
            }
        }
    }

    /// Replays the remaining records. Returns `None` if they include no snapshot.
    pub fn replay_records(&mut self) -> Result<Option<JobState>> {
        let mut state = None;
        while let Some(record) = self.read_record()? {
            state = JobState::replay_record(state, &record);
        }
        Ok(state)
    }
}

/// The only writer of a log: the job's supervisor, or the holder of the job's update lock.
pub struct EventWriter {
    path: PathBuf,
    file: File,
    /// The length of the complete lines.
    length: u64,
    next_sequence: u64,
}

impl EventWriter {
    /// Also returns the state that the log already describes. Removes a last line that a crash left incomplete.
    pub fn open(path: &Path) -> Result<(Self, Option<JobState>)> {
        let mut reader = EventReader::new(path.to_owned());
        let state = reader.replay_records()?;
        let file = open_private_file(path)?;
        file.set_len(reader.offset).with_context(format_args!("write {}", path.display()))?;
        Ok((Self { path: reader.path, file, length: reader.offset, next_sequence: reader.line_count }, state))
    }

    /// After an error the log still ends with a complete line.
    pub fn append_event(&mut self, event: &JobEvent, at: Timestamp) -> Result<()> {
        let record = EventRecord { sequence: self.next_sequence, at, event: event.clone() };
        let written = ipc::encode_line(&record).and_then(|line| self.file.write_all(&line).map(|()| line.len()));
        let written = written.inspect_err(|_| drop(self.file.set_len(self.length)));
        self.length += written.with_context(format_args!("write {}", self.path.display()))? as u64;
        self.next_sequence += 1;
        Ok(())
    }
}
