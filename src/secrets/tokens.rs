//! Tokens that have an issuer-specific prefix.

use std::ops::Range;

use super::values::{MAX_EXAMINED_BYTES, contains_any, find_run, is_random};

pub struct TokenFormat {
    /// Separated by `|`.
    prefixes: &'static str,
    /// The characters of the body besides letters and digits.
    symbols: &'static str,
    min_body_length: usize,
    /// The prefix is a label, so it stays visible.
    keeps_prefix: bool,
}

const fn define_token(prefixes: &'static str, symbols: &'static str, min_body_length: usize) -> TokenFormat {
    TokenFormat { prefixes, symbols, min_body_length, keeps_prefix: false }
}

const fn define_labelled_token(prefixes: &'static str, symbols: &'static str, min_body_length: usize) -> TokenFormat {
    TokenFormat { prefixes, symbols, min_body_length, keeps_prefix: true }
}

const JWT_PREFIX: &str = "eyJ";
static FORMATS: [TokenFormat; 22] = [
    define_token("sk-", "_-", 20), // Moonshot, OpenAI, Anthropic, DeepSeek
    define_token("sk_live_|sk_test_|rk_live_|rk_test_|whsec_", "_", 16), // Stripe
    define_token("ghp_|gho_|ghu_|ghs_|ghr_|github_pat_", "_", 30), // GitHub
    define_token("glpat-|glrt-|gldt-|glptt-", "_.-", 20), // GitLab
    define_token("AKIA|ASIA", "", 16), // AWS
    define_token("LTAI", "", 12),  // Alibaba Cloud
    define_token("AKID", "", 32),  // Tencent Cloud
    define_token("AIza|ya29.|GOCSPX-", "_-", 28), // Google
    define_token("xoxa-|xoxb-|xoxe-|xoxp-|xoxr-|xoxs-|xapp-", "_-", 11), // Slack
    define_token("npm_|hf_|gsk_|r8_|xai-|pplx-", "", 34), // npm, Hugging Face, Groq, Replicate, xAI, Perplexity
    define_token("pypi-AgE|hvs.|ATATT3|sntrys_|sntryu_", "_=+/-", 40), // PyPI, Vault, Atlassian, Sentry
    define_token("dckr_pat_|tskey-|sb_secret_|glsa_", "_-", 20), // Docker Hub, Tailscale, Supabase, Grafana
    define_token("SG.", "_.-", 66), // SendGrid
    define_token("doo_v1_|dop_v1_|dor_v1_", "", 64), // DigitalOcean
    define_token("shpat_|shpca_|shppa_|shpss_", "", 32), // Shopify
    define_token("lin_api_|ntn_|sbp_|rubygems_|dp.pt.", "", 40), // Linear, Notion, Supabase, RubyGems, Doppler
    define_token("AGE-SECRET-KEY-1", "", 58),
    define_token(JWT_PREFIX, "_.-", 24),
    define_labelled_token("hooks.slack.com/services/|discord.com/api/webhooks/", "_/-", 40),
    define_labelled_token("Bearer |bearer ", "_+/.~=-", 20),
    define_labelled_token("Basic |basic ", "+/=", 16),
    define_labelled_token("&sig=|?sig=|X-Amz-Signature=", "%+/=", 40), // Signed URLs
];

pub fn list_prefixes() -> impl Iterator<Item = (&'static str, &'static TokenFormat)> {
    FORMATS.iter().flat_map(|format| format.prefixes.split('|').map(move |prefix| (prefix, format)))
}

impl TokenFormat {
    /// Returns the token if `prefix` at offset `start` begins one.
    pub fn find_token(&self, text: &[u8], start: usize, prefix: &str) -> Option<Range<usize>> {
        if !text[start..].starts_with(prefix.as_bytes()) || !(self.keeps_prefix || is_word_start(text, start)) {
            return None;
        }
        let body_start = start + prefix.len();
        let is_body_byte = |byte: u8| byte.is_ascii_alphanumeric() || self.symbols.as_bytes().contains(&byte);
        let body = &text[find_run(text, body_start, MAX_EXAMINED_BYTES, is_body_byte)];
        let has_format = match prefix {
            JWT_PREFIX => contains_any(body, ".eyJ"),
            "AKIA" | "ASIA" => body.len() == self.min_body_length && !body.iter().any(u8::is_ascii_lowercase),
            _ => is_random(body),
        };
        if body.len() < self.min_body_length || !has_format || contains_any(body, "example xxxxxx") {
            return None;
        }
        let end = find_run(text, body_start, usize::MAX, is_body_byte).end;
        Some(if self.keeps_prefix { body_start } else { start }..end - usize::from(text[end - 1] == b'.'))
    }
}

/// A token may also follow `_`, or an escape such as `\n` or `%20`.
fn is_word_start(text: &[u8], offset: usize) -> bool {
    match text[..offset] {
        [.., b'\\', b'n' | b'r' | b't'] | [.., b'%', _, _] | [] => true,
        [.., before] => !before.is_ascii_alphanumeric(),
    }
}
