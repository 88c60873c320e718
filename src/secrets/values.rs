//! Distinguishes secret values from identifiers, samples and references.

use std::ops::Range;

/// Only this many bytes of a value are examined, which keeps detection linear.
pub const MAX_EXAMINED_BYTES: usize = 256;

/// Returns the range of at most `max_length` bytes from `start` that satisfy `predicate`.
pub fn find_run(text: &[u8], start: usize, max_length: usize, predicate: impl Fn(u8) -> bool) -> Range<usize> {
    start..start + text[start..].iter().take(max_length).take_while(|&&byte| predicate(byte)).count()
}

/// Returns whether `word` is one of the space-separated `words`, ignoring case.
pub fn is_listed(word: &[u8], words: &str) -> bool {
    words.split(' ').any(|listed_word| word.eq_ignore_ascii_case(listed_word.as_bytes()))
}

/// Returns whether `value` contains one of the space-separated `words`, ignoring case.
pub fn contains_any(value: &[u8], words: &str) -> bool {
    words.split(' ').any(|word| value.windows(word.len()).any(|part| part.eq_ignore_ascii_case(word.as_bytes())))
}

/// Splits a snake-case, kebab-case or camel-case identifier into its runs of letters.
pub fn split_words(identifier: &[u8]) -> impl DoubleEndedIterator<Item = &[u8]> {
    let is_same_word = |left: &u8, right: &u8| !(left.is_ascii_lowercase() && right.is_ascii_uppercase());
    identifier.split(|byte| !byte.is_ascii_alphabetic()).flat_map(move |run| run.chunk_by(is_same_word))
}

fn is_pronounceable(word: &[u8]) -> bool {
    let is_vowel = |byte: &u8| b"aeiouy".contains(&byte.to_ascii_lowercase());
    // A long word may follow an acronym, as in `HTTPClient`.
    let lowercase_count = word.iter().filter(|byte| byte.is_ascii_lowercase()).count();
    let word = if lowercase_count >= 4 { &word[(word.len() - lowercase_count).saturating_sub(1)..] } else { word };
    let has_uniform_case = word[1..].iter().all(u8::is_ascii_lowercase) || word.iter().all(u8::is_ascii_uppercase);
    word.len() >= 3 && has_uniform_case && word.split(is_vowel).all(|run| run.len() < word.len().min(5))
}

/// Distinguishes a generated key from an identifier, which consists mostly of words.
pub fn is_random(value: &[u8]) -> bool {
    let count_pairs = |predicate: fn(&[u8; 2]) -> bool| value.array_windows().filter(|pair| predicate(pair)).count();
    let digit_boundary_count =
        count_pairs(|pair| pair.iter().any(u8::is_ascii_digit) && pair.iter().any(u8::is_ascii_alphabetic));
    let case_boundary_count = count_pairs(|[left, right]| left.is_ascii_lowercase() && right.is_ascii_uppercase());
    let word_bytes: usize = split_words(value).filter(|word| is_pronounceable(word)).map(<[u8]>::len).sum();
    let is_sequence = count_pairs(|[left, right]| right.wrapping_sub(*left) <= 1) * 2 > value.len();
    let word_percentage = word_bytes * 100 / value.len().max(1);
    !is_sequence
        && match digit_boundary_count {
            0 => word_percentage < 40 && case_boundary_count * 6 >= value.len(),
            1..=3 => word_percentage < 50,
            _ => word_percentage < 70,
        }
}

/// Returns whether `value` consists of the characters of base64, hex or a UUID, and is long and random enough for a key.
pub fn is_random_key(value: &[u8]) -> bool {
    value.len() >= 16
        && value.iter().all(|byte| byte.is_ascii_alphanumeric() || b"_+/=.~-".contains(byte))
        && is_random(value)
}

/// Returns whether `value` refers to a secret that is stored elsewhere, or marks where one belongs.
pub fn is_reference(value: &[u8]) -> bool {
    const PREFIXES: [&str; 14] =
        ["${", "$(", "#{", "{", "<", "[", "%s", "%(", "\\(", "./", "../", "~/", "env:", "process.env"];
    let is_variable = value.strip_prefix(b"$").or(value.strip_prefix(b"%")).is_some_and(|name| {
        name.iter().all(|byte| byte.is_ascii_alphanumeric() || b"_%:".contains(byte)) && !is_random(name)
    });
    is_variable
        || PREFIXES.iter().any(|prefix| value.starts_with(prefix.as_bytes()))
        || contains_any(value, "${ {{ ... *** xxxx …")
        || value.iter().all(|byte| b"*.xX".contains(byte))
}

/// Returns whether `value` is a setting, or a password that is public knowledge.
pub fn is_default_value(value: &[u8]) -> bool {
    const DEFAULTS: &str = "password pass passwd pwd secret token postgres mysql root admin guest user test testing example \
        changeme changeit redis minioadmin dev development true false yes no on off none null nil undefined required \
        optional string x-oauth-basic 0 1";
    value.is_empty() || is_listed(value, DEFAULTS)
}

/// Returns whether `value`, found in source code or documentation, is evidently made up.
pub fn is_sample(value: &[u8]) -> bool {
    is_reference(value)
        || is_default_value(value)
        || contains_any(value, "example sample dummy placeholder changeme redacted your_ your- foobar")
        || (value.iter().all(is_identifier_byte) && has_sample_words(value))
}

fn has_sample_words(value: &[u8]) -> bool {
    let is_sample_word = |word: &[u8]| is_listed(word, "pass password secret token test fake mock foo");
    let has_digit = value.iter().any(u8::is_ascii_digit);
    split_words(value).any(is_sample_word) && (!has_digit || split_words(value).all(is_sample_word))
}

pub fn is_identifier_byte(byte: &u8) -> bool {
    byte.is_ascii_alphanumeric() || b"_-.".contains(byte)
}

/// Returns whether `value` mixes letters with digits or symbols, as a password does and a word or a path does not.
pub fn is_password_like(value: &[u8]) -> bool {
    let is_digit_or_symbol = |byte: &u8| byte.is_ascii_digit() || b"!@#$%^&*+?~".contains(byte);
    value.len() >= 6
        && value.iter().filter(|byte| byte.is_ascii_alphabetic()).count() >= 2
        && (value.iter().any(is_digit_or_symbol) || value.len() >= 10 && is_random(value))
        && !value.iter().any(u8::is_ascii_whitespace)
        && !is_location(value)
}

/// Returns whether `value` is an absolute path or a URL.
pub fn is_location(value: &[u8]) -> bool {
    contains_any(value, "://") || (value.starts_with(b"/") && (value.contains(&b'.') || !is_random(value)))
}
