//! The append-only log of a job's file changes, from which they can be recovered after a crash or a write error.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io::{self, Read, Write};
use std::path::Path;
use std::time::{Duration, SystemTime};

use blake3::Hash;
use serde::{Deserialize, Serialize};

use super::path::TreePath;
use super::version::{Delta, FileVersion, Transition};
use crate::error::{Context, Result};

pub const JOURNAL_RECORD: &str = "journal";
/// How long after its last record a writer may still have been active: a failed file tool call has no end event, and a
/// job's processes outlive the last heartbeat of a killed supervisor.
pub const WRITER_TIMEOUT: Duration = Duration::from_secs(2);

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub enum Author {
    Job {
        agent: Option<String>,
    },
    /// The user, or a process that does not belong to the job.
    External,
    /// Probably the job, but an external process could also have made the change.
    Uncertain {
        agent: Option<String>,
    },
    /// The job and an external process, with no version recorded between their writes.
    Both,
}

#[derive(Serialize, Deserialize)]
pub enum JournalEvent {
    Changed(Delta, Author),
    ToolStarted { path: TreePath, initial_version: Option<FileVersion>, start_time: SystemTime },
    ToolEnded { path: TreePath, agent: Option<String> },
    CommandStarted { id: u64, agent: Option<String> },
    CommandEnded { id: u64 },
    WriteStarted { path: TreePath, initial_version: Option<FileVersion>, agent: Option<String> },
    WriteEnded { path: TreePath },
    DirectoryExempted { path: TreePath },
}

/// A write by one of the job's processes whose result is not recorded yet.
pub struct OpenWrite {
    pub agent: Option<String>,
    pub overlaps_tool_call: bool,
}

pub struct Journal {
    file: File,
    /// The encoded bytes that a failed write left. They are written first, so that the file never has a gap.
    unwritten_bytes: Vec<u8>,
    pub events: Vec<JournalEvent>,
    /// The agent of each running command that no listener observes, by command id.
    pub running_commands: BTreeMap<u64, Option<String>>,
    /// The start time of each file tool call that has not ended.
    pub running_tools: BTreeMap<TreePath, SystemTime>,
    pub open_writes: BTreeMap<TreePath, OpenWrite>,
    /// The regenerable directories in which the job has written.
    pub exempt_directories: BTreeSet<TreePath>,
    /// The paths that the job has written or tried to write.
    pub touched_paths: BTreeSet<TreePath>,
    /// For each file, the index in `events` of its last external edit.
    pub external_edit_indexes: BTreeMap<TreePath, usize>,
    /// The files whose last edit was the job's.
    pub job_edited_paths: BTreeSet<TreePath>,
    /// Contents that the job both wrote and replaced, which no change set needs.
    pub superseded_contents: Vec<Hash>,
}

impl Journal {
    /// Opens or creates the journal in `directory`, and truncates an incomplete last record.
    pub fn open(directory: &Path) -> Result<Self> {
        Self::load(&directory.join(JOURNAL_RECORD)).with_context("open the job's journal")
    }

    fn load(path: &Path) -> io::Result<Self> {
        let mut file = File::options().read(true).append(true).create(true).open(path)?;
        let mut bytes = Vec::new();
        file.read_to_end(&mut bytes)?;
        let mut journal = Self {
            file,
            unwritten_bytes: Vec::new(),
            events: Vec::new(),
            running_commands: BTreeMap::new(),
            running_tools: BTreeMap::new(),
            open_writes: BTreeMap::new(),
            exempt_directories: BTreeSet::new(),
            touched_paths: BTreeSet::new(),
            external_edit_indexes: BTreeMap::new(),
            job_edited_paths: BTreeSet::new(),
            superseded_contents: Vec::new(),
        };
        let mut unparsed = bytes.as_slice();
        while let Ok((event, remaining)) = postcard::take_from_bytes(unparsed) {
            journal.apply_event(event);
            unparsed = remaining;
        }
        // A content that was released may have been stored again since.
        journal.superseded_contents.clear();
        journal.file.set_len((bytes.len() - unparsed.len()) as u64)?;
        Ok(journal)
    }

