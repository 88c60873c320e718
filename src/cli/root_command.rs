//! Parses the command line and runs its subcommand.

use std::ffi::OsString;
use std::path::PathBuf;

use clap::error::ErrorKind;
use clap::{CommandFactory, Parser, Subcommand};

use super::output::{self, Output};
use super::submit::JobSubcommand;
use super::{
    apply, cancel, diff, dismiss, doctor, inventory, man, models, prune, replay, result, review_gate, setup, status,
    steer, submit, usage, wait,
};
use crate::client::{ApplyDirection, JobClient};
use crate::config::directories::read_env_var;
use crate::error::{Context, ExitCode, Result};
use crate::hooks::approval;
use crate::mcp;
use crate::plan::InvocationContext;
use crate::text::{is_ci_log, print_diagnostic, sanitize_text};

const EXAMPLES: &str = "\
Examples:
  kimi-companion setup
  kimi-companion ask 'Where is the session cookie validated?'
  kimi-companion review --base main --fail-on high
  kimi-companion rescue --verify 'cargo test' 'Fix the failing parser test'
  kimi-companion swarm --each 'src/**/*.py' --background 'Find unchecked errors'
  kimi-companion status

Exit codes: 0 completed, 1 failed, 2 wrong usage, 3 not ready, 4 stopped (can be resumed),
5 a finding reached --fail-on, 124 still running, 130 cancelled.";

/// Hand work to the Kimi Code CLI, and get back a result that you can trust.
#[derive(Parser)]
#[command(name = "kimi-companion", version, after_help = EXAMPLES, max_term_width = 100)]
pub struct Cli {
    /// Print JSON instead of text
    #[arg(long, global = true, display_order = 900)]
    json: bool,
    /// Run as if started in this directory
    #[arg(short = 'C', global = true, value_name = "DIR", display_order = 900)]
    directory: Option<PathBuf>,
    #[command(subcommand)]
    subcommand: CliSubcommand,
}

#[derive(Subcommand)]
#[command(defer = true)]
enum CliSubcommand {
    #[command(flatten)]
    Submit(Box<JobSubcommand>),
    /// List this repository's jobs, or show one
    #[command(
        after_help = "Examples:\n  kimi-companion status 3f9c1a7e\n  kimi-companion status --watch --type rescue"
    )]
    Status(status::StatusArgs),
    /// Print a job's result again, and exit with its exit code
    Result(result::ResultArgs),
    /// Wait for jobs, then print their results
    Wait(wait::WaitArgs),
    /// Show a job's steps, and how each command ended
    #[command(visible_alias = "logs")]
    Replay(replay::ReplayArgs),
    /// Send a message to the model of a running job
    Steer(steer::SteerArgs),
    /// Stop a job and kill every process that it started
    Cancel(cancel::CancelArgs),
    /// Print a job's change as a patch, even while it runs
    #[command(
        after_help = "Examples:\n  kimi-companion diff --stat\n  kimi-companion diff 3f9c1a7e --attempt 2 --path src"
    )]
    Diff(diff::DiffArgs),
    /// Apply a change that a job made in a worktree
    #[command(
        after_help = "Examples:\n  kimi-companion apply\n  kimi-companion apply 3f9c1a7e --path src/app.py --path docs"
    )]
    Apply(apply::ApplyArgs),
    /// Revert a job's change
    #[command(after_help = "Examples:\n  kimi-companion undo\n  kimi-companion undo 3f9c1a7e --path tests")]
    Undo(apply::ApplyArgs),
    /// Suppress a finding in later reviews, until its code changes
    Dismiss(dismiss::DismissArgs),
    /// Show the tokens that jobs have used, by day, model, kind and repository
    Usage(usage::UsageArgs),
    /// Remove old finished jobs
    Prune(prune::PruneArgs),
    /// Add the hook entries to Kimi's config, and certify Kimi
    Setup(setup::SetupArgs),
    /// Check the installation, and certify Kimi again
    Doctor(doctor::DoctorArgs),
    /// List the model aliases in Kimi's config
    Models,
    /// List the instructions, skills, agents, MCP servers and plugins that Kimi would load here
    Inventory(inventory::InventoryArgs),
    /// Serve the jobs as MCP tools on stdin and stdout (an MCP client starts this)
    Mcp(mcp::McpArgs),
    /// Print shell completions
    Completions { shell: clap_complete::Shell },
    /// Print the manual page
    Man,
    /// Respond to Kimi's hooks (Kimi starts this)
    ApprovalHook,
    /// Respond to a host's Stop hook (the host starts this)
    ReviewGate,
}

