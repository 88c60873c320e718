//! Synchronizes the tracked tree with the disk.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::io;
use std::path::Path;
use std::time::SystemTime;

use parking_lot::Mutex;

use super::content_store::ContentStore;
use super::file_stat::{DirectoryEntry, FileStat, ignore_missing, list_directory, open_directory};
use super::path::{TreePath, is_git_name};
use super::regenerable::find_regenerable_directories;
use super::tree::{FileState, GitTrackingStatus, TrackedDirectory, TrackedTree, UntrackedEntry};
use super::version::{ContentLocation, Delta, FileVersion, Transition};
use crate::error::{Context, Result};

/// With fewer files, starting a thread costs more than it saves.
const MIN_FILES_PER_THREAD: usize = 2000;
const MAX_THREADS: usize = 8;
const MAX_COMPARED_BYTES: u64 = 100 << 20;

/// One pass over the disk.
pub struct Scan {
    /// A [`FileStat`] within one tick of this time does not prove that a file is unchanged.
    start_time: SystemTime,
    /// The files to capture, with their metadata if they still exist.
    pub possibly_modified: BTreeMap<TreePath, Option<FileStat>>,
    /// The outermost directories whose permissions prevent scanning them.
    pub unreadable_directories: BTreeSet<TreePath>,
    result: ScanResult,
}

#[must_use]
pub struct ScanResult {
    /// The changes since the previous scan. The tree already contains them, even if `capture_result` is an error.
    pub deltas: Vec<Delta>,
    /// An error if a file could not be stored. It has no delta, and the next scan captures it again.
    pub capture_result: Result<()>,
}

/// The differences found in one directory.
#[derive(Default)]
struct DirectoryScan {
    mode: Option<u32>,
    possibly_modified: Vec<(OsString, Option<FileStat>)>,
    /// Subdirectories, and files that are not tracked.
    other_entries: Vec<DirectoryEntry>,
}

/// Scans all of `tree`. [`Scan::capture_files`] completes the scan.
pub fn scan_tree(tree: &mut TrackedTree) -> Scan {
    let mut scan = Scan::start();
    let mut entries = scan.scan_directories(tree, |_| true);
    while !entries.is_empty() {
        entries.retain(|entry| !tree.is_skipped(&entry.path));
        let directories = entries.iter().filter(|entry| entry.is_directory).map(|entry| &entry.path);
        let regenerable = find_regenerable_directories(tree, &BTreeSet::new(), directories);
        let mut new_directories = BTreeSet::new();
        for entry in entries {
            if is_git_name(entry.path.file_name()) || regenerable.contains(&entry.path) {
                tree.exclude_path(&entry.path);
            } else {
                new_directories.extend(scan.track_entry(tree, entry, false));
            }
        }
        entries = scan.scan_directories(tree, |path| new_directories.contains(path));
    }
    scan
}

/// Scans `path` and its parents, and stores it if it has at most `size_limit` bytes. It is tracked from then on, even
/// if git ignores it.
pub fn scan_path(tree: &mut TrackedTree, store: &mut ContentStore, path: &TreePath, size_limit: u64) -> ScanResult {
    let mut scan = Scan::start();
    let stat =
        match FileStat::read(tree.get_root(), path).with_context(format_args!("read {}", path.to_sanitized_string())) {
            Ok(stat) => stat,
            Err(error) => return ScanResult { deltas: Vec::new(), capture_result: Err(error) },
        };
    for directory in path.iter_with_parents() {
        let stat = if directory == *path { stat } else { FileStat::read(tree.get_root(), &directory).ok().flatten() };
        let mode = stat.and_then(|stat| stat.get_directory_mode());
        if mode.is_some() || tree.directories.contains_key(&directory) {
            scan.set_directory_mode(tree, &directory, mode);
        }
    }
    match (stat, &tree.get_or_insert_file(path).state) {
        (Some(stat), FileState::Present { stat: Some(known_stat), version }) if *known_stat == stat => {
            // An unmodified file is stored too, because reconstructing it from its git blob can be inexact.
            if version.to_stored().is_none() {
                scan.result.capture_result =
                    store.capture_file(tree.get_root(), path, stat, size_limit).map(|version| {
                        if version.as_ref().is_some_and(|version| version.to_stored().is_some()) {
                            tree.get_or_insert_file(path).state = FileState::new(version, Some(stat));
                        }
                    });
            }
        }
        _ => _ = scan.possibly_modified.insert(path.clone(), stat),
    }
    scan.capture_files(tree, store, |_| size_limit)
}

