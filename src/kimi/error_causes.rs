//! The known causes of an error message from Kimi or a provider.
//!
//! Kimi reports no HTTP status with its final error, and labels every 403 an authentication error, so only the words tell.

use crate::error::ErrorCode;

pub struct ErrorCause {
    /// In lowercase.
    phrases: &'static [&'static str],
    pub code: ErrorCode,
    pub summary: &'static str,
    pub hint: Option<&'static str>,
}

pub const CONCURRENCY_PHRASES: &[&str] = &["concurrent request", "concurrent connection", "concurrency"];

const UNKNOWN_CAUSE: ErrorCause =
    ErrorCause { phrases: &[], code: ErrorCode::Kimi, summary: "Kimi failed", hint: None };

/// The first match wins, so specific causes precede the labels that Kimi adds.
const KNOWN_CAUSES: &[ErrorCause] = &[
    ErrorCause {
        phrases: &["unauthenticated:", "access terminated", "account has been disabled", "account is suspended"],
        code: ErrorCode::Auth,
        summary: "The account does not exist or was disabled",
        hint: Some(
            "Check the account on the provider's site. If it is another account than you meant, run `kimi login`.",
        ),
    },
    ErrorCause {
        phrases: &["internal: ", "invalid_argument:", "server had an error", "without a finish event"],
        code: ErrorCode::Network,
        summary: "The provider failed while it handled the request",
        hint: Some("Try again later."),
    },
    ErrorCause {
        phrases: &["plan supports only"],
        code: ErrorCode::Context,
        summary: "The conversation is longer than the account's plan allows",
        hint: Some(
            "Upgrade the plan, or lower the model's max_context_size in Kimi's config so that Kimi compacts earlier.",
        ),
    },
    ErrorCause {
        phrases: &[
            "model token limit",
            "total message size",
            "context length",
            "context_length",
            "context window",
            "context.overflow",
            "prompt is too long",
        ],
        code: ErrorCode::Context,
        summary: "The request is larger than the model accepts",
        hint: Some(
            "Choose a model with a larger context with -m, check its max_context_size in Kimi's config, or give the job less text.",
        ),
    },
    ErrorCause {
        phrases: &["does not have access to"],
        code: ErrorCode::Model,
        summary: "The account's plan does not include this model",
        hint: Some("Choose another model with -m, or upgrade the plan. `kimi-companion models` lists the models."),
    },
    ErrorCause {
        phrases: &["disabled thinking"],
        code: ErrorCode::Model,
        summary: "This model cannot run with thinking off",
        hint: Some("Pass another --thinking effort, or choose another model with -m."),
    },
    ErrorCause {
        phrases: &[
            "is not configured",
            "model not found",
            "model_not_found",
            "not found the model",
            "model id does not exist",
        ],
        code: ErrorCode::Model,
        summary: "The model is unknown",
        hint: Some("`kimi-companion models` lists the models. Check the alias's `model` in Kimi's config."),
    },
    ErrorCause {
        phrases: CONCURRENCY_PHRASES,
        code: ErrorCode::RateLimit,
        summary: "The account has too many requests running at once",
        hint: Some("Wait for your other jobs and Kimi sessions to finish."),
    },
    ErrorCause {
        phrases: &["verify your membership"],
        code: ErrorCode::Quota,
        summary: "The provider could not confirm the account's membership",
        hint: Some("Check that the membership is active, then try again."),
    },
    ErrorCause {
        phrases: &[
            "usage limit",
            "quota",
            "billing",
            "insufficient balance",
            "balance is insufficient",
            "balance has run out",
            "recharge",
        ],
        code: ErrorCode::Quota,
        summary: "The account's quota is used up",
        hint: Some("Wait for the quota to renew or add credit, or choose a model of another account with -m."),
    },
    ErrorCause {
        phrases: &["rate_limit", "rate limit", "too many requests", "overloaded"],
        code: ErrorCode::RateLimit,
        summary: "The provider is limiting requests",
        hint: Some("Wait a little."),
    },
    ErrorCause {
        phrases: &["auth_error", "auth.", "authentication", "no credential", "no model configured", "login"],
        code: ErrorCode::Auth,
        summary: "Kimi is not logged in, or its key was refused",
        hint: Some("Run `kimi login`, or check the provider's key in Kimi's config.toml."),
    },
    ErrorCause {
        phrases: &["connection", "fetch failed", "timeout", "timed out", "terminated", "bad gateway", "unavailable"],
        code: ErrorCode::Network,
        summary: "The provider cannot be reached",
        hint: Some("Check the network, the proxy settings and the provider's base_url."),
    },
    ErrorCause {
        phrases: &["empty response", "only thinking"],
        code: ErrorCode::BadAnswer,
        summary: "The model gave an empty answer",
        hint: Some("Try again."),
    },
    ErrorCause {
        phrases: &["high risk", "safety policy"],
        code: ErrorCode::Kimi,
        summary: "The provider's content filter rejected the request",
        hint: Some("Reword the prompt, or exclude the files that it objects to."),
    },
    ErrorCause {
        phrases: &["method not found"],
        code: ErrorCode::Kimi,
        summary: "The provider has no such endpoint",
        hint: Some("Check the provider's base_url in Kimi's config."),
    },
    ErrorCause {
        phrases: &["max_steps_exceeded"],
        code: ErrorCode::Budget,
        summary: "Kimi's limit on steps was reached",
        hint: None,
    },
    ErrorCause {
        phrases: &["hook blocked"],
        code: ErrorCode::Kimi,
        summary: "A UserPromptSubmit hook in Kimi's config blocked the prompt",
        hint: None,
    },
];

