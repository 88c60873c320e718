use super::output::Output;
use crate::client::{JobClient, SupervisorPool};
use crate::config::{Config, DurationSetting};
use crate::error::{ExitCode, Result};
use crate::render;

#[derive(clap::Args)]
pub struct PruneArgs {
    /// Remove jobs that finished at least this long ago, such as 7d [default: `keep` in the config, or 30d]
    #[arg(long, value_name = "DURATION")]
    older_than: Option<DurationSetting>,
}

pub fn run_prune(args: &PruneArgs, client: &JobClient, output: Output) -> Result<ExitCode> {
    let retention_period = Config::load(&client.context.directories, &client.context.workspace)?.get_retention_period();
    SupervisorPool::new(&client.context.directories).stop_supervisors();
    let result = client.store.prune_jobs(args.older_than.map_or(retention_period, |age| age.0), u32::MAX, None)?;
    output.print_value(&result, || render::job::render_prune_result(&result))
}
