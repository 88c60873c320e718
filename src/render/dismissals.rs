//! `dismiss`.

use crate::review::{Dismissal, FindingRecord, format_inline};

pub fn render_dismissal_update(dismissal: &Dismissal, is_undone: bool) -> String {
    let FindingRecord { id, title, file, .. } = &dismissal.record;
    let (title, file) = (format_inline(title), format_inline(file));
    match is_undone {
        true => format!("Finding {id} is no longer dismissed: {title}\n"),
        false => format!("Dismissed {id}: {title}\nLater reviews suppress it until its lines in {file} change.\n"),
    }
}

/// Each of `entries` has the first cited line in the working tree, unless the dismissal has lapsed there.
pub fn render_dismissal_list(entries: &[(&Dismissal, Option<usize>)]) -> String {
    if entries.is_empty() {
        return "No finding is dismissed in this repository.\n".into();
    }
    let render_entry = |(Dismissal { record, reason, dismissed_at }, line): &(&Dismissal, Option<usize>)| {
        let line = line.map_or(" (lapsed here: the cited code has changed)".into(), |line| format!(":{line}"));
        let reason = if reason.is_empty() { String::new() } else { format!("   Reason: {}\n", format_inline(reason)) };
        let (title, file, date) =
            (format_inline(&record.title), format_inline(&record.file), dismissed_at.strftime("%F"));
        format!("{} [{}] {title}\n   {file}{line}  dismissed {date}\n{reason}", record.id, record.severity)
    };
    entries.iter().map(render_entry).collect::<Vec<_>>().join("\n")
}
