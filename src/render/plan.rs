//! `--dry-run`.

use std::path::PathBuf;

use super::units::{format_cost, format_tokens};
use crate::job::{AgentMode, Checkout, GoalSpec, JobSubmission};
use crate::text::{format_count, format_name_list, sanitize_text};
use crate::usage::ReviewEstimate;

pub fn render_plan(JobSubmission { plan, launch, .. }: &JobSubmission, estimate: Option<&ReviewEstimate>) -> String {
    let join_paths =
        |paths: &[PathBuf]| paths.iter().map(|path| path.display().to_string()).collect::<Vec<_>>().join(", ");
    let writable_files = match plan.workspace.checkout {
        Checkout::ReadOnly | Checkout::ExportedRevision(_) => "nothing",
        Checkout::InPlace => "the workspace",
        Checkout::Worktree(_) | Checkout::MountedWorktree(_) => "a temporary worktree",
    };
    let limits = match &launch.mode {
        AgentMode::Goal(GoalSpec { max_turns: Some(max_turns) }) => format!("{max_turns} turns"),
        AgentMode::Swarm(swarm) => format!("{} children, {} at once", swarm.max_children, swarm.max_concurrency),
        _ if plan.kind.is_review() => format!("batches: {} at once", plan.limits.get_max_concurrency()),
        _ => String::new(),
    };
    let attempt_models = plan.workflow.get_attempts().iter();
    let attempt_models: Vec<_> =
        attempt_models.filter_map(|attempt| attempt.model_alias.clone().or(plan.model.alias.clone())).collect();
    let network = match plan.grants.network {
        true => "open".into(),
        false => plan.grants.list_destinations().join(", "),
    };
    let fields = [
        ("kind", plan.kind.to_string()),
        ("task", plan.title.clone()),
        ("workspace", plan.workspace.root.display().to_string()),
        ("kimi", format!("{} ({})", launch.certified_version, launch.program.path.display())),
        ("model", plan.model.alias.clone().unwrap_or_default()),
        ("attempts", attempt_models.join(", ")),
        ("fallback", plan.model.fallback_alias.clone().unwrap_or_default()),
        ("thinking", launch.thinking_effort.clone().unwrap_or_default()),
        ("session", plan.list_resumed_sessions().collect::<Vec<_>>().join(", ")),
        ("budget", humantime::format_duration(plan.limits.time_budget).to_string()),
        ("max tokens", plan.limits.token_budget.map(|count| count.to_string()).unwrap_or_default()),
        ("limits", limits),
        ("tools", plan.tools.join(", ")),
        ("sandbox", launch.sandbox_level.to_string()),
        ("may write", writable_files.to_owned()),
        ("also write", join_paths(&plan.grants.allow_write)),
        ("also read", join_paths(&plan.grants.allow_read)),
        ("network", network),
        ("env", plan.grants.env.iter().cloned().map(String::from).collect::<Vec<_>>().join(", ")),
        ("schema", plan.answer_schema.as_ref().map(ToString::to_string).unwrap_or_default()),
        ("verify", plan.workflow.get_prompt_spec().and_then(|spec| spec.verify_command.clone()).unwrap_or_default()),
    ];
    let field_lines =
        fields.iter().filter(|(_, value)| !value.is_empty()).map(|(name, value)| format!("{name:10}  {value}\n"));
    let mut prompts = plan.get_resume_message().map_or_else(|| plan.workflow.list_prompts(), |message| vec![message]);
    // Attempts have the same prompt.
    prompts.dedup();
    let prompt_sections = prompts.iter().zip(1..).map(|(prompt, number)| {
        format!("\n── prompt {number} of {} ({} bytes) ──\n{prompt}\n", prompts.len(), prompt.len())
    });
    // The estimate comes last, because the prompts would push it off the screen.
    sanitize_text(&field_lines.chain(prompt_sections).chain(estimate.map(render_estimate)).collect::<String>())
}

fn render_estimate(ReviewEstimate { batches, input_tokens, cost }: &ReviewEstimate) -> String {
    if batches.is_empty() {
        return "\nThere is nothing to send, so the review would use no tokens.\n".into();
    }
    let batch_lines = batches.iter().map(|batch| {
        let (tokens, file_count) = (format_tokens(batch.input_tokens), format_count(batch.files.len(), "file"));
        format!("batch {:<4}  {tokens:>6} tokens  {file_count}: {}\n", batch.number, format_name_list(&batch.files))
    });
    format!(
        "\n── estimate ──\n{}About {} input tokens{} for the first request of each batch. Output is extra, and each step \
         in which the model reads files sends its batch again, usually at the cached price.\n",
        batch_lines.collect::<String>(),
        format_tokens(*input_tokens),
        cost.map_or(String::new(), |cost| format!(" (cost {})", format_cost(cost)))
    )
}
