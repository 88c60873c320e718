//! How the output relay and the search filter get the job's redactor, and report what they masked.

use super::connection::SupervisorConnection;
use super::messages::{SecretsRequest, SupervisorRequest};
use crate::error::Result;
use crate::secrets::{Placeholder, Redactor};

/// The redactor contains secrets that commands do not get, and on an old kernel a command may reach the socket. So a
/// request needs this variable's value, which commands do not inherit.
pub const ACCESS_TOKEN_VARIABLE: &str = "KIMI_COMPANION_ACCESS_TOKEN";

pub fn fetch_redactor() -> Result<Redactor> {
    let access_token = std::env::var(ACCESS_TOKEN_VARIABLE).unwrap_or_default();
    SupervisorConnection::open()?
        .send_request(&SupervisorRequest::Secrets(SecretsRequest::GetRedactor { access_token }))
}

/// An error is ignored, because the report affects only the counts in the job's result.
pub fn report_masked_secrets(location: &str, placeholders: impl IntoIterator<Item = Placeholder>) {
    let request =
        SecretsRequest::ReportMasked { location: location.into(), placeholders: placeholders.into_iter().collect() };
    let _ = SupervisorConnection::open()
        .and_then(|mut connection| connection.send_request::<()>(&SupervisorRequest::Secrets(request)));
}
