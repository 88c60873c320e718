use super::output::Output;
use crate::client::JobClient;
use crate::error::{Error, ExitCode, Result};
use crate::job::JobSummary;
use crate::render::{self, Screen};

#[derive(clap::Args)]
pub struct CancelArgs {
    /// The job, by any unique prefix of its id [default: the one that is running]
    id: Option<String>,
    /// Cancel every running job of this repository
    #[arg(long, conflicts_with = "id")]
    all: bool,
}

pub fn run_cancel(args: &CancelArgs, client: &JobClient, output: Output) -> Result<ExitCode> {
    let ids: Vec<_> = select_jobs(args, client)?.iter().map(|summary| summary.id).collect();
    let jobs = client.cancel_jobs(&ids)?;
    match jobs.as_slice() {
        [job] if !args.all => output.print_value(job, || render::job::render_cancellation(job)),
        [] => output.print_value(&jobs, || "No job is running here.\n".into()),
        _ => output.print_value(&jobs, || jobs.iter().map(render::job::render_cancellation).collect()),
    }
}

fn select_jobs(args: &CancelArgs, JobClient { context, store, .. }: &JobClient) -> Result<Vec<JobSummary>> {
    if let Some(id) = &args.id {
        return Ok(vec![store.find_job(id)?.summary]);
    }
    let workspace_jobs = store.list_jobs(context.create_workspace_filter(&[]).with_only_running())?;
    if args.all || workspace_jobs.is_empty() {
        return Ok(workspace_jobs);
    }
    let session_jobs = store.list_jobs(context.create_session_filter(&[]).with_only_running())?;
    let (problem, candidates) = match session_jobs.len() {
        1 => return Ok(session_jobs),
        0 => ("This conversation has no running job, but the workspace has", workspace_jobs),
        _ => ("Several jobs are running", session_jobs),
    };
    let table = render::table::render_jobs(&Screen::for_plain_text(&context.cwd), &candidates, false);
    Err(Error::usage(format!("{problem}:\n{}", table.trim_end())).with_hint("Give one's id, or --all."))
}
