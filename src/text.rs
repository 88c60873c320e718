//! Decoding, sanitizing and formatting of untrusted text from files, users and the model.

use std::borrow::Cow;
use std::io::Write;

/// The number of names that [`format_name_list`] shows.
pub const MAX_LISTED_NAMES: usize = 10;

pub struct DecodedText<'a> {
    pub text: Cow<'a, str>,
    /// `text` has U+FFFD for some bytes that were malformed.
    pub is_malformed: bool,
}

/// Decodes `bytes` as UTF-8, or in the encoding of its byte order mark.
pub fn decode_text(bytes: &[u8]) -> Cow<'_, str> {
    decode_text_checked(bytes).text
}

/// Like [`decode_text`], and reports malformed bytes.
pub fn decode_text_checked(bytes: &[u8]) -> DecodedText<'_> {
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(bytes);
    DecodedText { text, is_malformed }
}

/// Writes each byte that is not UTF-8 as `\xNN`, and the backslash of a literal `\x` as `\x5c`, which is reversible.
pub fn escape_invalid_bytes(bytes: &[u8]) -> String {
    let escape_chunk = |chunk: std::str::Utf8Chunk| {
        format!("{}{}", chunk.valid().replace(r"\x", r"\x5cx"), chunk.invalid().escape_ascii())
    };
    bytes.utf8_chunks().map(escape_chunk).collect()
}

/// Returns `None` if there is no paragraph.
pub fn join_paragraphs(paragraphs: impl IntoIterator<Item = Option<String>>) -> Option<String> {
    paragraphs.into_iter().flatten().reduce(|first, second| first + "\n\n" + &second)
}

/// Returns the line ending to use for lines added to `text`.
pub fn detect_line_ending(text: &str) -> &'static str {
    if text.contains("\r\n") { "\r\n" } else { "\n" }
}

