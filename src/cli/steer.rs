use super::output::Output;
use super::prompt::PromptArgs;
use crate::client::JobClient;
use crate::error::{ExitCode, Result};
use crate::render;

#[derive(clap::Args)]
#[command(after_help = "Example:\n  kimi-companion steer 3f9c1a7e 'Leave the public API as it is'")]
#[command(mut_arg("words", |words| words.value_name("MESSAGE").help("The message; `-` reads it from stdin")))]
pub struct SteerArgs {
    /// The job, by any unique prefix of its id
    id: String,
    #[command(flatten)]
    message: PromptArgs,
}

pub fn run_steer(args: &SteerArgs, client: &JobClient, output: Output) -> Result<ExitCode> {
    let job = client.store.find_job(&args.id)?;
    client.steer_job(job.summary.id, &args.message.read_prompt(&client.context.cwd, true)?.text)?;
    output.print_value(&job.summary, || render::job::render_steering_receipt(&job))
}
