//! The review gate, which answers a host's Stop hook. docs/review.md specifies its behavior.
//!
//! The hook process only checks the workspace fingerprint and reports results. The slow steps (certification,
//! collecting the diff, the model) run in a detached reviewer process, which stores its result in the gate state for
//! this stop or the next.

mod checkouts;
mod conversation;
mod deadline;
mod fingerprint;
mod history;
mod relocate;
mod response;
mod reviewer;
mod state;
mod stop_hook;
mod tree_merge;

pub use self::checkouts::{record_baselines, reset_state};
pub use self::reviewer::{REVIEWER_SUBCOMMAND, run_reviewer};
pub use self::stop_hook::handle_stop_hook;
