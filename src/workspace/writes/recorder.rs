//! Saves each path before the job writes it, and records the result once the write is over.
//!
//! A write is pending from its notification until its system call has returned and no process has the file open for
//! writing. Changes in that interval are the job's, and all others are external.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant, SystemTime};

use super::hard_links::HardLinkIndex;
use super::operation::{ExemptDirectories, WriteOperation};
use super::other_writers::{DirectoryWatcher, EventCounts, has_open_writer};
use crate::error::{Context, Error, Result};
use crate::workspace::attribution::TrackingMode;
use crate::workspace::file_stat::{DEFAULT_TICK, FileKind, FileStat, ignore_missing, list_directory};
use crate::workspace::git_files::is_real_directory;
use crate::workspace::journal::Author;
use crate::workspace::path::{TreePath, is_git_name};
use crate::workspace::regenerable::{find_regenerable_directories, is_regenerable_candidate};
use crate::workspace::tracker::ChangeTracker;

/// After this time git is asked again whether a directory is ignored, because the job may have added a rule.
const RECHECK_INTERVAL: Duration = Duration::from_secs(1);
/// A large file must be idle for longer before it is copied, so that repeated appends do not copy it each time.
const IDLE_NANOS_PER_BYTE: u64 = 20;

/// What is known about the job's processes.
#[derive(Clone, Copy, PartialEq)]
pub enum WriterState {
    Active,
    /// A command has ended, so no further write to its files is expected.
    Idle,
    /// No process is left, so any remaining writer is external.
    Exited,
}

pub struct WriteRecorder {
    root: PathBuf,
    /// A repository that is older is the user's. `None` in a worktree, where all are the job's.
    start_time: Option<SystemTime>,
    pending_writes: BTreeMap<TreePath, PendingWrite>,
    exempt_directories: ExemptDirectories,
    /// When each directory was last found not to be regenerable.
    rejection_times: HashMap<TreePath, Instant>,
    hard_links: HardLinkIndex,
    watcher: DirectoryWatcher,
}

struct PendingWrite {
    agent: Option<String>,
    /// The system calls that may not have returned.
    call_ids: Vec<u64>,
    last_call_time: Instant,
    expected_events: EventCounts,
    observed_events: EventCounts,
    /// Another process had the file open for writing before the job's first call.
    has_external_writer: bool,
}

/// The paths that one call affects, each with the inotify events that it can cause there.
type AffectedPaths = Vec<(TreePath, EventCounts)>;

impl WriteRecorder {
    pub fn new(tracker: &ChangeTracker) -> Self {
        let (root, is_in_place) = (tracker.get_root(), tracker.mode == TrackingMode::InPlace);
        let exempt_directories = ExemptDirectories::new(root);
        if !is_in_place {
            exempt_directories.insert_directory(root.join(".git"));
        }
        Self {
            root: root.into(),
            start_time: is_in_place.then(|| SystemTime::now() - DEFAULT_TICK),
            pending_writes: BTreeMap::new(),
            exempt_directories,
            rejection_times: HashMap::new(),
            hard_links: HardLinkIndex::default(),
            watcher: DirectoryWatcher::default(),
        }
    }

    pub fn get_exempt_directories(&self) -> ExemptDirectories {
        self.exempt_directories.clone()
    }

    pub fn has_pending_writes(&self) -> bool {
        !self.pending_writes.is_empty()
    }

    /// Saves all that `operation` would overwrite. After an error the operation must be refused.
    pub fn start_write(
        &mut self,
        tracker: &mut ChangeTracker,
        operation: &WriteOperation,
        call_id: u64,
        agent: Option<&str>,
    ) -> Result<()> {
        let affected_paths = self.list_affected_paths(tracker, operation)?;
        self.count_events();
        for (path, expected_events) in affected_paths {
            self.watcher.watch_directory(&self.root, path.parent());
            // The result of another agent's write is recorded first, so that the report names both agents.
            if self.pending_writes.get(&path).is_none_or(|write| write.agent.as_deref() != agent) {
                tracker.record_write_start(&path, agent)?;
            }
            let write = self.pending_writes.entry(path).or_insert_with_key(|path| PendingWrite {
                agent: None,
                call_ids: Vec::new(),
                last_call_time: Instant::now(),
                expected_events: EventCounts::default(),
                observed_events: EventCounts::default(),
                has_external_writer: has_open_writer(&self.root, path) == Some(true),
            });
            (write.agent, write.last_call_time) = (agent.map(String::from), Instant::now());
            write.call_ids.push(call_id);
            write.expected_events.add_counts(expected_events);
        }
        Ok(())
    }

