//! A job's steps, for `replay` and the live view.

use jiff::Timestamp;

use super::screen::Screen;
use super::units::{format_clock, format_milliseconds};
use crate::job::{Step, StepKind};
use crate::text::{sanitize_text, truncate_to_line};

/// The width of the time and the kind, with their spaces.
const PREFIX_WIDTH: usize = 15;

/// The whole step, with a command's output.
pub fn render_step(step: &Step, started_at: Timestamp, screen: &Screen) -> String {
    let indent = format!("\n{:PREFIX_WIDTH$}", "");
    let text = sanitize_text(&describe_step(step)).replace('\n', &indent);
    let output = sanitize_text(step.outcome.as_ref().map_or("", |outcome| &outcome.output_tail));
    let render_line = |line| format!("{indent}{}", screen.create_style().dim().apply_to(format!("│ {line}")));
    let output: String = output.lines().map(render_line).collect();
    format!("{}{text}{output}\n", render_prefix(step, started_at, screen))
}

/// One line of at most `width` columns, without its newline.
pub fn render_step_line(step: &Step, started_at: Timestamp, screen: &Screen, width: usize) -> String {
    render_prefix(step, started_at, screen)
        + &truncate_to_line(&describe_step(step), width.saturating_sub(PREFIX_WIDTH).max(1))
}

fn render_prefix(step: &Step, started_at: Timestamp, screen: &Screen) -> String {
    let style = match step.kind {
        StepKind::CommandExit if step.outcome.as_ref().is_some_and(|outcome| outcome.exit_code == Some(0)) => {
            screen.create_style().green()
        }
        StepKind::DeniedCall | StepKind::CommandExit => screen.create_style().red(),
        StepKind::Note => screen.create_style().yellow(),
        StepKind::AllowedCall | StepKind::ModelText => screen.create_style().dim(),
    };
    let time = format_clock(step.at.as_second() - started_at.as_second());
    format!("{time:>6} {}  ", style.apply_to(format!("{:6}", step.kind.to_string())))
}

fn describe_step(step: &Step) -> String {
    let source = step.worker_number.map(|number| format!("#{number}")).or(step.agent.clone());
    let outcome = step.outcome.as_ref().map(|outcome| {
        let status = outcome.exit_code.map_or("killed".into(), |code| code.to_string());
        format!("{status} after {}: ", format_milliseconds(outcome.duration_ms))
    });
    let source = source.map(|source| format!("[{source}] "));
    format!("{}{}{}", source.unwrap_or_default(), outcome.unwrap_or_default(), step.text.trim())
}
