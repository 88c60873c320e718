//! Turns a change into prompts for a reviewing model, and the model's answers into one validated review.
//!
//! `prepare` runs the first half: `target` resolves the range to compare, `collect` reads both versions of each changed
//! file, `diff` numbers their lines, `batch` splits the diffs by size, and `prompt` builds the messages. Afterwards
//! `answer` parses each reply, `locate` checks its findings against the reviewed `revision`, and `merge` combines them.
//! Merging takes ids from `identity`, carries findings over with `incremental`, and applies `suppression`, for which
//! `recheck` obtains a second opinion.
//!
//! Git only lists and stores files. The diff is computed in this process, so that no git setting or attribute can alter
//! or hide a change, and secrets are masked in whole files.

mod anchor;
mod answer;
mod base_branch;
mod batch;
mod changed_files;
mod cited_file;
mod collect;
mod comments;
mod concurrency;
mod diff;
mod encoding;
mod error;
mod file_snapshot;
mod finding_format;
mod focus;
mod follow_up;
mod generated;
mod history;
mod identity;
mod incremental;
mod json_repair;
mod limits;
mod locate;
mod merge;
mod migration;
mod notebook;
mod prepare;
mod prompt;
mod recheck;
mod recheck_answer;
mod report;
mod request;
mod revision;
mod rules;
mod scope;
mod selection;
mod source_text;
mod spec;
mod suppression;
mod target;
#[cfg(test)]
mod tests;
mod wording;
mod worktree_snapshot;

pub use self::answer::{BatchAnswer, FINDINGS_PROMPT, RETRY_PROMPT, parse_answer};
pub use self::batch::ReviewBatch;
pub use self::error::PrepareError;
pub use self::finding_format::{FindingFormatter, TextRole, format_inline};
pub use self::history::{FindingHistory, locate_dismissals};
pub use self::identity::{Dismissal, FindingRecord};
pub use self::incremental::PreviousReview;
pub use self::migration::migrate_spec_v1;
pub use self::prepare::{compute_series_key, prepare};
pub use self::prompt::BYTES_PER_TOKEN;
pub use self::recheck_answer::RecheckAnswer;
pub use self::report::{
    Coverage, Excerpt, Finding, FindingState, PullRequest, Review, Severity, SkipReason, SkippedFile,
    SuppressedFinding, SuppressionReason, Verdict,
};
pub use self::request::{RecheckScope, ReviewMode, ReviewOptions, ReviewRequest};
pub use self::selection::{AgentTask, PullRequestTarget, ReviewTarget};
pub use self::source_text::read_citable_text;
pub use self::spec::ReviewSpec;
pub use self::worktree_snapshot::{write_snapshot, write_snapshot_tree};
