//! Determines the author of a change from the calls that the journal shows as in progress.

use std::path::Path;
use std::time::SystemTime;

use serde::{Deserialize, Serialize};

use super::file_stat::{path_exists, read_ctime};
use super::journal::{Author, Journal, WRITER_TIMEOUT};
use super::path::TreePath;
use super::unreadable_directories::UnreadableDirectories;

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum TrackingMode {
    InPlace,
    Worktree,
}

pub struct Attribution<'a> {
    pub mode: TrackingMode,
    pub root: &'a Path,
    pub journal: &'a Journal,
    pub unreadable_directories: &'a UnreadableDirectories,
    /// During recovery, the latest time at which the job could have written a file.
    pub job_end_time: Option<SystemTime>,
}

impl Attribution<'_> {
    /// Returns the author of a change to `path` since it was last scanned.
    pub fn find_author(&self, path: &TreePath) -> Author {
        match (self.find_in_place_author(path), self.mode) {
            (Author::Job { agent } | Author::Uncertain { agent }, TrackingMode::Worktree) => Author::Job { agent },
            (_, TrackingMode::Worktree) => Author::Job { agent: None },
            (author, TrackingMode::InPlace) => author,
        }
    }

    fn find_in_place_author(&self, path: &TreePath) -> Author {
        let (journal, get_ctime) = (self.journal, || read_ctime(self.root, path));
        if let Some(write) = journal.open_writes.get(path) {
            let agent = write.agent.clone();
            return match self.job_end_time.filter(|_| path_exists(self.root, path)) {
                Some(end_time) if get_ctime() > end_time + WRITER_TIMEOUT => Author::Both,
                Some(end_time) if get_ctime() > end_time => Author::Uncertain { agent },
                _ => Author::Job { agent },
            };
        }
        let is_by_tool = journal
            .running_tools
            .iter()
            .any(|(tool_path, &start_time)| tool_path.starts_with(path) && get_ctime() <= start_time + WRITER_TIMEOUT);
        let is_exempt = path.iter_with_parents().any(|directory| journal.exempt_directories.contains(&directory));
        let mut agents = journal.running_commands.values();
        let first_agent = agents.next();
        let was_job_active = (is_by_tool || is_exempt || first_agent.is_some())
            && self.job_end_time.is_none_or(|end_time| get_ctime() <= end_time);
        if !was_job_active && !self.unreadable_directories.was_inaccessible(path) {
            return Author::External;
        }
        let sole_agent = first_agent.filter(|&first| !is_by_tool && agents.all(|other| other == first));
        Author::Uncertain { agent: sole_agent.cloned().flatten() }
    }
}
