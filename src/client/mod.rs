//! The one way in which front ends start, follow, cancel and apply jobs.

mod changes;
mod job_client;
mod kimi_session;
mod recovery;
mod steering;
mod subscription;
mod supervisor_process;

pub use self::changes::{ApplyDirection, ChangeSelection};
pub use self::job_client::{JobClient, JobHandle, SubmitOptions};
pub use self::steering::send_message;
pub use self::subscription::EventStream;
pub use crate::supervisor::{Attachment, SupervisorPool};
