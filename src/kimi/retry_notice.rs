//! Kimi's announcements that it will repeat a failed request. The stream has the main agent's. Those of swarm children
//! are only in the session's diagnostic log, which does not say whose they are.

use std::sync::LazyLock;
use std::time::Duration;

use regex::bytes::Regex;

use super::error_classifier::classify_error;
use crate::error::Error;

const TOO_MANY_REQUESTS: u16 = 429;
const MAX_DELAY: Duration = Duration::from_hours(24);

#[derive(Debug, PartialEq, Eq)]
pub struct RetryNotice {
    pub message: String,
    pub delay: Duration,
    status_code: Option<u16>,
}

impl RetryNotice {
    pub(super) fn new(message: String, delay_ms: Option<f64>, status_code: Option<u16>) -> Self {
        let delay = Duration::try_from_secs_f64(delay_ms.unwrap_or_default() / 1e3).unwrap_or_default();
        Self { message, delay: delay.min(MAX_DELAY), status_code }
    }

    /// Returns `None` for any other line of the diagnostic log.
    pub(super) fn parse_log_line(line: &[u8]) -> Option<Self> {
        static PATTERN: LazyLock<Regex> = LazyLock::new(|| {
            let fields = r#"delayMs=([0-9.]+) .*?errorMessage=("(?:[^"\\]|\\.)*"|\S+)(?: statusCode=([0-9]+))?"#;
            Regex::new(&format!(r"(?-u)^\S+ WARN +llm request failed; retrying .*?{fields}")).expect("it is valid")
        });
        // Compiling the pattern takes time, and most jobs never retry.
        memchr::memmem::find(line, b"retrying")?;
        let captures = PATTERN.captures(line)?;
        let get_field = |index| Some(String::from_utf8_lossy(captures.get(index)?.as_bytes()).into_owned());
        let quoted_message = get_field(2)?;
        let message = serde_json::from_str(&quoted_message).unwrap_or(quoted_message);
        Some(Self::new(message, get_field(1)?.parse().ok(), get_field(3).and_then(|code| code.parse().ok())))
    }

    pub fn to_error(&self) -> Error {
        // The label that Kimi adds to its final error.
        let label = if self.status_code == Some(TOO_MANY_REQUESTS) { "provider.rate_limit: " } else { "" };
        classify_error(&format!("{label}{}", self.message))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::error::ErrorCode;

    #[test]
    fn only_a_retry_line_is_parsed() {
        let parse =
            |fields: &str| RetryNotice::parse_log_line(format!("2027-01-08T14:27:16.525Z {fields}\n").as_bytes());
        let retry = "WARN  llm request failed; retrying  model=m attempt=1 delayMs=1500.0 errorName=rate_limit";
        let notice = parse(&format!(r#"{retry} errorMessage="Wait, \"你\" statusCode=1\n" statusCode=429"#)).unwrap();
        assert_eq!(notice, RetryNotice::new("Wait, \"你\" statusCode=1\n".into(), Some(1500.0), Some(429)));
        assert_eq!((notice.delay, notice.to_error().code), (Duration::from_millis(1500), ErrorCode::RateLimit));
        assert_eq!(parse(&format!("{retry} errorMessage=terminated")).unwrap().to_error().code, ErrorCode::Network);
        assert_eq!(parse(&format!("INFO  tool output={retry} errorMessage=quota")), None);
    }
}
