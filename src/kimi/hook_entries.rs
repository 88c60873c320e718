//! Our `[[hooks]]` entries in Kimi's `config.toml`.
//!
//! toml_edit finds the offsets and the text is spliced, so that every other byte stays as it was.
//! Entries are recognized by their command, because Kimi drops comments when it saves the file.

use std::ops::Range;
use std::path::Path;

use toml_edit::{Document, InlineTable, Item, TableLike};

use super::config::{KimiConfig, parse_document};
use crate::error::{Context, Error, Result};
use crate::fs::{create_private_directory, read_file_if_exists, resolve_symlinks, write_atomically};
use crate::ipc::{EXECUTABLE_VARIABLE, HOOK_TIMEOUT};
use crate::text;

/// Events and matchers. Kimi starts a shell for each firing, so matchers exclude what no job needs.
const COMPANION_ENTRIES: [(&str, Option<&str>); 5] = [
    ("UserPromptSubmit", None),
    ("PreToolUse", None),
    ("PostToolUse", None),
    ("PostToolUseFailure", Some("AgentSwarm")),
    ("TurnStarted", Some("system_trigger")),
];
const KNOWN_EVENTS: &str = "PreToolUse PostToolUse PostToolUseFailure PostToolBatch PermissionRequest \
    PermissionResult UserPromptSubmit UserPromptQueued TurnStarted Stop StopFailure Interrupt SessionStart SessionEnd \
    SessionHeartbeat SubagentStart SubagentStop TaskStarted PreCompact PostCompact Notification CwdChanged";
/// Marks a file that contains nothing of the user's, so that uninstalling can remove it.
const NEW_FILE_MARKER: &str = "# Created by kimi-companion setup.\n";

pub fn is_known_event(name: &str) -> bool {
    KNOWN_EVENTS.split(' ').any(|event| event == name)
}

fn format_hook_command() -> String {
    format!(r#"[ -z "${EXECUTABLE_VARIABLE}" ] || "${EXECUTABLE_VARIABLE}" approval-hook || exit 2"#)
}

fn render_fields((event, matcher): (&str, Option<&str>)) -> Vec<String> {
    let matcher = matcher.map(|matcher| format!("matcher = \"{matcher}\""));
    let rest = [format!("command = '{}'", format_hook_command()), format!("timeout = {}", HOOK_TIMEOUT.as_secs())];
    [format!("event = \"{event}\"")].into_iter().chain(matcher).chain(rest).collect()
}

fn render_tables(line_ending: &str) -> String {
    COMPANION_ENTRIES
        .map(|entry| ["", "", "[[hooks]]", &render_fields(entry).join(line_ending)].join(line_ending))
        .concat()
}

/// The entries as text to paste.
pub fn render_entries() -> String {
    format!("{}\n", render_tables("\n").trim_start())
}

pub struct HookEntry<'a> {
    table: &'a dyn TableLike,
    span: Range<usize>,
}

impl HookEntry<'_> {
    pub fn get_string(&self, key: &str) -> Option<&str> {
        self.table.get(key)?.as_str()
    }

    pub fn is_companion_entry(&self) -> bool {
        self.get_string("command")
            .is_some_and(|command| command.contains(&format!("\"${EXECUTABLE_VARIABLE}\" approval-hook")))
    }

    fn get_timeout(&self) -> Option<f64> {
        let timeout = self.table.get("timeout")?;
        timeout.as_float().or(timeout.as_integer().map(|seconds| seconds as f64))
    }

    fn find_unknown_key(&self) -> Option<&str> {
        self.table.iter().map(|(key, _)| key).find(|key| !["event", "command", "matcher", "timeout"].contains(key))
    }

    fn render_harmless_table(&self) -> String {
        let mut table: InlineTable =
            self.table.iter().filter_map(|(key, item)| Some((key, item.clone().into_value().ok()?))).collect();
        if self.get_string("command").is_some_and(|command| !command.is_empty()) {
            table.insert("command", "true".into());
        }
        format!("\n[[hooks]]\n{}", table.into_table())
    }

    /// Why the known Kimi releases reject this entry, and with it all the others.
    fn find_problem(&self) -> Option<String> {
        let is_valid_timeout = |seconds: f64| seconds.fract() == 0.0 && (1.0..=600.0).contains(&seconds);
        if let Some(key) = self.find_unknown_key() {
            Some(format!("`{key}` is not a key of a hook"))
        } else if let Some(event) = self.get_string("event").filter(|event| !is_known_event(event)) {
            Some(format!("`{event}` is not a hook event"))
        } else if self.get_string("event").is_none() {
            Some("it has no `event`".into())
        } else if self.get_string("command").is_none_or(str::is_empty) {
            Some("it has no `command`".into())
        } else if self.table.contains_key("matcher") && self.get_string("matcher").is_none() {
            Some("`matcher` is not a string".into())
        } else if self.table.contains_key("timeout") && !self.get_timeout().is_some_and(is_valid_timeout) {
            Some("`timeout` is not a whole number from 1 to 600".into())
        } else {
            None
        }
    }
}

