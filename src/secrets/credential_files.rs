//! Finds the secrets in a credential file. It contains no code and no samples, so the rules are broader than elsewhere.

use std::ops::Range;
use std::path::Path;

use super::assignments::{Assignment, find_name};
use super::detector::{detect_secrets, merge_ranges};
use super::file_names::is_secret_file;
use super::names::{NameKind, classify_name};
use super::urls::{SCHEME_SEPARATOR, UrlCredentials};
use super::values::{
    find_run, is_default_value, is_identifier_byte, is_location, is_password_like, is_random_key, is_reference,
};
use crate::text::decode_text;

/// Returns whether `value` is a secret, given that it is assigned to a name of `kind` in a credential file or in the
/// environment.
pub(super) fn is_credential(kind: NameKind, value: &[u8]) -> bool {
    let has_secret_form = match kind {
        NameKind::Ambiguous => value.len() >= 8 && is_password_like(value) || value.len() >= 20,
        NameKind::Token => value.len() >= 6,
        NameKind::Password => true,
    };
    has_secret_form && !is_default_value(value) && !is_reference(value) && !is_location(value)
}

/// `is_unnamed_secret` decides for a value whose name does not denote a secret.
fn find_credentials(text: &[u8], is_unnamed_secret: fn(&[u8]) -> bool) -> Vec<Range<usize>> {
    let mut ranges = detect_secrets(text, |_| false);
    let url_starts = memchr::memmem::find_iter(text, SCHEME_SEPARATOR).map(|offset| offset + SCHEME_SEPARATOR.len());
    ranges.extend(url_starts.filter_map(|start| UrlCredentials::parse(text, start)?.find_credential()));
    let mut offset = 0;
    while let Some(distance) = text[offset..].iter().position(is_identifier_byte) {
        let name = find_name(text, offset + distance);
        offset = name.end;
        let Some(range) = Assignment::parse(text, name.clone()).map(|assignment| assignment.find_line_value()) else {
            continue;
        };
        let value = &text[range.clone()];
        // The rest of a URL or of a multi-line value is not a value, and the detector masks a private key line by line.
        let is_structured = value.starts_with(b"//") || value.starts_with(b"-----");
        if !is_structured
            && (classify_name(&text[name]).is_some_and(|kind| is_credential(kind, value)) || is_unnamed_secret(value))
        {
            offset = range.end;
            ranges.push(range);
        }
    }
    ranges
}

/// Finds the secrets that the file at `path` identifies by their position.
fn list_positional_values<'a>(path: &Path, text: &'a str) -> Vec<&'a str> {
    let words: Vec<_> = text.split_whitespace().collect();
    match path.file_name().and_then(|name| name.to_str()) {
        Some(".netrc") => {
            words.array_windows().filter(|[label, _]| *label == "password").map(|[_, value]| *value).collect()
        }
        Some(".pgpass") => text.lines().filter_map(|line| line.splitn(5, ':').nth(4)).collect(),
        Some(".htpasswd") => text.lines().filter_map(|line| Some(line.split_once(':')?.1)).collect(),
        name if is_secret_file(path) || words.len() == 1 && name.is_some() => {
            let is_raw_key = |line: &&str| is_random_key(line.as_bytes()) && !line.trim_end_matches('=').contains('=');
            text.lines().map(str::trim).filter(is_raw_key).collect()
        }
        _ => Vec::new(),
    }
}

/// Lists the secrets in `content`, the bytes of the credential file at `path`.
pub fn list_credential_values(path: &Path, content: &[u8]) -> Vec<String> {
    let text = decode_text(content);
    let is_unnamed_secret =
        |value: &[u8]| value.len() >= 20 && is_random_key(value) && !is_location(value) && !value.contains(&b'.');
    let ranges = find_credentials(text.as_bytes(), is_unnamed_secret);
    let values = ranges.into_iter().filter_map(|range| text.get(range)).chain(list_positional_values(path, &text));
    values.flat_map(list_decoded_forms).collect()
}

/// A program prints a value after it has parsed it, so escapes and an authorization scheme may be gone.
pub(super) fn list_decoded_forms(value: &str) -> Vec<String> {
    let scheme_end = find_run(value.as_bytes(), 0, "Bearer".len(), |byte| byte.is_ascii_alphabetic()).end;
    let without_scheme = value[scheme_end..].strip_prefix(' ').filter(|token| is_random_key(token.as_bytes()));
    let mut forms = vec![without_scheme.unwrap_or(value).to_owned()];
    forms.extend(
        percent_encoding::percent_decode_str(value)
            .decode_utf8()
            .ok()
            .filter(|_| value.contains('%'))
            .map(String::from),
    );
    forms.extend(value.contains('\\').then(|| serde_json::from_str(&format!("\"{value}\"")).ok()).flatten());
    forms
}

/// Returns the settings in `text` with each secret replaced by the empty string.
pub fn remove_credentials(text: &str) -> String {
    let mut settings = text.as_bytes().to_vec();
    for range in merge_ranges(find_credentials(text.as_bytes(), |_| false)).into_iter().rev() {
        settings.drain(range);
    }
    String::from_utf8_lossy(&settings).into_owned()
}
