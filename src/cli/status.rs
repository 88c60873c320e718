use super::output::Output;
use super::status_watch::watch_jobs;
use super::value_parser::create_enum_parser;
use crate::client::{JobClient, SupervisorPool};
use crate::error::{ExitCode, Result};
use crate::job::JobKind;
use crate::render::{self, Screen};
use crate::store::JobFilter;
use crate::text::print_diagnostic;

const DEFAULT_TEXT_LIMIT: usize = 20;
const DEFAULT_JSON_LIMIT: usize = 100;

#[derive(clap::Args)]
pub struct StatusArgs {
    /// Show this job, by any unique prefix of its id
    #[arg(conflicts_with_all = ["all", "kind", "limit"])]
    id: Option<String>,
    /// List every job of every repository
    #[arg(long)]
    all: bool,
    /// List only jobs of this kind
    #[arg(long = "type", value_name = "KIND", value_parser = create_enum_parser::<JobKind>())]
    kind: Option<JobKind>,
    /// List at most this many [default: 20, or 100 in JSON]
    #[arg(long, value_name = "N")]
    limit: Option<u32>,
    /// Show the running jobs of every repository live, until none is left
    #[arg(long, conflicts_with = "limit")]
    watch: bool,
}

pub fn run_status(args: &StatusArgs, client: &JobClient, output: Output) -> Result<ExitCode> {
    let JobClient { context, store, .. } = client;
    if args.watch {
        let job = args.id.as_ref().map(|id| store.find_job(id)).transpose()?;
        return watch_jobs(client, job, args.kind.as_slice(), output);
    }
    let create_screen = || Screen::for_stdout(&context.cwd);
    if let Some(id) = &args.id {
        let job = store.find_job(id)?;
        return output.print_value(&job, || {
            let details = render::job::render_details(&job, &create_screen());
            let directory = client.find_session_directory(&job);
            details + &directory.and_then(|path| render::job::render_kimi_command(&job, &path)).unwrap_or_default()
        });
    }
    let default_limit = (!args.all).then_some(if output.is_json { DEFAULT_JSON_LIMIT } else { DEFAULT_TEXT_LIMIT });
    let summaries = store.list_jobs(JobFilter {
        workspace: (!args.all).then_some(&context.workspace),
        kinds: args.kind.as_slice(),
        limit: args.limit.map(|limit| limit as usize).or(default_limit),
        ..JobFilter::default()
    })?;
    let exit_code = output.print_value(&summaries, || match summaries.as_slice() {
        [] if args.limit == Some(0) => String::new(),
        [] => {
            let kind = args.kind.map_or(String::new(), |kind| format!("{kind} "));
            format!("No {kind}jobs{}.\n", if args.all { "" } else { " in this workspace" })
        }
        _ => render::table::render_jobs(&create_screen(), &summaries, args.all),
    });
    if args.limit.is_none() && Some(summaries.len()) == default_limit {
        print_diagnostic(&format!("These are the newest {}; --limit N shows more.", summaries.len()));
    }
    if !output.is_json {
        let entries = SupervisorPool::new(&context.directories).list_entries();
        entries.iter().for_each(|entry| print_diagnostic(&format!("Standby: {entry}")));
    }
    exit_code
}
