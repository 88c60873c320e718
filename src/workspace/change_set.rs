//! Reduces the journal to the job's own changes.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::baseline::Baseline;
use super::content_store::ContentStore;
use super::file_stat::{ignore_missing, open_directory};
use super::ignore_rules::find_ignored_paths;
use super::journal::{Author, JournalEvent};
use super::merge::merge_versions;
use super::path::TreePath;
use super::regenerable::find_regenerable_directories;
use super::report::{ChangeKind, ChangeReport, FileChange, MultiAgentFile};
use super::repository::store_committed_versions;
use super::restore::restore_file;
use super::tree::{GitTrackingStatus, TrackedTree};
use super::version::{Delta, FileVersion, StoredVersion, Transition, to_stored_or_absent};
use crate::error::{Context, Error, Result};

const RECORD_NAME: &str = "change";
/// Contains the earlier content of the files that the job changed and `undo` cannot restore.
const ORIGINALS_DIRECTORY: &str = "originals";

/// The transitions from one state of a tree to another, sorted by path.
#[derive(Default, Serialize, Deserialize)]
pub struct TreeEdits {
    pub files: Vec<Transition<StoredVersion>>,
    pub directories: Vec<Transition<u32>>,
}

impl TreeEdits {
    pub fn iter_paths(&self) -> impl Iterator<Item = &TreePath> {
        self.files.iter().map(|edit| &edit.path).chain(self.directories.iter().map(|edit| &edit.path))
    }

    pub fn to_inverse(&self) -> Self {
        fn invert_all<T: Copy>(edits: &[Transition<T>]) -> Vec<Transition<T>> {
            let invert =
                |edit: &Transition<T>| Transition { path: edit.path.clone(), before: edit.after, after: edit.before };
            edits.iter().map(invert).collect()
        }
        Self { files: invert_all(&self.files), directories: invert_all(&self.directories) }
    }
}

#[derive(Serialize, Deserialize)]
pub struct ChangeSet {
    pub edits: TreeEdits,
    /// The edited files that git ignores.
    pub ignored_paths: BTreeSet<TreePath>,
    /// The repository's hash function, with which `git apply` verifies binary files.
    pub object_format: String,
    /// Whether the user's workspace contains `edits`. Read it through `AppliedPaths`.
    pub is_applied: bool,
    pub report: ChangeReport,
}

/// The journal events of one file.
#[derive(Default)]
struct FileHistory {
    transitions: Vec<(Transition<FileVersion>, Author)>,
    agents: BTreeSet<String>,
    has_tool_call: bool,
}

impl FileHistory {
    fn is_new_file(&self) -> bool {
        self.transitions.first().is_some_and(|(transition, _)| transition.before.is_none())
    }

    fn iter_job_transitions(&self) -> impl Iterator<Item = &(Transition<FileVersion>, Author)> {
        self.transitions.iter().filter(|(_, author)| *author != Author::External)
    }
}

/// The job's net edit to one file.
enum JobEdit {
    Unchanged,
    Isolated(Transition<FileVersion>),
    /// An external edit changed the same lines.
    Conflicting,
}

