//! Sends a message to the model of a running job.

use std::time::SystemTime;

use uuid::Uuid;

use super::recovery::{HEARTBEAT_TIMEOUT, LOCK_POLL_INTERVAL};
use crate::error::{Error, Result};
use crate::job::shorten_id;
use crate::plan::{MAX_PROMPT_BYTES, create_prompt_too_long_error};
use crate::store::JobDirectory;

/// Returns once a worker has taken `message`. After an error the job will never get it.
pub fn send_message(job_directory: &JobDirectory, job_id: Uuid, message: &str) -> Result<()> {
    let id = shorten_id(job_id);
    let create_ended_error = || {
        Error::usage(format!("Job {id} had ended, so the message was not delivered."))
            .with_hint(format!("To continue the job with it, run: kimi-companion resume {id} MESSAGE"))
    };
    if message.trim().is_empty() {
        return Err(Error::usage("The message is empty."));
    } else if message.len() > MAX_PROMPT_BYTES {
        return Err(create_prompt_too_long_error("the message"));
    } else if !job_directory.is_supervised() {
        return Err(create_ended_error());
    }
    let (queued_message, queued_at) = (job_directory.get_steering_queue().push_message(message)?, SystemTime::now());
    let is_hung =
        || job_directory.get_last_heartbeat().max(queued_at).elapsed().is_ok_and(|age| age > HEARTBEAT_TIMEOUT);
    while queued_message.is_pending() && job_directory.is_supervised() && !is_hung() {
        std::thread::sleep(LOCK_POLL_INTERVAL);
    }
    match queued_message.withdraw() {
        false => Ok(()),
        true if job_directory.is_supervised() => Err(Error::system(format!(
            "The supervisor of job {id} does not respond, so the message was not delivered."
        ))),
        true => Err(create_ended_error()),
    }
}
