//! Checks that findings cite existing lines of the reviewed revision, and attaches excerpts.

use std::cell::LazyCell;
use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};

use super::anchor::CodeAnchor;
use super::cited_file::{CitedFile, CitedFiles};
use super::file_snapshot::FileSnapshot;
use super::report::{Finding, SkipReason, format_path};
use super::spec::ReviewSpec;
use crate::error::Result;
use crate::fs::{normalize_path, strip_root};
use crate::secrets::{Redactor, is_secret_file};

const MAX_PATH_SUFFIXES: usize = 64;

/// Sets `located`, `excerpt` and `anchor`, makes `file` workspace-relative, and returns the cited files. After an
/// error, the findings in the files that were not read remain unlocated.
pub fn locate_findings(spec: &ReviewSpec, workspace: &Path, findings: &mut [Finding]) -> Result<CitedFiles> {
    let sent_paths: BTreeSet<&str> = spec.batches.iter().flat_map(|batch| &batch.files).map(String::as_str).collect();
    let candidates: Vec<_> =
        findings.iter().map(|finding| list_candidate_paths(spec, workspace, &finding.file, &sent_paths)).collect();
    let paths_to_read: BTreeSet<_> = candidates.iter().flatten().cloned().collect();
    let (mut files, redactor) = (CitedFiles::default(), LazyCell::new(|| Redactor::for_workspace(workspace)));
    let read_result = files.read_files(&spec.revision, workspace, &paths_to_read, &redactor);

    let get_stored = |path: &Path| spec.file_snapshots.get(&format_path(path));
    let capture_unedited = |path: &Path| {
        let snapshot = FileSnapshot::capture_all(&files.get_file(path)?.text);
        // A file that was edited during the review no longer has the reviewed lines.
        get_stored(path).is_none_or(|stored| stored.digest == snapshot.digest).then_some(snapshot)
    };
    let unedited: HashMap<_, _> =
        paths_to_read.iter().filter_map(|path| Some((path, capture_unedited(path)?))).collect();
    for (finding, paths) in findings.iter_mut().zip(&candidates) {
        if let Some((path, snapshot)) =
            paths.iter().find_map(|path| Some((path, unedited.get(path).or(get_stored(path))?)))
        {
            locate_in_file(spec, finding, path, snapshot);
            let file = files.get_file(path).filter(|_| finding.located);
            finding.anchor = file.and_then(|file| create_anchor(finding, file, !unedited.contains_key(path)));
        }
    }
    read_result.map(|()| files)
}

fn locate_in_file(spec: &ReviewSpec, finding: &mut Finding, path: &Path, snapshot: &FileSnapshot) {
    finding.file = format_path(path);
    let Some(lines) = finding.get_line_range().filter(|lines| *lines.start() <= snapshot.line_count) else { return };
    (finding.located, finding.line_end) = (true, Some(snapshot.line_count.min(*lines.end())));
    let is_secret = is_secret_file(path)
        || spec.skipped_files.iter().any(|file| file.path == finding.file && file.reason == SkipReason::Secret);
    finding.excerpt = snapshot.get_excerpt(lines).filter(|_| !is_secret);
}

fn create_anchor(finding: &Finding, file: &CitedFile, is_edited: bool) -> Option<CodeAnchor> {
    let lines = finding.get_line_range()?;
    let lines = if is_edited { finding.excerpt.as_ref()?.find_cited_lines(&lines, &file.text)? } else { lines };
    file.line_hashes.create_anchor(lines)
}

/// Lists the workspace-relative paths that the model may mean by `cited_path`, those in `sent_paths` first.
fn list_candidate_paths(
    spec: &ReviewSpec,
    workspace: &Path,
    cited_path: &str,
    sent_paths: &BTreeSet<&str>,
) -> Vec<PathBuf> {
    let path = Path::new(cited_path);
    if cited_path.is_empty() {
        return Vec::new();
    }
    if path.is_absolute() {
        return match strip_root(workspace, path) {
            Some(relative) => vec![relative],
            // The model read an exported revision, whose directory is not known here.
            None if !spec.is_on_disk() => (1..path.iter().count())
                .take(MAX_PATH_SUFFIXES)
                .map(|start| path.iter().skip(start).collect())
                .collect(),
            None => Vec::new(),
        };
    }
    let mut candidates = vec![normalize_path(path), normalize_path(&Path::new(&spec.start_directory).join(path))];
    candidates.sort_by_key(|candidate| !sent_paths.contains(format_path(candidate).as_str()));
    candidates.extend(["a", "b"].iter().filter_map(|prefix| path.strip_prefix(prefix).ok()).map(Path::to_owned));
    if let [unique_match] = sent_paths.iter().filter(|sent| Path::new(sent).ends_with(path)).collect::<Vec<_>>()[..] {
        candidates.push(unique_match.into());
    }
    candidates
}
