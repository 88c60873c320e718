//! The live view of running jobs, on stderr when that is a terminal.

use std::collections::HashMap;
use std::io::Write;
use std::time::Instant;

use console::Term;
use indicatif::{ProgressBar, ProgressStyle};
use uuid::Uuid;

use super::live_job::LiveJob;
use super::screen::Screen;
use crate::client::EventStream;
use crate::job::{JobSummary, Plan};

const SPINNER_FRAMES: [&str; 10] = ["⠋", "⠙", "⠹", "⠸", "⠼", "⠴", "⠦", "⠧", "⠇", "⠏"];
const MAX_LINES_PER_JOB: usize = 24;

/// Dropping it clears the view.
pub struct ProgressView {
    bar: ProgressBar,
    created_at: Instant,
    plans: HashMap<Uuid, Option<Plan>>,
}

impl Default for ProgressView {
    fn default() -> Self {
        let style = ProgressStyle::with_template("{msg}").expect("the template is valid");
        Self { bar: ProgressBar::new_spinner().with_style(style), created_at: Instant::now(), plans: HashMap::new() }
    }
}

impl ProgressView {
    /// Shows the job that the user is waiting for.
    pub fn show_job(&mut self, events: &EventStream) {
        self.draw_jobs(std::slice::from_ref(events), |summary| summary.describe_activity().unwrap_or_default());
    }

    /// Shows jobs that the user must tell apart.
    pub fn show_jobs(&mut self, streams: &[EventStream]) {
        self.draw_jobs(streams, |summary| {
            let waiting = summary.waiting.as_ref().map(|reason| format!("waiting: {reason} · ")).unwrap_or_default();
            format!("{waiting}{}: {}", summary.workspace.file_name().unwrap_or_default().display(), summary.title)
        });
    }

    /// Hides the view while `print` writes to the terminal.
    pub fn suspend<T>(&self, print: impl FnOnce() -> T) -> T {
        self.bar.suspend(print)
    }

    fn draw_jobs(&mut self, streams: &[EventStream], create_label: fn(&JobSummary) -> String) {
        if self.bar.is_hidden() {
            return;
        }
        // A view that fills the terminal would scroll, and could not be cleared.
        let (rows, columns) = Term::stderr().size();
        let [height, width] = [rows, columns].map(|size| usize::from(size).saturating_sub(1).max(2));
        let screen = Screen { width: Some(width), use_color: console::colors_enabled_stderr(), cwd: "/".into() };
        let frame = SPINNER_FRAMES[(self.created_at.elapsed().as_millis() / 100) as usize % SPINNER_FRAMES.len()];
        let marker = screen.create_style().cyan().apply_to(frame).to_string();
        let shown_count = if streams.len() > height { height - 1 } else { streams.len() };
        let mut lines = Vec::new();
        for events in &streams[..shown_count] {
            let job = events.get_job();
            let plan = self.plans.entry(job.summary.id).or_insert_with(|| events.load_plan().ok()).as_ref();
            let live_job = LiveJob { job, activity: events.get_activity(), plan };
            let max_line_count = (height / shown_count).min(MAX_LINES_PER_JOB);
            let max_line_count = if shown_count < streams.len() { 1 } else { max_line_count };
            lines.extend(live_job.render_lines(&marker, &create_label(&job.summary), &screen, max_line_count));
        }
        lines.extend((shown_count < streams.len()).then(|| format!("and {} more", streams.len() - shown_count)));
        self.bar.set_message(lines.join("\n"));
        // At the end of a full line, the echo of Ctrl-C would wrap and leave a line of the view behind.
        let _ = Term::stderr().write_all(b"\r");
    }
}

impl Drop for ProgressView {
    fn drop(&mut self) {
        self.bar.finish_and_clear();
    }
}
