//! Runs every check.

use std::path::Path;

use serde::Serialize;

use super::diagnostic::{Diagnostic, DiagnosticStatus};
use super::{account, hosts, kimi, machine, state};
use crate::certify::{self, Certificate};
use crate::client::JobClient;
use crate::config::Config;
use crate::error::Result;
use crate::kimi::config::KimiConfig;
use crate::kimi::program::KimiProgram;
use crate::plan::InvocationContext;

/// Contains no key, command, URL or home directory, so that it can go into a bug report.
#[derive(Serialize)]
pub struct DoctorReport {
    version: &'static str,
    platform: String,
    /// No check has failed.
    #[serde(rename = "ready")]
    pub is_ready: bool,
    pub checks: Vec<NamedDiagnostic>,
    certificate: Option<Certificate>,
}

#[derive(Serialize)]
pub struct NamedDiagnostic {
    pub name: &'static str,
    #[serde(flatten)]
    pub diagnostic: Diagnostic,
}

pub fn run_checks(context: &InvocationContext, sends_request: bool, report_diagnostic: fn(&str)) -> DoctorReport {
    let directories = &context.directories;
    let (program, kimi_config) =
        (KimiProgram::find(directories, &context.cwd), KimiConfig::load(&directories.get_kimi_config_path()));
    let config = Config::load(directories, &context.workspace);
    let model_alias = config.as_ref().ok().and_then(|config| config.model.as_deref());
    let certification = program.as_ref().ok().map(|program| certify::renew_certificate(directories, program));
    let certificate = certification.as_ref().and_then(|result| result.as_ref().ok());
    let check_kimi_config = |check: &dyn Fn(&KimiConfig) -> Diagnostic| {
        kimi_config.as_ref().map_or_else(|_| Diagnostic::not_checked("Kimi's config cannot be read."), check)
    };
    let mut checks = vec![
        ("kimi", program.as_ref().map_or_else(Diagnostic::from, |program| kimi::check_program(program, certificate))),
        ("node", machine::check_node(certificate.is_some())),
        ("certification", kimi::check_certification(certification.as_ref())),
        (
            "kimi-config",
            kimi_config.as_ref().map_or_else(Diagnostic::from, |config| describe_config_file(config.get_path())),
        ),
        ("config", check_config(&config, kimi_config.as_ref().ok(), &directories.get_config_path())),
        ("login", check_kimi_config(&|config| account::check_login(config, directories, model_alias))),
        ("hooks", check_kimi_config(&|config| kimi::check_own_hooks(config, directories, program.as_ref().ok()))),
        ("other-hooks", check_kimi_config(&|config| kimi::check_other_hooks(config, directories))),
        ("plan-mode", check_kimi_config(&|config| kimi::check_plan_mode(config, certificate))),
        ("sandbox", machine::check_sandbox()),
        ("git", machine::check_git()),
        ("ripgrep", machine::check_ripgrep(directories)),
    ];
    checks.extend(state::check_state(directories, || JobClient::open(context.clone(), report_diagnostic)));
    checks.push(("standby", state::check_standby(directories)));
    checks.extend(hosts::check_hosts(context));
    checks.push((
        "account",
        match sends_request {
            true => account::check_account(context, model_alias, report_diagnostic),
            false => Diagnostic::not_checked("No request was sent.")
                .with_fix("`kimi-companion doctor --live` sends a minimal one."),
        },
    ));
    let sanitize = |(name, diagnostic): (_, Diagnostic)| NamedDiagnostic {
        name,
        diagnostic: diagnostic.sanitize(&directories.home),
    };
    DoctorReport {
        version: env!("CARGO_PKG_VERSION"),
        platform: format!("{}-{}", std::env::consts::OS, std::env::consts::ARCH),
        is_ready: checks.iter().all(|(_, diagnostic)| diagnostic.status != DiagnosticStatus::Failure),
        checks: checks.into_iter().map(sanitize).collect(),
        certificate: certificate.cloned(),
    }
}

fn describe_config_file(path: &Path) -> Diagnostic {
    match path.exists() {
        true => Diagnostic::ok(path.display()),
        false => Diagnostic::ok(format!("{} does not exist, so the defaults apply", path.display())),
    }
}

fn check_config(config: &Result<Config>, kimi_config: Option<&KimiConfig>, path: &Path) -> Diagnostic {
    let fallback_alias = match config {
        Ok(config) => config.fallback_model.as_deref(),
        Err(error) => return error.into(),
    };
    // Every job is refused while the fallback names no model.
    match kimi_config.zip(fallback_alias).map(|(kimi_config, alias)| kimi_config.resolve_model(Some(alias))) {
        Some(Err(error)) => Diagnostic { detail: format!("fallback_model: {error}"), ..Diagnostic::from(&error) },
        _ => describe_config_file(path),
    }
}
