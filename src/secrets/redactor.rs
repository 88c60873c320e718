//! Masks the secrets that have a recognizable shape, and those whose value is known.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::path::Path;
use std::sync::OnceLock;

use aho_corasick::{AhoCorasick, MatchKind};
use serde::{Deserialize, Serialize};

use super::credential_files::list_credential_values;
use super::detector::{detect_secrets, merge_ranges};
use super::file_names::is_credential_file;
use super::known_values::{MAX_CREDENTIAL_FILE_BYTES, collect_workspace_values};
use super::placeholder::{MASK, Placeholder, PlaceholderKey};
use super::values::{find_run, is_default_value, is_password_like};

/// A shorter known value matches only as a whole word, and only if it is not a plain word or number.
const MIN_UNIQUE_VALUE_BYTES: usize = 12;

/// Does not implement `Debug`, because it contains secrets.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Redactor {
    key: PlaceholderKey,
    known_values: BTreeSet<String>,
    /// Whether even a short, plain known value is masked without a label.
    is_unconditional: bool,
    #[serde(skip)]
    matcher: OnceLock<AhoCorasick>,
}

#[derive(Default)]
pub struct RedactedText {
    pub bytes: Vec<u8>,
    /// The secret behind each placeholder in `bytes`.
    pub secrets: BTreeMap<Placeholder, Vec<u8>>,
}

impl Redactor {
    pub fn new(key: PlaceholderKey) -> Self {
        Self { key, ..Self::default() }
    }

    /// Creates the redactor for text from the workspace at `root` that is only shown, and never written back.
    pub fn for_workspace(root: &Path) -> Self {
        Self::default().with_values(collect_workspace_values(root))
    }

    pub fn get_key(&self) -> &PlaceholderKey {
        &self.key
    }

    /// Returns a redactor that also masks each line of `values`.
    pub fn with_values(&self, values: impl IntoIterator<Item = String>) -> Self {
        let lines = values.into_iter().flat_map(|value| value.lines().map(str::to_owned).collect::<Vec<_>>());
        let known_values =
            lines.filter(|line| !is_default_value(line.as_bytes())).chain(self.known_values.iter().cloned());
        Self { known_values: known_values.collect(), ..Self::new(self.key) }
    }

    /// Like [`Self::with_values`], for excerpts of the file that contains `values`, which may omit their labels.
    pub fn with_unconditional_values(&self, values: impl IntoIterator<Item = String>) -> Self {
        Self { is_unconditional: true, ..self.with_values(values) }
    }

