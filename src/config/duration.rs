//! The duration syntax of options, MCP arguments and config keys.

use std::time::Duration;

use serde::{Deserialize, Deserializer};

/// `90s`, `30m` or `1h`; a number without a unit is in minutes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct DurationSetting(pub Duration);

impl DurationSetting {
    /// Longer durations are clamped to this, so that adding one to the current time cannot overflow.
    pub const MAX: Self = Self(Duration::from_hours(100 * 365 * 24));
}

impl std::str::FromStr for DurationSetting {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let duration = match text.parse::<f64>() {
            Ok(minutes) => Duration::try_from_secs_f64(minutes * 60.0).ok(),
            Err(_) => humantime::parse_duration(text).ok(),
        };
        let duration = duration.ok_or_else(|| format!("`{text}` is not a duration such as 90s, 30m or 1h"))?;
        Ok(Self(duration.min(Self::MAX.0)))
    }
}

impl<'de> Deserialize<'de> for DurationSetting {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let value = serde_json::Value::deserialize(deserializer)?;
        value.as_str().map_or_else(|| value.to_string(), str::to_owned).parse().map_err(serde::de::Error::custom)
    }
}
