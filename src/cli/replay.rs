use std::collections::HashMap;
use std::fs::File;
use std::io::{BufRead, BufReader, IsTerminal};
use std::path::PathBuf;

use super::output::{Output, try_write_stdout};
use crate::client::{EventStream, JobClient};
use crate::error::{Context, ExitCode, Result};
use crate::job::Step;
use crate::render::{self, Screen};
use crate::store::JobDirectory;
use crate::{ipc, text};

#[derive(clap::Args)]
pub struct ReplayArgs {
    /// The job, by any unique prefix of its id [default: the newest]
    id: Option<String>,
    /// Keep showing steps until the job finishes
    #[arg(short, long)]
    follow: bool,
    /// Show Kimi's own stream instead
    #[arg(long)]
    raw: bool,
}

pub fn run_replay(args: &ReplayArgs, client: &JobClient, output: Output) -> Result<ExitCode> {
    let job = client.resolve_job(args.id.as_deref(), &[])?;
    let (job_directory, screen) =
        (client.store.get_job_directory(job.summary.id), Screen::for_stdout(&client.context.cwd));
    let (mut events, mut raw_streams) = (client.subscribe_events(job), RawStreams::default());
    loop {
        let is_last_pass = !args.follow || !events.get_job().is_running();
        let is_stdout_open = match args.raw {
            true => raw_streams.print_new_lines(&job_directory, is_last_pass)?,
            false => print_new_steps(&mut events, output, &screen)?,
        };
        if !is_stdout_open {
            return Ok(ExitCode::Success);
        }
        if is_last_pass {
            break;
        }
        events.wait_for_update()?;
    }
    let phase =
        render::table::render_phase(&Screen::for_plain_text(&client.context.cwd), &events.get_job().summary.phase);
    text::print_diagnostic(&format!("{phase} · {}", render::job::render_summary(events.get_job())));
    Ok(ExitCode::Success)
}

/// Returns false if stdout has been closed.
fn print_new_steps(events: &mut EventStream, output: Output, screen: &Screen) -> Result<bool> {
    while let Some(record) = events.read_event()? {
        let Some(step) = Step::from_record(record) else { continue };
        let is_stdout_open = match output.is_json {
            true => print_raw_line(&ipc::encode_line(&step).with_context("write JSON")?)?,
            false => try_write_stdout(
                render::step::render_step(&step, events.get_job().summary.created_at, screen).as_bytes(),
            )?,
        };
        if !is_stdout_open {
            return Ok(false);
        }
    }
    Ok(true)
}

fn print_raw_line(line: &[u8]) -> Result<bool> {
    match std::io::stdout().is_terminal() {
        true => try_write_stdout(text::sanitize_text(&String::from_utf8_lossy(line)).as_bytes()),
        false if text::is_ci_log() => try_write_stdout(text::sanitize_json(&String::from_utf8_lossy(line)).as_bytes()),
        false => try_write_stdout(line),
    }
}

/// For each stream file, its reader and the start of a line that is still being written.
#[derive(Default)]
struct RawStreams(HashMap<PathBuf, (BufReader<File>, Vec<u8>)>);

impl RawStreams {
    /// Returns false if stdout has been closed.
    fn print_new_lines(&mut self, job_directory: &JobDirectory, is_last_pass: bool) -> Result<bool> {
        for path in job_directory.list_stream_paths() {
            let action = format!("read {}", path.display());
            let file = File::open(&path).with_context(&action)?;
            let (reader, line) = self.0.entry(path).or_insert_with(|| (BufReader::new(file), Vec::new()));
            while reader.read_until(b'\n', line).with_context(&action)? > 0 || (is_last_pass && !line.is_empty()) {
                if (line.ends_with(b"\n") || is_last_pass) && !print_raw_line(&std::mem::take(line))? {
                    return Ok(false);
                }
            }
        }
        Ok(true)
    }
}
