//! The sandbox, and the other programs that jobs need.

use std::ffi::OsStr;
use std::process::Stdio;

use super::diagnostic::Diagnostic;
use crate::config::directories::Directories;
use crate::fs::trusted_path;
use crate::kimi::error_classifier::{NodeVersion, detect_node_version};
use crate::kimi::search_filter;
use crate::sandbox::{self, SandboxLevel};
use crate::text;

/// `has_kimi_run`: Kimi completed a test run, as a native build does without Node.
pub fn check_node(has_kimi_run: bool) -> Diagnostic {
    let fix = "Put Node.js 26 or later first on PATH.";
    match (detect_node_version(), has_kimi_run) {
        (Some(NodeVersion::Supported(version)), _) => Diagnostic::ok(version),
        (Some(NodeVersion::TooOld(version)), true) => {
            Diagnostic::warning(format!("{version} is older than the required version 26."), fix)
        }
        (Some(NodeVersion::TooOld(version)), false) => Diagnostic::failure(format!("{version} is too old."), fix),
        (None, true) => Diagnostic::not_checked("Node is not on PATH, and this Kimi runs without it."),
        (None, false) => Diagnostic::warning("Node is not on PATH; a Kimi from npm needs it.", fix),
    }
}

fn read_version(program: impl AsRef<OsStr>) -> Option<String> {
    let output = trusted_path::create_command(program).arg("--version").stdin(Stdio::null()).output().ok()?;
    text::decode_text(&output.stdout).lines().next().filter(|_| output.status.success()).map(str::to_owned)
}

pub fn check_git() -> Diagnostic {
    let report_missing =
        || Diagnostic::failure("git does not run; reviews and jobs that write need it.", "Install git.");
    read_version("git").map_or_else(report_missing, Diagnostic::ok)
}

pub fn check_ripgrep(directories: &Directories) -> Diagnostic {
    let report_missing =
        || Diagnostic::warning("rg was not found, so Kimi must download it before it can search.", "Install ripgrep.");
    search_filter::find_ripgrep(directories).and_then(read_version).map_or_else(report_missing, Diagnostic::ok)
}

pub fn check_sandbox() -> Diagnostic {
    let (level, level_errors) = match sandbox::probe_levels(true) {
        Ok(result) => result,
        Err(error) => return Diagnostic::failure(error.message, "Set TMPDIR to a writable directory."),
    };
    if level_errors.is_empty() && level != SandboxLevel::None {
        return Diagnostic::ok(format!("{level}: a write outside it was tried and denied"));
    }
    let reasons: Vec<_> =
        level_errors.iter().map(|(level, error)| format!("No {level}: {}", error.message.trim())).collect();
    let effect = match level {
        SandboxLevel::None => "none, so a job that writes gets no shell without --no-sandbox".into(),
        _ => format!("{level}, which is not the strongest level"),
    };
    let fix = if cfg!(target_os = "linux") {
        "Allow unprivileged user namespaces (the sysctl, AppArmor, or the container's seccomp profile)."
    } else {
        "Run outside any other sandbox: they do not nest."
    };
    Diagnostic::warning(format!("{effect}. {}", reasons.join(" ")), fix)
}