    /// Records the result of each write that is over. One that cannot be stored is retried later, and at the latest by
    /// [`ChangeTracker::finish`], which reports the error.
    pub fn end_writes(&mut self, tracker: &mut ChangeTracker, running_call_ids: &HashSet<u64>, state: WriterState) {
        self.count_events();
        self.pending_writes.values_mut().for_each(|write| write.call_ids.retain(|id| running_call_ids.contains(id)));
        let is_over = |(path, write): &(&TreePath, &PendingWrite)| self.is_write_over(path, write, state);
        let paths: Vec<_> = self.pending_writes.iter().filter(is_over).map(|(path, _)| path.clone()).collect();
        for path in paths {
            self.count_events();
            let Some(write) = self.pending_writes.get_mut(&path) else { continue };
            let agent = write.agent.clone();
            let author = if write.observed_events.exceeds(write.expected_events) {
                Author::Both
            } else if (write.has_external_writer && self.root.join(&path).exists())
                || (state == WriterState::Exited && has_open_writer(&self.root, &path) == Some(true))
            {
                Author::Uncertain { agent }
            } else {
                Author::Job { agent }
            };
            match tracker.record_write_end(&path, author) {
                Ok(()) => drop(self.pending_writes.remove(&path)),
                Err(_) => write.last_call_time = Instant::now() + RECHECK_INTERVAL,
            }
        }
        if self.pending_writes.is_empty() {
            self.watcher.remove_watches();
        }
    }

    fn is_write_over(&self, path: &TreePath, write: &PendingWrite, state: WriterState) -> bool {
        let is_idle_for = |duration| state != WriterState::Active || write.last_call_time.elapsed() >= duration;
        if state == WriterState::Exited {
            return true;
        }
        if !write.call_ids.is_empty() || !is_idle_for(DEFAULT_TICK) {
            return false;
        }
        match FileStat::read(&self.root, path) {
            Ok(Some(stat)) if matches!(stat.get_file_kind(), Some(FileKind::Regular { .. })) => {
                is_idle_for(Duration::from_nanos(stat.size.saturating_mul(IDLE_NANOS_PER_BYTE)))
                    && (write.expected_events.close_count == 0 || has_open_writer(&self.root, path) == Some(false))
            }
            _ => true,
        }
    }

    fn count_events(&mut self) {
        self.watcher.read_events(|path, counts| {
            self.pending_writes.entry(path).and_modify(|write| write.observed_events.add_counts(counts));
        });
    }

    fn list_affected_paths(
        &mut self,
        tracker: &mut ChangeTracker,
        operation: &WriteOperation,
    ) -> Result<AffectedPaths> {
        operation.iter_paths().try_for_each(|path| self.require_no_earlier_repository(path))?;
        let (path, expected_events) = match operation {
            WriteOperation::Open(path) => (path, EventCounts::CLOSE),
            WriteOperation::Remove(path) => (path, EventCounts::NAME_CHANGE),
            WriteOperation::Truncate(path)
            | WriteOperation::ChangeMode(path)
            | WriteOperation::CreateDirectory(path)
            | WriteOperation::CreateNode(path) => (path, EventCounts::default()),
            WriteOperation::Link { source, destination } => {
                let names = [source, destination].map(|path| self.find_recorded_path(tracker, path, false));
                if let Ok(metadata) = source.symlink_metadata() {
                    self.hard_links.insert_paths(&metadata, 1, names.into_iter().flatten());
                }
                (destination, self.count_open_descriptors(source))
            }
            WriteOperation::Rename { source, destination, is_exchange } => {
                let mut paths = self.list_moved_paths(tracker, source, destination)?;
                if *is_exchange {
                    paths.extend(self.list_moved_paths(tracker, destination, source)?);
                }
                return Ok(paths);
            }
        };
        let is_directory = matches!(operation, WriteOperation::CreateDirectory(_)) || is_real_directory(path);
        let recorded_path = self.find_recorded_path(tracker, path, is_directory);
        let mut other_names = Vec::new();
        if let Some(metadata) = operation.find_shared_inode() {
            if self.hard_links.needs_scan(&metadata, recorded_path.is_some()) {
                let paths = self.list_recorded_paths(tracker);
                self.hard_links.scan_paths(&self.root, paths);
            }
            other_names = self.hard_links.list_paths(&self.root, &metadata);
            other_names.retain(|name| Some(name) != recorded_path.as_ref());
        }
        Ok(recorded_path.into_iter().chain(other_names).map(|path| (path, expected_events)).collect())
    }

