//! `apply` and `undo`.

use super::change_selection::SelectionArgs;
use super::output::Output;
use crate::client::{ApplyDirection, JobClient};
use crate::error::{ExitCode, Result};
use crate::render;
use crate::text::print_diagnostic;

#[derive(clap::Args)]
pub struct ApplyArgs {
    /// The job, by any unique prefix of its id [default: the newest that could write]
    id: Option<String>,
    #[command(flatten)]
    selection: SelectionArgs,
}

pub fn run_apply(args: &ApplyArgs, direction: ApplyDirection, client: &JobClient, output: Output) -> Result<ExitCode> {
    let job = client.resolve_job_to_apply(args.id.as_deref(), direction)?;
    let result = client.apply_changes(&job, &args.selection.to_selection(), direction)?;
    render::apply::render_warnings(&result).iter().for_each(|warning| print_diagnostic(warning));
    output.print_value(&result, || render::apply::render_result(&result, direction, &job))
}
