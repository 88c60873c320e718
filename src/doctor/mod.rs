//! Checks an installation and collects the results. docs/kimi.md lists the checks.

mod account;
mod diagnostic;
mod hosts;
mod kimi;
mod machine;
mod report;
mod state;

pub use self::diagnostic::DiagnosticStatus;
pub use self::report::{DoctorReport, NamedDiagnostic, run_checks};
