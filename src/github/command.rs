//! Runs `gh`, and addresses the API of a pull request's repository.

use std::io::{Seek, Write};
use std::path::Path;
use std::process::Stdio;

use serde::de::DeserializeOwned;
use serde_json::Value;
use url::Url;

use crate::error::{Context, Error, Result};
use crate::fs::trusted_path;
use crate::git::REDIRECTING_VARIABLES;
use crate::secrets::mask_secrets;
use crate::text::truncate_to_line;

/// They would add colors or a request log to the output.
const FORMATTING_VARIABLES: [&str; 4] = ["GH_FORCE_TTY", "CLICOLOR_FORCE", "GH_DEBUG", "DEBUG"];
const AUTH_EXIT_CODE: i32 = 4;
const MAX_MESSAGE_WIDTH: usize = 600;

pub struct GhError {
    pub http_status: Option<u16>,
    pub error: Error,
}

impl From<Error> for GhError {
    fn from(error: Error) -> Self {
        Self { http_status: None, error }
    }
}

impl From<GhError> for Error {
    fn from(failure: GhError) -> Self {
        failure.error
    }
}

/// Returns each JSON document that `gh` prints: with `--paginate`, there may be one for each page.
pub fn run_gh<T: DeserializeOwned>(
    directory: &Path,
    arguments: &[&str],
    input: Option<&Value>,
) -> Result<Vec<T>, GhError> {
    let program = trusted_path::find_program("gh").ok_or_else(|| {
        Error::not_ready("A pull request needs the GitHub CLI, and `gh` is not on PATH.")
            .with_hint("Install it from https://cli.github.com, and run `gh auth login`.")
    })?;
    let mut command = trusted_path::create_command(program);
    for name in REDIRECTING_VARIABLES.into_iter().chain(FORMATTING_VARIABLES) {
        command.env_remove(name);
    }
    command.envs([("GH_PROMPT_DISABLED", "1"), ("GH_NO_UPDATE_NOTIFIER", "1"), ("NO_COLOR", "1")]);
    let stdin = input.map(write_input_file).transpose().with_context("write the request for gh")?;
    command.current_dir(directory).args(arguments).stdin(stdin.unwrap_or_else(Stdio::null));
    let output = command.output().with_context("run gh")?;
    if output.status.success() {
        let documents = serde_json::Deserializer::from_slice(&output.stdout).into_iter();
        return Ok(documents.collect::<Result<_, _>>().with_context("parse the output of gh")?);
    }

    let stderr = String::from_utf8_lossy(&output.stderr);
    let http_status = stderr.rsplit_once("HTTP ").and_then(|(_, rest)| rest.get(..3)?.parse().ok());
    // For a refused request, stdout has the response, whose `errors` name the cause.
    let response = serde_json::from_slice::<Value>(&output.stdout).ok().filter(|_| http_status.is_some());
    let causes = response.and_then(|response| Some(response.get("errors")?.to_string())).unwrap_or_default();
    let message = truncate_to_line(&mask_secrets(&format!("{stderr} {causes}")), MAX_MESSAGE_WIDTH);
    let message = format!("gh failed: {}", message.trim_start_matches("gh: "));
    let error = match output.status.code() == Some(AUTH_EXIT_CODE) || http_status == Some(401) {
        true => Error::not_ready(message).with_hint("Run `gh auth login`, or set GH_TOKEN."),
        false => Error::system(message),
    };
    Err(GhError { http_status, error })
}

fn write_input_file(input: &Value) -> std::io::Result<Stdio> {
    let mut file = tempfile::tempfile()?;
    file.write_all(input.to_string().as_bytes())?;
    file.rewind().map(|()| file.into())
}

/// The parts of a pull request's URL.
pub struct PullRequestAddress {
    pub host: String,
    pub owner: String,
    pub repository: String,
    pub number: u64,
}

impl PullRequestAddress {
    pub fn parse(url: &str) -> Result<Self> {
        let parse_parts = || {
            let url = Url::parse(url).ok()?;
            let [owner, repository, "pull", number] = url.path_segments()?.collect::<Vec<_>>()[..] else { return None };
            let (host, number) = (url.host_str()?.into(), number.parse().ok()?);
            Some(Self { host, owner: owner.into(), repository: repository.into(), number })
        };
        parse_parts().ok_or_else(|| Error::system(format!("`{url}` is not the URL of a pull request.")))
    }

    /// Returns the REST path of the pull request, followed by `suffix`.
    pub fn format_endpoint(&self, suffix: &str) -> String {
        format!("repos/{}/{}/pulls/{}{suffix}", self.owner, self.repository, self.number)
    }

    /// Runs `gh api` against this host, which may not be the default of `gh`.
    pub fn call_api<T: DeserializeOwned>(&self, arguments: &[&str], input: Option<&Value>) -> Result<Vec<T>, GhError> {
        run_gh(Path::new("/"), &[&["api", &format!("--hostname={}", self.host)], arguments].concat(), input)
    }
}
