//! All text for people. Text from a model or a repository passes through `text::sanitize_text` here.

pub mod apply;
mod attempts;
pub mod changes;
pub mod dismissals;
pub mod doctor;
pub mod inventory;
pub mod job;
pub mod line_counts;
mod live_job;
pub mod markdown;
mod markdown_escape;
pub mod models;
pub mod plan;
pub mod progress;
pub mod review;
pub mod review_comment;
#[cfg(test)]
mod review_tests;
pub mod sarif;
mod screen;
pub mod step;
pub mod table;
mod units;
pub mod usage;
mod verification;

pub use self::screen::Screen;
