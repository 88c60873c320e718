//! `status --watch`.

use std::collections::HashSet;
use std::io::IsTerminal;
use std::time::Duration;

use super::output::{Output, try_write_stdout};
use crate::client::JobClient;
use crate::error::{Context, ExitCode, Result};
use crate::job::{Job, JobKind};
use crate::render::progress::ProgressView;
use crate::render::{self, Screen};
use crate::store::JobFilter;
use crate::text::{print_diagnostic, sanitize_json};

const REFRESH_INTERVAL: Duration = Duration::from_millis(100);

/// Shows the running jobs of `kinds`, or only `job`, until none is running. Prints a line for each that ends.
pub fn watch_jobs(client: &JobClient, job: Option<Job>, kinds: &[JobKind], output: Output) -> Result<ExitCode> {
    let print_job = |job: &Job| {
        let line = match output.is_json {
            true => sanitize_json(&serde_json::to_string(&job.summary).with_context("write JSON")?),
            false => render::job::render_status_line(job, &Screen::for_stdout(&client.context.cwd)),
        };
        try_write_stdout((line + "\n").as_bytes())
    };
    let (mut view, mut streams, mut seen_ids) = (ProgressView::default(), Vec::new(), HashSet::new());
    loop {
        let ids = match &job {
            Some(job) => vec![job.summary.id],
            None => {
                let summaries =
                    client.store.list_jobs(JobFilter { kinds, ..JobFilter::default() }.with_only_running())?;
                summaries.iter().rev().map(|summary| summary.id).collect()
            }
        };
        for id in ids.into_iter().filter(|&id| seen_ids.insert(id)) {
            let job = client.store.load_job(id)?;
            // Without the view, nothing else shows that the job is running.
            let needs_line = job.is_running() && (output.is_json || !std::io::stderr().is_terminal());
            if needs_line && !view.suspend(|| print_job(&job))? {
                return Ok(ExitCode::Success);
            }
            streams.push(client.subscribe_events(job));
        }
        streams.iter_mut().try_for_each(|events| events.refresh_job())?;
        for events in streams.extract_if(.., |events| !events.get_job().is_running()) {
            if !view.suspend(|| print_job(events.get_job()))? {
                return Ok(ExitCode::Success);
            }
        }
        if streams.is_empty() {
            drop(view);
            if seen_ids.is_empty() {
                print_diagnostic("No job is running.");
            }
            return Ok(ExitCode::Success);
        }
        view.show_jobs(&streams);
        std::thread::sleep(REFRESH_INTERVAL);
    }
}
