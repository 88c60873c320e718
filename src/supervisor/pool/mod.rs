//! Supervisors that have no job, and keep a Kimi waiting for the next one. docs/architecture.md has the reasons.

mod key;
mod slots;
mod standby;

pub use self::key::compute_pool_key;
pub use self::slots::SupervisorPool;
pub use self::standby::{StandbySpec, wait_for_job};
