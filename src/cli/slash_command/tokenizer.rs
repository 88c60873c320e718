//! Converts the text after a slash command to a command line. Options come first, and the rest is the prompt as typed.

use clap::{Arg, Command, CommandFactory, Subcommand};

use crate::cli::root_command::Cli;
use crate::cli::submit::{JobSubcommand, is_job_id};
use crate::error::{Error, Result};

/// Claude Code gives a command two minutes.
const DETACH_AFTER: &str = "--detach-after=90s";
/// Bounds the search for the end of a quote that is never closed.
const MAX_QUOTED_SPACES: usize = 2000;

pub fn build_command_line(slash_command: &str, typed: &str) -> Result<Vec<String>> {
    let subcommand = slash_command.rsplit(':').next().unwrap_or_default();
    let mut root_command = Cli::command();
    root_command.build();
    let command = root_command.find_subcommand(subcommand).ok_or_else(|| {
        Error::usage(format!("This kimi-companion has no `{subcommand}`.")).with_hint("Update it to match the plugin.")
    })?;
    let mut words = vec![root_command.get_name().to_owned(), subcommand.to_owned()];
    let mut rest = typed.trim_start();
    if command.get_positionals().all(|argument| argument.get_id() != "words") {
        while !rest.is_empty() {
            words.push(consume_word(&mut rest)?);
        }
        return Ok(words);
    }
    let has_separator = consume_options(command, &mut rest, &mut words)?;
    let mut id = None;
    let requires_id = command.get_positionals().next().is_some_and(Arg::is_required_set);
    if command.get_positionals().count() > 1 && !rest.is_empty() && (requires_id || starts_with_job_id(rest)) {
        id = Some(consume_word(&mut rest)?);
        if !has_separator {
            consume_options(command, &mut rest, &mut words)?;
        }
    }
    if JobSubcommand::has_subcommand(subcommand) && !words.iter().any(|word| word.starts_with("--detach-after")) {
        words.push(DETACH_AFTER.to_owned());
    }
    words.push("--".to_owned());
    words.extend(id.into_iter().chain((!rest.is_empty()).then(|| rest.to_owned())));
    Ok(words)
}

fn starts_with_job_id(text: &str) -> bool {
    text.split_whitespace().next().is_some_and(|word| is_job_id(word.trim_matches(['\'', '"'])))
}

/// Moves the leading options to `words`, and returns whether `--` ended them. An unknown one is left for clap to reject.
fn consume_options(command: &Command, rest: &mut &str, words: &mut Vec<String>) -> Result<bool> {
    let starts_with_option = |text: &str| {
        let name = text.strip_prefix("--").or(text.strip_prefix('-'));
        name.is_some_and(|name| name.starts_with(|c: char| c.is_ascii_alphabetic()))
    };
    while starts_with_option(rest) {
        let option = consume_word(rest)?;
        let has_value = if option == "--from" { starts_with_job_id(rest) } else { needs_value(command, &option) };
        let value = (has_value && !rest.is_empty()).then(|| consume_word(rest)).transpose()?;
        words.extend([option].into_iter().chain(value));
    }
    let has_separator = rest.split_whitespace().next() == Some("--");
    if has_separator {
        *rest = rest[2..].trim_start();
    }
    Ok(has_separator)
}

/// Whether the next word is this option's value: after `--model`, `-m` or `-rm`, but not after `-mk2`.
fn needs_value(command: &Command, option: &str) -> bool {
    let mut options_with_values = command.get_arguments().filter(|argument| argument.get_action().takes_values());
    if let Some(long) = option.strip_prefix("--") {
        return options_with_values.any(|argument| argument.get_long() == Some(long));
    }
    let short_names: Vec<_> = options_with_values.filter_map(Arg::get_short).collect();
    option.split_once(short_names.as_slice()).is_some_and(|(_, attached)| attached.is_empty())
}

/// One word, quoted as in a shell; nothing in it is expanded.
fn consume_word(text: &mut &str) -> Result<String> {
    let ends =
        text.match_indices(char::is_whitespace).map(|(index, _)| index).take(MAX_QUOTED_SPACES).chain([text.len()]);
    // The empty quotes keep a leading `#` from starting a comment, which would make `undo #3f9c` a plain `undo`.
    let mut complete_words = ends.filter_map(|end| Some((shlex::split(&format!("''{}", &text[..end]))?.pop()?, end)));
    let (word, end) = complete_words.next().ok_or_else(create_unclosed_quote_error)?;
    *text = text[end..].trim_start();
    Ok(word)
}

