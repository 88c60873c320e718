//! One job: its result, its diagnostics, its details and its steps.

use std::path::Path;

use super::attempts::{render_attempt_table, render_unselected_results};
use super::changes::{render_alerts, render_report};
use super::markdown::render_markdown;
use super::review::render_review;
use super::screen::Screen;
use super::table::{render_children, render_phase};
use super::units::{format_duration, format_tokens};
use super::verification::render_verification;
use crate::error::Error;
use crate::job::{ChildStatus, Job, JobStatus, get_current_time, shorten_id};
use crate::store::PruneResult;
use crate::text::{
    MAX_LISTED_NAMES, format_count, format_name_list, sanitize_json, sanitize_name, sanitize_text, truncate_to_line,
};

fn join_paragraphs(paragraphs: impl IntoIterator<Item = String>) -> String {
    let non_empty = paragraphs.into_iter().filter(|paragraph| !paragraph.trim().is_empty());
    non_empty.map(|paragraph| format!("{}\n", paragraph.trim_end_matches('\n'))).collect::<Vec<_>>().join("\n")
}

/// The text for stdout.
pub fn render_result(job: &Job, screen: &Screen) -> String {
    let (details, is_completed) = (&job.details, job.summary.phase.is_completed());
    if details.has_schema {
        return if is_completed { sanitize_json(&details.answer).replace('\r', "") + "\n" } else { String::new() };
    }
    let alerts = details.change_report.iter().flat_map(render_alerts);
    let mut paragraphs: Vec<_> =
        alerts.map(|alert| screen.create_style().yellow().bold().apply_to(alert).to_string()).collect();
    paragraphs.extend(details.review.iter().map(|review| render_review(review, &job.summary.workspace, screen)));
    // The answer of a completed review is the JSON that its findings were parsed from.
    if details.review.is_none() || !is_completed {
        paragraphs.push(render_markdown(&details.answer, screen));
    }
    if let Some(children) = details.children.as_ref().filter(|children| !is_completed && !children.is_empty()) {
        paragraphs.push(render_children(screen, children));
        let answers =
            children.iter().filter_map(|child| Some(format!("## {}\n\n{}", child.item, child.answer.as_ref()?)));
        paragraphs.extend(answers.map(|answer| render_markdown(&answer, screen)));
    }
    paragraphs.extend(details.verify.iter().map(render_verification));
    paragraphs.extend(details.change_report.iter().map(render_report));
    paragraphs.extend(render_unselected_results(job, screen));
    paragraphs.push(render_attempt_table(job, screen));
    join_paragraphs(paragraphs)
}

pub fn render_error(label: &str, error: &Error) -> String {
    let hint = error.hint.as_ref().map(|hint| format!("\n{hint}")).unwrap_or_default();
    sanitize_text(&format!("{label}: {}{hint}", error.message))
}

/// A completed job can only be resumed with a prompt.
fn format_resume_command(job: &Job, options: &str) -> String {
    let prompt = if job.summary.phase.is_completed() { " 'Try again'" } else { "" };
    format!("kimi-companion resume {} {options}{prompt}", job.get_short_id())
}

/// The lines for stderr: warnings, why the job did not complete, and what to run next.
pub fn render_diagnostics(job: &Job) -> Vec<String> {
    let (id, denials) = (job.get_short_id(), &job.details.enforcement.denied);
    let mut lines: Vec<_> = job.details.notes.iter().map(|note| format!("note: {note}")).collect();
    if let Some(first) = denials.first() {
        let call_count = format_count(denials.len(), "call");
        lines.push(format!(
            "note: {call_count} denied (`kimi-companion replay {id}` shows all). {}: {}",
            first.tool, first.reason
        ));
    }
    let masked = &job.details.enforcement.masked;
    if !masked.is_empty() {
        let locations: Vec<_> = masked.iter().map(|entry| format!("{} in {}", entry.count, entry.location)).collect();
        lines.push(format!("note: secrets masked for the model: {}.", format_name_list(&locations)));
    }
    let withheld = &job.details.enforcement.withheld_variables;
    if !withheld.is_empty() {
        lines.push(format!(
            "note: a command failed, and these variables were withheld from it: {}. To pass one, run: {}",
            format_name_list(withheld),
            format_resume_command(job, "--env NAME")
        ));
    }
    let hosts = &job.details.enforcement.refused_hosts;
    if !hosts.is_empty() {
        let quoted_hosts = hosts.iter().take(MAX_LISTED_NAMES).filter_map(|host| shlex::try_quote(host).ok());
        let options: Vec<_> = quoted_hosts.map(|host| format!("--allow-host {host}")).collect();
        lines.push(format!(
            "note: commands could not reach {}. An allowed host can also be uploaded to; if you trust them, run: {}",
            format_name_list(hosts),
            format_resume_command(job, &options.join(" "))
        ));
    }
    lines.extend(describe_next_commands(job));
    match (job.summary.phase.get_status(), job.summary.phase.get_error()) {
        (status, Some(error)) => lines.push(render_error(&format!("{status} ({})", error.code), error)),
        (JobStatus::Cancelled, _) => {
            lines.push(format!("cancelled: job {id} was stopped. To continue, run: kimi-companion resume {id}"))
        }
        (JobStatus::Running, _) => {
            lines.push(format!("Job {id} is running. To wait for it, run: kimi-companion wait {id}"))
        }
        _ => {}
    }
    lines.iter().map(|line| sanitize_text(line)).collect()
}

