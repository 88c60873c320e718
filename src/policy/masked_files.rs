//! Lets the file tools work on a file that contains secrets. Read gets a masked copy, and Edit and Write get the real
//! value for each placeholder.

use std::collections::BTreeSet;
use std::path::Path;

use serde_json::Value;

use crate::fs::read_regular_file;
use crate::secrets::{MASK, RedactedText, Redactor};

const MAX_FILE_BYTES: u64 = 256 << 20;
/// The arguments of Edit and Write that contain file content.
const TEXT_ARGUMENTS: [&str; 3] = ["old_string", "new_string", "content"];

/// Returns the masked content of the file at `path`, which is empty if it cannot be read. The error is a denial reason.
pub fn redact_file(redactor: &Redactor, path: &Path) -> Result<RedactedText, String> {
    if path.metadata().is_ok_and(|file| file.len() > MAX_FILE_BYTES) {
        return Err(format!(
            "The file is larger than {} MiB, so it cannot be checked for secrets. Use Grep.",
            MAX_FILE_BYTES >> 20
        ));
    }
    let content = read_regular_file(path).unwrap_or_default();
    Ok(redactor.for_file(path, &content).redact(&content))
}

#[derive(Debug, PartialEq)]
pub struct RestoredInput {
    pub input: Value,
    pub secrets: BTreeSet<String>,
}

/// Returns the `input` of an Edit or Write of `path` with its placeholders restored, or `None` if it has none.
///
/// Only the file's own secrets are restored, so that a job cannot copy one into a file that is committed.
pub fn restore_placeholders(redactor: &Redactor, path: &Path, input: &Value) -> Result<Option<RestoredInput>, String> {
    let texts: Vec<_> = TEXT_ARGUMENTS.iter().filter_map(|&name| Some((name, input[name].as_str()?))).collect();
    if !texts.iter().any(|(_, text)| text.contains(MASK.trim_end_matches(']'))) {
        return Ok(None);
    }
    let file = redact_file(redactor, path)?;
    let has_literal = |text: &str| memchr::memmem::find(&file.bytes, text.as_bytes()).is_some();
    let mut restored = RestoredInput { input: input.clone(), secrets: BTreeSet::new() };
    for (name, text) in texts {
        if text.contains(MASK) && !file.secrets.is_empty() && !has_literal(MASK) {
            return Err(format!(
                "`{MASK}` would replace a real secret. Read the file, and copy its placeholders exactly."
            ));
        }
        let mut text = text.to_owned();
        for placeholder in redactor.get_key().find_placeholders(text.as_bytes()) {
            match file.secrets.get(&placeholder).and_then(|secret| str::from_utf8(secret).ok()) {
                Some(secret) => {
                    text = text.replace(placeholder.as_str(), secret);
                    restored.secrets.insert(secret.to_owned());
                }
                None if has_literal(placeholder.as_str()) => {}
                None => {
                    return Err(format!(
                        "`{}` stands for a secret that is not in this file, so it cannot be written here. \
                         Load the value at run time, or say in your answer where the user should put it.",
                        placeholder.as_str()
                    ));
                }
            }
        }
        restored.input[name] = text.into();
    }
    Ok((!restored.secrets.is_empty()).then_some(restored))
}

/// A command would write a placeholder as it is, and so destroy the secret.
pub fn check_command_placeholders(redactor: &Redactor, script: &str) -> Result<(), String> {
    match redactor.get_key().find_placeholders(script.as_bytes()).first() {
        None => Ok(()),
        Some(placeholder) => Err(format!(
            "`{}` stands for a secret, and a command would get this text instead of the value. \
             Use Edit or Write, which restore it, or have the command read the value from its file.",
            placeholder.as_str()
        )),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_the_secrets_of_the_edited_file_are_restored() {
        let (directory, redactor) = (tempfile::tempdir().unwrap(), Redactor::default());
        let (path, other_path) = (directory.path().join("settings.py"), directory.path().join("notes.md"));
        let line = format!("password = '{}{}'", "Summer", 2031);
        std::fs::write(&path, &line).unwrap();
        let masked_line = String::from_utf8(redact_file(&redactor, &path).unwrap().bytes).unwrap();
        let restore = |path, content: &str| restore_placeholders(&redactor, path, &json!({ "content": content }));

        assert_eq!(restore(&path, &masked_line).unwrap().unwrap().input["content"], line);
        assert!(restore(&other_path, &masked_line).unwrap_err().contains("not in this file"));
        assert!(restore(&path, MASK).unwrap_err().contains("would replace a real secret"));
        assert_eq!(restore(&other_path, "[masked secret] and [masked secret 0123456789ab]"), Ok(None));
    }
}