fn create_unclosed_quote_error() -> Error {
    Error::usage("A quote in the options is not closed.")
        .with_hint("If that is part of the prompt, put `--` before it.")
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;
    use proptest::sample::select;

    use super::*;

    #[test]
    fn only_leading_options_are_options() {
        let cases: [(&str, &str, &[&str]); 15] = [
            ("ask", "it's  \"odd --web", &[DETACH_AFTER, "--", "it's  \"odd --web"]),
            ("ask", "-r -m k2\n- a list", &["-r", "-m", "k2", DETACH_AFTER, "--", "- a list"]),
            ("ask", "-- --web means?", &[DETACH_AFTER, "--", "--web means?"]),
            ("rescue", "--verify 'make  $X' go", &["--verify", "make  $X", DETACH_AFTER, "--", "go"]),
            ("resume", "--web 3f --network don't", &["--web", "--network", DETACH_AFTER, "--", "3f", "don't"]),
            ("resume", "-- 3f --web", &[DETACH_AFTER, "--", "3f", "--web"]),
            ("resume", "don't  stop", &[DETACH_AFTER, "--", "don't  stop"]),
            ("rescue", "--from don't test", &["--from", DETACH_AFTER, "--", "don't test"]),
            ("ask", "-rm k2 why", &["-rm", "k2", DETACH_AFTER, "--", "why"]),
            ("review", "--path #notes --", &["--path", "#notes", DETACH_AFTER, "--"]),
            ("steer", "3f don't  stop", &["--", "3f", "don't  stop"]),
            ("undo", "#3f9c", &["#3f9c"]),
            ("status", "--type\u{3000}ask\r\n", &["--type", "ask"]),
            ("review", "--detach-after 1s", &["--detach-after", "1s", "--"]),
            ("status", "--type 'ask'", &["--type", "ask"]),
        ];
        for (subcommand, typed, expected) in cases {
            assert_eq!(build_command_line(&format!("kimi:{subcommand}"), typed).unwrap()[2..], *expected);
        }
        assert_eq!(build_command_line("kimi:rescue", "--verify 'make go"), Err(create_unclosed_quote_error()));
    }

    fn get_values(words: &[String], name: &str) -> Option<Vec<String>> {
        let matches = Cli::command().try_get_matches_from(words).ok()?;
        let found = matches.subcommand()?.1.try_get_raw(name).ok().flatten().into_iter().flatten();
        Some(found.map(|value| value.to_string_lossy().into_owned()).collect())
    }

    const SPACE: &str = "[ \t\r\n\u{a0}\u{3000}]{1,2}";
    const TEXT: &str = r#"(--network|--|[-#'"\\$`= \n\u{3000}a3库]){0,8}"#;

    proptest! {
        #![proptest_config(crate::seeded(128))]
        #[test]
        fn a_quoted_value_and_the_prompt_arrive_as_typed(
            (subcommand, id) in select(vec![("rescue", ""), ("swarm", ""), ("resume", "3f ")]),
            value in TEXT,
            prompt in TEXT,
            (first, second) in (SPACE, SPACE),
            end in select(vec!["-- ", "do "]),
        ) {
            let value = format!("#{value}");
            let quoted = shlex::try_quote(&value)?;
            let words = build_command_line(subcommand, &format!("{id}--verify{first}{quoted}{second}{end}{prompt}"))?;
            let prompt = format!("{}{prompt}", end.trim_start_matches('-'));
            prop_assert_eq!(get_values(&words, "words").map(|words| words.concat()), Some(prompt.trim_start().to_owned()));
            prop_assert_eq!(get_values(&words, "verify"), Some(vec![value]));
            prop_assert_eq!(get_values(&words, "network"), Some(vec!["false".to_owned()]));
        }

        #[test]
        fn no_text_is_lost_or_added(
            subcommand in select(vec!["ask", "review", "rescue", "resume", "undo", "status"]),
            pieces in vec(r#"--web|--verify|--base|--json|--|-r|-m|-rm|-C|[-#'"\\=a3库]|[ \n\r\u{3000}]| | | "#, 0..12),
        ) {
            let typed = pieces.concat();
            let Ok(words) = build_command_line(subcommand, &typed) else {
                prop_assert!(typed.contains(['\'', '"', '\\']));
                return Ok(());
            };
            let sort_letters = |text: &str| {
                let mut letters: Vec<_> = text.chars().filter(|c| c.is_alphanumeric() || "#=".contains(*c)).collect();
                letters.sort_unstable();
                letters
            };
            prop_assert_eq!(sort_letters(&words[2..].concat().replacen(DETACH_AFTER, "", 1)), sort_letters(&typed));
            if let Some(prompt) = get_values(&words, "words").filter(|_| JobSubcommand::has_subcommand(subcommand)) {
                prop_assert!(prompt.len() <= 1 && typed.ends_with(&prompt.concat()), "{prompt:?}");
                prop_assert_eq!(get_values(&words, "detach_after"), Some(vec!["90s".to_owned()]));
            }
        }
    }
}
