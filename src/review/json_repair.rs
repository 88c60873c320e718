//! Extracts the JSON objects from a reply that may contain prose, code fences and common syntax errors.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

/// Limits the bytes scanned to this multiple of the text length, so that the time is linear at any nesting depth.
const MAX_PASSES: usize = 32;

/// Returns the outermost valid objects, in order. Returns `None` if an object that `parse` rejects matches
/// `required_key` before its first nested object, so that the valid part of a reply is never taken for all of it.
pub fn find_objects(
    text: &str,
    required_key: &Regex,
    parse: fn(&str) -> serde_json::Result<Value>,
) -> Option<Vec<Value>> {
    static OBJECT_START: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#"\{[ \t\r\n]*["'][^"'{}\n]{1,200}["'][ \t\r\n]*:"#).expect("the pattern is valid")
    });
    let starts: Vec<_> = OBJECT_START.find_iter(text).map(|found| found.start()).collect();
    let (mut byte_budget, mut next_start) = (MAX_PASSES * text.len(), text.len());
    // By descending offset. `None` is a required object that is invalid.
    let mut objects: Vec<(usize, Option<Value>)> = Vec::new();
    for start in starts.into_iter().rev() {
        let (json, length) = if byte_budget > 0 { repair_object(&text[start..]) } else { Default::default() };
        byte_budget = byte_budget.saturating_sub(length);
        match parse(&json) {
            Ok(value) => {
                while objects.pop_if(|(inner_start, _)| *inner_start < start + length).is_some() {}
                objects.push((start, Some(value)));
            }
            Err(_) if required_key.is_match(&text[start..next_start]) => objects.push((start, None)),
            Err(_) => {}
        }
        next_start = start;
    }
    objects.into_iter().rev().map(|(_, object)| object).collect()
}

/// Converts the object at the start of `text` to strict JSON, and also returns its length in `text`. Fixes single
/// quotes, raw newlines and invalid escapes in strings, `//` comments and trailing commas.
fn repair_object(text: &str) -> (String, usize) {
    let (mut json, mut depth, mut quote) = (String::new(), 0_usize, None);
    let mut chars = text.char_indices().peekable();
    while let Some((offset, character)) = chars.next() {
        match (quote, character) {
            (Some(_), '\\') => match chars.next_if(|(next, _)| is_valid_escape(&text[*next..])) {
                Some((_, '\'')) => json.push('\''),
                Some((_, escaped)) => json.extend(['\\', escaped]),
                None => json.push_str(r"\\"),
            },
            (Some(open_quote), _) if character == open_quote => {
                quote = None;
                json.push('"');
            }
            (Some(_), '"' | '\0'..='\x1f') => json += &format!("\\u{:04x}", character as u32),
            (Some(_), _) => json.push(character),
            (None, '"' | '\'') => {
                quote = Some(character);
                json.push('"');
            }
            (None, '/') if text[offset..].starts_with("//") => {
                while chars.next_if(|(_, character)| *character != '\n').is_some() {}
            }
            (None, '{' | '[') => {
                depth += 1;
                json.push(character);
            }
            (None, '}' | ']') => {
                json.truncate(json.trim_end().trim_end_matches(',').len());
                json.push(character);
                depth -= 1;
                if depth == 0 {
                    return (json, offset + 1);
                }
            }
            (None, _) => json.push(character),
        }
    }
    (json, text.len())
}

fn is_valid_escape(after_backslash: &str) -> bool {
    match after_backslash.as_bytes() {
        [b'u', digits @ ..] => digits.get(..4).is_some_and(|digits| digits.iter().all(u8::is_ascii_hexdigit)),
        [first, ..] => br#""'\/bfnrt"#.contains(first),
        [] => false,
    }
}
