//! Tables whose columns line up, wide characters included.

use console::{Alignment, measure_text_width, pad_str, truncate_str};

use super::screen::Screen;
use super::units::{format_duration, format_tokens};
use crate::job::{self, JobPhase, JobStatus, JobSummary, SwarmChild};
use crate::text::truncate_to_line;

/// Cells may be styled, and must be sanitized. The last column is truncated to the width of the screen.
pub fn render_table(screen: &Screen, header: &[&str], rows: Vec<Vec<String>>) -> String {
    let header = header.iter().map(|name| screen.create_style().dim().apply_to(name).to_string()).collect();
    let rows: Vec<Vec<String>> = std::iter::once(header).chain(rows).collect();
    let measure_column = |column: usize| rows.iter().map(|row| measure_text_width(&row[column])).max().unwrap_or(0);
    let widths: Vec<_> = (0..rows[0].len()).map(measure_column).collect();
    let render_row = |row: &Vec<String>| {
        let cells: Vec<_> =
            row.iter().zip(&widths).map(|(cell, &width)| pad_str(cell, width, Alignment::Left, None)).collect();
        let line = cells.join("  ");
        format!("{}\n", truncate_str(line.trim_end(), screen.width.unwrap_or(usize::MAX), "…"))
    };
    rows.iter().map(render_row).collect()
}

/// Such as `stopped: budget`.
pub fn render_phase(screen: &Screen, phase: &JobPhase) -> String {
    let style = match phase.get_status() {
        JobStatus::Running => screen.create_style().cyan(),
        JobStatus::Completed => screen.create_style().green(),
        JobStatus::Stopped | JobStatus::Cancelled => screen.create_style().yellow(),
        JobStatus::Failed => screen.create_style().red(),
    };
    let error_code = phase.get_error().map(|error| format!(": {}", error.code)).unwrap_or_default();
    style.apply_to(format!("{}{error_code}", phase.get_status())).to_string()
}

pub fn render_jobs(screen: &Screen, summaries: &[JobSummary], shows_workspace: bool) -> String {
    let now = job::get_current_time().as_second();
    let shows_activity = summaries.iter().any(|summary| summary.activity.is_some());
    let visible_columns = [true, true, true, true, true, shows_workspace, shows_activity, true];
    let activity_width = screen.width.map_or(40, |width| width / 5);
    let create_row = |summary: &JobSummary| {
        let cells = [
            job::shorten_id(summary.id),
            summary.kind.to_string(),
            render_phase(screen, &summary.phase),
            format_duration(now - summary.created_at.as_second()),
            format_tokens(summary.usage.get_total()),
            truncate_to_line(&summary.workspace.file_name().unwrap_or_default().to_string_lossy(), 20),
            truncate_to_line(&summary.describe_activity().unwrap_or_default(), activity_width),
            truncate_to_line(&summary.title, 80),
        ];
        cells.into_iter().zip(visible_columns).filter_map(|(cell, is_visible)| is_visible.then_some(cell)).collect()
    };
    let names = ["ID", "KIND", "STATE", "AGE", "TOKENS", "WORKSPACE", "NOW", "TASK"];
    let header: Vec<_> =
        names.into_iter().zip(visible_columns).filter_map(|(name, is_visible)| is_visible.then_some(name)).collect();
    render_table(screen, &header, summaries.iter().map(create_row).collect())
}

pub fn render_children<'a>(screen: &Screen, children: impl IntoIterator<Item = &'a SwarmChild>) -> String {
    let create_row = |child: &SwarmChild| {
        let step = truncate_to_line(child.last_tool_call.as_deref().unwrap_or_default(), 80);
        vec![truncate_to_line(&child.item, 36), child.status.to_string(), format_tokens(child.usage.get_total()), step]
    };
    render_table(screen, &["ITEM", "STATE", "TOKENS", "STEP"], children.into_iter().map(create_row).collect())
}
