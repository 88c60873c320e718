//! The model that `KIMI_MODEL_NAME` and its sibling variables define. It replaces the default of Kimi's config.

use crate::config::directories::read_env_var;
use crate::fs::compute_digest;

/// Kimi's own alias for that model, in `-m` and in its logs.
pub const KIMI_ALIAS: &str = "__kimi_env_model__";
pub const KEY_VARIABLE: &str = "KIMI_MODEL_API_KEY";
const DEFAULT_CONTEXT_SIZE: u64 = 262_144;
const DEFAULT_CAPABILITIES: &str = "image_in,thinking";

pub struct EnvironmentModel {
    pub name: String,
    /// `None` if the variable is not a positive whole number.
    pub context_size: Option<u64>,
    pub is_always_thinking: bool,
    pub accepts_images: bool,
}

impl EnvironmentModel {
    pub fn load() -> Option<Self> {
        let read_value = |name| Some(read_env_var(name)?.trim().to_owned()).filter(|value| !value.is_empty());
        let parse_size = |size: String| size.parse().ok().filter(|size| *size > 0);
        let capabilities = read_value("KIMI_MODEL_CAPABILITIES").unwrap_or(DEFAULT_CAPABILITIES.into()).to_lowercase();
        let has_capability = |name| capabilities.split(',').any(|capability| capability.trim() == name);
        Some(Self {
            name: read_value("KIMI_MODEL_NAME")?,
            context_size: read_value("KIMI_MODEL_MAX_CONTEXT_SIZE").map_or(Some(DEFAULT_CONTEXT_SIZE), parse_size),
            is_always_thinking: has_capability("always_thinking"),
            accepts_images: has_capability("image_in"),
        })
    }
}

/// A digest of the endpoint and the key.
pub fn get_account_id() -> String {
    let values = ["KIMI_MODEL_BASE_URL", KEY_VARIABLE].map(|name| read_env_var(name).unwrap_or_default());
    compute_digest(values.join("\n").as_bytes())
}
