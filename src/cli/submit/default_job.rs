//! The job that `resume` and `rescue --from` mean when they name none.

use super::subcommand::{JobSubcommand, SubmitArgs};
use crate::arguments::RescueArgs;
use crate::client::JobClient;
use crate::error::{Error, Result};
use crate::job::{JobKind, JobPhase, JobSummary, shorten_id};
use crate::plan::find_newest_job;
use crate::text::print_diagnostic;

/// Shorter ids without a digit are also English words, such as `a` and `add`.
const MIN_UNAMBIGUOUS_LENGTH: usize = 4;

/// A mistyped id and an empty one count too, so that they fail instead of becoming a prompt for another job.
pub fn is_job_id(word: &str) -> bool {
    let word = word.trim_start_matches('#');
    let consists_of = |is_valid: fn(&u8) -> bool| word.bytes().all(|byte| is_valid(&byte) || byte == b'-');
    let has_digit = word.bytes().any(|byte| byte.is_ascii_digit());
    !word.starts_with('-')
        && (consists_of(u8::is_ascii_hexdigit) || (has_digit && consists_of(u8::is_ascii_alphanumeric)))
}

/// Fills in an id that was left out. An argument that is not an id starts the prompt.
pub fn resolve_default_job(subcommand: &mut JobSubcommand, client: &JobClient) -> Result<()> {
    let is_resume = matches!(subcommand, JobSubcommand::Resume { .. });
    let (id, submit) = match subcommand {
        JobSubcommand::Resume { id, submit, .. } => (id, submit),
        JobSubcommand::Rescue { rescue: RescueArgs { from: Some(id), .. }, submit, .. } => (id, submit),
        _ => return Ok(()),
    };
    if let Some(word) = id.take_if(|word| !is_job_id(word)) {
        submit.prompt.prepend_word(word)?;
    }
    if let Some(word) = id {
        return require_unambiguous(word, submit);
    }
    let job = match (is_resume, submit.prompt.is_given() || !submit.attachments.is_empty()) {
        (true, true) => find_newest_job(&client.store, client.context.create_session_filter(&[]))?.summary,
        (true, false) => find_unfinished_job(client)?,
        (false, _) => client.resolve_job(None, &JobKind::REVIEWING)?.summary,
    };
    print_diagnostic(&format!("Using job {} ({}): {}", shorten_id(job.id), job.kind, job.title));
    *id = Some(job.id.to_string());
    Ok(())
}

fn require_unambiguous(word: &str, submit: &SubmitArgs) -> Result<()> {
    let is_word = (1..MIN_UNAMBIGUOUS_LENGTH).contains(&word.len()) && word.chars().all(char::is_alphabetic);
    if !is_word || !submit.prompt.is_given() {
        return Ok(());
    }
    Err(Error::usage(format!("`{word}` could be a job's id or the first word of the prompt."))
        .with_hint("Give more of the id, or quote the whole prompt."))
}

/// The newest job that ended short of completion, and that no job has resumed.
fn find_unfinished_job(client: &JobClient) -> Result<JobSummary> {
    let jobs = client.store.list_jobs(client.context.create_session_filter(&[]))?;
    let workspace_jobs = client.store.list_jobs(client.context.create_workspace_filter(&[]))?;
    let is_unfinished = |job: &JobSummary| {
        job.phase != JobPhase::Running
            && !job.phase.is_completed()
            && workspace_jobs.iter().all(|other| other.resumed_from != Some(job.id))
    };
    jobs.into_iter().find(is_unfinished).ok_or_else(|| {
        Error::usage("No job here is waiting to be resumed.")
            .with_hint("To follow up on the newest job, give a prompt; `kimi-companion status` lists the jobs.")
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mistyped_id_is_not_taken_for_a_prompt() {
        for word in ["3f9c", "3F9C1A7E-0b", "face", "3f9g1a7e", "#3f9c", ""] {
            assert!(is_job_id(word), "{word}");
        }
        for word in ["continue", "add 2 tests", "don't", "-", "v2.1", "继续"] {
            assert!(!is_job_id(word), "{word}");
        }
    }
}
