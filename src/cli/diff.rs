use std::io::IsTerminal;

use serde_json::json;

use super::change_selection::SelectionArgs;
use super::output::{Output, try_write_verbatim};
use crate::client::JobClient;
use crate::error::{ExitCode, Result};
use crate::job::JobKind;
use crate::render::{self, Screen};
use crate::text;

#[derive(clap::Args)]
pub struct DiffArgs {
    /// The job, by any unique prefix of its id [default: the newest that could write]
    id: Option<String>,
    #[command(flatten)]
    selection: SelectionArgs,
    /// Print each file's added and deleted lines instead of the patch
    #[arg(long)]
    stat: bool,
}

pub fn run_diff(args: &DiffArgs, client: &JobClient, output: Output) -> Result<ExitCode> {
    let job = client.resolve_job(args.id.as_deref(), &JobKind::WRITING)?;
    let selection = args.selection.to_selection();
    let print_note =
        |is_empty| render::apply::render_patch_note(&job, is_empty).inspect(|it| text::print_diagnostic(it));
    if args.stat {
        let files = client.count_changed_lines(&job, &selection)?;
        print_note(files.is_empty());
        let render_text = || render::line_counts::render_line_counts(&files, &Screen::for_stdout(&client.context.cwd));
        return output.print_value(&json!({ "id": job.summary.id, "files": files }), render_text);
    }
    let patch = client.create_patch(&job, &selection)?;
    print_note(patch.is_empty());
    // A pipe gets the exact bytes, for `git apply`.
    if !output.is_json && !std::io::stdout().is_terminal() {
        return try_write_verbatim(&patch).map(|_| ExitCode::Success);
    }
    let patch = String::from_utf8_lossy(&patch);
    output.print_value(&json!({ "id": job.summary.id, "patch": patch }), || render::apply::render_patch(&patch))
}
