use jiff::Timestamp;
use jiff::tz::TimeZone;

use super::output::Output;
use crate::client::JobClient;
use crate::config::{Config, DurationSetting};
use crate::error::{ExitCode, Result};
use crate::render::{self, Screen};
use crate::usage::build_report;

#[derive(clap::Args)]
pub struct UsageArgs {
    /// Count only the jobs that started within this time, such as 7d
    #[arg(long, value_name = "DURATION")]
    since: Option<DurationSetting>,
    /// Show at most this many rows in each table; JSON has them all
    #[arg(long, value_name = "N", default_value_t = 10)]
    limit: usize,
}

pub fn run_usage(args: &UsageArgs, JobClient { context, store, .. }: &JobClient, output: Output) -> Result<ExitCode> {
    let config = Config::load(&context.directories, &context.workspace)?;
    let mut records = store.list_usage_records()?;
    if let Some(period) = args.since {
        let start_second = Timestamp::now().as_second() - period.0.as_secs().cast_signed();
        records.retain(|record| record.created_at.as_second() >= start_second);
    }
    let report = build_report(&records, &config.prices, &TimeZone::system());
    output.print_value(&report, || render::usage::render_usage(&report, args.limit, &Screen::for_stdout(&context.cwd)))
}
