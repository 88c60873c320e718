//! `doctor`.

use super::screen::Screen;
use crate::doctor::{DiagnosticStatus, DoctorReport, NamedDiagnostic};

pub fn render_report(report: &DoctorReport, screen: &Screen) -> String {
    let render_check = |NamedDiagnostic { name, diagnostic }: &NamedDiagnostic| {
        let style = match diagnostic.status {
            DiagnosticStatus::Ok => screen.create_style().green(),
            DiagnosticStatus::Warning => screen.create_style().yellow(),
            DiagnosticStatus::Failure => screen.create_style().red(),
            DiagnosticStatus::NotChecked => screen.create_style().dim(),
        };
        let status = style.apply_to(format!("{:11}", diagnostic.status.to_string()));
        let fix = diagnostic.fix.as_ref().map(|fix| format!("{:28}{fix}\n", "")).unwrap_or_default();
        format!("{status} {name:15} {}\n{fix}", diagnostic.detail)
    };
    report.checks.iter().map(render_check).collect()
}