    /// Returns the redactor for `content`, the bytes of the file at `path`, which may be a credential file.
    pub fn for_file(&self, path: &Path, content: &[u8]) -> Cow<'_, Self> {
        if content.len() as u64 > MAX_CREDENTIAL_FILE_BYTES || !is_credential_file(path) {
            return Cow::Borrowed(self);
        }
        Cow::Owned(self.with_values(list_credential_values(path, content)))
    }

    fn find_known_values(&self, text: &[u8]) -> Vec<Range<usize>> {
        let matcher = self.matcher.get_or_init(|| {
            let is_distinctive = |value: &&String| {
                self.is_unconditional || value.len() >= MIN_UNIQUE_VALUE_BYTES || is_password_like(value.as_bytes())
            };
            let values = self.known_values.iter().filter(is_distinctive);
            AhoCorasick::builder()
                .match_kind(MatchKind::LeftmostLongest)
                .build(values)
                .expect("the values fit in memory")
        });
        if matcher.patterns_len() == 0 {
            return Vec::new();
        }
        let is_whole_word = |range: &Range<usize>| {
            !text[..range.start].last().into_iter().chain(text.get(range.end)).any(u8::is_ascii_alphanumeric)
        };
        let ranges = matcher.find_iter(text).map(|found| found.range());
        ranges.filter(|range| range.len() >= MIN_UNIQUE_VALUE_BYTES || is_whole_word(range)).collect()
    }

    fn find_plain_secrets(&self, text: &[u8]) -> Vec<Range<usize>> {
        let is_known = |value: &[u8]| str::from_utf8(value).is_ok_and(|value| self.known_values.contains(value));
        [detect_secrets(text, is_known), self.find_known_values(text)].concat()
    }

    /// Returns ordered, disjoint ranges.
    pub(super) fn find_secrets(&self, text: &[u8]) -> Vec<Range<usize>> {
        let mut ranges = self.find_plain_secrets(text);
        if memchr::memchr2(0, ESCAPE, text).is_some() {
            let offsets = list_visible_offsets(text);
            let visible_text: Vec<_> = offsets.iter().map(|&offset| text[offset]).collect();
            let visible_ranges = self.find_plain_secrets(&visible_text).into_iter().filter(|range| !range.is_empty());
            ranges.extend(visible_ranges.map(|range| offsets[range.start]..offsets[range.end - 1] + 1));
        }
        merge_ranges(ranges)
    }

    /// Replaces each secret in `text` with its own placeholder.
    pub fn redact(&self, text: &[u8]) -> RedactedText {
        self.replace_ranges(text, self.find_secrets(text))
    }

    /// Like [`Self::redact`], for a caller that needs only the text.
    pub fn redact_text(&self, text: &str) -> String {
        String::from_utf8_lossy(&self.redact(text.as_bytes()).bytes).into_owned()
    }

    pub(super) fn replace_ranges(&self, text: &[u8], ranges: impl IntoIterator<Item = Range<usize>>) -> RedactedText {
        let (mut redacted, mut copied_length) = (RedactedText::default(), 0);
        for range in ranges {
            let secret: Vec<_> = text[range.clone()].iter().copied().filter(|&byte| byte != 0).collect();
            let placeholder = self.key.create_placeholder(&secret);
            redacted.bytes.extend(&text[copied_length..range.start]);
            if secret.len() < range.len() {
                // The text is in UTF-16, and `range` starts and ends with a significant byte.
                redacted.bytes.extend(placeholder.as_str().bytes().flat_map(|byte| [0, byte]).skip(1));
            } else {
                redacted.bytes.extend(placeholder.as_str().bytes());
            }
            redacted.secrets.insert(placeholder, secret);
            copied_length = range.end;
        }
        redacted.bytes.extend(&text[copied_length..]);
        redacted
    }

    /// Like [`Self::mask_text`], for the content of the file at `path`.
    pub fn mask_file<'a>(&self, path: &Path, text: &'a str) -> Cow<'a, str> {
        self.for_file(path, text.as_bytes()).mask_text(text)
    }

    /// Replaces each secret in `text` with [`MASK`].
    pub fn mask_text<'a>(&self, text: &'a str) -> Cow<'a, str> {
        let (mut masked, mut copied_length) = (String::new(), 0);
        for range in self.find_secrets(text.as_bytes()) {
            masked.extend([&text[copied_length..text.floor_char_boundary(range.start).max(copied_length)], MASK]);
            copied_length = text.ceil_char_boundary(range.end);
        }
        if copied_length == 0 { Cow::Borrowed(text) } else { Cow::Owned(masked + &text[copied_length..]) }
    }
}

const ESCAPE: u8 = 0x1b;

/// Lists the offsets of the bytes that remain without colour codes, and without the NULs of ASCII text in UTF-16.
fn list_visible_offsets(text: &[u8]) -> Vec<usize> {
    let is_nul = |offset: Option<usize>| offset.and_then(|offset| text.get(offset)) == Some(&0);
    let (mut offsets, mut offset) = (Vec::new(), 0);
    while offset < text.len() {
        match text[offset..] {
            [ESCAPE, b'[', ..] => {
                offset = find_run(text, offset + 2, 32, |byte| byte.is_ascii_digit() || byte == b';').end
            }
            [0, ..] if is_nul(offset.checked_sub(2)) || is_nul(Some(offset + 2)) => {}
            _ => offsets.push(offset),
        }
        offset += 1;
    }
    offsets
}
