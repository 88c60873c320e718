//! Keeps a job's secrets out of what its tools return, and counts what was masked.

use std::cell::{LazyCell, RefCell};
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde_json::Value;
use tokio::sync::Mutex;
use tokio::task::spawn_blocking;

use crate::error::{Context, Error, Result};
use crate::fs::{MountTable, compute_digest, create_private_directory, read_regular_file, write_atomically_unsynced};
use crate::ipc::SecretsRequest;
use crate::job::{JobEvent, LaunchSpec, MaskedSecrets};
use crate::kimi::hook_event::ToolCall;
use crate::kimi::loaded_files::{self, FileReplacement, ReplacementReason};
use crate::kimi::search_filter;
use crate::kimi::secret_redactor::SecretRedactor;
use crate::policy::{AllowedCall, check_command_placeholders, list_denied_paths, redact_file, restore_placeholders};
use crate::process::Responder;
use crate::sandbox::list_settings_credentials;
use crate::secrets::{Placeholder, PlaceholderKey, Redactor, collect_workspace_values};
use crate::supervisor::environment::CommandVariables;
use crate::supervisor::environment::JobPaths;
use crate::supervisor::event_sender::EventSender;
use crate::workspace::ChangeReport;

const MAX_CHECKED_FILE_BYTES: u64 = 16 << 20;

pub struct SecretGuard {
    /// Locked until the workspace has been searched for secrets.
    redactor: Arc<Mutex<Arc<Redactor>>>,
    access_token: String,
    /// The checkout's path on the host and in the sandbox.
    checkout_roots: [PathBuf; 2],
    copy_directory: PathBuf,
    can_replace_input: bool,
    has_search_filter: bool,
    events: EventSender,
    masked_by_location: RefCell<BTreeMap<String, BTreeSet<Placeholder>>>,
    restored_secrets: RefCell<BTreeSet<String>>,
}

/// Creates a redactor that knows only the shapes of secrets.
fn create_shape_redactor(launch: &LaunchSpec) -> Result<Redactor> {
    let directory = launch.directories.get_store_directory();
    create_private_directory(&directory)?;
    PlaceholderKey::load_or_create(&directory.join("placeholder.key")).map(Redactor::new)
}

fn collect_known_values(launch: &LaunchSpec) -> Vec<String> {
    let LaunchSpec { directories, workspace, .. } = launch;
    let mut values = collect_workspace_values(&workspace.root);
    values.extend(SecretRedactor::list_provider_secrets(directories));
    values.extend(CommandVariables::for_job(launch).list_passed_secrets());
    values.extend(
        launch.has_shell().then(|| list_settings_credentials(directories, &workspace.root)).into_iter().flatten(),
    );
    values
}

/// Creates the redactor that a job with `launch` starts with. Searches the workspace.
pub fn create_job_redactor(launch: &LaunchSpec) -> Result<Redactor> {
    Ok(create_shape_redactor(launch)?.with_values(collect_known_values(launch)))
}

fn list_replacements(
    launch: &LaunchSpec,
    mounts: &MountTable,
    get_redactor: impl Fn() -> Arc<Redactor>,
) -> Vec<FileReplacement> {
    let mut readable_paths = launch.grants.allow_read.clone();
    readable_paths
        .extend(launch.grants.allow_write.iter().cloned().chain([launch.workspace.get_checkout_root().to_owned()]));
    let denied_paths = LazyCell::new(|| list_denied_paths(&launch.directories));
    let is_inside = |path: &Path, roots: &[PathBuf]| roots.iter().any(|root| path.starts_with(root));
    let allows_reading = |path: &Path| is_inside(path, &readable_paths) && !is_inside(path, &denied_paths);
    loaded_files::list_replacements(
        &launch.directories,
        mounts,
        &launch.workspace.get_visible_working_directory(),
        get_redactor,
        allows_reading,
    )
}

/// Predicts [`SecretGuard::list_replacements`] without searching the workspace.
pub(super) fn predict_replacements(launch: &LaunchSpec, mounts: &MountTable) -> Result<Vec<FileReplacement>> {
    let redactor = Arc::new(create_shape_redactor(launch)?);
    Ok(list_replacements(launch, mounts, || redactor.clone()))
}

