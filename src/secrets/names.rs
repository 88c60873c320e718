//! Classifies the name of a variable or a setting.

use super::values::{is_listed, split_words};

/// Every name that [`classify_name`] classifies as a password or a token contains one of these.
pub const NAME_FRAGMENTS: [&str; 12] =
    ["pass", "pw", "secret", "token", "key", "auth", "credential", "cookie", "_sk=", "_sk:", "_sk ", "_sk\""];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum NameKind {
    /// Denotes a secret in a credential file or in the environment, but not in code: `key`, `salt`.
    Ambiguous,
    /// The value is generated, so it looks random.
    Token,
    /// The value may have been chosen by a person.
    Password,
}

/// Returns `None` if `name` does not denote a secret.
pub fn classify_name(name: &[u8]) -> Option<NameKind> {
    /// A name that ends with one of these describes a secret, and does not contain it.
    const PROPERTIES: &str = "file path dir directory name names id ids type kind url uri endpoint host port length len \
        size count limit min max ttl timeout expiry expires lifetime prefix suffix header field label regex pattern \
        format mode method provider enabled version user username email env var ref arn sha digest policy algorithm";
    let words: Vec<_> = split_words(name).collect();
    if is_listed(words.last()?, PROPERTIES) || is_listed(name, "pwd oldpwd") && name.iter().all(u8::is_ascii_uppercase)
    {
        return None;
    }
    // These abbreviations have other meanings at the start of a name, as in `pass_count` and `pw_shell`.
    if is_listed(words.last()?, "pass pwd pw") {
        return Some(NameKind::Password);
    }
    let previous_words = std::iter::once(&[][..]).chain(words.iter().copied());
    previous_words.zip(&words).filter_map(|(previous_word, word)| classify_word(previous_word, word)).max()
}

/// Broader than [`classify_name`]: it also accepts `WEBHOOK_URL` and `TOKEN_FILE`.
pub fn has_secret_word(name: &[u8]) -> bool {
    classify_name(name).is_some() || split_words(name).any(|word| classify_word(&[], word).is_some())
}

fn classify_word(previous_word: &[u8], word: &[u8]) -> Option<NameKind> {
    const KEY_QUALIFIERS: &str = "api access secret private account signing encryption master client app license auth shared service subscription";
    let has_suffix = |suffixes: &str| {
        suffixes.split(' ').any(|suffix| {
            word.len()
                .checked_sub(suffix.len())
                .is_some_and(|start| word[start..].eq_ignore_ascii_case(suffix.as_bytes()))
        })
    };
    if has_suffix("password passwd passphrase") {
        Some(NameKind::Password)
    } else if has_suffix("secret token apikey accesskey secretkey")
        || is_listed(word, "auth authorization credential credentials sk cookie")
        || (is_listed(word, "key") && is_listed(previous_word, KEY_QUALIFIERS))
    {
        Some(NameKind::Token)
    } else {
        (has_suffix("key keys secrets") || is_listed(word, "salt pepper pat jwt dsn webhook"))
            .then_some(NameKind::Ambiguous)
    }
}
