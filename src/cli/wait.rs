use std::time::Instant;

use super::output::{Output, ReviewOutputArgs};
use crate::client::{EventStream, JobClient};
use crate::config::DurationSetting;
use crate::error::{ExitCode, Result};
use crate::job::Job;
use crate::plan::find_newest_job;
use crate::render::progress::ProgressView;
use crate::{render, text};

#[derive(clap::Args)]
pub struct WaitArgs {
    /// The jobs, by any unique prefix of their ids [default: the newest running one, else the newest]
    #[arg(value_name = "ID")]
    ids: Vec<String>,
    /// Stop waiting after this long, with exit 124; the jobs continue
    #[arg(long, value_name = "DURATION")]
    timeout: Option<DurationSetting>,
    #[command(flatten)]
    review_output: ReviewOutputArgs,
}

/// Shows a job's progress until it finishes, or until `should_continue` returns false.
pub fn watch_with_progress(events: EventStream, mut should_continue: impl FnMut() -> bool) -> Result<Job> {
    let mut progress_view = ProgressView::default();
    events.watch_events(|events| should_continue().then(|| progress_view.show_job(events)).is_some())
}

pub fn run_wait(args: &WaitArgs, client: &JobClient, output: Output) -> Result<ExitCode> {
    let mut jobs = args.ids.iter().map(|id| client.store.find_job(id)).collect::<Result<Vec<_>>>()?;
    if jobs.is_empty() {
        let newest_running =
            find_newest_job(&client.store, client.context.create_session_filter(&[]).with_only_running());
        jobs.push(newest_running.or_else(|_| client.resolve_job(None, &[]))?);
    }
    let deadline = args.timeout.map(|timeout| Instant::now() + timeout.0);
    let wait_for_job = |job| {
        watch_with_progress(client.subscribe_events(job), || deadline.is_none_or(|deadline| Instant::now() < deadline))
    };
    let jobs = jobs.into_iter().map(wait_for_job).collect::<Result<Vec<_>>>()?;
    let print_job = |job| output.print_job(job, &client.context.cwd, args.review_output);
    let exit_codes: Vec<_> = match jobs.as_slice() {
        [job] => return print_job(job),
        _ if output.is_json => {
            output.print_value(&jobs, String::new)?;
            jobs.iter().map(|job| job.get_exit_code(args.review_output.fail_on)).collect()
        }
        _ => {
            let print_heading =
                |job: &&Job| text::print_diagnostic(&format!("── {}", render::job::render_summary(job)));
            jobs.iter().inspect(print_heading).map(print_job).collect::<Result<_>>()?
        }
    };
    let still_running = exit_codes.iter().find(|code| **code == ExitCode::StillRunning);
    Ok(*still_running.or(exit_codes.iter().find(|code| **code != ExitCode::Success)).unwrap_or(&ExitCode::Success))
}
