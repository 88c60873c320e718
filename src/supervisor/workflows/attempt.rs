//! One attempt of `rescue --attempts`: a prompt, then `--verify`.

use super::verify::verify_answer;
use crate::job::{PromptSpec, WorkerId, WorkerOutput, WorkerProgress};
use crate::supervisor::worker::{JobContext, Worker, WorkerError, WorkerPrompt};

pub async fn run_attempt(
    context: &JobContext<'_>,
    worker_id: WorkerId,
    spec: &PromptSpec,
    message: Option<&str>,
) -> Result<WorkerOutput, WorkerError> {
    let WorkerProgress { session_id, output, .. } =
        context.events.query_state(move |state| state.get_worker(worker_id)).await;
    let mut worker = Worker::new(context, worker_id, &spec.prompt, session_id);
    let answer = match output {
        // It passed in the job that this one resumes, but the worktree or the command may differ now.
        Some(WorkerOutput::Answer(answer)) => answer,
        _ => worker.send_prompt(WorkerPrompt::Task { message }).await?,
    };
    let result = verify_answer(context, &mut worker, spec, answer).await;
    worker.finish(result).await
}
