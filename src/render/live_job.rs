//! One running job in the live view: its budgets, its last steps and a row for each worker.

use console::truncate_str;

use super::attempts::render_attempt_table;
use super::screen::Screen;
use super::step::render_step_line;
use super::table::{render_children, render_table};
use super::units::{format_clock, format_tokens};
use crate::job::{ChildStatus, Job, JobActivity, Plan, WorkerActivity, get_current_time};
use crate::text::truncate_to_line;

const INDENT: &str = "  ";
/// The header, a row and the count of the others.
const MIN_TABLE_LINES: usize = 3;

pub struct LiveJob<'a> {
    pub job: &'a Job,
    pub activity: &'a JobActivity,
    /// `None` if it cannot be read.
    pub plan: Option<&'a Plan>,
}

impl LiveJob<'_> {
    /// Returns from 1 to `max_line_count` lines of at most `width` columns. The first ends with `label`.
    pub fn render_lines(&self, marker: &str, label: &str, screen: &Screen, max_line_count: usize) -> Vec<String> {
        let width = screen.width.unwrap_or(usize::MAX);
        let heading = format!("{marker} {} · {}", self.render_budgets(), truncate_to_line(label, 200));
        let row_limit = match max_line_count.saturating_sub(1) {
            ..MIN_TABLE_LINES => 0,
            // A long table leaves a quarter of the lines to the steps.
            count => count - count / 4,
        };
        let table = self.render_workers(screen, row_limit);
        let mut rows: Vec<_> = table.lines().map(|row| format!("{INDENT}{row}")).collect();
        if rows.len() > row_limit {
            let omitted_count = rows.len() + 1 - row_limit;
            rows.truncate(row_limit.saturating_sub(1));
            rows.extend((row_limit > 0).then(|| format!("{INDENT}and {omitted_count} more")));
        }
        let (steps, started_at) = (&self.activity.recent_steps, self.job.summary.created_at);
        let skipped_count = steps.len().saturating_sub(max_line_count.saturating_sub(1 + rows.len()));
        let steps =
            steps.iter().skip(skipped_count).map(|step| render_step_line(step, started_at, screen, width.min(400)));
        let lines = [heading].into_iter().chain(rows).chain(steps);
        lines.map(|line| truncate_str(&line, width, "…").into_owned()).collect()
    }

    /// Such as `rescue 3f9c1a7e · 1:12 of 30m · 5.2k of 500.0k tokens`.
    fn render_budgets(&self) -> String {
        let (summary, limits) = (&self.job.summary, self.plan.map(|plan| plan.limits));
        let format_limit = |limit: Option<String>| limit.map(|limit| format!(" of {limit}")).unwrap_or_default();
        format!(
            "{} {} · {}{} · {}{} tokens",
            summary.kind,
            self.job.get_short_id(),
            format_clock(get_current_time().as_second() - summary.created_at.as_second()),
            format_limit(limits.map(|limits| humantime::format_duration(limits.time_budget).to_string())),
            format_tokens(summary.usage.get_total()),
            format_limit(limits.and_then(|limits| limits.token_budget).map(|count| format_tokens(count.get()))),
        )
    }

    /// If the table has more than `row_limit` lines, the workers that are running come first.
    fn render_workers(&self, screen: &Screen, row_limit: usize) -> String {
        let mut children: Vec<_> = self.job.details.children.iter().flatten().collect();
        let batch_count = self.plan.map_or(0, |plan| plan.workflow.list_prompts().len());
        if !self.job.details.attempts.is_empty() {
            render_attempt_table(self.job, screen)
        } else if !children.is_empty() {
            if children.len() >= row_limit {
                children.sort_by_key(|child| child.status != ChildStatus::Running);
            }
            render_children(screen, children)
        } else if batch_count > 1 {
            let get_batch = |index| (index + 1, self.activity.workers.get(&index).cloned().unwrap_or_default());
            let mut batches: Vec<_> = (0..batch_count).map(get_batch).collect();
            if batch_count >= row_limit {
                batches.sort_by_key(|(_, batch)| batch.status);
            }
            let create_row = |(number, WorkerActivity { status, usage, last_step }): (usize, WorkerActivity)| {
                vec![
                    number.to_string(),
                    status.to_string(),
                    format_tokens(usage.get_total()),
                    truncate_to_line(&last_step, 200),
                ]
            };
            render_table(screen, &["BATCH", "STATE", "TOKENS", "STEP"], batches.into_iter().map(create_row).collect())
        } else {
            String::new()
        }
    }
}

#[cfg(test)]
mod tests {
    use jiff::Timestamp;

    use super::*;
    use crate::job::test_data::{create_plan, create_state};
    use crate::job::{EventRecord, JobEvent, SwarmChild};

    #[test]
    fn the_view_fits_any_terminal_and_keeps_the_running_workers() {
        let (mut plan, mut activity) = (create_plan(), JobActivity::default());
        plan.limits.token_budget = 5000.try_into().ok();
        let mut job = create_state(&plan).into_document();
        let mut children: Vec<_> = (0..9).map(|index| SwarmChild::new_queued(format!("item {index}"))).collect();
        children[8].status = ChildStatus::Running;
        job.details.children = Some(children);
        for sequence in 0..9 {
            let event = JobEvent::TextReceived(format!("step {sequence}\n\x1b[2J{}", "宽".repeat(300)));
            activity.record_event(&EventRecord { sequence, at: Timestamp::now(), event });
        }
        let live_job = LiveJob { job: &job, activity: &activity, plan: Some(&plan) };
        let render = |width, height| {
            let screen = Screen { width: Some(width), ..Screen::for_plain_text("/".as_ref()) };
            live_job.render_lines("*", "label", &screen, height)
        };
        for (width, height) in [5, 80, 200].into_iter().flat_map(|width| (1..20).map(move |height| (width, height))) {
            let lines = render(width, height);
            let is_valid = |line: &String| console::measure_text_width(line) <= width && !line.contains(['\n', '\x1b']);
            assert!(lines.len() <= height && lines.iter().all(is_valid), "{lines:#?}");
        }
        let (short, tall) = (render(80, 6), render(80, 40));
        assert!(short[0].ends_with(" of 10m · 0 of 5.0k tokens · label"), "{short:#?}");
        assert!(short[2].contains("item 8") && short[4] == "  and 7 more" && short[5].contains("step 8"), "{short:#?}");
        assert!(tall.len() == 16 && tall[11].contains("step 4") && tall[15].contains("step 8"), "{tall:#?}");
    }
}
