use std::collections::HashSet;

use serde::Serialize;

use super::output::Output;
use crate::client::JobClient;
use crate::config::directories::read_env_var;
use crate::error::{Error, ExitCode, Result};
use crate::job::get_current_time;
use crate::process::JOB_VARIABLE;
use crate::render::dismissals::{render_dismissal_list, render_dismissal_update};
use crate::review::{Dismissal, FindingRecord, locate_dismissals};
use crate::store::DismissalFile;
use crate::text::truncate_to_line;

const MIN_PREFIX_LENGTH: usize = 4;

#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  kimi-companion dismiss 5d41402abc --reason 'The caller holds the lock'\n  kimi-companion dismiss --list\n  kimi-companion dismiss --undo 5d41402abc"
)]
pub struct DismissArgs {
    /// The finding, by its id or a unique prefix of at least 4 characters
    #[arg(value_name = "FINDING_ID", required_unless_present = "list")]
    id: Option<String>,
    /// Why it is not a problem; later reviews are told
    #[arg(long, value_name = "TEXT", conflicts_with = "undo")]
    reason: Option<String>,
    /// Remove the finding's dismissal
    #[arg(long)]
    undo: bool,
    /// List the dismissals of this repository
    #[arg(long, conflicts_with_all = ["id", "reason", "undo"])]
    list: bool,
}

#[derive(Serialize)]
struct ListedDismissal<'a> {
    #[serde(flatten)]
    dismissal: &'a Dismissal,
    /// In the working tree.
    line_start: Option<usize>,
    lapsed: bool,
}

/// `is_slash_command` means that the user typed the command in a host.
pub fn run_dismiss(args: &DismissArgs, is_slash_command: bool, client: &JobClient, output: Output) -> Result<ExitCode> {
    let context = &client.context;
    if !context.is_git_repository {
        return Err(Error::usage(format!(
            "{} is not in a git repository, so it has no findings.",
            context.cwd.display()
        ))
        .with_hint("Run the command inside the repository, or pass -C DIR."));
    }
    let file = DismissalFile::new(&context.directories, &context.workspace);
    let Some(id_prefix) = &args.id else { return print_dismissals(&file.load_dismissals()?, client, output) };
    if read_env_var(JOB_VARIABLE).is_some() || (context.host_session.is_some() && !is_slash_command) {
        return Err(Error::usage("Only the user can change a dismissal, and this command runs in an agent's shell.")
            .with_hint("Ask them to run it in a terminal, or to type /kimi:dismiss in Claude Code."));
    }
    let dismissal = match args.undo {
        true => file.update_dismissals(|dismissals| remove_dismissal(dismissals, id_prefix))?,
        false => add_dismissal(&file, find_finding(client, id_prefix)?, args.reason.as_deref())?,
    };
    output.print_value(&dismissal, || render_dismissal_update(&dismissal, args.undo))
}

fn print_dismissals(dismissals: &[Dismissal], client: &JobClient, output: Output) -> Result<ExitCode> {
    let ranges = locate_dismissals(&client.context.workspace, dismissals)?;
    let lines = ranges.iter().map(|range| range.as_ref().map(|range| *range.start()));
    let entries: Vec<_> = dismissals.iter().zip(lines).collect();
    let create_item =
        |&(dismissal, line_start)| ListedDismissal { dismissal, line_start, lapsed: line_start.is_none() };
    output.print_value(&entries.iter().map(create_item).collect::<Vec<_>>(), || render_dismissal_list(&entries))
}

/// Returns the newest report of the finding.
fn find_finding(client: &JobClient, id_prefix: &str) -> Result<FindingRecord> {
    let mut records = Vec::new();
    for summary in client.store.list_review_jobs(&client.context.workspace, None)? {
        let review = client.store.load_review(&summary);
        records.extend(review.iter().flat_map(|review| review.iter_all_findings()).map(FindingRecord::from));
    }
    let index = find_unique_index(records.iter(), id_prefix)?.ok_or_else(|| {
        Error::usage(format!("No review of this repository has a finding `{}`.", truncate_to_line(id_prefix, 80)))
            .with_hint("A review prints each finding's id after its location; that is not its number or the job's id.")
    })?;
    Ok(records.swap_remove(index))
}

/// Without a `reason`, that of an earlier dismissal of the finding stays.
fn add_dismissal(file: &DismissalFile, record: FindingRecord, reason: Option<&str>) -> Result<Dismissal> {
    if record.anchor.is_none() {
        let message =
            format!("Finding {} cannot be dismissed, because its cited lines were not identified.", record.id);
        return Err(Error::usage(message).with_hint("A dismissal holds only while those lines are unchanged."));
    }
    file.update_dismissals(|dismissals| {
        let earlier = dismissals.extract_if(.., |dismissal| dismissal.record.id == record.id).last();
        let reason = reason.map(|reason| reason.trim().to_owned()).or(earlier.map(|earlier| earlier.reason));
        let dismissal = Dismissal { record, reason: reason.unwrap_or_default(), dismissed_at: get_current_time() };
        dismissals.insert(0, dismissal.clone());
        Ok(dismissal)
    })
}

fn remove_dismissal(dismissals: &mut Vec<Dismissal>, id_prefix: &str) -> Result<Dismissal> {
    let index =
        find_unique_index(dismissals.iter().map(|dismissal| &dismissal.record), id_prefix)?.ok_or_else(|| {
            Error::usage(format!("No dismissal matches `{}`.", truncate_to_line(id_prefix, 80)))
                .with_hint("`kimi-companion dismiss --list` lists them.")
        })?;
    Ok(dismissals.remove(index))
}

/// Returns the index of the first of `records` whose id starts with `id_prefix`. Fails if several ids do.
fn find_unique_index<'a>(records: impl Iterator<Item = &'a FindingRecord>, id_prefix: &str) -> Result<Option<usize>> {
    // `dismiss 2` means a finding's number, and must not select an id that starts with that digit.
    if id_prefix.len() < MIN_PREFIX_LENGTH {
        return Err(Error::usage(format!("A finding's id needs at least {MIN_PREFIX_LENGTH} characters."))
            .with_hint("Pass the id that the review prints after the finding's location, not its number."));
    }
    let (id_prefix, mut seen_ids) = (id_prefix.to_lowercase(), HashSet::new());
    let matches = records.enumerate().filter(|(_, record)| record.id.starts_with(&id_prefix));
    let (indices, ids): (Vec<_>, Vec<_>) =
        matches.map(|(index, record)| (index, record.id.as_str())).filter(|(_, id)| seen_ids.insert(*id)).unzip();
    if ids.len() > 1 {
        let message = format!("`{id_prefix}` matches several findings: {}", ids.join(" "));
        return Err(Error::usage(message).with_hint("Give more of the id."));
    }
    Ok(indices.first().copied())
}
