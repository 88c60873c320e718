//! Finds secrets in text, and replaces them with placeholders.
//!
//! A secret is recognized by its shape ([`detector`]), or because it is a literal value from a credential file or the
//! environment ([`known_values`]). [`Redactor`] combines both. Detection takes linear time and preserves the line count.

mod assignments;
mod credential_files;
mod detector;
mod file_names;
mod known_values;
mod kubernetes;
mod names;
mod placeholder;
mod private_keys;
mod redactor;
mod stream;
#[cfg(test)]
mod tests;
mod tokens;
mod urls;
mod values;
mod variables;

use std::borrow::Cow;

pub use self::credential_files::{list_credential_values, remove_credentials};
pub use self::file_names::is_secret_file;
pub use self::known_values::{CredentialFiles, collect_workspace_values, list_files_with_credentials};
pub use self::placeholder::{MASK, Placeholder, PlaceholderKey};
pub use self::redactor::{RedactedText, Redactor};
pub use self::stream::StreamRedactor;
pub use self::variables::{is_secret_variable, list_passed_secrets};

/// Replaces each secret that has a recognizable shape with [`MASK`].
pub fn mask_secrets(text: &str) -> Cow<'_, str> {
    Redactor::default().mask_text(text)
}
