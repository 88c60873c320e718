use super::output::{Output, ReviewOutputArgs};
use super::post::{create_no_pull_request_error, get_pull_request_review, post_job};
use crate::client::JobClient;
use crate::error::{ExitCode, Result};

#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  kimi-companion result 3f9c1a7e --format markdown\n  kimi-companion result 3f9c1a7e --post"
)]
pub struct ResultArgs {
    /// The job, by any unique prefix of its id [default: the newest]
    id: Option<String>,
    /// Publish a review that --pr made on its pull request
    #[arg(long)]
    post: bool,
    #[command(flatten)]
    review_output: ReviewOutputArgs,
}

pub fn run_result(args: &ResultArgs, client: &JobClient, output: Output) -> Result<ExitCode> {
    let job = client.resolve_job(args.id.as_deref(), &[])?;
    if args.post && !job.is_running() && get_pull_request_review(&job).is_none() {
        return Err(create_no_pull_request_error());
    }
    let exit_code = output.print_job(&job, &client.context.cwd, args.review_output)?;
    Ok(if args.post { post_job(&job, exit_code) } else { exit_code })
}