/// Every hook entry, or `None` if `hooks` is not a list of tables.
pub fn parse_entries<'a>(document: &'a Document<String>) -> Option<Vec<HookEntry<'a>>> {
    let create_entry = |table: &'a dyn TableLike, header_span: Option<Range<usize>>| {
        let header_span = header_span?;
        let end =
            table.iter().filter_map(|(_, value)| value.span()).fold(header_span.end, |end, span| end.max(span.end));
        Some(HookEntry { table, span: header_span.start..end })
    };
    match document.get("hooks") {
        None => Some(Vec::new()),
        Some(Item::ArrayOfTables(tables)) => tables.iter().map(|table| create_entry(table, table.span())).collect(),
        Some(other) => {
            other.as_array()?.iter().map(|value| create_entry(value.as_inline_table()?, value.span())).collect()
        }
    }
}

fn has_companion_entries(document: &Document<String>) -> bool {
    let (entries, command) = (parse_entries(document).unwrap_or_default(), format_hook_command());
    COMPANION_ENTRIES.iter().all(|&(event, matcher)| {
        entries.iter().any(|entry| {
            (entry.get_string("event"), entry.get_string("matcher"), entry.get_string("command"))
                == (Some(event), matcher, Some(&command))
                && entry.get_timeout() == Some(HOOK_TIMEOUT.as_secs_f64())
        })
    })
}

/// Returns whether a hook of the user's, or a plugin's, may still have to run once Kimi has printed its answer.
pub fn may_have_exit_hooks(config: &KimiConfig, kimi_home: &Path) -> bool {
    let entries = parse_entries(config.get_document()).unwrap_or_default();
    !entries.iter().all(HookEntry::is_companion_entry) || kimi_home.join("plugins/installed.json").exists()
}

pub fn require_installed(config: &KimiConfig) -> Result<()> {
    if has_companion_entries(config.get_document()) {
        return Ok(());
    }
    Err(Error::not_ready(format!("Not set up: {} lacks the kimi-companion hook entries.", config.get_path().display()))
        .with_hint("Run `kimi-companion setup`."))
}

/// An entry that the known Kimi releases reject.
pub struct UnrecognizedEntry {
    /// The entry as a `[[hooks]]` table whose command does nothing, to try on the installed Kimi.
    pub harmless_toml: String,
    /// The error to report if that Kimi rejects it too.
    pub error: Error,
}

pub fn list_unrecognized_entries(config: &KimiConfig) -> Result<Vec<UnrecognizedEntry>> {
    let (path, document) = (config.get_path().display(), config.get_document());
    let create_error = |problem: String| {
        Error::not_ready(format!("{problem}. Kimi drops all hooks when one is invalid."))
            .with_hint("Fix or remove it, then run `kimi-companion setup`.")
    };
    let entries = parse_entries(document)
        .ok_or_else(|| create_error(format!("`hooks` in {path} is not a list of [[hooks]] tables")))?;
    let check_entry = |(index, entry): (usize, &HookEntry)| {
        let (problem, line_number) = (entry.find_problem()?, text::get_line_number(document.raw(), entry.span.start));
        let error = create_error(format!("Hook entry {} at {path}:{line_number} is invalid: {problem}", index + 1));
        Some(UnrecognizedEntry { harmless_toml: entry.render_harmless_table(), error })
    };
    Ok(entries.iter().enumerate().filter_map(check_entry).collect())
}

fn remove_companion_entries(document: &Document<String>) -> String {
    let mut text = document.raw().to_owned();
    for HookEntry { span, .. } in
        parse_entries(document).unwrap_or_default().into_iter().rev().filter(HookEntry::is_companion_entry)
    {
        let (mut before, mut after) = (&text[..span.start], &text[span.end..]);
        if text[span.start..].starts_with('{') {
            after = after.trim_start().strip_prefix(',').map_or(after, |rest| rest.strip_prefix(' ').unwrap_or(rest));
        } else if after.is_empty() || after.starts_with(['\r', '\n']) {
            // Otherwise a comment ends the entry's last line, and must not join the line before it.
            for _ in 0..2 {
                before = before.strip_suffix("\r\n").or(before.strip_suffix('\n')).unwrap_or(before);
            }
        }
        text = format!("{before}{after}");
    }
    text
}