/// Matches DEL, the C1 controls and the bidirectional controls: they affect a terminal, but JSON does not escape them.
fn is_unescaped_control(character: char) -> bool {
    matches!(character, '\x7f'..='\u{9f}' | '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Escapes every terminal control character and CI command in `json`. The JSON value is unchanged.
pub fn sanitize_json(json: &str) -> String {
    let escape_last = |chunk| match str::chars(chunk).next_back().filter(|&last| is_unescaped_control(last)) {
        Some(last) => Cow::Owned(format!("{}\\u{:04x}", &chunk[..chunk.len() - last.len_utf8()], u32::from(last))),
        None => Cow::Borrowed(chunk),
    };
    let json: String = json.split_inclusive(is_unescaped_control).map(escape_last).collect();
    insert_escapes(&json, find_inline_commands(&json), |rest| (r"\u005b", &rest[1..]))
}

/// Returns whether a CI runner executes the commands that it finds in this process's output.
pub fn is_ci_log() -> bool {
    ["GITHUB_ACTIONS", "TF_BUILD"].into_iter().any(|name| std::env::var_os(name).is_some_and(|value| !value.is_empty()))
}

/// Inserts a backslash into each `::command::` at the start of a line, and into each `##[command]` or `##vso[command]`.
pub fn escape_ci_commands(text: &str) -> String {
    let escape_line = |line: &str| {
        let mut characters = list_significant_characters(line).skip_while(|(_, character)| character.is_whitespace());
        let leading_command = match (characters.next(), characters.next()) {
            (Some((offset, ':')), Some((_, ':'))) => Some(offset),
            _ => None,
        };
        insert_escapes(line, leading_command.into_iter().chain(find_inline_commands(line)), |rest| ("\\", rest))
    };
    text.split_inclusive(['\n', '\r']).map(escape_line).collect()
}

/// Omits the characters that a runner's culture-sensitive comparison may ignore, such as a zero-width space.
fn list_significant_characters(text: &str) -> impl Iterator<Item = (usize, char)> {
    text.char_indices().filter(|(_, character)| character.is_alphanumeric() || matches!(character, ' '..='~' | '\n'))
}

/// Yields the offset of the bracket of each `##[` and `##vso[`.
fn find_inline_commands(text: &str) -> impl Iterator<Item = usize> {
    text.match_indices('#').filter_map(|(start, _)| {
        ["#[", "#vso["].into_iter().find_map(|pattern| {
            let mut characters = list_significant_characters(&text[start..]).skip(1);
            let mut match_next = |expected| characters.next().filter(|(_, character)| *character == expected);
            pattern.chars().try_fold(0, |_, expected| Some(start + match_next(expected)?.0))
        })
    })
}

/// At each of the ascending `offsets`, `escape` maps the remaining text to an insertion and the text that follows it.
fn insert_escapes(text: &str, offsets: impl Iterator<Item = usize>, escape: fn(&str) -> (&str, &str)) -> String {
    let (mut escaped, mut remaining) = (String::new(), text);
    for offset in offsets {
        let (before, after) = remaining.split_at(offset - (text.len() - remaining.len()));
        let (insertion, rest) = escape(after);
        escaped.extend([before, insertion]);
        remaining = rest;
    }
    escaped + remaining
}

/// Replaces every terminal control character except newline and tab with a visible character.
pub fn sanitize_text(text: &str) -> String {
    let make_visible = |character: char| match character {
        '\n' | '\t' => character,
        '\0'..='\x1f' => char::from_u32(0x2400 + character as u32).unwrap_or(char::REPLACEMENT_CHARACTER),
        _ if is_unescaped_control(character) => char::REPLACEMENT_CHARACTER,
        _ => character,
    };
    text.replace("\r\n", "\n").chars().map(make_visible).collect()
}

/// Returns a program's `output` without escape sequences, and without the text that a carriage return overwrites.
pub fn strip_terminal_codes(output: &str) -> String {
    let plain_text = anstream::adapter::strip_str(output).to_string();
    let lines = plain_text.split('\n').map(|line| line.rsplit('\r').find(|part| !part.is_empty()).unwrap_or_default());
    lines.collect::<Vec<_>>().join("\n")
}

/// Like [`sanitize_text`], but also replaces newlines, so that a file name cannot forge a line of output.
pub fn sanitize_name(name: &str) -> String {
    sanitize_text(&name.replace('\n', "␊"))
}

/// Collapses whitespace in `text`, sanitizes it and truncates it to `width` columns.
pub fn truncate_to_line(text: &str, width: usize) -> String {
    let words = text.split_whitespace().flat_map(|word| [" ", word]).skip(1);
    let prefix: String = words.flat_map(str::chars).take(4 * width + 1).collect();
    console::truncate_str(&sanitize_text(&prefix), width, "…").into_owned()
}

/// Yields the first `max_count` of `items`, followed by "and N more" if any were omitted.
pub fn truncate_list(items: impl ExactSizeIterator<Item = String>, max_count: usize) -> impl Iterator<Item = String> {
    let omitted_count = items.len().saturating_sub(max_count);
    items.take(max_count).chain((omitted_count > 0).then(|| format!("and {omitted_count} more")))
}

/// Joins the first [`MAX_LISTED_NAMES`] of `names` into one sanitized line.
pub fn format_name_list(names: &[String]) -> String {
    truncate_list(names.iter().map(|name| sanitize_name(name)), MAX_LISTED_NAMES).collect::<Vec<_>>().join(", ")
}

/// Writes `message`, sanitized, to stderr. A closed stderr is not an error.
pub fn print_diagnostic(message: &str) {
    let message = sanitize_text(message);
    let _ = writeln!(std::io::stderr(), "{}", if is_ci_log() { escape_ci_commands(&message) } else { message });
}

/// Returns "1 file", "2 files" and so on.
pub fn format_count(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// Returns the 1-based number of the line that contains the byte at `offset`.
pub fn get_line_number(text: &str, offset: usize) -> usize {
    1 + text.bytes().take(offset).filter(|&byte| byte == b'\n').count()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sanitize_text_replaces_control_characters() {
        assert_eq!(sanitize_text("a\x1b[2J\u{9b}\rb\r\n"), "a␛[2J\u{fffd}␍b\n");
    }

    #[test]
    fn ci_commands_are_escaped_in_text_and_in_json() {
        let text = " \t::add-mask::x ##[error]\r\u{a0}:\u{200b}:a::\nstd::fs ###[a] ##vso[b] #\u{200b}#[c] #[test]";
        let expected = " \t\\::add-mask::x ##\\[error]\r\u{a0}\\:\u{200b}:a::\nstd::fs ###\\[a] ##vso\\[b] #\u{200b}#\\[c] #[test]";
        assert_eq!(escape_ci_commands(text), expected);
        let json = sanitize_json(&serde_json::json!([text]).to_string());
        assert_eq!(escape_ci_commands(&json), json);
        assert_eq!(serde_json::from_str::<[String; 1]>(&json).unwrap(), [text]);
    }

    #[test]
    fn strip_terminal_codes_keeps_what_a_terminal_would_show() {
        let output = "\x1b[31m失败\x1b[0m\tok\r\n10%\r\x1b[2K99%\r\n\x1b]8;;file:///a\x1b\\link\x1b]8;;\x07\x1b(B\n";
        assert_eq!(strip_terminal_codes(output), "失败\tok\n99%\nlink\n");
    }

    #[test]
    fn truncate_to_line_counts_wide_characters_as_two_columns() {
        assert_eq!(truncate_to_line("你好\n  世界啊", 8), "你好 世…");
    }
}
