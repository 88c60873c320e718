//! Tests the installed Kimi instead of looking up its version. docs/certification.md lists the checks.

mod cache;
mod certificate;
mod checks;
mod harness;
mod hook_validation;
mod probes;
mod trial;

pub use self::cache::{load_or_certify, renew_certificate, revoke_certificate};
pub use self::certificate::Certificate;
pub use self::hook_validation::{require_accepted_hooks, require_working_hooks};