/// What the user can do with the job's changes.
fn describe_next_commands(job: &Job) -> Option<String> {
    let (prefix, subcommand) =
        if job.summary.worktree { ("Your files are unchanged. ", "apply") } else { ("", "undo") };
    let has_changed_attempt = job.details.attempts.iter().any(|attempt| !attempt.get_changes().is_empty());
    let id = job.get_short_id();
    let arguments = match job.details.selected_attempt {
        _ if job.is_running() => return None,
        _ if job.has_changed_files() => id,
        None if has_changed_attempt => format!("{id} --attempt K"),
        _ => {
            return job
                .has_changed_nothing()
                .then(|| format!("Job {id} changed nothing, so there is nothing to {subcommand}."));
        }
    };
    Some(format!("{prefix}Next: `kimi-companion diff {arguments}`, `kimi-companion {subcommand} {arguments}`"))
}

pub fn render_steering_receipt(job: &Job) -> String {
    format!("Job {} has the message. The model gets it after its current step.\n", job.get_short_id())
}

pub fn render_cancellation(job: &Job) -> String {
    match job.summary.phase.get_status() {
        JobStatus::Cancelled => format!("Job {} is cancelled.\n", job.get_short_id()),
        status => format!("Job {} had already ended: {status}.\n", job.get_short_id()),
    }
}

pub fn render_prune_result(result: &PruneResult) -> String {
    let (jobs, sessions) = (format_count(result.job_count, "job"), format_count(result.session_count, "Kimi session"));
    format!("Removed {jobs} and {sessions}, which freed {}.\n", indicatif::BinaryBytes(result.freed_bytes))
}

/// Such as `ask 3f9c1a7e · 12s · 5.2k tokens`.
pub fn render_summary(job: &Job) -> String {
    let summary = &job.summary;
    let end_time = summary.phase.get_finish_time().unwrap_or_else(get_current_time);
    let elapsed = format_duration(end_time.as_second() - summary.created_at.as_second());
    let line = format!(
        "{} {} · {elapsed} · {} tokens",
        summary.kind,
        job.get_short_id(),
        format_tokens(summary.usage.get_total())
    );
    match (&job.details.children, &summary.activity) {
        (Some(children), None) => {
            format!("{line} · {}/{} children", job.list_children(ChildStatus::Completed).count(), children.len())
        }
        _ => line,
    }
}

pub fn render_progress_line(job: &Job) -> String {
    format!("{} · {}", render_summary(job), job.summary.describe_activity().unwrap_or_default())
}

/// Such as `completed · ask 3f9c1a7e · 12s · 5.2k tokens · Where is it?`.
pub fn render_status_line(job: &Job, screen: &Screen) -> String {
    let outcome = if job.has_changed_nothing() { " · changed nothing" } else { "" };
    let (phase, title) = (render_phase(screen, &job.summary.phase), truncate_to_line(&job.summary.title, 200));
    let line = format!("{phase} · {}{outcome} · {title}", render_summary(job));
    console::truncate_str(&line, screen.width.unwrap_or(usize::MAX), "…").into_owned()
}

/// `status ID`.
pub fn render_details(job: &Job, screen: &Screen) -> String {
    let (summary, usage) = (&job.summary, job.summary.usage);
    let model_totals = summary.usage_by_model.iter().map(|(alias, usage)| format!("{alias} {}", usage.get_total()));
    let fields = [
        ("id", Some(summary.id.to_string())),
        ("task", Some(summary.title.clone())),
        ("now", summary.activity.clone()),
        ("waiting", summary.waiting.clone()),
        ("workspace", Some(summary.workspace.display().to_string())),
        ("model", summary.model.clone()),
        ("fallback", summary.fallback_model.clone()),
        ("session", summary.session_id.clone()),
        ("resumes", summary.resumed_from.map(shorten_id)),
        ("started", Some(summary.created_at.to_string())),
        ("tokens", Some(format!("{} in, {} cached, {} out", usage.input, usage.cached_input, usage.output))),
        ("by model", (summary.usage_by_model.len() > 1).then(|| model_totals.collect::<Vec<_>>().join(", "))),
        ("sandbox", Some(job.details.enforcement.sandbox.to_string())),
    ];
    let render_field = |(name, value): (&str, Option<String>)| {
        Some(format!(
            "{}  {}\n",
            screen.create_style().dim().apply_to(format!("{name:9}")),
            truncate_to_line(&value?, 400)
        ))
    };
    let fields: String = fields.into_iter().filter_map(render_field).collect();
    let heading = format!("{} · {}\n{fields}", render_phase(screen, &summary.phase), render_summary(job));
    let children = job.details.children.iter().filter(|children| !children.is_empty());
    let children_table = children.map(|children| render_children(screen, children));
    let last_paragraphs = [render_attempt_table(job, screen), render_diagnostics(job).join("\n")];
    join_paragraphs([heading].into_iter().chain(children_table).chain(last_paragraphs))
}

/// The paragraph with the command that continues the job's session in `directory`.
pub fn render_kimi_command(job: &Job, directory: &Path) -> Option<String> {
    let quote = |word| shlex::try_quote(word).ok();
    let command = format!("cd {} && kimi -r {}", quote(directory.to_str()?)?, quote(job.summary.session_id.as_ref()?)?);
    let condition = if job.summary.worktree && job.has_changed_files() { " after `apply`" } else { "" };
    Some(format!(
        "\nTo continue in Kimi itself{condition} (no sandbox, undo or approval prompts):\n  {}\n",
        sanitize_name(&command)
    ))
}
