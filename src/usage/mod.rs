//! Tokens and their cost: what past jobs have used, and what a review would use.

mod estimate;
mod report;

pub use self::estimate::{ReviewEstimate, estimate_review};
pub use self::report::{UsageGroup, UsageReport, UsageTotals, build_report};
