//! Turns a request into a plan. Whatever can be refused is refused here, before anything starts.

mod agent;
mod answer_schema;
mod attachments;
mod attempts;
mod builder;
mod context;
mod grants;
mod new_job;
mod preflight;
mod request;
mod resume;
mod review;
mod review_question;
mod swarm;
mod title;

pub use self::agent::{AgentRequirements, build_agent_profile};
pub use self::attachments::{convert_to_text, read_limited, wait_for_stdin};
pub use self::builder::build_plan;
pub use self::context::{InvocationContext, find_newest_job};
pub use self::grants::require_configured_grants;
pub use self::new_job::predict_launch;
pub use self::request::*;
