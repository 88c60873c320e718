//! The commands that Kimi and the agent hosts run as hooks.

pub mod approval;
pub mod review_gate;
