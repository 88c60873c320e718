//! `ask --schema`: the job completes only with an answer that is valid against the schema.

use std::path::Path;

use serde_json::Value;

use super::fan_out::run_workers;
use crate::error::{Error, ErrorCode, Result};
use crate::job::{JobEvent, WorkerOutput};
use crate::schema::AnswerSchema;
use crate::supervisor::worker::{JobContext, WorkerError, WorkerPrompt};

const INSTRUCTION: &str = "Your final answer must be one JSON value and nothing else, valid against this JSON Schema:";

/// Asks once more after an invalid answer.
pub async fn run_schema_prompt(
    context: &JobContext<'_>,
    prompt: &str,
    schema: &Value,
    message: Option<&str>,
) -> Result<()> {
    let validator = AnswerSchema::compile(schema).map_err(Error::system)?;
    let redact = async |text: &str| context.secrets.redact_text(Path::new("the schema"), text).await;
    let instruction = format!("{INSTRUCTION}\n{}", redact(&schema.to_string()).await);
    // A resumed session gets only the message, and may have had another schema.
    let (task, message) = match message {
        Some(message) => (prompt.to_owned(), Some(format!("{message}\n\n{instruction}"))),
        None => (format!("{prompt}\n\n{instruction}"), None),
    };
    let validate = async |answer: &str| match validator.validate_answer(answer) {
        Ok(json) => Ok(WorkerOutput::Answer(json)),
        Err(errors) => Err(redact(&errors.join("; ")).await),
    };
    run_workers(context, &[&task], 1, async |worker| {
        let answer = worker.send_prompt(WorkerPrompt::Task { message: message.as_deref() }).await?;
        let errors = match validate(&answer).await {
            Ok(output) => return Ok(output),
            Err(errors) => errors,
        };
        context.events.send_event(JobEvent::ProgressReported(format!("Asking again: {errors}")));
        let prompt = format!("That answer was rejected: {errors}\n\n{instruction}");
        let answer = worker.send_prompt(WorkerPrompt::FollowUp(&prompt)).await?;
        validate(&answer).await.map_err(|errors| {
            context.events.send_event(JobEvent::AnswerRejected(answer));
            let message = format!("The answer does not match the schema, even when asked again: {errors}");
            let hint = "`kimi-companion replay` shows both answers.";
            WorkerError::InvalidAnswer(Error::new(ErrorCode::BadAnswer, message).with_hint(hint))
        })
    })
    .await
}