pub fn start_tracing() {
    use tracing_subscriber::filter::{Targets, filter_fn};
    use tracing_subscriber::prelude::*;
    if let Some(Ok(targets)) = read_env_var("RUST_LOG").map(|filter| filter.parse::<Targets>()) {
        // Libraries may log whole messages, prompts included.
        let only_this_crate = filter_fn(|event| event.target().starts_with(env!("CARGO_CRATE_NAME")));
        let stderr_layer = tracing_subscriber::fmt::layer().with_writer(std::io::stderr);
        tracing_subscriber::registry().with(stderr_layer).with(targets).with(only_this_crate).init();
    }
}

/// `is_slash_command` means that the user typed the command in a host, whose model cannot have written it.
pub fn run_command_line(arguments: &[OsString], is_slash_command: bool) -> ExitCode {
    let Cli { json, directory, subcommand } = match Cli::try_parse_from(arguments) {
        Ok(cli) => cli,
        Err(error) => return print_parse_error(&error, arguments),
    };
    start_tracing();
    let job_subcommand =
        if let CliSubcommand::Submit(job_subcommand) = &subcommand { Some(job_subcommand) } else { None };
    let output = Output { is_json: json || job_subcommand.is_some_and(|subcommand| subcommand.has_json_format()) };
    let kind = job_subcommand.and_then(|subcommand| subcommand.get_kind());
    run_subcommand(subcommand, directory, output, is_slash_command)
        .unwrap_or_else(|error| output.print_error(&error, kind))
}

/// Also prints `--help` and `--version`, which clap reports as errors.
fn print_parse_error(error: &clap::Error, arguments: &[OsString]) -> ExitCode {
    let has_control_characters = arguments.iter().map(|it| it.to_string_lossy()).any(|it| sanitize_text(&it) != it);
    // The message quotes the arguments, and its colors are escape sequences too.
    if (has_control_characters || is_ci_log()) && error.use_stderr() {
        print_diagnostic(error.to_string().trim_end());
    } else {
        let _ = error.print();
    }
    let takes_prompt = arguments.iter().filter_map(|it| it.to_str()).any(JobSubcommand::has_subcommand);
    if error.kind() == ErrorKind::UnknownArgument && takes_prompt {
        print_diagnostic("If this is part of the prompt, quote the whole prompt or put `--` before it.");
    }
    if error.use_stderr() { ExitCode::Usage } else { ExitCode::Success }
}

fn run_subcommand(
    subcommand: CliSubcommand,
    directory: Option<PathBuf>,
    output: Output,
    is_slash_command: bool,
) -> Result<ExitCode> {
    let discover_context = || InvocationContext::discover(directory.as_deref());
    let open_client = || JobClient::open(discover_context()?, print_diagnostic);
    match subcommand {
        CliSubcommand::Submit(subcommand) => submit::run_submit(*subcommand, &open_client()?, output),
        CliSubcommand::Status(args) => status::run_status(&args, &open_client()?, output),
        CliSubcommand::Result(args) => result::run_result(&args, &open_client()?, output),
        CliSubcommand::Wait(args) => wait::run_wait(&args, &open_client()?, output),
        CliSubcommand::Replay(args) => replay::run_replay(&args, &open_client()?, output),
        CliSubcommand::Steer(args) => steer::run_steer(&args, &open_client()?, output),
        CliSubcommand::Cancel(args) => cancel::run_cancel(&args, &open_client()?, output),
        CliSubcommand::Diff(args) => diff::run_diff(&args, &open_client()?, output),
        CliSubcommand::Apply(args) => apply::run_apply(&args, ApplyDirection::Apply, &open_client()?, output),
        CliSubcommand::Undo(args) => apply::run_apply(&args, ApplyDirection::Undo, &open_client()?, output),
        CliSubcommand::Dismiss(args) => dismiss::run_dismiss(&args, is_slash_command, &open_client()?, output),
        CliSubcommand::Usage(args) => usage::run_usage(&args, &open_client()?, output),
        CliSubcommand::Prune(args) => prune::run_prune(&args, &open_client()?, output),
        CliSubcommand::Setup(args) => setup::run_setup(&args, &discover_context()?, output),
        CliSubcommand::Doctor(args) => doctor::run_doctor(&args, &discover_context()?, output),
        CliSubcommand::Models => models::run_models(&discover_context()?, output),
        CliSubcommand::Inventory(args) => inventory::run_inventory(&args, discover_context()?, output),
        CliSubcommand::Mcp(args) => mcp::run_server(args, directory),
        CliSubcommand::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "kimi-companion", &mut script);
            output::write_stdout(&script)
        }
        CliSubcommand::Man => {
            output::write_stdout(&man::render_page(Cli::command()).with_context("render the manual page")?)
        }
        CliSubcommand::ApprovalHook => std::process::exit(approval::run_approval_hook().into()),
        CliSubcommand::ReviewGate => Ok(review_gate::run_review_gate(directory)),
    }
}