    /// Lists the old and the new name of `source` and of each of its descendants, outermost first.
    fn list_moved_paths(
        &mut self,
        tracker: &mut ChangeTracker,
        source: &Path,
        destination: &Path,
    ) -> Result<AffectedPaths> {
        let (mut paths, mut pending) = (Vec::new(), vec![(source.to_owned(), destination.to_owned())]);
        while let Some((old, new)) = pending.pop() {
            let Ok(metadata) = old.symlink_metadata() else { continue };
            self.require_no_earlier_repository(&old)?;
            let [old_path, new_path] =
                [&old, &new].map(|path| self.find_recorded_path(tracker, path, metadata.is_dir()));
            if metadata.is_dir() && (old_path.is_some() || new_path.is_some()) {
                let entries = ignore_missing(list_directory(&old))
                    .with_context(format_args!("save {} for `undo`", old.display()))?;
                pending
                    .extend(entries.into_iter().flatten().map(|entry| (old.join(&entry.name), new.join(&entry.name))));
            }
            self.hard_links.insert_paths(&metadata, 0, new_path.clone());
            let new_events = EventCounts { name_change_count: 1, ..self.count_open_descriptors(&old) };
            // A watch follows its directory, so events under the new name can be reported under the old one.
            let old_events = if old == source { EventCounts::NAME_CHANGE } else { EventCounts::UNLIMITED };
            paths.extend(old_path.map(|path| (path, old_events)));
            paths.extend(new_path.map(|path| (path, new_events)));
        }
        Ok(paths)
    }

    /// Returns an upper bound on the job's descriptors for `source`, which are closed under its new name.
    fn count_open_descriptors(&self, source: &Path) -> EventCounts {
        let close_count = match TreePath::from_absolute(&self.root, source)
            .filter(|_| !self.exempt_directories.covers_path(source))
        {
            Some(path) => self.pending_writes.get(&path).map_or(0, |write| write.expected_events.close_count),
            None => 1,
        };
        EventCounts { close_count, name_change_count: 0 }
    }

    /// Lists every readable path of the tree that is not exempt.
    fn list_recorded_paths(&mut self, tracker: &ChangeTracker) -> Vec<TreePath> {
        let (mut paths, mut directories) = (Vec::new(), vec![TreePath::default()]);
        while !directories.is_empty() {
            let mut subdirectories = Vec::new();
            for directory in directories {
                let entries = list_directory(&self.root.join(&directory)).into_iter().flatten();
                for entry in entries.filter(|entry| !is_git_name(&entry.name)) {
                    if entry.is_directory { &mut subdirectories } else { &mut paths }.push(directory.join(entry.name));
                }
            }
            let baseline = &tracker.baseline;
            let regenerable = find_regenerable_directories(&baseline.tree, &baseline.dirty_paths, &subdirectories);
            subdirectories.retain(|directory| !regenerable.contains(directory));
            directories = subdirectories;
        }
        paths
    }

    /// Returns `None` if `absolute` is outside the tree, in a `.git` or regenerable.
    fn find_recorded_path(
        &mut self,
        tracker: &mut ChangeTracker,
        absolute: &Path,
        is_directory: bool,
    ) -> Option<TreePath> {
        let path =
            TreePath::from_absolute(&self.root, absolute).filter(|_| !self.exempt_directories.covers_path(absolute))?;
        for directory in path.iter_parents().chain(is_directory.then(|| path.clone())) {
            if !is_regenerable_candidate(&self.root, &directory)
                || self.rejection_times.get(&directory).is_some_and(|time| time.elapsed() < RECHECK_INTERVAL)
            {
                continue;
            }
            let baseline = &tracker.baseline;
            if !find_regenerable_directories(&baseline.tree, &baseline.dirty_paths, [&directory]).is_empty()
                && tracker.record_exemption(&directory).is_ok()
            {
                self.exempt_directories.insert_directory(self.root.join(directory));
                return None;
            }
            self.rejection_times.insert(directory, Instant::now());
        }
        Some(path)
    }

    /// `undo` restores nothing in a `.git`, and the sandbox protects only those that the baseline found.
    fn require_no_earlier_repository(&self, path: &Path) -> Result<()> {
        let is_earlier_git_entry = |entry: &&Path| {
            entry.file_name().is_some_and(is_git_name)
                && !self.exempt_directories.covers_path(entry)
                && !TreePath::from_absolute(&self.root, entry.parent().unwrap_or(entry)).is_some_and(|directory| {
                    directory.iter_with_parents().any(|directory| is_regenerable_candidate(&self.root, &directory))
                })
                && entry
                    .symlink_metadata()
                    .and_then(|file| file.created())
                    .is_ok_and(|time| Some(time) < self.start_time)
        };
        match path.ancestors().find(is_earlier_git_entry) {
            Some(entry) => {
                Err(Error::system(format!("Cannot save {} for `undo`: it is a git repository.", entry.display())))
            }
            None => Ok(()),
        }
    }
}