/// Returns a warning for each changed file that contains a placeholder.
pub fn find_written_placeholders(launch: &LaunchSpec, report: &ChangeReport) -> Vec<JobEvent> {
    let Ok(redactor) = create_shape_redactor(launch) else { return Vec::new() };
    let has_placeholder = |path: &&String| {
        let path = launch.workspace.get_checkout_root().join(path);
        let content = path
            .metadata()
            .ok()
            .filter(|file| file.len() <= MAX_CHECKED_FILE_BYTES)
            .and_then(|_| read_regular_file(&path));
        content.is_some_and(|content| !redactor.get_key().find_placeholders(&content).is_empty())
    };
    let format_warning = |path| {
        format!("{path} contains a `[masked secret …]` placeholder instead of the secret. Check it in the diff.")
    };
    report
        .changes
        .iter()
        .map(|change| &change.path)
        .filter(has_placeholder)
        .map(format_warning)
        .map(JobEvent::WarningRaised)
        .collect()
}

impl SecretGuard {
    /// Starts collecting the known secrets in the background.
    pub async fn start(
        launch: &Arc<LaunchSpec>,
        paths: JobPaths,
        access_token: String,
        events: EventSender,
    ) -> Result<Self> {
        let redactor = Arc::new(Mutex::new(Arc::new(create_shape_redactor(launch)?)));
        let (mut locked_redactor, shared_launch) = (redactor.clone().lock_owned().await, launch.clone());
        spawn_blocking(move || {
            *locked_redactor = Arc::new(locked_redactor.with_values(collect_known_values(&shared_launch)))
        });
        Ok(Self {
            redactor,
            access_token,
            checkout_roots: [launch.workspace.get_checkout_root().into(), launch.workspace.get_visible_root().into()],
            copy_directory: paths.get_masked_copy_directory(),
            can_replace_input: launch.capabilities.obeys_replaced_input,
            has_search_filter: search_filter::find_ripgrep(&launch.directories).is_some(),
            events,
            masked_by_location: RefCell::default(),
            restored_secrets: RefCell::default(),
        })
    }

    /// Lists the files that Kimi must not load as they are now.
    pub(super) async fn list_replacements(
        &self,
        launch: &LaunchSpec,
        mounts: &MountTable,
    ) -> Result<Vec<FileReplacement>> {
        let (launch, mounts, redactor) = (launch.clone(), mounts.clone(), self.redactor.clone());
        let list = move || list_replacements(&launch, &mounts, || redactor.blocking_lock().clone());
        spawn_blocking(list).await.with_context("check the files that Kimi loads")
    }

    pub(super) fn record_replacements(&self, replacements: Vec<FileReplacement>) {
        for FileReplacement { path, reason, .. } in replacements {
            if let ReplacementReason::Secrets(placeholders) = reason {
                self.record_masked(&path, placeholders);
            }
        }
    }

    pub(super) fn get_restored_secret_redactor(&self) -> Option<SecretRedactor> {
        let secrets = self.restored_secrets.borrow();
        (!secrets.is_empty()).then(|| SecretRedactor::for_tool_arguments(&*secrets))
    }

    async fn get_redactor(&self) -> Arc<Redactor> {
        self.redactor.lock().await.clone()
    }

    /// Masks the secrets in `text`, and counts them for `location`.
    pub async fn redact_text(&self, location: &Path, text: &str) -> String {
        let redacted = self.get_redactor().await.redact(text.as_bytes());
        self.record_masked(location, redacted.secrets.into_keys());
        String::from_utf8_lossy(&redacted.bytes).into_owned()
    }

    pub async fn handle_request(&self, request: SecretsRequest, responder: Responder) {
        match request {
            SecretsRequest::GetRedactor { access_token } if access_token != self.access_token => {
                responder.send_response(Err::<(), _>(Error::system("The access token for the redactor is wrong.")));
            }
            SecretsRequest::GetRedactor { .. } => responder.send_response(Ok(&*self.get_redactor().await)),
            SecretsRequest::ReportMasked { location, placeholders } => {
                self.record_masked(Path::new(&location), placeholders);
                responder.send_response(Ok(()));
            }
        }
    }

