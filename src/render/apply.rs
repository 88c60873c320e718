//! The results of `diff`, `apply` and `undo`.

use crate::client::ApplyDirection;
use crate::job::Job;
use crate::text::{format_count, format_name_list, sanitize_text, truncate_to_line};
use crate::workspace::ApplyResult;

const MAX_PATH_WIDTH: usize = 400;

pub fn render_patch(patch: &str) -> String {
    let render_line = |line: &str| {
        let style = console::style(line);
        let style = match line.chars().next() {
            Some('+') => style.green(),
            Some('-') => style.red(),
            Some('@') => style.cyan(),
            Some(' ') => style,
            _ => style.bold(),
        };
        format!("{style}\n")
    };
    sanitize_text(patch).lines().map(render_line).collect()
}

/// What to say beside a patch, if anything.
pub fn render_patch_note(job: &Job, is_empty: bool) -> Option<String> {
    let id = job.get_short_id();
    match (job.is_running(), is_empty) {
        (true, true) => Some(format!("Job {id} is running, and has no patch to show yet.")),
        (true, false) => Some(format!("Job {id} is running; this is its change so far.")),
        (false, true) if job.has_changed_nothing() => {
            Some(format!("Job {id} changed nothing, so it has no patch to show."))
        }
        (false, true) => Some(format!("Job {id} has no patch to show.")),
        (false, false) => None,
    }
}

pub fn render_warnings(result: &ApplyResult) -> Vec<String> {
    let paths = result.skipped_paths.iter().map(|path| truncate_to_line(path, MAX_PATH_WIDTH));
    let skipped = paths.map(|path| format!("note: the ignored file {path} has changed since, and was left as it is."));
    let uncertain = result.uncertain_paths.iter().map(|path| {
        format!("note: the change to {} may have included an edit of yours.", truncate_to_line(path, MAX_PATH_WIDTH))
    });
    skipped.chain(uncertain).collect()
}

pub fn render_result(result: &ApplyResult, direction: ApplyDirection, job: &Job) -> String {
    let (subcommand, past_tense) = match direction {
        ApplyDirection::Apply => ("apply", "Applied"),
        ApplyDirection::Undo => ("undo", "Undid"),
    };
    let id = job.get_short_id();
    let remainder = match result.remaining_paths.as_slice() {
        [] => String::new(),
        paths => format!("Left to {subcommand}: {}\n", format_name_list(paths)),
    };
    if result.paths.is_empty() {
        let cause = if job.has_changed_nothing() { " It changed nothing." } else { "" };
        return format!("Nothing to {subcommand} for job {id}.{cause}\n{remainder}");
    }
    let paths: String =
        result.paths.iter().map(|path| format!("  {}\n", truncate_to_line(path, MAX_PATH_WIDTH))).collect();
    let backup = result
        .backup_directory
        .as_ref()
        .map(|directory| format!("What this replaced is saved in {}\n", directory.display()));
    format!(
        "{past_tense} job {id} in {}:\n{paths}{remainder}{}",
        format_count(result.paths.len(), "file"),
        backup.unwrap_or_default()
    )
}
