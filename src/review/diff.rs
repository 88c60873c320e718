//! Compares two versions of a file, and formats the result as numbered rows with context and with secrets masked.

use std::ops::Range;
use std::path::{Path, PathBuf};

use gix_imara_diff::{Algorithm, Diff, InternedInput};

use super::changed_files::ChangedFile;
use super::file_snapshot::FileSnapshot;
use super::report::format_path;
use super::source_text::SourceText;
use crate::git::objects::EntryKind;
use crate::secrets::{MASK, Redactor};
use crate::text;

const CONTEXT_LINES: usize = 20;
/// A file with at most this many lines is shown in full.
const MAX_FULL_FILE_LINES: usize = 200;
/// A longer line is wrapped into several rows, so that any row fits in any batch.
pub const MAX_ROW_BYTES: usize = 1_000;
/// Replaces omitted unchanged lines.
const ELLIPSIS_ROW: &str = "...\n";

pub struct FileDiff {
    pub path: PathBuf,
    /// The path and a description of the change, on one line.
    pub heading: String,
    /// The ids of the old and the new blob.
    pub blob_ids: [Option<String>; 2],
    /// Each is a sequence of newline-terminated rows.
    pub hunks: Vec<String>,
    /// Whether a version is not UTF-8.
    pub is_malformed: bool,
    pub has_masked_secret: bool,
    /// The number of masks in `hunks`.
    pub masked_count: usize,
    /// The lines of the new version that `hunks` show. `None` for a deleted file.
    pub snapshot: Option<FileSnapshot>,
}

impl FileDiff {
    pub fn new(file: &ChangedFile, old: Option<&SourceText>, new: Option<&SourceText>, redactor: &Redactor) -> Self {
        let [(old_text, old_has_secret), (new_text, new_has_secret)] =
            [old, new].map(|side| side.map(|side| side.mask_secrets(redactor)).unwrap_or_default());
        let has_masked_secret = old_has_secret || new_has_secret;
        let get_file_line = |index| new.map_or(index, |new| new.get_file_line(index));
        let [old_lines, new_lines] = [&old_text, &new_text].map(|text| {
            text.split_inclusive('\n').enumerate().map(|(index, line)| (get_file_line(index), line)).collect::<Vec<_>>()
        });
        let (hunks, line_ranges) = format_hunks(&compute_edits(old, new), &old_lines, &new_lines);
        let file_ranges = line_ranges.into_iter().filter(|range| !range.is_empty());
        let file_ranges = file_ranges.map(|range| get_file_line(range.start)..get_file_line(range.end - 1) + 1);
        let description = describe_change(file, old, new, hunks.is_empty());
        Self {
            path: file.path.clone(),
            heading: format!("{} ({description})", quote_path(&file.path)),
            blob_ids: [&file.old, &file.new].map(|entry| entry.as_ref().map(|entry| entry.id.clone())),
            is_malformed: old.iter().chain(&new).any(|side| side.is_malformed),
            has_masked_secret,
            masked_count: hunks.iter().filter(|_| has_masked_secret).map(|hunk| hunk.matches(MASK).count()).sum(),
            hunks,
            snapshot: new.map(|new| FileSnapshot::capture(&new.align_lines(&new_text), file_ranges)),
        }
    }
}

/// The 0-based line of the file, and its text.
type NumberedLine<'a> = (usize, &'a str);

/// Formats `path` for a prompt. A path with a control character or a quote becomes a JSON string.
pub fn quote_path(path: &Path) -> String {
    let path = format_path(path);
    let needs_quotes = path.contains(|character: char| character.is_control() || character == '"');
    if needs_quotes { serde_json::Value::from(path).to_string() } else { path }
}

fn describe_kind(kind: EntryKind) -> &'static str {
    match kind {
        EntryKind::File => "file",
        EntryKind::Executable => "executable file",
        EntryKind::Symlink => "symbolic link, shown as its target",
        EntryKind::Submodule => "submodule",
    }
}

