//! Which thinking efforts a model accepts. Kimi passes on any value unchecked.

use crate::error::{Error, Result};

const OFF: &str = "off";
/// Kimi's name for the default effort of a model that lists none.
const ON: &str = "on";
/// From the lowest to the highest.
const STANDARD_EFFORTS: [&str; 6] = ["minimal", "low", "medium", "high", "xhigh", "max"];

#[derive(Debug, Default)]
pub struct ThinkingSupport {
    /// The provider rejects a request with thinking off.
    pub is_always_on: bool,
    /// Empty if the model's config lists none.
    pub efforts: Vec<String>,
}

impl ThinkingSupport {
    pub fn require_valid_effort(&self, effort: &str) -> Result<()> {
        let listed_efforts: Vec<_> = self.efforts.iter().map(String::as_str).collect();
        let efforts = if listed_efforts.is_empty() { STANDARD_EFFORTS.as_slice() } else { &listed_efforts };
        if efforts.iter().chain(&[OFF, ON]).any(|valid| valid.eq_ignore_ascii_case(effort)) {
            return Ok(());
        }
        let message =
            format!("`{effort}` is not a thinking effort of this model. Valid values: {OFF}, {}.", efforts.join(", "));
        Err(Error::usage(message)
            .with_hint("If the model accepts it, add it to the model's `support_efforts` in Kimi's config."))
    }

    /// Replaces `off` with the lowest effort, if the model always thinks. `None` leaves the choice to Kimi.
    pub fn adapt_effort(&self, effort: Option<String>) -> Option<String> {
        if !self.is_always_on || effort.as_ref().is_none_or(|effort| !effort.eq_ignore_ascii_case(OFF)) {
            return effort;
        }
        let get_rank =
            |effort: &&String| STANDARD_EFFORTS.iter().position(|standard| standard == effort).unwrap_or(usize::MAX);
        self.efforts.iter().filter(|effort| *effort != OFF).min_by_key(get_rank).cloned()
    }
}
