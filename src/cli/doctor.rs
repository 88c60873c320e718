use super::output::Output;
use crate::error::{ExitCode, Result};
use crate::plan::InvocationContext;
use crate::render::{self, Screen};
use crate::{doctor, text};

#[derive(clap::Args)]
pub struct DoctorArgs {
    /// Also send one minimal request to test the account
    #[arg(long)]
    live: bool,
}

pub fn run_doctor(args: &DoctorArgs, context: &InvocationContext, output: Output) -> Result<ExitCode> {
    let report = doctor::run_checks(context, args.live, text::print_diagnostic);
    output.print_value(&report, || render::doctor::render_report(&report, &Screen::for_stdout(&context.cwd)))?;
    Ok(if report.is_ready { ExitCode::Success } else { ExitCode::NotReady })
}