impl Scan {
    pub fn start() -> Self {
        Self {
            start_time: SystemTime::now(),
            possibly_modified: BTreeMap::new(),
            unreadable_directories: BTreeSet::new(),
            result: ScanResult { deltas: Vec::new(), capture_result: Ok(()) },
        }
    }

    /// Adds `entry` to `tree`. Returns its path if it is a directory, which the caller must scan next.
    pub fn track_entry(&mut self, tree: &mut TrackedTree, entry: UntrackedEntry, is_ignored: bool) -> Option<TreePath> {
        let path = entry.path;
        if entry.is_directory {
            tree.get_or_insert_directory(&path).is_ignored |= is_ignored;
            return Some(path);
        }
        tree.get_or_insert_file(&path).git_status =
            if is_ignored { GitTrackingStatus::Ignored } else { GitTrackingStatus::Untracked };
        let stat = FileStat::read(tree.get_root(), &path).ok().flatten();
        self.possibly_modified.insert(path, stat);
        None
    }

    /// Scans the directories that match `is_selected`, and returns their entries that are not in `tree`.
    pub fn scan_directories(
        &mut self,
        tree: &mut TrackedTree,
        is_selected: impl Fn(&TreePath) -> bool,
    ) -> Vec<UntrackedEntry> {
        let mut untracked = Vec::new();
        for (path, result) in scan_in_parallel(tree, is_selected, self.start_time) {
            // If the parent is no longer a directory, `result` was read through a symlink.
            let is_reachable = path.is_root() || tree.directories[&path.parent()].mode.is_some();
            let scan = match ignore_missing(result) {
                Ok(Some(scan)) if is_reachable => scan,
                Err(_) if is_reachable => {
                    // A path below an unreadable directory is omitted: one of its parents may be a symlink.
                    let unreadable = &mut self.unreadable_directories;
                    if !path.iter_parents().chain([TreePath::default()]).any(|parent| unreadable.contains(&parent)) {
                        unreadable.insert(path);
                    }
                    continue;
                }
                _ => scan_deleted_directory(tree.get_or_insert_directory(&path)),
            };
            self.set_directory_mode(tree, &path, scan.mode);
            self.possibly_modified
                .extend(scan.possibly_modified.into_iter().map(|(name, stat)| (path.join(name), stat)));
            for DirectoryEntry { name, is_directory } in scan.other_entries {
                let path = path.join(name);
                if !(is_directory && tree.directories.contains_key(&path)) {
                    untracked.push(UntrackedEntry { path, is_directory });
                }
            }
        }
        untracked
    }

    fn set_directory_mode(&mut self, tree: &mut TrackedTree, path: &TreePath, after: Option<u32>) {
        let before = std::mem::replace(&mut tree.get_or_insert_directory(path).mode, after);
        if before != after && !path.is_root() {
            self.result.deltas.push(Delta::Directory(Transition { path: path.clone(), before, after }));
        }
    }

    /// Stores the `possibly_modified` files, each unless it exceeds its size limit, and ends the scan.
    pub fn capture_files(
        mut self,
        tree: &mut TrackedTree,
        store: &mut ContentStore,
        get_size_limit: impl Fn(&TreePath) -> u64,
    ) -> ScanResult {
        for (path, stat) in self.possibly_modified {
            let before = tree.get_or_insert_file(&path).state.get_version().cloned();
            let content = before.as_ref().map(|version| &version.content);
            let is_unchanged = matches!((content, stat), (Some(ContentLocation::Unavailable(old)), Some(new)) if old.differs_only_in_ctime(new));
            // If the earlier content is known, comparing it shows whether the file was only touched.
            let is_comparable = matches!(content, Some(ContentLocation::Stored(_) | ContentLocation::Committed { .. }));
            let size_limit = get_size_limit(&path).max(if is_comparable { MAX_COMPARED_BYTES } else { 0 });
            let after = match stat.map_or(Ok(None), |stat| {
                store.recapture_file(tree.get_root(), &path, stat, size_limit, before.as_ref())
            }) {
                Ok(after) => after,
                // The scan continues, because a deletion or a small file may still be recorded on a full disk.
                Err(error) => {
                    tree.set_unverified_version(&path, before);
                    self.result.capture_result = Err(error);
                    continue;
                }
            };
            let stable_stat = stat.and_then(|stat| stat.filter_stable(self.start_time));
            tree.get_or_insert_file(&path).state = FileState::new(after.clone(), stable_stat);
            if before != after && !is_unchanged {
                self.result.deltas.push(Delta::File(Transition { path, before, after }));
            }
        }
        self.result
    }
}

