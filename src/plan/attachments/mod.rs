//! What accompanies a prompt: piped input, files and the host's conversation. Text is redacted before it is stored.

mod conversation;
mod files;

use std::cell::LazyCell;
use std::path::{Path, PathBuf};
use std::time::Instant;

pub use self::files::{FileContent, convert_to_text, load_file, read_limited, wait_for_stdin};
use super::context::InvocationContext;
use super::request::{AttachmentSource, JobRequest, MAX_PROMPT_BYTES, create_prompt_too_long_error};
use crate::error::{Error, Result};
use crate::job::LaunchSpec;
use crate::kimi::agent::MEDIA_TOOL;
use crate::prompt_text::wrap_in_tags;
use crate::secrets::Redactor;
use crate::supervisor::create_job_redactor;

const SILENT_STDIN_WARNING: &str = "Stdin was open but silent, so the job started without it. `--file -` waits for it, \
    and `< /dev/null` skips the wait.";

pub struct JobInput {
    /// Without the attachments.
    pub prompt: String,
    attached_text: String,
    pub images: Vec<PathBuf>,
    pub warnings: Vec<String>,
}

impl JobInput {
    /// The prompt, followed by the attachments.
    pub fn format_text(&self) -> String {
        format!("{}{}", self.prompt, self.attached_text)
    }

    fn attach_text(&mut self, name: &str, text: &str) -> Result<()> {
        self.attached_text +=
            &format!("\n\nAttached as {}:\n{}", serde_json::json!(name), wrap_in_tags("attachment", text));
        match self.prompt.len() + self.attached_text.len() > MAX_PROMPT_BYTES {
            true => Err(create_prompt_too_long_error(name)),
            false => Ok(()),
        }
    }
}

pub fn load_input(context: &InvocationContext, request: &JobRequest, launch: &LaunchSpec) -> Result<JobInput> {
    let redactor = LazyCell::new(|| create_job_redactor(launch));
    let get_redactor = || redactor.as_ref().map_err(Error::clone);
    let mut input = JobInput {
        prompt: if request.is_prompt_piped {
            get_redactor()?.redact_text(&request.prompt)
        } else {
            request.prompt.clone()
        },
        attached_text: String::new(),
        images: Vec::new(),
        warnings: Vec::new(),
    };
    let redact_file =
        |redactor: &Redactor, path: &Path, text: &str| redactor.for_file(path, text.as_bytes()).redact_text(text);
    for source in &request.attachments {
        match source {
            AttachmentSource::Stdin { deadline: Some(deadline) }
                if !wait_for_stdin(deadline.saturating_duration_since(Instant::now())) =>
            {
                input.warnings.push(SILENT_STDIN_WARNING.into())
            }
            AttachmentSource::Stdin { .. } => match files::load_stdin()? {
                text if text.trim().is_empty() => {}
                text => input.attach_text("stdin", &get_redactor()?.redact_text(&text))?,
            },
            AttachmentSource::File(path) => match load_file(&context.cwd.join(path), launch, &request.origin)? {
                FileContent::Text(text) => {
                    input.attach_text(&path.to_string_lossy(), &redact_file(get_redactor()?, path, &text))?
                }
                FileContent::Image(image_path) => {
                    require_image_input(launch, path)?;
                    input.images.push(image_path);
                }
            },
            AttachmentSource::Conversation => {
                let redactor = get_redactor()?;
                let text = conversation::load_conversation(context, |text| redactor.redact_text(text))?;
                input.attach_text("the user's conversation with another agent, so far", &text)?;
            }
        }
    }
    Ok(input)
}

fn require_image_input(launch: &LaunchSpec, path: &Path) -> Result<()> {
    if launch.agent.tools.iter().any(|tool| tool == MEDIA_TOOL) {
        return Ok(());
    }
    let alias = launch.model_alias.as_deref().unwrap_or_default();
    Err(Error::usage(format!("{} is an image, and this job's model, {alias}, does not accept images.", path.display()))
        .with_hint("Start a job with -m and a model that has `image_in` among its `capabilities` in Kimi's config."))
}
