//! The inputs and the result of a policy decision.

use std::path::PathBuf;

use serde_json::Value;

/// The job state that a decision depends on.
#[derive(Default)]
pub struct DecisionContext {
    /// Readable, because Kimi stores long tool output there for the model.
    pub session_directory: Option<PathBuf>,
    pub child_count: usize,
    pub is_swarm_running: bool,
}

#[derive(Debug, PartialEq)]
pub enum AllowedCall {
    Plain,
    Read(PathBuf),
    Write(PathBuf),
    Command(String),
    /// The call runs with `input` instead of its original input.
    Swarm {
        items: Vec<String>,
        input: Value,
    },
}

/// The error is the denial reason, which tells the model what to do instead.
pub type Decision = Result<AllowedCall, String>;

pub(super) fn get_optional_string<'a>(input: &'a Value, key: &str) -> Result<Option<&'a str>, String> {
    match &input[key] {
        Value::Null if input.is_object() => Ok(None),
        value => value.as_str().map(Some).ok_or(format!("`{key}` must be a string. Correct the call.")),
    }
}

pub(super) fn get_required_string<'a>(input: &'a Value, key: &str) -> Result<&'a str, String> {
    get_optional_string(input, key)?.ok_or(format!("`{key}` is missing. Correct the call."))
}
