//! Tracks the changes made while a job runs, and attributes each to its author.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use super::apply::apply_edits;
use super::attribution::{Attribution, TrackingMode};
use super::baseline::{BackupMode, Baseline, MAX_SNAPSHOT_FILE_BYTES};
use super::change_set::{ChangeSet, compute_change_set};
use super::content_store::ContentStore;
use super::earlier_work::EarlierWork;
use super::file_stat::{FileKind, FileStat, open_file};
use super::journal::{Author, JOURNAL_RECORD, Journal, JournalEvent};
use super::path::TreePath;
use super::regenerable::is_regenerable_candidate;
use super::report::ChangeReport;
use super::scan::{ScanResult, scan_path, scan_tree};
use super::unreadable_directories::UnreadableDirectories;
use super::version::{ContentLocation, Delta, FileVersion};
use super::worktree::{
    BorrowedPaths, WorktreeLayout, keep_repository, load_previous_job, populate_worktree, release_origin,
    restore_repository,
};
use crate::error::{Context, Error, Result};

pub const START_RECORD: &str = "start";
const UNLIMITED_BYTES: u64 = u64::MAX;

pub struct ChangeTracker {
    pub(super) mode: TrackingMode,
    /// Every scan updates its `tree`.
    pub(super) baseline: Baseline,
    store: ContentStore,
    journal: Journal,
    unreadable_directories: UnreadableDirectories,
    borrowed_paths: BorrowedPaths,
    /// The length of the journal when each agent last read each file.
    read_offsets: BTreeMap<(Option<String>, TreePath), usize>,
    earlier_work: Option<EarlierWork>,
    /// During recovery, the latest time at which the job could have written a file.
    job_end_time: Option<SystemTime>,
}

impl ChangeTracker {
    /// Tracks a job that edits `workspace` directly. All records and contents are stored in `store_directory`.
    pub fn start_in_place(workspace: &Path, store_directory: &Path, backup_mode: BackupMode) -> Result<Self> {
        let mut store = ContentStore::create(store_directory)?;
        Self::start(TrackingMode::InPlace, Baseline::capture(workspace, &mut store, backup_mode)?, store)
    }

    /// Copies `workspace` into `worktree`, which must contain only an empty `.git` directory, and tracks the copy.
    ///
    /// `previous_store` is the `store_directory` of a finished worktree job. If it is given, the worktree is that
    /// job's baseline plus its changes, and the new change set includes those changes unless they were applied.
    pub fn start_in_worktree(
        workspace: &Path,
        worktree: &Path,
        layout: &WorktreeLayout,
        store_directory: &Path,
        previous_store: Option<&Path>,
    ) -> Result<Self> {
        let mut store = ContentStore::create(store_directory)?;
        let previous_job = previous_store.map(|directory| load_previous_job(&ContentStore::open(directory), &store));
        let (origin, unapplied_changes) = match previous_job.transpose()?.flatten() {
            Some(previous_job) => previous_job,
            None => (Baseline::capture(workspace, &mut store, BackupMode::AtStart)?, None),
        };
        let (baseline, borrowed_paths) = populate_worktree(origin, worktree, layout, &mut store)?;
        let mut tracker = Self { borrowed_paths, ..Self::start(TrackingMode::Worktree, baseline, store)? };
        let restore = |directory| {
            restore_repository(directory, worktree).with_context("restore the earlier job's stash and branches")
        };
        previous_store.into_iter().try_for_each(restore)?;
        if let Some(ChangeSet { edits, ignored_paths, .. }) = unapplied_changes {
            let root = tracker.get_root().to_owned();
            let paths: Vec<_> = edits.files.iter().map(|edit| root.join(&edit.path)).collect();
            paths.iter().try_for_each(|path| tracker.record_tool_start(path, None))?;
            apply_edits(&root, &tracker.store, &edits)?;
            // Ignored output may predate the last edit of its source, so it must not look newer.
            let outputs = ignored_paths.iter().filter_map(|path| open_file(&root, path).ok());
            outputs.for_each(|file| drop(file.set_modified(SystemTime::UNIX_EPOCH)));
            paths.iter().try_for_each(|path| tracker.record_tool_end(path, None))?;
            tracker.record_checkpoint(0)?;
        }
        Ok(tracker)
    }

    fn start(mode: TrackingMode, baseline: Baseline, store: ContentStore) -> Result<Self> {
        store.write_record(START_RECORD, &(mode, &baseline))?;
        Self::open(mode, baseline, store)
    }

    fn open(mode: TrackingMode, baseline: Baseline, store: ContentStore) -> Result<Self> {
        Ok(Self {
            mode,
            baseline,
            journal: Journal::open(&store.directory)?,
            unreadable_directories: UnreadableDirectories::load(&store)?,
            store,
            borrowed_paths: BorrowedPaths::default(),
            read_offsets: BTreeMap::new(),
            earlier_work: None,
            job_end_time: None,
        })
    }