fn describe_change(
    file: &ChangedFile,
    old: Option<&SourceText>,
    new: Option<&SourceText>,
    has_no_rows: bool,
) -> String {
    let mut notes = vec![match (&file.old, &file.new) {
        (None, Some(new)) => format!("new {}", describe_kind(new.kind)),
        (Some(old), None) => format!("deleted {}", describe_kind(old.kind)),
        (Some(old), Some(new)) if old.kind != new.kind => {
            format!("was: {}; now: {}", describe_kind(old.kind), describe_kind(new.kind))
        }
        (_, new) => format!("changed {}", describe_kind(new.as_ref().map_or(EntryKind::File, |new| new.kind))),
    }];
    notes.extend(file.renamed_from.iter().map(|old_path| format!("renamed from {}", quote_path(old_path))));
    if let [Some(before), Some(after)] = [old, new].map(|side| side.and_then(SourceText::describe_line_endings))
        && before != after
    {
        notes.push(format!("line ends went from {before} to {after}"));
    }
    let is_notebook = old.iter().chain(&new).any(|side| side.is_notebook());
    if is_notebook {
        notes.push("notebook: only the source of its cells is shown, numbered by the lines of the file".into());
    }
    match old.zip(new) {
        Some(_) if has_no_rows && is_notebook => notes.push("same source".into()),
        Some((old, new)) if has_no_rows && old.bytes != new.bytes => notes.push("same text, other encoding".into()),
        Some(_) if has_no_rows => notes.push("same content".into()),
        None if has_no_rows => notes.push("empty".into()),
        _ => {}
    }
    if old.iter().chain(&new).any(|side| side.is_malformed) {
        notes.push("bytes that are not UTF-8 show as \\xNN".into());
    }
    notes.join("; ")
}

/// The 0-based range of old lines, and the range of new lines that replaces it.
struct LineEdit {
    old: Range<usize>,
    new: Range<usize>,
}

fn compute_edits(old: Option<&SourceText>, new: Option<&SourceText>) -> Vec<LineEdit> {
    let mut input = InternedInput::default();
    input.update_before(old.into_iter().flat_map(SourceText::split_lines));
    input.update_after(new.into_iter().flat_map(SourceText::split_lines));
    let mut diff = Diff::compute(Algorithm::Myers, &input);
    diff.postprocess_lines(&input);
    let to_usize = |range: Range<u32>| range.start as usize..range.end as usize;
    diff.hunks().map(|hunk| LineEdit { old: to_usize(hunk.before), new: to_usize(hunk.after) }).collect()
}

/// Returns the hunks, and for each the 0-based range of `new_lines` that it shows.
fn format_hunks(
    edits: &[LineEdit],
    old_lines: &[NumberedLine],
    new_lines: &[NumberedLine],
) -> (Vec<String>, Vec<Range<usize>>) {
    let context_lines = if new_lines.len() <= MAX_FULL_FILE_LINES { MAX_FULL_FILE_LINES } else { CONTEXT_LINES };
    let format_hunk = |edits: &[LineEdit]| {
        let start = edits[0].new.start.saturating_sub(context_lines);
        let mut hunk = String::from(if start > 0 { ELLIPSIS_ROW } else { "" });
        let mut next_line = start;
        for edit in edits {
            push_rows(&mut hunk, RowKind::Unchanged, new_lines, next_line..edit.new.start);
            push_rows(&mut hunk, RowKind::Removed, old_lines, edit.old.clone());
            push_rows(&mut hunk, RowKind::Added, new_lines, edit.new.clone());
            next_line = edit.new.end;
        }
        let end = new_lines.len().min(next_line + context_lines);
        push_rows(&mut hunk, RowKind::Unchanged, new_lines, next_line..end);
        (hunk, start..end)
    };
    let groups = edits.chunk_by(|previous, next| next.new.start - previous.new.end <= 2 * context_lines);
    let (mut hunks, line_ranges): (Vec<_>, Vec<_>) = groups.map(format_hunk).unzip();
    if let Some((last_hunk, last_range)) = hunks.last_mut().zip(line_ranges.last())
        && last_range.end < new_lines.len()
    {
        last_hunk.push_str(ELLIPSIS_ROW);
    }
    (hunks, line_ranges)
}

#[derive(Clone, Copy, PartialEq)]
enum RowKind {
    Unchanged,
    Added,
    Removed,
}

/// A removed line has no number, so that the model can cite only lines of the reviewed revision.
fn push_rows(hunk: &mut String, kind: RowKind, lines: &[NumberedLine], range: Range<usize>) {
    for (index, line) in &lines[range] {
        let gutter = match kind {
            RowKind::Unchanged => format!(" {}", index + 1),
            RowKind::Added => format!("+{}", index + 1),
            RowKind::Removed => "-".to_owned(),
        };
        let sanitized = text::sanitize_text(line);
        let (mut remaining, mut separator) = (sanitized.trim_end_matches('\n'), "|");
        loop {
            let (row, overflow) = remaining.split_at(remaining.floor_char_boundary(MAX_ROW_BYTES));
            let is_truncated = kind == RowKind::Unchanged && !overflow.is_empty();
            let note = if is_truncated { "[rest of this unchanged line not shown]" } else { "" };
            hunk.extend([gutter.as_str(), separator, row, note, "\n"]);
            if is_truncated || overflow.is_empty() {
                break;
            }
            (remaining, separator) = (overflow, ">");
        }
        if kind != RowKind::Unchanged && !line.ends_with('\n') {
            hunk.push_str("\\ no line end\n");
        }
    }
}
