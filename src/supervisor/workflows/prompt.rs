//! `ask`, `rescue` and `pursue`: one worker, then `--verify`.

use super::fan_out::run_workers;
use super::verify::verify_answer;
use crate::error::Result;
use crate::job::PromptSpec;
use crate::supervisor::worker::{JobContext, WorkerPrompt};

pub async fn run_prompt(context: &JobContext<'_>, spec: &PromptSpec, message: Option<&str>) -> Result<()> {
    run_workers(context, &[&spec.prompt], 1, async |worker| {
        let answer = worker.send_prompt(WorkerPrompt::Task { message }).await?;
        verify_answer(context, worker, spec, answer).await
    })
    .await
}
