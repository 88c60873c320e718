//! The Kimi program, and the hooks and modes that its config sets.

use super::diagnostic::{Diagnostic, DiagnosticStatus};
use crate::certify::{self, Certificate};
use crate::config::directories::Directories;
use crate::error::Result;
use crate::job::JobKind;
use crate::kimi::config::KimiConfig;
use crate::kimi::hook_entries;
use crate::kimi::program::{KimiProgram, format_install_command};
use crate::{inventory, text};

pub fn check_program(program: &KimiProgram, certificate: Option<&Certificate>) -> Diagnostic {
    match certificate {
        Some(certificate) => Diagnostic::ok(format!("{} at {}", certificate.version, program.path.display())),
        None => Diagnostic::failure(
            format!("{} failed its test run.", program.path.display()),
            format!("The certification line says why. If Kimi is at fault, reinstall it: {}", format_install_command()),
        ),
    }
}

pub fn check_certification(certification: Option<&Result<Certificate>>) -> Diagnostic {
    let certificate = match certification {
        None => return Diagnostic::not_checked("There is no Kimi to test."),
        Some(Err(error)) => return error.into(),
        Some(Ok(certificate)) => certificate,
    };
    let failed_checks: Vec<_> =
        certificate.list_failed_checks().map(|(check, result)| format!("`{check}` {result}")).collect();
    let kinds: Vec<_> = certificate.list_certified_kinds().iter().map(JobKind::to_string).collect();
    let kinds = if kinds.is_empty() { "no job".into() } else { kinds.join(", ") };
    if failed_checks.is_empty() {
        return Diagnostic::ok(format!(
            "{} passed; certified for {kinds}",
            text::format_count(certificate.checks.len(), "check")
        ));
    }
    let status = if certificate.list_certified_kinds().is_empty() {
        DiagnosticStatus::Failure
    } else {
        DiagnosticStatus::Warning
    };
    let fix = format!("Install a release that passes: {}", format_install_command());
    Diagnostic { status, ..Diagnostic::warning(format!("{}; certified for {kinds}", failed_checks.join(", ")), fix) }
}

pub fn check_own_hooks(config: &KimiConfig, directories: &Directories, program: Option<&KimiProgram>) -> Diagnostic {
    let result = match program {
        Some(program) => certify::require_working_hooks(directories, program, config),
        None => hook_entries::require_installed(config),
    };
    result.as_ref().map_or_else(Diagnostic::from, |()| Diagnostic::ok("the entries are in Kimi's config"))
}

/// Names events only, since a command may contain a key.
pub fn check_other_hooks(config: &KimiConfig, directories: &Directories) -> Diagnostic {
    let Some(entries) = hook_entries::parse_entries(config.get_document()) else {
        return Diagnostic::not_checked("Kimi's hooks cannot be read.");
    };
    let user_entries = entries.iter().filter(|entry| !entry.is_companion_entry());
    let mut events: Vec<_> =
        user_entries.map(|entry| entry.get_string("event").unwrap_or("no event").to_owned()).collect();
    for plugin in inventory::list_plugins(&directories.kimi_home) {
        events.extend(plugin.assets.hooks.iter().map(|hook| format!("{} of plugin {}", hook.name, plugin.id)));
    }
    if events.is_empty() {
        return Diagnostic::ok("none");
    }
    Diagnostic::warning(
        format!("{} will run in jobs too: {}", text::format_count(events.len(), "other hook"), events.join(", ")),
        "They can deny or change a job's calls. To skip one in jobs, start it with `[ -n \"$KIMI_COMPANION_JOB\" ] ||`.",
    )
}

pub fn check_plan_mode(config: &KimiConfig, certificate: Option<&Certificate>) -> Diagnostic {
    match certificate.map(|certificate| certificate.require_no_plan_mode(config)) {
        _ if !config.starts_in_plan_mode() => Diagnostic::ok("sessions do not start in plan mode"),
        None => Diagnostic::not_checked("default_plan_mode is set, and this Kimi could not be certified."),
        Some(Ok(())) => Diagnostic::ok("default_plan_mode is set, and this Kimi was seen to ignore it in jobs"),
        Some(Err(error)) => Diagnostic::from(&error),
    }
}