pub fn find_cause(message: &str) -> &'static ErrorCause {
    // A link names the page that it leads to, not the cause.
    let words: Vec<_> = message.split(' ').filter(|word| !word.contains("://")).collect();
    let mut text = words.join(" ").to_lowercase();
    if text.contains("auth_error") {
        // The rejection of a key may refer to the provider's billing page.
        text = text.replace("billing", "");
    }
    KNOWN_CAUSES.iter().find(|cause| cause.phrases.iter().any(|phrase| text.contains(phrase))).unwrap_or(&UNKNOWN_CAUSE)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_cause_comes_from_the_providers_words_and_not_from_kimis_label() {
        use ErrorCode::*;
        let cases = [
            ("provider.auth_error: This subscription does not have access to big-model.", Model),
            ("provider.auth_error: This plan supports only 128K of context.", Context),
            ("provider.auth_error: The concurrent request cap of 2 was hit.", RateLimit),
            ("provider.rate_limit: The key is at its max concurrency: 3. Upgrade your quota.", RateLimit),
            ("provider.auth_error: The weekly usage limit is spent.", Quota),
            ("provider.auth_error: Bad key. See https://example.com/keys?tab=quota under Billing.", Auth),
            ("provider.rate_limit: The prepaid balance has run out.", Quota),
            ("provider.rate_limit: Slow down, or see https://example.com/billing", RateLimit),
            ("provider.api_error: 9000 tokens is past the model token limit of 8192.", Context),
            ("provider.api_error: Not found the model tiny", Model),
            ("provider.api_error: deep-model rejects disabled thinking.", Model),
            ("provider.api_error: internal: the quota and rate limit service crashed", Network),
            ("provider.api_error: unauthenticated: no such user", Auth),
            ("provider.api_error: Field `x` is malformed.", Kimi),
        ];
        for (message, expected_code) in cases {
            assert_eq!(find_cause(message).code, expected_code, "{message}");
        }
    }

    #[test]
    fn no_hint_suggests_a_login_for_a_model_that_the_plan_lacks() {
        let hint = find_cause("provider.auth_error: The account does not have access to it.").hint.unwrap();
        assert!(hint.contains("-m") && !hint.contains("login"));
    }
}
