//! The entries of a job's attempts.

use super::answer::append_text;
use super::test_files::list_test_changes;
use crate::error::ErrorCode;
use crate::job::document::{Attempt, AttemptStatus, Job};
use crate::job::event::JobEvent;
use crate::job::plan::{AttemptSpec, Plan, WorkerOutput};
use crate::text::truncate_to_line;

pub fn create_attempts(plan: &Plan) -> Vec<Attempt> {
    let create_attempt = |(index, spec): (usize, &AttemptSpec)| Attempt {
        number: index + 1,
        model: spec.model_alias.clone().or(plan.model.alias.clone()),
        session_id: plan.resume.as_ref().and_then(|resume| resume.workers.get(index)?.session_id.clone()),
        ..Attempt::default()
    };
    plan.workflow.get_attempts().iter().enumerate().map(create_attempt).collect()
}

/// Returns whether the event also applies to the job as a whole.
pub fn update_attempt(attempt: &mut Attempt, event: &JobEvent) -> bool {
    match event {
        JobEvent::SessionStarted { session_id, .. } => attempt.session_id = Some(session_id.clone()),
        JobEvent::ToolAllowed { description: text, .. } | JobEvent::ProgressReported(text) => {
            attempt.last_step = Some(truncate_to_line(text, 200));
        }
        JobEvent::TokensUsed(usage) | JobEvent::ModelTokensUsed { usage, .. } => attempt.usage += *usage,
        JobEvent::WorkerFinished { result: Ok(output), .. } => {
            attempt.status = AttemptStatus::Passed;
            if let WorkerOutput::Answer(answer) = output {
                attempt.answer.clone_from(answer);
            }
        }
        JobEvent::WorkerFinished { result: Err(error), .. } => {
            let is_stopped = matches!(error.code, ErrorCode::Interrupted | ErrorCode::Budget);
            attempt.status = if is_stopped { AttemptStatus::Stopped } else { AttemptStatus::Failed };
            attempt.error = (!is_stopped).then(|| error.clone());
        }
        _ => return !record_own_result(attempt, event),
    }
    true
}

/// Returns false unless `event` is part of what becomes the job's only if the attempt is selected.
fn record_own_result(attempt: &mut Attempt, event: &JobEvent) -> bool {
    match event {
        JobEvent::TextReceived(text) => append_text(&mut attempt.answer, text),
        JobEvent::AnswerRejected(answer) => attempt.answer.clone_from(answer),
        JobEvent::WarningRaised(warning) => attempt.notes.push(warning.clone()),
        JobEvent::ModelChanged { alias } => attempt.fallback_model = Some(alias.clone()),
        JobEvent::VerifyFinished(verification) => attempt.verify = Some(verification.clone()),
        JobEvent::ChangesRecorded(report) => {
            if let Some(verification) = &mut attempt.verify {
                verification.changed_tests = list_test_changes(&report.changes, &verification.command);
            }
            attempt.change_report = Some((**report).clone());
        }
        _ => return false,
    }
    true
}

pub fn select_attempt(Job { summary, details }: &mut Job, number: usize) {
    let Some(attempt) = details.attempts.iter().find(|attempt| attempt.number == number).cloned() else { return };
    (summary.model, summary.fallback_model) = (attempt.model, attempt.fallback_model);
    summary.session_id = attempt.session_id;
    (details.answer, details.verify, details.change_report) = (attempt.answer, attempt.verify, attempt.change_report);
    details.notes.extend(attempt.notes);
    details.selected_attempt = Some(number);
}

pub fn stop_attempts(attempts: &mut [Attempt]) {
    for attempt in attempts.iter_mut().filter(|attempt| attempt.status == AttemptStatus::Running) {
        attempt.status = AttemptStatus::Stopped;
    }
}

/// `None` unless an attempt is running.
pub fn describe_attempts(attempts: &[Attempt]) -> Option<String> {
    let running_count = attempts.iter().filter(|attempt| attempt.status == AttemptStatus::Running).count();
    (running_count > 0).then(|| format!("{running_count}/{} attempts running", attempts.len()))
}