    /// Rebuilds the tracker from the records in `store`. Returns `None` if tracking never started.
    pub(super) fn replay_journal(store: ContentStore, job_end_time: Option<SystemTime>) -> Result<Option<Self>> {
        let Some((mode, baseline)) = store.read_record(START_RECORD)? else { return Ok(None) };
        let mut tracker = Self { job_end_time, ..Self::open(mode, baseline, store)? };
        let tree = &mut tracker.baseline.tree;
        for event in &tracker.journal.events {
            match event {
                JournalEvent::Changed(Delta::File(file), _) => {
                    tree.set_unverified_version(&file.path, file.after.clone())
                }
                JournalEvent::Changed(Delta::Directory(directory), _) => {
                    tree.get_or_insert_directory(&directory.path).mode = directory.after;
                }
                JournalEvent::ToolStarted { path, initial_version, .. }
                | JournalEvent::WriteStarted { path, initial_version, .. } => {
                    tree.set_unverified_version(path, initial_version.clone());
                }
                _ => {}
            }
        }
        Ok(Some(tracker))
    }

    #[must_use]
    pub fn with_earlier_work(self, earlier_work: Option<EarlierWork>) -> Self {
        Self { earlier_work, ..self }
    }

    pub fn get_root(&self) -> &Path {
        self.baseline.tree.get_root()
    }

    /// Returns the paths that the job must not modify: every `.git` in the tree, and uninitialized submodules.
    pub fn get_git_entries(&self) -> Vec<PathBuf> {
        self.baseline.git_entries.iter().map(|entry| self.get_root().join(entry)).collect()
    }

    /// Lists the files that were modified, staged or untracked when the job started.
    pub fn list_dirty_paths(&self) -> Vec<String> {
        self.baseline.dirty_paths.iter().map(ToString::to_string).collect()
    }

    pub fn get_borrowed_paths(&self) -> BorrowedPaths {
        self.borrowed_paths.clone()
    }

    /// Call before a file tool of `agent` reads `path`, which must be absolute with symlinks resolved.
    pub fn record_tool_read(&mut self, path: &Path, agent: Option<&str>) -> Result<()> {
        const MAX_COPIED_BYTES: u64 = 1 << 20;
        let (root, tree) = (self.get_root(), &self.baseline.tree);
        // Tracking a dependency would turn its next reinstallation into a change.
        let is_relevant = |path: &TreePath| {
            tree.get_file(path).is_some() || !path.iter_parents().any(|parent| is_regenerable_candidate(root, &parent))
        };
        let path = TreePath::from_absolute(root, path).filter(is_relevant);
        let Some(path) = path.filter(|_| self.mode == TrackingMode::InPlace) else { return Ok(()) };
        let is_touched = self.journal.touched_paths.contains(&path);
        let result = self.record_current_state(&path, if is_touched { UNLIMITED_BYTES } else { MAX_COPIED_BYTES });
        self.read_offsets.insert((agent.map(String::from), path), self.journal.events.len());
        result
    }

    /// Call before a file tool of `agent` writes `path`, which must be absolute with symlinks resolved. After an error
    /// the write must be denied.
    pub fn record_tool_start(&mut self, path: &Path, agent: Option<&str>) -> Result<()> {
        let Some(path) = TreePath::from_absolute(self.get_root(), path) else { return Ok(()) };
        let initial_version = self.save_content(&path)?;
        let read_offset = self.read_offsets.get(&(agent.map(String::from), path.clone())).copied();
        let is_stale = |work: &EarlierWork| work.is_stale(self.get_root(), &path, initial_version.as_ref());
        if read_offset.is_none()
            && !self.journal.touched_paths.contains(&path)
            && self.earlier_work.as_ref().is_some_and(is_stale)
        {
            let name = path.to_sanitized_string();
            return Err(Error::usage(format!(
                "{name} has changed since your earlier work. Read it again, and keep the user's edits."
            )));
        }
        if self.journal.external_edit_indexes.get(&path).is_some_and(|&index| index >= read_offset.unwrap_or(0)) {
            let name = path.to_sanitized_string();
            return Err(Error::usage(format!("The user has changed {name}. Read it again, and keep their edit.")));
        }
        self.journal.append_events([JournalEvent::ToolStarted { path, initial_version, start_time: SystemTime::now() }])
    }

    /// Call after a file tool has written `path`.
    pub fn record_tool_end(&mut self, path: &Path, agent: Option<&str>) -> Result<()> {
        let Some(path) = TreePath::from_absolute(self.get_root(), path) else { return Ok(()) };
        let agent = agent.map(String::from);
        let scan = scan_path(&mut self.baseline.tree, &mut self.store, &path, UNLIMITED_BYTES);
        self.record_scan(scan, |_| Some(Author::Job { agent: agent.clone() }))?;
        self.journal.append_events([JournalEvent::ToolEnded { path, agent }])
    }

