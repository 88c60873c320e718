//! One version of a file, as the text that a review compares, shows and quotes.

use std::borrow::Cow;
use std::path::Path;

use super::encoding::convert_working_tree_file;
use super::notebook::extract_cell_source;
use crate::fs::read_regular_file;
use crate::secrets::Redactor;
use crate::text::{self, DecodedText};

pub struct SourceText<'a> {
    path: &'a Path,
    pub bytes: &'a [u8],
    /// Unmasked. For a notebook, the source of its cells.
    pub text: Cow<'a, str>,
    pub is_malformed: bool,
    /// For a notebook, the 0-based line of the file for each line of `text`.
    file_lines: Option<Vec<usize>>,
}

/// Returns the working tree file at `path` as the excerpt of a finding would quote it.
pub fn read_citable_text(workspace: &Path, path: &Path, redactor: &Redactor) -> Option<String> {
    let bytes = convert_working_tree_file(workspace, path, read_regular_file(&workspace.join(path))?);
    Some(SourceText::new(path, &bytes).to_citable_text(redactor))
}

impl<'a> SourceText<'a> {
    pub fn new(path: &'a Path, bytes: &'a [u8]) -> Self {
        let DecodedText { text, is_malformed } = text::decode_text_checked(bytes);
        let is_notebook = path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("ipynb"));
        let (source, file_lines) = is_notebook.then(|| extract_cell_source(&text)).flatten().unzip();
        Self { path, bytes, text: source.map_or(text, Cow::Owned), is_malformed, file_lines }
    }

    pub fn is_notebook(&self) -> bool {
        self.file_lines.is_some()
    }

    /// Maps a 0-based line of `text` to the 0-based line of the file.
    pub fn get_file_line(&self, index: usize) -> usize {
        self.file_lines.as_ref().map_or(index, |lines| lines.get(index).or(lines.last()).copied().unwrap_or(0))
    }

    /// Returns `text` with secrets masked and invalid bytes escaped, and whether it had a secret.
    pub fn mask_secrets(&self, redactor: &Redactor) -> (Cow<'_, str>, bool) {
        let masked = redactor.mask_file(self.path, &self.text);
        let has_secret = masked != self.text;
        let is_utf16 = encoding_rs::Encoding::for_bom(self.bytes).is_some_and(|(it, _)| it != encoding_rs::UTF_8);
        if !self.is_malformed || is_utf16 || self.is_notebook() {
            return (masked, has_secret);
        }
        // Escaping first would hide secrets from the redactor, so a line that has one is not escaped.
        let lines = masked.split_inclusive('\n').zip(self.text.split_inclusive('\n')).zip(self.split_lines());
        let escape_line = |((masked, line), bytes): ((&str, &str), &[u8])| {
            if masked == line { text::escape_invalid_bytes(bytes) } else { masked.to_owned() }
        };
        (Cow::Owned(lines.map(escape_line).collect()), has_secret)
    }

    /// Moves each line of `masked_text` to its line in the file. A notebook's other lines are left empty.
    pub fn align_lines<'t>(&self, masked_text: &'t str) -> Cow<'t, str> {
        let Some(file_lines) = &self.file_lines else { return Cow::Borrowed(masked_text) };
        let mut lines = vec![Vec::new(); self.bytes.split_inclusive(|&byte| byte == b'\n').count()];
        for (line, &file_line) in masked_text.lines().zip(file_lines) {
            lines[file_line].push(line);
        }
        Cow::Owned(lines.iter().map(|parts| parts.join(" ") + "\n").collect())
    }

    pub fn to_citable_text(&self, redactor: &Redactor) -> String {
        self.align_lines(&self.mask_secrets(redactor).0).into_owned()
    }

    /// Adding a NUL to a text file, or removing one, does not make it binary and so exempt it from review.
    pub fn are_binary<'s>(mut sides: impl Iterator<Item = &'s SourceText<'s>> + Clone) -> bool {
        let has_nul = |side: &SourceText| side.text.contains('\0');
        sides.clone().all(has_nul) || sides.any(|side| has_nul(side) && side.is_malformed)
    }

    /// Returns the lines to compare. They are unmasked, and undecoded if decoding is lossy, so that an edit inside a
    /// secret or from one Latin-1 letter to another is detected.
    pub fn split_lines(&self) -> Vec<&[u8]> {
        let split = |bytes| <[u8]>::split_inclusive(bytes, |&byte| byte == b'\n').collect::<Vec<_>>();
        let decoded = split(self.text.as_bytes());
        (self.is_malformed && !self.is_notebook())
            .then(|| split(self.bytes))
            .filter(|raw| raw.len() == decoded.len())
            .unwrap_or(decoded)
    }

    pub fn describe_line_endings(&self) -> Option<&'static str> {
        match (self.text.matches("\r\n").count(), self.text.matches('\n').count()) {
            (_, 0) => None,
            (0, _) => Some("LF"),
            (crlf_count, total_count) if crlf_count == total_count => Some("CRLF"),
            _ => Some("mixed"),
        }
    }
}