    fn record_masked(&self, location: &Path, placeholders: impl IntoIterator<Item = Placeholder>) {
        let relative = self.checkout_roots.iter().find_map(|root| location.strip_prefix(root).ok());
        let location = relative.unwrap_or(location).to_string_lossy().into_owned();
        let mut masked_by_location = self.masked_by_location.borrow_mut();
        let known_placeholders = masked_by_location.entry(location.clone()).or_default();
        let previous_count = known_placeholders.len();
        known_placeholders.extend(placeholders);
        if known_placeholders.len() > previous_count {
            self.events
                .send_event(JobEvent::SecretsMasked(MaskedSecrets { location, count: known_placeholders.len() }));
        }
    }

    /// Returns the input with which `call` must run, if that differs from its own. The error is a denial reason.
    pub async fn rewrite_call(&self, call: &ToolCall, allowed_call: &AllowedCall) -> Result<Option<Value>, String> {
        match allowed_call {
            AllowedCall::Read(path) => self.redirect_read(path, &call.input).await,
            AllowedCall::Write(path) => self.restore_write(path, &call.input).await,
            AllowedCall::Command(script) => {
                check_command_placeholders(&*self.get_redactor().await, script).map(|()| None)
            }
            _ if call.tool == "Grep" && call.input["output_mode"] == "content" && !self.has_search_filter => Err(
                "ripgrep was not installed when this job started, so matching lines cannot be checked for secrets. \
                     Search for file names, and Read the files."
                    .into(),
            ),
            _ => Ok(None),
        }
    }

    async fn run_with_redactor<T: Send + 'static>(
        &self,
        path: &Path,
        operation: impl FnOnce(&Redactor, &Path) -> Result<T, String> + Send + 'static,
    ) -> Result<T, String> {
        let (redactor, path) = (self.get_redactor().await, path.to_owned());
        let result = spawn_blocking(move || operation(&redactor, &path)).await;
        result.map_err(|_| "The file could not be checked for secrets. Work without it.")?
    }

    fn require_replaced_input(&self) -> Result<(), String> {
        let reason = "The file contains a secret, and this Kimi release cannot mask it. Use Grep, which does.";
        if self.can_replace_input { Ok(()) } else { Err(reason.into()) }
    }

    async fn redirect_read(&self, path: &Path, input: &Value) -> Result<Option<Value>, String> {
        let file = self.run_with_redactor(path, redact_file).await?;
        // At the original path, Kimi may see a replacement.
        let may_be_covered = loaded_files::is_project_config(path) && path.is_file() && self.can_replace_input;
        if file.secrets.is_empty() && !may_be_covered {
            return Ok(None);
        }
        self.require_replaced_input()?;
        let directory = self.copy_directory.join(compute_digest(path.as_os_str().as_encoded_bytes()));
        let copy_path = directory.join(path.file_name().unwrap_or_default());
        let write_result =
            create_private_directory(&directory).and_then(|()| write_atomically_unsynced(&copy_path, &file.bytes));
        write_result
            .map_err(|error| format!("The file contains a secret, and its masked copy failed: {}", error.message))?;
        self.record_masked(path, file.secrets.into_keys());
        let mut input = input.clone();
        input["path"] = copy_path.to_string_lossy().into();
        Ok(Some(input))
    }

    async fn restore_write(&self, path: &Path, input: &Value) -> Result<Option<Value>, String> {
        let input = input.clone();
        let restore = move |redactor: &Redactor, path: &Path| restore_placeholders(redactor, path, &input);
        let Some(restored) = self.run_with_redactor(path, restore).await? else { return Ok(None) };
        self.require_replaced_input()?;
        self.restored_secrets.borrow_mut().extend(restored.secrets.clone());
        // The edit may remove the label by which a secret was recognized.
        let mut redactor = self.redactor.lock().await;
        *redactor = Arc::new(redactor.with_values(restored.secrets));
        Ok(Some(restored.input))
    }
}
