//! Decides which environment variables are secrets.

use super::credential_files::{is_credential, list_decoded_forms};
use super::detector::detect_secrets;
use super::names::{NameKind, classify_name, has_secret_word};
use super::values::{contains_any, is_listed, is_location, is_password_like, is_random_key, split_words};

/// Returns whether a variable contains a secret or the location of one.
pub fn is_secret_variable(name: &str, value: &str) -> bool {
    !detect_secrets(value.as_bytes(), |_| false).is_empty() || is_secret_by_name(name.as_bytes(), value.as_bytes())
}

fn is_secret_by_name(name: &[u8], value: &[u8]) -> bool {
    /// A `key` after one of these selects data.
    const DATA_KEY_QUALIFIERS: &str =
        "sort partition primary foreign range cache index lookup routing shard order group";
    if !has_secret_word(name) || value.is_empty() || is_listed(value, "true false yes no on off none 0 1") {
        return false;
    }
    let has_random_part = || value.split(|byte| b" :?&.".contains(byte)).any(is_random_key);
    let is_data_key = || split_words(name).nth_back(1).is_some_and(|word| is_listed(word, DATA_KEY_QUALIFIERS));
    match classify_name(name) {
        Some(NameKind::Password | NameKind::Token) => true,
        // Such an address grants access by itself.
        _ if contains_any(value, "://") => {
            contains_any(name, "webhook dsn") || value.split(|byte| b"/?&=".contains(byte)).any(is_random_key)
        }
        _ if is_location(value) || value.starts_with(b"~/") || has_random_part() => true,
        Some(NameKind::Ambiguous) => is_credential(NameKind::Ambiguous, value) && !is_data_key(),
        None => is_password_like(value) && !value.contains(&b'.'),
    }
}

/// Lists the secrets in the value of a variable that is in the environment.
pub(super) fn list_variable_secrets(name: &str, value: &str) -> Vec<String> {
    let is_whole_value_secret = classify_name(name.as_bytes())
        .is_some_and(|kind| is_credential(kind, value.as_bytes()))
        && !value.contains('\n');
    let parts = detect_secrets(value.as_bytes(), |_| false).into_iter().filter_map(|range| value.get(range));
    is_whole_value_secret.then(|| value.to_owned()).into_iter().chain(parts.flat_map(list_decoded_forms)).collect()
}

/// Like [`list_variable_secrets`], for a variable that commands get: all that would have withheld it is masked, except
/// a path.
pub fn list_passed_secrets(name: &str, value: &str) -> Vec<String> {
    let secrets = list_variable_secrets(name, value);
    let is_path = is_location(value.as_bytes()) && !value.contains("://");
    if secrets.is_empty() && !is_path && is_secret_variable(name, value) { vec![value.to_owned()] } else { secrets }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn is_secret_assignment(assignment: &str) -> bool {
        let (name, value) = assignment.split_once('=').unwrap();
        is_secret_variable(name, value)
    }

    #[test]
    fn a_setting_whose_name_mentions_a_secret_is_harmless() {
        let assignments = "SORT_KEY=created_at PARTITION_KEY=tenant_identifier_column CACHE_KEY=build-2027-01 \
            MONKEY=banana KEY_PREFIX=app: AUTH_ENABLED=true USE_AUTH=1 AUTH_MODE=basic TOKEN_TTL=3600 API_KEY= \
            PASSWORD_MIN_LENGTH=12 AUTH_URL=https://login.example.com/oauth2/authorize AUTH_HOST=auth0.example.com \
            JWT_ALGORITHM=HS256 COOKIE_NAME=session MAX_TOKENS=4096";
        for assignment in assignments.split(' ') {
            assert!(!is_secret_assignment(assignment), "{assignment}");
        }
    }

    #[test]
    fn a_secret_or_its_location_is_secret() {
        let assignments = "SECRET_KEY=dev DB_PASSWORD=postgres DB_PASS=1234 GITHUB_TOKEN=x STRIPE_KEY=letmein42 \
            PRIMARY_KEY=q8Zr3Lx0Vb7Nk2Wm5Yt9Hc4J SSH_KEY=/etc/deploy/id TOKEN_FILE=/run/secrets/token \
            SLACK_WEBHOOK_URL=https://hooks.example.com/a SENTRY_DSN=https://errors.example.com/1 \
            AUTH_URL=https://example.com/?t=q8Zr3Lx0Vb7Nk2Wm5Yt9Hc4J AUTH_HEADER=hunter42 \
            INNOCENT=postgres://user:planted@db.example/x";
        for assignment in assignments.split(' ') {
            assert!(is_secret_assignment(assignment), "{assignment}");
        }
    }

    #[test]
    fn a_passed_variable_is_masked_whole_unless_it_is_a_path_or_has_a_recognizable_part() {
        assert_eq!(list_passed_secrets("WEBHOOK", "https://hooks.example.com/a"), ["https://hooks.example.com/a"]);
        assert_eq!(list_passed_secrets("DATABASE_URL", "postgres://app:hunter42@db.example/x"), ["hunter42"]);
        assert!(list_passed_secrets("TOKEN_FILE", "/run/secrets/token").is_empty());
        assert!(list_passed_secrets("RAILS_ENV", "continuous-integration").is_empty());
    }
}