    /// After a write error, `events` are still applied in memory, and the next call retries the write.
    pub fn append_events(&mut self, events: impl IntoIterator<Item = JournalEvent>) -> Result<()> {
        const ACTION: &str = "write the job's journal";
        for event in events {
            self.unwritten_bytes.extend(postcard::to_vec(&event).with_context(ACTION)?);
            self.apply_event(event);
        }
        self.flush_bytes().with_context(ACTION)
    }

    /// Unlike `write_all`, this tracks how many bytes were written before an error.
    fn flush_bytes(&mut self) -> io::Result<()> {
        while !self.unwritten_bytes.is_empty() {
            match self.file.write(&self.unwritten_bytes) {
                Ok(0) => return Err(io::ErrorKind::WriteZero.into()),
                Ok(length) => drop(self.unwritten_bytes.drain(..length)),
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }

    fn apply_event(&mut self, event: JournalEvent) {
        match &event {
            JournalEvent::Changed(Delta::File(Transition { path, .. }), Author::External | Author::Both) => {
                self.job_edited_paths.remove(path);
                self.external_edit_indexes.insert(path.clone(), self.events.len());
            }
            JournalEvent::Changed(Delta::File(Transition { path, before, .. }), _) => {
                self.touched_paths.insert(path.clone());
                if !self.job_edited_paths.insert(path.clone()) {
                    self.superseded_contents
                        .extend(before.as_ref().and_then(FileVersion::to_stored).map(|version| version.hash));
                }
            }
            JournalEvent::Changed(Delta::Directory(_), _) => {}
            JournalEvent::WriteStarted { path, agent, .. } => {
                let is_recent = |start_time: &SystemTime| start_time.elapsed().is_ok_and(|age| age < WRITER_TIMEOUT);
                let overlaps_tool_call = self.running_tools.get(path).is_some_and(is_recent);
                self.open_writes.insert(path.clone(), OpenWrite { agent: agent.clone(), overlaps_tool_call });
                self.touched_paths.insert(path.clone());
            }
            JournalEvent::WriteEnded { path } => _ = self.open_writes.remove(path),
            JournalEvent::DirectoryExempted { path } => _ = self.exempt_directories.insert(path.clone()),
            JournalEvent::ToolStarted { path, start_time, .. } => {
                self.running_tools.insert(path.clone(), *start_time);
                self.open_writes.entry(path.clone()).and_modify(|write| write.overlaps_tool_call = true);
                self.touched_paths.insert(path.clone());
            }
            JournalEvent::ToolEnded { path, .. } => _ = self.running_tools.remove(path),
            JournalEvent::CommandStarted { id, agent } => _ = self.running_commands.insert(*id, agent.clone()),
            JournalEvent::CommandEnded { id } => _ = self.running_commands.remove(id),
        }
        self.events.push(event);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn start_command(journal: &mut Journal, id: u64) -> Result<()> {
        journal.append_events([JournalEvent::CommandStarted { id, agent: Some("main".into()) }])
    }

    fn read_command_ids(directory: &Path) -> Vec<u64> {
        Journal::open(directory).unwrap().running_commands.into_keys().collect()
    }

    #[test]
    fn events_of_a_failed_write_are_written_by_the_next_append() {
        let directory = tempfile::tempdir().unwrap();
        let mut journal = Journal::open(directory.path()).unwrap();
        let read_only_file = File::open(directory.path().join("journal")).unwrap();
        let writable_file = std::mem::replace(&mut journal.file, read_only_file);
        start_command(&mut journal, 1).unwrap_err();
        journal.file = writable_file;
        start_command(&mut journal, 2).unwrap();
        assert_eq!(read_command_ids(directory.path()), [1, 2]);
    }

    #[test]
    fn a_last_record_truncated_at_any_offset_is_discarded() {
        for removed_bytes in 1..8 {
            let directory = tempfile::tempdir().unwrap();
            let mut journal = Journal::open(directory.path()).unwrap();
            start_command(&mut journal, 1).and_then(|()| start_command(&mut journal, 2)).unwrap();
            journal.file.set_len(journal.file.metadata().unwrap().len() - removed_bytes).unwrap();
            start_command(&mut Journal::open(directory.path()).unwrap(), 3).unwrap();
            assert_eq!(read_command_ids(directory.path()), [1, 3], "{removed_bytes} bytes removed");
        }
    }
}