    /// Call before a command whose writes no listener observes. The tracker must use [`BackupMode::AtStart`].
    pub fn record_command_start(&mut self, id: u64, agent: Option<&str>) -> Result<()> {
        self.record_checkpoint(MAX_SNAPSHOT_FILE_BYTES)?;
        self.journal.append_events([JournalEvent::CommandStarted { id, agent: agent.map(String::from) }])
    }

    pub fn record_command_end(&mut self, id: u64) -> Result<()> {
        self.record_checkpoint(MAX_SNAPSHOT_FILE_BYTES)?;
        self.journal.append_events([JournalEvent::CommandEnded { id }])
    }

    /// Computes and stores the change set. All processes of the job must have exited. After an error, [`recover`] can
    /// complete the work.
    pub fn finish(mut self) -> Result<ChangeReport> {
        // If the whole tree was removed or unmounted after the job ended, the job did not delete its files.
        if self.get_root().join(".git").exists() || self.job_end_time.is_none() {
            self.record_checkpoint(0)?;
            while self.unreadable_directories.restore_permissions(self.baseline.tree.get_root()) {
                self.record_checkpoint(0)?;
            }
            self.record_unreadable_files()?;
        }
        let is_applied = self.mode == TrackingMode::InPlace;
        if let Some(repository) = self.baseline.tree.repositories.first().filter(|_| !is_applied) {
            keep_repository(self.get_root(), repository, &self.store.directory)
                .with_context("keep the job's stash and branches")?;
        }
        let change_set = compute_change_set(&self.baseline, self.journal.events, is_applied, &mut self.store)?;
        change_set.save(&self.store)?;

        // After an error here, the copies only remain until the job is pruned.
        if let Ok(mut referenced) = release_origin(&self.store, &change_set) {
            let versions = change_set.edits.files.iter().flat_map(|edit| [edit.before, edit.after]).flatten();
            referenced.extend(versions.map(|version| version.hash));
            self.store.retain_contents(&referenced);
        }
        [START_RECORD, JOURNAL_RECORD].into_iter().for_each(|name| self.store.remove_record(name));
        Ok(change_set.report)
    }

    /// Unlike [`Self::finish`], this changes nothing in the tree, so the job may be running.
    pub(super) fn preview_change_set(mut self) -> Result<ChangeSet> {
        self.record_checkpoint(0)?;
        compute_change_set(&self.baseline, self.journal.events, false, &mut self.store)
    }

    /// Lets the owner read each file that the job left unreadable, so that it can be stored.
    fn record_unreadable_files(&mut self) -> Result<()> {
        const OWNER_READ: u32 = 0o400;
        for path in self.journal.job_edited_paths.clone() {
            let (tree, root) = (&self.baseline.tree, self.get_root());
            if let Some(FileVersion { kind: FileKind::Regular { mode }, content: ContentLocation::Unavailable(stat) }) =
                tree.get_file(&path).and_then(|file| file.state.get_version())
                && FileStat::read(root, &path).is_ok_and(|current| current == Some(*stat))
                && fs::set_permissions(root.join(&path), Permissions::from_mode(mode | OWNER_READ)).is_ok()
            {
                let scan = scan_path(&mut self.baseline.tree, &mut self.store, &path, UNLIMITED_BYTES);
                self.record_scan(scan, |_| Some(Author::Job { agent: None }))?;
            }
        }
        Ok(())
    }

    /// Stores the current content of `path`, which the job is about to write. Fails if the write would lose data.
    fn save_content(&mut self, path: &TreePath) -> Result<Option<FileVersion>> {
        self.record_current_state(path, UNLIMITED_BYTES)?;
        let version = self.baseline.tree.get_file(path).and_then(|file| file.state.get_version()).cloned();
        // If the job itself made the file unreadable, its earlier content is already stored.
        if version.as_ref().is_some_and(|version| version.to_stored().is_none())
            && !self.journal.touched_paths.contains(path)
        {
            return Err(Error::system(format!(
                "Cannot save {} for `undo`: it is unreadable.",
                path.to_sanitized_string()
            )));
        }
        Ok(version)
    }

    /// Appends to the journal what has happened to `path` and its parents since they were last scanned.
    fn record_current_state(&mut self, path: &TreePath, max_copied_bytes: u64) -> Result<()> {
        let tree = &mut self.baseline.tree;
        let is_first_scan = tree.get_file(path).is_none() && tree.is_skipped(path);
        let mut scan = scan_path(tree, &mut self.store, path, max_copied_bytes);
        // An ignored file that no scan has covered counts as part of the baseline.
        scan.deltas.retain(|delta| !(is_first_scan && matches!(delta, Delta::File(_))));
        self.record_scan(scan, |_| None)
    }