/// Returns the results sorted by path, so that a directory precedes its subdirectories.
fn scan_in_parallel(
    tree: &mut TrackedTree,
    is_selected: impl Fn(&TreePath) -> bool,
    now: SystemTime,
) -> Vec<(TreePath, io::Result<DirectoryScan>)> {
    let root = tree.get_root().to_owned();
    let selected: Vec<_> = tree.directories.iter_mut().filter(|(path, _)| is_selected(path)).collect();
    let file_count: usize = selected.iter().map(|(_, directory)| directory.files.len()).sum();
    let thread_count = match file_count / MIN_FILES_PER_THREAD {
        0 | 1 => 1,
        limit => std::thread::available_parallelism().map_or(1, |cores| cores.get().min(limit).min(MAX_THREADS)),
    };
    let queue = Mutex::new(selected.into_iter());
    let drain_queue = || -> Vec<_> {
        let directories = std::iter::from_fn(|| queue.lock().next());
        directories.map(|(path, directory)| (path.clone(), scan_directory(directory, &root.join(path), now))).collect()
    };
    std::thread::scope(|scope| {
        let threads: Vec<_> = (1..thread_count).map(|_| scope.spawn(drain_queue)).collect();
        let mut results = drain_queue();
        results.extend(threads.into_iter().flat_map(|thread| thread.join().expect("a scan thread panicked")));
        results.sort_by(|(left, _), (right, _)| left.cmp(right));
        results
    })
}

fn scan_directory(directory: &mut TrackedDirectory, absolute: &Path, now: SystemTime) -> io::Result<DirectoryScan> {
    let descriptor = open_directory(absolute)?;
    // Unlike `fstat`, a lookup of "." fails in a directory that has read but not search permission.
    let directory_stat = FileStat::read_at(&descriptor, ".".as_ref())?;
    let mut scan = DirectoryScan { mode: directory_stat.get_directory_mode(), ..DirectoryScan::default() };
    // On a case-insensitive file system, only a listing detects a rename from `a` to `A`.
    let mut listed_names = None;
    if directory.listing_stat != Some(directory_stat) {
        let mut names = Vec::new();
        for entry in list_directory(absolute)? {
            if !entry.is_directory && directory.files.contains_key(&entry.name) {
                names.push(entry.name);
            } else if !directory.excluded_names.contains(&entry.name) {
                scan.other_entries.push(entry);
            }
        }
        names.sort_unstable();
        listed_names = Some(names.into_iter().peekable());
        directory.listing_stat = directory_stat.filter_stable(now);
    }
    for (name, file) in &mut directory.files {
        let exists = match &mut listed_names {
            Some(names) => names.next_if_eq(name).is_some(),
            None => !matches!(file.state, FileState::Absent),
        };
        let stat = if exists { ignore_missing(FileStat::read_at(&descriptor, name)) } else { Ok(None) };
        if let Ok(stat) = stat
            && !confirm_unchanged(&mut file.state, stat, now)
        {
            scan.possibly_modified.push((name.clone(), stat));
        }
    }
    Ok(scan)
}

fn scan_deleted_directory(directory: &mut TrackedDirectory) -> DirectoryScan {
    directory.listing_stat = None;
    let deleted = directory.files.iter().filter(|(_, file)| !matches!(file.state, FileState::Absent));
    DirectoryScan { possibly_modified: deleted.map(|(name, _)| (name.clone(), None)).collect(), ..Default::default() }
}

/// Returns whether `current_stat` proves that `state` is still valid. A confirmed `Expected` state becomes `Present`.
fn confirm_unchanged(state: &mut FileState, current_stat: Option<FileStat>, now: SystemTime) -> bool {
    match state {
        FileState::Absent => current_stat.is_none(),
        FileState::Present { stat, .. } => current_stat.is_some() && *stat == current_stat,
        FileState::Expected(_) => {
            let stable = current_stat.and_then(|stat| Some((stat.filter_stable(now)?, stat.get_file_kind()?)));
            let (FileState::Expected(mut content), Some((stat, kind))) = (std::mem::take(state), stable) else {
                return false;
            };
            if let ContentLocation::Committed { size, .. } = &mut content {
                *size = stat.size;
            }
            *state = FileState::Present { stat: Some(stat), version: FileVersion { kind, content } };
            true
        }
    }
}
