//! The syntax of `--env` and of the `env` config key.

use std::ffi::OsString;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

/// The prefix of the variables by which a job's processes find their supervisor and are found by it.
const RESERVED_PREFIX: &str = "KIMI_COMPANION_";

/// `NAME` or `NAME=VALUE`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct VariableGrant {
    pub name: String,
    /// `None` passes the value that the variable has when the job starts.
    pub value: Option<String>,
}

impl VariableGrant {
    /// Returns `None` if the grant has no value and the variable is not set.
    pub fn resolve_value(&self) -> Option<OsString> {
        self.value.clone().map(OsString::from).or_else(|| std::env::var_os(&self.name))
    }
}

impl FromStr for VariableGrant {
    type Err = String;

    /// An error never quotes `text`, which may be a secret whose name was left out.
    fn from_str(text: &str) -> Result<Self, String> {
        let (name, value) = text.split_once('=').map_or((text, None), |(name, value)| (name, Some(value)));
        let is_valid_name = name.starts_with(|first: char| !first.is_ascii_digit())
            && name.chars().all(|character| character.is_ascii_alphanumeric() || character == '_');
        if !is_valid_name {
            return Err("expected NAME or NAME=VALUE, where NAME has only letters, digits and `_`, \
                        and does not start with a digit"
                .into());
        }
        if name.starts_with(RESERVED_PREFIX) {
            return Err(format!("names that start with {RESERVED_PREFIX} are reserved"));
        }
        if text.contains('\0') {
            return Err(format!("the value of {name} contains a NUL character"));
        }
        Ok(Self { name: name.to_owned(), value: value.map(str::to_owned) })
    }
}

impl TryFrom<String> for VariableGrant {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl From<VariableGrant> for String {
    fn from(VariableGrant { name, value }: VariableGrant) -> Self {
        value.map_or(name.clone(), |value| format!("{name}={value}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_equals_sign_ends_the_name() {
        for (text, expected_value) in [("A_1", None), ("A_1=", Some("")), ("A_1=b=c d", Some("b=c d"))] {
            let grant: VariableGrant = text.parse().unwrap();
            assert_eq!((grant.name.as_str(), grant.value.as_deref()), ("A_1", expected_value));
            assert_eq!(String::from(grant), text);
        }
    }

    #[test]
    fn an_invalid_grant_is_rejected_without_quoting_it() {
        for text in ["", "=hunter2", "1A=hunter2", "A B=hunter2", "sk-hunter2", "A=hunter2\0", "KIMI_COMPANION_JOB"] {
            assert!(!text.parse::<VariableGrant>().unwrap_err().contains("hunter2"), "{text:?}");
        }
    }
}
