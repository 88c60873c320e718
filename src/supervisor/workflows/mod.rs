//! What each kind of job does between its start and its answer, as straight-line code over workers.

mod attempt;
mod fan_out;
mod prompt;
mod review;
mod schema;
mod swarm;
mod verify;

pub use self::attempt::run_attempt;
pub use self::review::merge_outputs;
use super::worker::JobContext;
use crate::error::Result;
use crate::job::{JobEvent, MaskedSecrets, Plan, Workflow};

pub async fn run_workflow(context: &JobContext<'_>, plan: &Plan) -> Result<()> {
    let message = plan.get_resume_message();
    match &plan.workflow {
        Workflow::Prompt(spec) if let Some(schema) = &plan.answer_schema => {
            schema::run_schema_prompt(context, &spec.prompt, schema, message).await
        }
        Workflow::Prompt(spec) | Workflow::Goal(spec, _) => prompt::run_prompt(context, spec, message).await,
        Workflow::Attempts(..) => unreachable!("each attempt has a context of its own"),
        Workflow::Swarm(spec, swarm) => swarm::run_swarm(context, spec, swarm, plan.resume.as_ref()).await,
        Workflow::Review(spec) => {
            for (location, count) in spec.masked_counts.clone() {
                context.events.send_event(JobEvent::SecretsMasked(MaskedSecrets { location, count }));
            }
            review::run_review(context, plan, spec).await
        }
    }
}
