//! Redacts the user's provider keys, which a provider's error may quote in a form that no pattern would recognize.

use aho_corasick::AhoCorasick;

use super::config::KimiConfig;
use super::environment_model;
use crate::config::directories::{Directories, read_env_var};
use crate::fs::BoundedLine;

/// A shorter value is a placeholder or a setting, and would match ordinary words.
const MIN_SECRET_BYTES: usize = 8;

/// Implements neither `Debug` nor `Serialize`, so that it cannot end up in a log.
pub struct SecretRedactor(AhoCorasick);

fn escape_for_json(secret: &str) -> String {
    let quoted = serde_json::Value::from(secret).to_string();
    quoted[1..quoted.len() - 1].to_owned()
}

impl SecretRedactor {
    pub fn new(mut secrets: Vec<String>) -> Self {
        secrets.retain(|secret| secret.len() >= MIN_SECRET_BYTES);
        let patterns = secrets.iter().flat_map(|secret| [secret.clone(), escape_for_json(secret)]);
        Self(AhoCorasick::new(patterns).expect("a config file is far below the automaton's size limit"))
    }

    /// Matches `secrets` in the arguments of a tool call, which Kimi prints as JSON inside a JSON string.
    pub fn for_tool_arguments<'a>(secrets: impl IntoIterator<Item = &'a String>) -> Self {
        Self::new(secrets.into_iter().map(|secret| escape_for_json(secret)).collect())
    }

    pub fn load(directories: &Directories) -> Self {
        Self::new(Self::list_provider_secrets(directories))
    }

    pub fn list_provider_secrets(directories: &Directories) -> Vec<String> {
        let list_secrets = |config: KimiConfig| {
            let variable_values = config.list_key_variables().into_iter().filter_map(|name| read_env_var(&name));
            config.list_secret_values().into_iter().chain(variable_values).collect()
        };
        let mut secrets: Vec<_> =
            KimiConfig::load(&directories.get_kimi_config_path()).map(list_secrets).unwrap_or_default();
        secrets.extend(read_env_var(environment_model::KEY_VARIABLE));
        secrets
    }

    pub fn redact_text(&self, text: &str) -> String {
        let line = BoundedLine { bytes: text.as_bytes(), is_truncated: false, stream_length: text.len() };
        String::from_utf8_lossy(&self.redact_line(&line)).into_owned()
    }

    /// A truncated line also loses its last bytes, which could be the start of a secret, and gets a line ending.
    pub fn redact_line(&self, line: &BoundedLine) -> Vec<u8> {
        let mut redacted = line.bytes.to_vec();
        self.0.find_overlapping_iter(line.bytes).for_each(|found| redacted[found.range()].fill(b'*'));
        if line.is_truncated {
            redacted.truncate(redacted.len().saturating_sub(self.0.max_pattern_len()));
            redacted.push(b'\n');
        }
        redacted
    }
}
