//! Updates a finding for the edits that were made after its review started.

use std::path::Path;

use crate::review::{Finding, read_citable_text};
use crate::secrets::Redactor;

/// Moves `finding` to the nearest occurrence of its cited lines in the current file. Returns false if there is none.
pub fn relocate_finding(finding: &mut Finding, workspace: &Path, redactor: &Redactor) -> bool {
    let path = workspace.join(&finding.file);
    let Ok(metadata) = path.symlink_metadata() else { return false };
    let (Some(line_range), Some(excerpt), true) = (finding.get_line_range(), &mut finding.excerpt, metadata.is_file())
    else {
        return true;
    };
    let Some(current_text) = read_citable_text(workspace, finding.file.as_ref(), redactor) else { return false };
    let Some(new_range) = excerpt.find_cited_lines(&line_range, &current_text) else { return false };
    if new_range != line_range {
        (finding.line_start, finding.line_end) = (Some(*new_range.start()), Some(*new_range.end()));
        (excerpt.lines, excerpt.first_line) = (excerpt.get_cited_lines(&line_range).to_vec(), *new_range.start());
    }
    true
}
