//! The result of one check.

use std::fmt::Display;
use std::path::Path;

use serde::Serialize;

use crate::error::Error;
use crate::secrets;
use crate::text::truncate_to_line;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "lowercase")]
pub enum DiagnosticStatus {
    Ok,
    Warning,
    Failure,
    #[strum(to_string = "not checked")]
    NotChecked,
}

#[derive(Serialize)]
pub struct Diagnostic {
    pub status: DiagnosticStatus,
    pub detail: String,
    pub fix: Option<String>,
}

impl Diagnostic {
    pub fn ok(detail: impl Display) -> Self {
        Self { status: DiagnosticStatus::Ok, detail: detail.to_string(), fix: None }
    }

    pub fn warning(detail: impl Display, fix: impl Display) -> Self {
        Self { status: DiagnosticStatus::Warning, ..Self::ok(detail) }.with_fix(fix)
    }

    pub fn failure(detail: impl Display, fix: impl Display) -> Self {
        Self { status: DiagnosticStatus::Failure, ..Self::ok(detail) }.with_fix(fix)
    }

    pub fn not_checked(reason: impl Display) -> Self {
        Self { status: DiagnosticStatus::NotChecked, ..Self::ok(reason) }
    }

    #[must_use]
    pub fn with_fix(self, fix: impl Display) -> Self {
        Self { fix: Some(fix.to_string()), ..self }
    }

    /// Makes each text one line, without the user's name or anything that looks like a key.
    pub fn sanitize(self, home: &Path) -> Self {
        // `home` is resolved, and $HOME may be a link to it.
        let homes = [home.to_owned()].into_iter().chain(std::env::home_dir()).filter(|home| home.parent().is_some());
        let homes: Vec<_> = homes.map(|home| home.join("").display().to_string()).collect();
        let abbreviate_home = |text: &str| homes.iter().fold(text.to_owned(), |text, home| text.replace(home, "~/"));
        let sanitize_line = |text: &str| truncate_to_line(&secrets::mask_secrets(&abbreviate_home(text)), 1000);
        Self { status: self.status, detail: sanitize_line(&self.detail), fix: self.fix.as_deref().map(sanitize_line) }
    }
}

impl From<&Error> for Diagnostic {
    fn from(error: &Error) -> Self {
        Self::failure(error, error.hint.as_deref().unwrap_or("Fix this, then run `kimi-companion doctor` again."))
    }
}