pub fn compute_change_set(
    baseline: &Baseline,
    events: Vec<JournalEvent>,
    is_applied: bool,
    store: &mut ContentStore,
) -> Result<ChangeSet> {
    let tree = &baseline.tree;
    let (mut files, mut directories) = group_by_path(events);
    let transitions = files.values_mut().flat_map(|history| &mut history.transitions);
    let old_versions = transitions.filter_map(|(transition, _)| transition.before.as_mut());
    store_committed_versions(&tree.repositories, store, old_versions)?;

    // The current ignore rules apply, because a job may run a build first and write its .gitignore afterwards.
    let has_status = |path: &TreePath, status| tree.get_file(path).is_some_and(|file| file.git_status == status);
    let new_files =
        files.iter().filter(|(path, history)| history.is_new_file() && !has_status(path, GitTrackingStatus::Indexed));
    let new_ignored = find_ignored_paths(tree, new_files.map(|(path, _)| path));
    let new_directories = directories.iter().filter(|edit| edit.before.is_none()).map(|edit| edit.path.clone());
    let output_parents: BTreeSet<_> =
        new_ignored.iter().flat_map(TreePath::iter_parents).chain(new_directories).collect();
    let regenerable = find_regenerable_directories(tree, &baseline.dirty_paths, &output_parents);
    let is_regenerable = |path: &TreePath| path.iter_with_parents().any(|directory| regenerable.contains(&directory));
    let has_record = |path: &TreePath| {
        files.get(path).is_some_and(|history| !history.transitions.is_empty())
            || directories.binary_search_by(|edit| edit.path.cmp(path)).is_ok()
    };

    let mut change_set = ChangeSet {
        edits: TreeEdits::default(),
        ignored_paths: BTreeSet::new(),
        object_format: tree.repositories[0].object_format.clone(),
        is_applied,
        report: ChangeReport {
            already_dirty: baseline.dirty_paths.iter().map(ToString::to_string).collect(),
            vanished_ignored: list_deleted_ignored_paths(baseline, has_record),
            host_files_changed: list_unreadable_host_directories(tree),
            ..ChangeReport::default()
        },
    };
    for (path, history) in files {
        let is_new_ignored = new_ignored.contains(&path);
        let is_job_output = history.iter_job_transitions().next().is_some() && !is_regenerable(&path);
        if !is_new_ignored || is_job_output || history.has_tool_call || path.is_host_config() {
            let is_ignored =
                is_new_ignored || (!history.is_new_file() && has_status(&path, GitTrackingStatus::Ignored));
            change_set.add_file(&path, history, is_ignored, store)?;
        }
    }
    let parents: BTreeSet<_> = change_set.edits.files.iter().flat_map(|edit| edit.path.iter_parents()).collect();
    directories.retain(|edit| edit.before.is_some() || !is_regenerable(&edit.path) || parents.contains(&edit.path));
    change_set.edits.directories = directories;
    Ok(change_set)
}

impl ChangeSet {
    pub fn load_if_exists(store: &ContentStore) -> Result<Option<Self>> {
        // A record of format 1 ends before `ChangeReport::uncertain`.
        store.read_extended_record(RECORD_NAME, &[0])
    }

    pub fn load(store: &ContentStore) -> Result<Self> {
        Self::load_if_exists(store)?.ok_or_else(create_missing_error)
    }

    pub fn save(&self, store: &ContentStore) -> Result<()> {
        store.write_record(RECORD_NAME, self)
    }

    fn add_file(
        &mut self,
        path: &TreePath,
        mut history: FileHistory,
        is_ignored: bool,
        store: &mut ContentStore,
    ) -> Result<()> {
        let (report, name) = (&mut self.report, path.to_string());
        history.transitions.retain(|(transition, _)| transition.before != transition.after);
        let external: Vec<_> = history.transitions.iter().filter(|(_, author)| *author == Author::External).collect();
        if external.first().map(|(first, _)| &first.before) != external.last().map(|(last, _)| &last.after) {
            report.unattributed.push(name.clone());
        }
        let original = history.iter_job_transitions().next().and_then(|(first, _)| first.before.as_ref()?.to_stored());
        let is_uncertain = history.transitions.iter().any(|(_, author)| matches!(author, Author::Uncertain { .. }));
        match isolate_job_edit(history.transitions, store)? {
            JobEdit::Unchanged => return Ok(()),
            JobEdit::Conflicting => {
                report.entangled.push(name.clone());
                keep_original(store, path, original)?;
            }
            JobEdit::Isolated(Transition { path, before, after }) => {
                let change = match (&before, &after) {
                    (None, _) => ChangeKind::Added,
                    (_, None) => ChangeKind::Deleted,
                    _ => ChangeKind::Modified,
                };
                report.changes.push(FileChange { path: name.clone(), change, ignored: is_ignored });
                report.uncertain.extend(is_uncertain.then(|| name.clone()));
                self.ignored_paths.extend(is_ignored.then(|| path.clone()));
                match (to_stored_or_absent(&before), to_stored_or_absent(&after)) {
                    (Some(before), Some(after)) => self.edits.files.push(Transition { path, before, after }),
                    _ => {
                        report.unsaved.push(name.clone());
                        keep_original(store, &path, original)?;
                    }
                }
            }
        }
        report.host_files_changed.extend(path.is_host_config().then(|| name.clone()));
        if history.agents.len() > 1 {
            report.written_by_several.push(MultiAgentFile { path: name, agents: history.agents.into_iter().collect() });
        }
        Ok(())
    }
}

pub fn require_change_set(store_directory: &Path) -> Result<()> {
    if store_directory.join(RECORD_NAME).exists() { Ok(()) } else { Err(create_missing_error()) }
}

fn create_missing_error() -> Error {
    Error::usage("The job has no stored change set.")
}