    /// Scans the whole tree and appends the changes to the journal. Of the files that the job has not written, only
    /// those up to `max_external_bytes` are copied.
    fn record_checkpoint(&mut self, max_external_bytes: u64) -> Result<()> {
        let scan = scan_tree(&mut self.baseline.tree);
        let attribution = self.get_attribution();
        let is_touched = |path: &TreePath| {
            path.is_root()
                || self.journal.touched_paths.contains(path)
                || attribution.find_author(path) != Author::External
        };
        let touched: BTreeSet<_> = scan.possibly_modified.keys().filter(|path| is_touched(path)).cloned().collect();
        let unreadable = scan.unreadable_directories.iter().map(|path| (path.clone(), is_touched(path))).collect();
        let get_size_limit =
            |path: &TreePath| if touched.contains(path) { UNLIMITED_BYTES } else { max_external_bytes };
        let scan = scan.capture_files(&mut self.baseline.tree, &mut self.store, get_size_limit);
        // The deltas must reach the journal even if this fails, because no later scan reports them again.
        let result = self.unreadable_directories.record_scan(self.baseline.tree.get_root(), unreadable, &self.store);
        self.record_scan(scan, |_| None).and(result)
    }

    /// Appends the deltas of `scan` to the journal, and then returns its capture error, if any.
    fn record_scan(&mut self, scan: ScanResult, get_known_author: impl Fn(&TreePath) -> Option<Author>) -> Result<()> {
        let attribution = self.get_attribution();
        let attribute_delta = |delta: Delta| {
            let path = delta.get_path();
            let author = get_known_author(path).unwrap_or_else(|| attribution.find_author(path));
            JournalEvent::Changed(delta, author)
        };
        let events: Vec<_> = scan.deltas.into_iter().map(attribute_delta).collect();
        self.journal.append_events(events)?;
        self.journal.superseded_contents.drain(..).for_each(|hash| self.store.release_content(hash));
        scan.capture_result
    }

    fn get_attribution(&self) -> Attribution<'_> {
        Attribution {
            mode: self.mode,
            root: self.get_root(),
            journal: &self.journal,
            unreadable_directories: &self.unreadable_directories,
            job_end_time: self.job_end_time,
        }
    }
}

#[cfg(target_os = "linux")]
impl ChangeTracker {
    /// Saves `path`, and attributes its changes to the job until [`Self::record_write_end`].
    pub(super) fn record_write_start(&mut self, path: &TreePath, agent: Option<&str>) -> Result<()> {
        let (initial_version, agent) = (self.save_content(path)?, agent.map(String::from));
        let event = JournalEvent::WriteStarted { path: path.clone(), initial_version, agent };
        self.journal.append_events([event]).inspect_err(|_| {
            // The write is refused. Both events reach the file with the next successful append.
            let _ = self.journal.append_events([JournalEvent::WriteEnded { path: path.clone() }]);
        })
    }

    /// Records the result of a write as that of `author`.
    pub(super) fn record_write_end(&mut self, path: &TreePath, author: Author) -> Result<()> {
        // The other writer may have been one of the job's file tools.
        let overlaps_tool_call = self.journal.open_writes.get(path).is_some_and(|write| write.overlaps_tool_call);
        let author = (self.mode == TrackingMode::InPlace && !overlaps_tool_call).then_some(author);
        let scan = scan_path(&mut self.baseline.tree, &mut self.store, path, UNLIMITED_BYTES);
        self.record_scan(scan, |changed_path| author.clone().filter(|_| changed_path == path))?;
        self.journal.append_events([JournalEvent::WriteEnded { path: path.clone() }])
    }

    /// Records that the job's writes in the regenerable `directory` are not observed.
    pub(super) fn record_exemption(&mut self, directory: &TreePath) -> Result<()> {
        self.journal.append_events([JournalEvent::DirectoryExempted { path: directory.clone() }])
    }
}

/// Completes the change set from the journal in `store_directory`, after a crash or a failed [`ChangeTracker::finish`].
/// Returns `None` if tracking never started. It can run at any later time, and again after an error.
///
/// A change that is not in the journal is attributed to the job only if its `ctime` is not after `job_end_time`.
pub fn recover(store_directory: &Path, job_end_time: SystemTime) -> Result<Option<ChangeReport>> {
    let store = ContentStore::open(store_directory);
    if let Some(change_set) = ChangeSet::load_if_exists(&store)? {
        return Ok(Some(change_set.report));
    }
    ChangeTracker::replay_journal(store, Some(job_end_time))?.map(ChangeTracker::finish).transpose()
}
