//! The report of the files that a job changed.

use std::collections::BTreeMap;

use crate::text::{MAX_LISTED_NAMES, format_count, format_name_list, sanitize_name, truncate_list};
use crate::workspace::{ChangeReport, FileChange, MultiAgentFile};

const MAX_LISTED_CHANGES: usize = 40;
/// A top-level directory with more changes of one kind to ignored files gets one line for them.
const MAX_LISTED_IGNORED_CHANGES: usize = 5;

/// Returns the warnings to show before the job's answer.
pub fn render_alerts(report: &ChangeReport) -> Vec<String> {
    let label = "The job changed files that make an agent host run code; read them before you start one here";
    let multi_agent_files = report.written_by_several.iter().map(|MultiAgentFile { path, agents }| {
        let agent_count = format_count(agents.len(), "agent");
        format!("{} was written by {agent_count}: {}", sanitize_name(path), format_name_list(agents))
    });
    let host_files = render_path_list(label, &report.host_files_changed);
    host_files.into_iter().chain(truncate_list(multi_agent_files, MAX_LISTED_NAMES)).collect()
}

/// Lists the job's changes, then the paths that `undo` does not restore. The text has no trailing newline.
pub fn render_report(report: &ChangeReport) -> String {
    let mut lines = vec![match report.changes.len() {
        0 if report.entangled.is_empty() => "The job changed no files.".into(),
        0 => "The job has no changes that can be undone separately.".into(),
        count => format!("The job changed {}:", format_count(count, "file")),
    }];
    let changes = render_changes(&report.changes).into_iter();
    lines.extend(truncate_list(changes, MAX_LISTED_CHANGES).map(|line| format!("  {line}")));
    let exceptions = [
        ("May include your own edits (undo saves each file that it replaces)", &report.uncertain),
        ("Too large to store, or unreadable (skipped by diff, apply and undo)", &report.unsaved),
        ("Ignored paths that were deleted and cannot be restored", &report.vanished_ignored),
        ("Conflicting edits by the job and another process (not undone)", &report.entangled),
        ("Changed during the job, but not by it (not undone)", &report.unattributed),
        ("Already uncommitted before the job", &report.already_dirty),
    ];
    lines.extend(exceptions.into_iter().filter_map(|(label, paths)| render_path_list(label, paths)));
    lines.join("\n")
}

/// Lists the files that git sees first, so that ignored ones cannot crowd them out.
fn render_changes(changes: &[FileChange]) -> Vec<String> {
    let mut ignored_groups: BTreeMap<_, Vec<_>> = BTreeMap::new();
    let mut lines = Vec::new();
    for FileChange { path, change, ignored } in changes {
        if *ignored {
            let directory = path.split_once('/').map_or(".", |(directory, _)| directory);
            ignored_groups.entry((directory, change.to_string())).or_default().push(path);
        } else {
            lines.push(format!("{change:8}  {}", sanitize_name(path)));
        }
    }
    for ((directory, change), paths) in ignored_groups {
        if paths.len() > MAX_LISTED_IGNORED_CHANGES {
            lines.push(format!("{change:8}  {}/ ({} files ignored by git)", sanitize_name(directory), paths.len()));
        } else {
            lines.extend(paths.iter().map(|path| format!("{change:8}  {} (ignored by git)", sanitize_name(path))));
        }
    }
    lines
}

fn render_path_list(label: &str, paths: &[String]) -> Option<String> {
    (!paths.is_empty()).then(|| format!("{label}: {}", format_name_list(paths)))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::workspace::ChangeKind;

    fn render_added_files(paths: impl IntoIterator<Item = String>) -> String {
        let changes = paths.into_iter().map(|path| FileChange { path, change: ChangeKind::Added, ignored: false });
        render_report(&ChangeReport { changes: changes.collect(), ..ChangeReport::default() })
    }

    #[test]
    fn long_lists_are_truncated_with_a_count() {
        let text = render_added_files((1..=100).map(|number| number.to_string()));
        assert!(text.starts_with("The job changed 100 files:\n  added     1\n"), "{text}");
        assert!(text.ends_with("\n  and 60 more"), "{text}");
    }

    #[test]
    fn control_characters_in_names_are_sanitized() {
        assert!(render_added_files(["two\nlines\x1b[2J".into()]).contains("two␊lines␛[2J"));
    }

    #[test]
    fn alerts_name_host_files_and_multi_agent_files() {
        let report = ChangeReport {
            host_files_changed: vec![".claude/hooks/run".into(), ".mcp.json".into()],
            written_by_several: vec![MultiAgentFile {
                path: "both".into(),
                agents: vec!["first".into(), "second".into()],
            }],
            ..ChangeReport::default()
        };
        let [host_alert, agent_alert] = render_alerts(&report).try_into().unwrap();
        assert!(host_alert.ends_with(": .claude/hooks/run, .mcp.json"), "{host_alert}");
        assert_eq!(agent_alert, "both was written by 2 agents: first, second");
    }
}
