//! Converts untrusted text to GitHub's Markdown in which it stays text: no HTML, link, image, mention or reference.

use std::sync::LazyLock;

use regex::{Captures, Regex};

use crate::text::sanitize_text;

const ZERO_WIDTH_SPACE: char = '\u{200b}';
const MARKUP_CHARACTERS: &str = "\\`*_[]<>#|~&$";

/// Keeps the code spans and the fenced blocks of `text`, and escapes all else.
pub fn escape_paragraphs(text: &str) -> String {
    let (text, mut blocks) = (sanitize_text(text), Vec::new());
    let mut lines = text.lines();
    let is_fence = |line: &&str| line.trim_start().strip_prefix("```").is_some_and(|rest| !rest.contains('`'));
    while let Some(line) = lines.next() {
        blocks.push(match is_fence(&line) {
            true => {
                format_code_block(&lines.by_ref().take_while(|line| !is_fence(line)).collect::<Vec<_>>().join("\n"))
            }
            false => escape_line(line),
        });
    }
    blocks.join("\n")
}

/// Like [`escape_paragraphs`], for text on one line.
pub fn escape_line(text: &str) -> String {
    static CODE_SPAN_OR_CHARACTER: LazyLock<Regex> =
        LazyLock::new(|| Regex::new("`([^`]+)`|[^`]|`").expect("the pattern is valid"));
    let text = break_triggers(sanitize_text(text).replace('\n', " ").trim());
    let mut escaped = String::new();
    for captures in CODE_SPAN_OR_CHARACTER.captures_iter(&text) {
        match captures.get(1) {
            // Adjacent backticks would be read as one delimiter.
            Some(_) if escaped.ends_with('`') => escaped.push(ZERO_WIDTH_SPACE),
            Some(_) => {}
            None => escaped.extend(MARKUP_CHARACTERS.contains(&captures[0]).then_some('\\')),
        }
        escaped += &captures[0];
    }
    escaped
}

pub fn format_code_block(code: &str) -> String {
    let longest_run = code.split(|character| character != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(longest_run.max(2) + 1);
    format!("{fence}\n{}\n{fence}", break_triggers(&sanitize_text(code)))
}

/// Inserts an invisible character into each mention, issue reference, URL and slash command. Code gets it too, because
/// bots read the raw text.
fn break_triggers(text: &str) -> String {
    static TRIGGER: LazyLock<Regex> = LazyLock::new(|| {
        let pattern = r"(?im-u)(@)\w|(#|gh-|/issues/|/pull/)[0-9]|(:)//|(www)\.|^([ \t]*)/[a-z]";
        Regex::new(pattern).expect("the pattern is valid")
    });
    let find_offset = |captures: Captures| captures.iter().skip(1).flatten().next().map(|prefix| prefix.end());
    let (mut result, mut copied_length, mut search_start) = (String::new(), 0, 0);
    // Triggers can overlap, as in `@gh-1`, so each search starts inside the previous match.
    while let Some(offset) = TRIGGER.captures_at(text, search_start).and_then(find_offset) {
        result += &text[copied_length..offset];
        result.push(ZERO_WIDTH_SPACE);
        (copied_length, search_start) = (offset, offset + usize::from(text[offset..].starts_with('/')));
    }
    result + &text[copied_length..]
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use pulldown_cmark::{Event, Options, Parser, Tag};

    use super::*;

    #[test]
    fn code_stays_code_and_other_markup_is_escaped() {
        let text = "Use `a<b>` in *x*.\n  ```suggestion\n  f(&a[0]);\n  ```\n/close, fixes #1 @me";
        let expected = "Use `a<b>` in \\*x\\*.\n```\n  f(&a[0]);\n```\n\u{200b}/close, fixes \\#\u{200b}1 @\u{200b}me";
        assert_eq!(escape_paragraphs(text), expected);
    }

    proptest! {
        #![proptest_config(crate::seeded(512))]
        #[test]
        fn no_text_becomes_markup_or_a_trigger(
            text in r"(`|```|~~~|\\|\n|\r| |    |- |1\. |>|<b>|<!--|!?\[a\]\(b\)|\[a\]: b|@|#|GH-|1|a|库|&#64;|https://|www\.|/){0,14}",
        ) {
            let markdown = format!("{}\n\n# End", escape_paragraphs(&text));
            let events: Vec<_> = Parser::new_ext(&markdown, Options::all() - Options::ENABLE_YAML_STYLE_METADATA_BLOCKS).collect();
            let is_markup = |event: &Event| {
                matches!(event, Event::Html(_) | Event::InlineHtml(_) | Event::Start(Tag::Link { .. } | Tag::Image { .. }))
            };
            prop_assert!(!events.iter().any(is_markup), "{markdown}");
            prop_assert!(matches!(events[events.len() - 3], Event::Start(Tag::Heading { .. })), "{markdown}");
            let trigger = Regex::new(r"(?m-u)@\w|#[0-9]|GH-[0-9]|://|www\.|^ */[a-z]").unwrap();
            prop_assert!(!trigger.is_match(&markdown), "{markdown}");
        }
    }
}
