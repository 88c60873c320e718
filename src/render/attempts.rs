//! The attempts of `rescue --attempts`.

use super::changes::{render_alerts, render_report};
use super::markdown::render_markdown;
use super::screen::Screen;
use super::table::render_table;
use super::units::format_tokens;
use super::verification::render_verification;
use crate::job::{Attempt, AttemptStatus, Job};
use crate::text::{format_count, sanitize_text, truncate_to_line};

/// Empty for a job without attempts.
pub fn render_attempt_table(job: &Job, screen: &Screen) -> String {
    let create_row = |attempt: &Attempt| {
        let (state, style) = match attempt.status {
            _ if job.details.selected_attempt == Some(attempt.number) => {
                ("selected".into(), screen.create_style().green())
            }
            AttemptStatus::Running => (attempt.status.to_string(), screen.create_style().cyan()),
            AttemptStatus::Failed => (attempt.status.to_string(), screen.create_style().red()),
            AttemptStatus::Passed | AttemptStatus::Stopped => (attempt.status.to_string(), screen.create_style()),
        };
        let model = attempt.fallback_model.as_deref().or(attempt.model.as_deref()).unwrap_or_default();
        vec![
            attempt.number.to_string(),
            truncate_to_line(model, 24),
            style.apply_to(state).to_string(),
            format_tokens(attempt.usage.get_total()),
            truncate_to_line(&describe_attempt(attempt), 200),
        ]
    };
    let last_column = if job.is_running() { "STEP" } else { "RESULT" };
    match job.details.attempts.as_slice() {
        [] => String::new(),
        attempts => render_table(
            screen,
            &["ATTEMPT", "MODEL", "STATE", "TOKENS", last_column],
            attempts.iter().map(create_row).collect(),
        ),
    }
}

fn describe_attempt(attempt: &Attempt) -> String {
    if attempt.status == AttemptStatus::Running {
        return attempt.last_step.clone().unwrap_or("starting".into());
    }
    let changes = match (attempt.get_changes().len(), attempt.get_changed_tests().len()) {
        (0, _) => "changed nothing".into(),
        (file_count, 0) => format!("changed {}", format_count(file_count, "file")),
        (file_count, test_count) => {
            format!("changed {}, including {}", format_count(file_count, "file"), format_count(test_count, "test"))
        }
    };
    attempt.error.as_ref().map_or(changes.clone(), |error| format!("{changes}; {}", error.message))
}

/// The paragraphs of each attempt's result, if none was selected.
pub fn render_unselected_results(job: &Job, screen: &Screen) -> Vec<String> {
    let render_attempt = |attempt: &Attempt| {
        let heading = screen.create_style().bold().apply_to(format!("── attempt {} ──", attempt.number));
        let mut paragraphs = vec![heading.to_string()];
        paragraphs.extend(attempt.change_report.iter().flat_map(render_alerts));
        paragraphs.push(render_markdown(&attempt.answer, screen));
        paragraphs.extend(attempt.verify.iter().map(render_verification));
        paragraphs.extend(attempt.change_report.iter().map(render_report));
        paragraphs.extend(attempt.notes.iter().map(|note| sanitize_text(&format!("note: {note}"))));
        paragraphs
    };
    job.details.attempts.iter().filter(|_| job.details.selected_attempt.is_none()).flat_map(render_attempt).collect()
}