fn keep_original(store: &ContentStore, path: &TreePath, original: Option<StoredVersion>) -> Result<()> {
    let Some(version) = original else { return Ok(()) };
    let directory = store.directory.join(ORIGINALS_DIRECTORY);
    // The original of a parent may be a symlink, which must not be followed.
    if path.iter_parents().any(|parent| directory.join(&parent).symlink_metadata().is_ok_and(|file| !file.is_dir())) {
        return Ok(());
    }
    std::fs::create_dir_all(directory.join(path.parent()))
        .and_then(|()| restore_file(store, version, &directory.join(path)))
        .with_context(format_args!("keep the original of {}", path.to_sanitized_string()))
}

/// Returns the history of each file, and the directories that the job changed.
fn group_by_path(events: Vec<JournalEvent>) -> (BTreeMap<TreePath, FileHistory>, Vec<Transition<u32>>) {
    let mut files: BTreeMap<_, FileHistory> = BTreeMap::new();
    let mut directories: BTreeMap<_, Transition<u32>> = BTreeMap::new();
    for event in events {
        match event {
            JournalEvent::Changed(Delta::File(transition), author) => {
                let history = files.entry(transition.path.clone()).or_default();
                if let Author::Job { agent } | Author::Uncertain { agent } = &author {
                    history.agents.extend(agent.clone());
                }
                history.transitions.push((transition, author));
            }
            JournalEvent::Changed(Delta::Directory(transition), Author::External | Author::Both) => {
                _ = directories.remove(&transition.path)
            }
            JournalEvent::Changed(Delta::Directory(transition), _) => {
                let entry = directories.entry(transition.path.clone());
                entry.and_modify(|combined| combined.after = transition.after).or_insert(transition);
            }
            JournalEvent::ToolStarted { path, .. } => files.entry(path).or_default().has_tool_call = true,
            // If two calls overlap, the delta of the first to end contains the writes of both.
            JournalEvent::ToolEnded { path, agent } => files.entry(path).or_default().agents.extend(agent),
            JournalEvent::CommandStarted { .. }
            | JournalEvent::CommandEnded { .. }
            | JournalEvent::WriteStarted { .. }
            | JournalEvent::WriteEnded { .. }
            | JournalEvent::DirectoryExempted { .. } => {}
        }
    }
    (files, directories.into_values().filter(|edit| edit.before != edit.after).collect())
}

/// Computes the transition from the file with only the external edits to the current file.
fn isolate_job_edit(transitions: Vec<(Transition<FileVersion>, Author)>, store: &mut ContentStore) -> Result<JobEdit> {
    let mut job_edit: Option<Transition<FileVersion>> = None;
    for (transition, author) in transitions {
        job_edit = match (job_edit, author) {
            (None, Author::External) => None,
            (_, Author::Both) => return Ok(JobEdit::Conflicting),
            (None, Author::Job { .. } | Author::Uncertain { .. }) => Some(transition),
            (Some(edit), Author::Job { .. } | Author::Uncertain { .. }) => {
                Some(Transition { before: edit.before, ..transition })
            }
            (Some(edit), Author::External) => {
                let versions = [&transition.before, &edit.before, &transition.after].map(to_stored_or_absent);
                let [Some(base), Some(ours), Some(theirs)] = versions else { return Ok(JobEdit::Conflicting) };
                let Ok(without_job) = merge_versions(store, base, ours, theirs)? else {
                    return Ok(JobEdit::Conflicting);
                };
                Some(Transition { before: without_job.map(FileVersion::from), ..transition })
            }
        }
        .filter(|edit| edit.before != edit.after);
    }
    Ok(job_edit.map_or(JobEdit::Unchanged, JobEdit::Isolated))
}

/// Lists the outermost ignored paths that were deleted and have no backup.
fn list_deleted_ignored_paths(baseline: &Baseline, has_record: impl Fn(&TreePath) -> bool) -> Vec<String> {
    let is_deleted = |path: &&TreePath| baseline.tree.get_root().join(path).symlink_metadata().is_err();
    let deleted: BTreeSet<_> = baseline.skipped_ignored_paths.iter().filter(is_deleted).collect();
    deleted
        .iter()
        .filter(|path| !deleted.contains(&path.parent()) && !has_record(path))
        .map(ToString::to_string)
        .collect()
}

/// The tracker cannot list a directory without read permission, but a host can still open its files by name.
fn list_unreadable_host_directories(tree: &TrackedTree) -> Vec<String> {
    let is_unreadable = |path: &TreePath| ignore_missing(open_directory(&tree.get_root().join(path))).is_err();
    let paths = tree.directories.keys().filter(|path| path.is_host_config() && is_unreadable(path));
    paths.map(ToString::to_string).collect()
}
