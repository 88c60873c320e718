//! The subcommands that start a job.

mod default_job;
mod subcommand;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Instant;

use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};

pub use self::default_job::is_job_id;
use self::default_job::resolve_default_job;
pub use self::subcommand::JobSubcommand;
use self::subcommand::ParsedSubcommand;
use super::output::{Output, ReviewFormat, print_job_diagnostics};
use super::piped_input::{detect_piped_input, forward_late_input};
use super::post::post_job;
use super::wait::watch_with_progress;
use crate::client::{Attachment, JobClient, JobHandle};
use crate::config::Config;
use crate::error::{Context, ExitCode, Result};
use crate::job::JobSubmission;
use crate::plan::{AttachmentSource, JobRequest, RequestOrigin};
use crate::render;
use crate::usage::{ReviewEstimate, estimate_review};

#[derive(serde::Serialize)]
struct DryRun {
    #[serde(flatten)]
    submission: JobSubmission,
    estimate: Option<ReviewEstimate>,
}

pub fn run_submit(mut subcommand: JobSubcommand, client: &JobClient, output: Output) -> Result<ExitCode> {
    resolve_default_job(&mut subcommand, client)?;
    let ParsedSubcommand { kind, grants, args, review_output, should_post } = subcommand.parse_arguments()?;
    let prompt = args.prompt.read_prompt(&client.context.cwd, kind.requires_prompt())?;
    let mut attachments = args.attachments.into_sources();
    let named_stdin = attachments.iter_mut().find(|source| **source == AttachmentSource::File("-".into()));
    let is_stdin_used = named_stdin.map(|source| *source = AttachmentSource::Stdin { deadline: None }).is_some()
        || prompt.is_from_stdin;
    let piped_input = (kind.accepts_piped_input() && !is_stdin_used).then(detect_piped_input).flatten();
    attachments.extend(piped_input.clone());
    let request = JobRequest {
        prompt: prompt.text,
        is_prompt_piped: prompt.is_from_stdin,
        attachments,
        kind,
        overrides: args.run.into_overrides(args.background && !args.wait),
        origin: RequestOrigin::User(grants),
        fail_on: review_output.fail_on,
        requires_review: review_output.format.is_some_and(ReviewFormat::requires_review),
    };
    if args.dry_run {
        let submission = client.plan_job(&request)?.mask_secret_variables();
        let config = Config::load(&client.context.directories, &submission.plan.workspace.root)?;
        let dry_run = DryRun { estimate: estimate_review(&submission, &config), submission };
        return output
            .print_value(&dry_run, || render::plan::render_plan(&dry_run.submission, dry_run.estimate.as_ref()));
    }
    let attachment = if args.background { Attachment::Detached } else { Attachment::Attached };
    let JobHandle { events, lease } = client.submit_job(&request, attachment)?;
    let is_interrupted = if args.background { Arc::default() } else { register_interrupt_flag()? };
    if args.background {
        let job = events.get_job();
        print_job_diagnostics(job);
        if !args.wait {
            return output.print_value(job, || format!("{}\n", job.summary.id));
        }
    }
    if piped_input.is_some() {
        let job_id = events.get_job().summary.id;
        forward_late_input(client.store.get_job_directory(job_id), job_id);
    }
    let (mut lease, started_at) = (Some(lease), Instant::now());
    let job = watch_with_progress(events, || {
        // Dropping the lease cancels the job, whose result is then awaited without a timeout.
        lease.take_if(|_| is_interrupted.load(Ordering::Relaxed));
        lease.is_none() || args.detach_after.is_none_or(|timeout| started_at.elapsed() < timeout.0)
    })?;
    if let Some(lease) = lease {
        lease.detach_job();
    }
    let exit_code = output.print_job(&job, &client.context.cwd, review_output)?;
    Ok(if should_post { post_job(&job, exit_code) } else { exit_code })
}

/// The first signal sets the flag. A second Ctrl-C exits at once.
fn register_interrupt_flag() -> Result<Arc<AtomicBool>> {
    let flag = Arc::new(AtomicBool::new(false));
    signal_hook::flag::register_conditional_shutdown(SIGINT, ExitCode::Cancelled as i32, flag.clone())
        .with_context("handle signals")?;
    for signal in [SIGINT, SIGTERM, SIGHUP] {
        signal_hook::flag::register(signal, flag.clone()).with_context("handle signals")?;
    }
    Ok(flag)
}
