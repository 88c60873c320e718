//! Whether a login is present, and on request whether it works.

use std::time::Duration;

use super::diagnostic::Diagnostic;
use crate::client::{Attachment, JobClient};
use crate::config::directories::{Directories, read_env_var};
use crate::error::Result;
use crate::fs::temp_directory::TempDirectory;
use crate::job::{Job, JobStatus};
use crate::kimi::config::{CredentialSource, KimiConfig};
use crate::kimi::login::{LoginState, read_login_state};
use crate::plan::{InvocationContext, JobRequest, NewJob, RequestKind, RunOverrides};

/// Checks the model that a job would use. Only `--live` finds a revocation that Kimi has not met yet.
pub fn check_login(config: &KimiConfig, directories: &Directories, model_alias: Option<&str>) -> Diagnostic {
    let model = match config.resolve_model(model_alias) {
        Err(error) => return Diagnostic::from(&error),
        Ok(model) => model,
    };
    let report_present = |credential: &str| Diagnostic::ok(format!("{credential} is present for {}", model.alias));
    let report_missing =
        |fix: &str| Diagnostic::failure(format!("The model {} has no login or key.", model.alias), fix);
    match config.find_credential_source(&model) {
        CredentialSource::InConfig => report_present("a key in Kimi's config"),
        CredentialSource::Variable(name) if read_env_var(&name).is_some() => report_present("a key in the environment"),
        CredentialSource::Variable(name) if config.is_environment_model(&model.alias) => {
            report_missing(&format!("Set {name}."))
        }
        CredentialSource::Variable(_) | CredentialSource::Missing => {
            report_missing("Set the provider's api_key, or the variable that its api_key_env names.")
        }
        CredentialSource::File(path) => match read_login_state(&directories.kimi_home.join(path)) {
            LoginState::Present => report_present("a saved login"),
            LoginState::Revoked => Diagnostic::failure(
                format!("The login of {} has expired or was revoked.", model.alias),
                "Run `kimi login`.",
            ),
            LoginState::Missing => report_missing("Run `kimi login`."),
        },
        CredentialSource::External => {
            Diagnostic::not_checked(format!("The login of {} is not in Kimi's files.", model.alias))
                .with_fix("`kimi-companion doctor --live` tests it.")
        }
    }
}

pub fn check_account(
    context: &InvocationContext,
    model_alias: Option<&str>,
    report_diagnostic: fn(&str),
) -> Diagnostic {
    let summary = match run_minimal_job(context, model_alias, report_diagnostic) {
        Ok(job) => job.summary,
        Err(error) => return Diagnostic::not_checked(format!("No request was sent. {error}")),
    };
    let model = summary.model.as_deref().unwrap_or("the model");
    match (summary.phase.get_status(), summary.phase.get_error()) {
        (JobStatus::Completed, _) => {
            Diagnostic::ok(format!("{model} answered, for {} tokens", summary.usage.get_total()))
        }
        (_, Some(error)) => Diagnostic::from(error),
        (_, None) => Diagnostic::not_checked("The request was cancelled."),
    }
}

/// Runs in an empty directory, so that nothing from the repository is sent.
fn run_minimal_job(context: &InvocationContext, model_alias: Option<&str>, report_diagnostic: fn(&str)) -> Result<Job> {
    let temp_directory = TempDirectory::create()?;
    let cwd = temp_directory.path().to_owned();
    let context = InvocationContext {
        workspace: cwd.clone(),
        cwd,
        is_git_repository: false,
        host_session: None,
        ..context.clone()
    };
    let overrides = RunOverrides {
        models: Vec::from_iter(model_alias.map(str::to_owned)),
        thinking_effort: Some("off".into()),
        time_budget: Some(Duration::from_mins(1)),
        ..RunOverrides::default()
    };
    let request = JobRequest::new(RequestKind::New(NewJob::AccountCheck), "Reply with the word OK.".into(), overrides);
    JobClient::open(context, report_diagnostic)?.submit_job(&request, Attachment::Attached)?.wait_for_job()
}
