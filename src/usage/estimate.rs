//! What the first request of each batch of a review would send. File reads and output cannot be known beforehand.

use serde::Serialize;

use crate::config::Config;
use crate::job::{JobSubmission, Workflow};
use crate::kimi::instructions;
use crate::review::BYTES_PER_TOKEN;

/// Kimi's descriptions of the read-only tools, and its reminders.
const KIMI_OVERHEAD_BYTES: u64 = 10_000;
const SHELL_DESCRIPTION_BYTES: u64 = 5000;

#[derive(Serialize)]
pub struct ReviewEstimate {
    /// Without those that an earlier job has finished.
    pub batches: Vec<BatchEstimate>,
    pub input_tokens: u64,
    /// `None` if the model has no prices.
    pub cost: Option<f64>,
}

#[derive(Serialize)]
pub struct BatchEstimate {
    pub number: usize,
    pub files: Vec<String>,
    pub input_tokens: u64,
}

/// Returns `None` for any other kind of job.
pub fn estimate_review(JobSubmission { plan, launch, .. }: &JobSubmission, config: &Config) -> Option<ReviewEstimate> {
    let Workflow::Review(spec) = &plan.workflow else { return None };
    let working_directory = plan.workspace.root.join(&plan.workspace.subdirectory);
    let instruction_files = instructions::list_personal_files(&launch.directories)
        .into_iter()
        .chain(instructions::list_project_files(&Default::default(), &plan.workspace.root, &working_directory));
    let instruction_bytes: u64 = instruction_files.filter_map(|path| Some(path.metadata().ok()?.len())).sum();
    let shell_bytes = if launch.has_shell() { SHELL_DESCRIPTION_BYTES } else { 0 };
    let overhead_bytes = KIMI_OVERHEAD_BYTES + shell_bytes + instruction_bytes + launch.agent.prompt.len() as u64;
    let is_finished = |index: usize| {
        plan.resume.as_ref().and_then(|resume| resume.workers.get(index)).is_some_and(|worker| worker.output.is_some())
    };
    let unfinished_batches = spec.batches.iter().enumerate().filter(|(index, _)| !is_finished(*index));
    let batches: Vec<_> = unfinished_batches
        .map(|(index, batch)| BatchEstimate {
            number: index + 1,
            files: batch.files.clone(),
            input_tokens: (overhead_bytes + batch.prompt.len() as u64) / BYTES_PER_TOKEN,
        })
        .collect();
    let input_tokens = batches.iter().map(|batch| batch.input_tokens).sum();
    let prices = plan.model.alias.as_ref().and_then(|alias| config.prices.get(alias));
    Some(ReviewEstimate { batches, input_tokens, cost: prices.map(|prices| prices.compute_cost(input_tokens, 0, 0)) })
}