fn add_companion_entries(file: &Path, document: &Document<String>) -> Result<String> {
    if has_companion_entries(document) {
        return Ok(document.raw().to_owned());
    }
    let document = parse_document(file, remove_companion_entries(document))?;
    let mut text = document.raw().to_owned();
    if let Some(list) = document.get("hooks").and_then(Item::as_array).and_then(|list| list.span()) {
        text.insert_str(
            list.start + 1,
            &COMPANION_ENTRIES.map(|entry| format!("{{ {} }}, ", render_fields(entry).join(", "))).concat(),
        );
    } else {
        let line_ending = text::detect_line_ending(&text);
        let end = text.strip_suffix("\r\n").or(text.strip_suffix('\n')).unwrap_or(&text).len();
        text.insert_str(end, &render_tables(line_ending));
    }
    Ok(text)
}

fn read_document(file: &Path) -> Result<Document<String>> {
    let text = String::from_utf8(read_file_if_exists(file)?.unwrap_or(NEW_FILE_MARKER.into())).map_err(|error| {
        let line = text::get_line_number(&String::from_utf8_lossy(error.as_bytes()), error.utf8_error().valid_up_to());
        Error::not_ready(format!("{}:{line} is not UTF-8, which TOML requires.", file.display()))
            .with_hint("Save the file as UTF-8.")
    })?;
    parse_document(file, text)
}

/// Returns whether the file changed.
fn save_if_changed(file: &Path, old: &Document<String>, new: &str) -> Result<bool> {
    if new == old.raw() {
        return Ok(false);
    }
    let saved = if file.metadata().is_ok_and(|file| file.permissions().readonly()) {
        Err(Error::not_ready(format!("{} is read-only.", file.display())))
    } else if Document::parse(new).is_err() {
        Err(Error::not_ready(format!("The hooks in {} are laid out in a way that cannot be edited.", file.display())))
    } else if new == NEW_FILE_MARKER {
        std::fs::remove_file(resolve_symlinks(file)).with_context(format_args!("remove {}", file.display()))
    } else {
        create_private_directory(file.parent().unwrap_or(file)).and_then(|()| write_atomically(file, new.as_bytes()))
    };
    saved
        .map(|()| true)
        .map_err(|error| error.with_hint("`kimi-companion setup --print` shows the entries, to edit by hand."))
}

/// Adds or updates our entries. Returns whether the file changed.
pub fn install_entries(file: &Path) -> Result<bool> {
    let old = read_document(file)?;
    save_if_changed(file, &old, &add_companion_entries(file, &old)?)
}

/// Removes our entries. Returns whether the file changed.
pub fn uninstall_entries(file: &Path) -> Result<bool> {
    let old = read_document(file)?;
    // A setting that the user adds at the end of the file becomes part of our last entry.
    for entry in parse_entries(&old).unwrap_or_default().iter().filter(|entry| entry.is_companion_entry()) {
        if let Some(key) = entry.find_unknown_key() {
            let location = format!("{}:{}", file.display(), text::get_line_number(old.raw(), entry.span.start));
            return Err(Error::not_ready(format!(
                "The hook entry at {location} contains your `{key}`; nothing was removed."
            ))
            .with_hint("Move that setting to where it belongs, then run `kimi-companion setup --uninstall` again."));
        }
    }
    save_if_changed(file, &old, &remove_companion_entries(&old))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::sample::{select, subsequence};

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded(256))]
        #[test]
        fn uninstall_restores_the_original_bytes(
            start in select(vec!["", "\u{feff}"]),
            hooks in select(vec![
                "",
                "hooks = []",
                "hooks = [ # mine\n  { event = 'Stop', command = 'x' },\n]",
                "[[hooks]] # mine\nevent = 'Stop'\ncommand = '''\n[[hooks]]\n'''",
            ]),
            rest in subsequence(vec!["# 注释", "", "[models.m]\nmodel = 'm'  # why", "[providers]", "  ", "# end"], 0..=6),
            line_ending in select(vec!["\n", "\r\n"]),
            trailing_line_count in 0..3usize,
        ) {
            let file = Path::new("config.toml");
            let lines = [&[hooks], rest.as_slice()].concat().join("\n") + &"\n".repeat(trailing_line_count);
            let original = format!("{start}{}", lines.replace('\n', line_ending));
            let installed = parse_document(file, add_companion_entries(file, &parse_document(file, original.clone())?)?)?;
            prop_assert!(has_companion_entries(&installed) && parse_entries(&installed).unwrap().iter().all(|entry| entry.find_problem().is_none()));
            prop_assert_eq!(add_companion_entries(file, &installed)?, installed.raw());
            prop_assert_eq!(remove_companion_entries(&installed), original);
        }
    }
}
