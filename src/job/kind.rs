//! The kinds of job.

use serde::{Deserialize, Serialize};

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display, strum::IntoStaticStr, strum::VariantArray,
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum JobKind {
    Ask,
    Review,
    Challenge,
    Rescue,
    Pursue,
    Swarm,
    SwarmWrite,
}

impl JobKind {
    pub const WRITING: [Self; 3] = [Self::Rescue, Self::Pursue, Self::SwarmWrite];
    pub const REVIEWING: [Self; 2] = [Self::Review, Self::Challenge];

    pub fn can_write(self) -> bool {
        Self::WRITING.contains(&self)
    }

    pub fn is_review(self) -> bool {
        Self::REVIEWING.contains(&self)
    }
}
