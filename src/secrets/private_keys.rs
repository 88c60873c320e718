//! Private keys in PEM, OpenSSH and PGP format.

use std::ops::Range;
use std::sync::LazyLock;

use regex::bytes::{Match, Regex};

pub const MARKER_TEXT: &str = "PRIVATE KEY";

fn compile_pattern(pattern: &str) -> Regex {
    Regex::new(&format!("(?-u){pattern}")).expect("the pattern is valid")
}

/// Finds the base64 after each `BEGIN … PRIVATE KEY`: bare, in a JSON string or in concatenated string literals.
/// Only base64 matches, so code placed between two markers cannot be hidden from a review.
pub fn find_private_keys(text: &[u8]) -> Vec<Range<usize>> {
    static MARKER: LazyLock<Regex> =
        LazyLock::new(|| compile_pattern(r"-{4,5} ?(?:BEGIN|END) [A-Z0-9 ]{0,30}PRIVATE KEY(?: BLOCK)? ?-{4,5}"));
    let is_begin = |marker: &Match| marker.as_bytes().iter().find(|byte| byte.is_ascii_alphabetic()) == Some(&b'B');
    let markers: Vec<_> = MARKER.find_iter(text).collect();
    let bodies = markers.iter().enumerate().filter(|(_, marker)| is_begin(marker)).flat_map(|(index, begin)| {
        let next = markers.get(index + 1);
        let body = &text[begin.end()..next.map_or(text.len(), Match::start)];
        let runs = find_key_material(body, next.is_some_and(|next| !is_begin(next)));
        runs.into_iter().map(|run| begin.end() + run.start..begin.end() + run.end)
    });
    bodies.collect()
}

fn find_key_material(body: &[u8], has_end_marker: bool) -> Vec<Range<usize>> {
    const MIN_FULL_LINE_BYTES: usize = 40;
    /// Allows for the headers of an encrypted key, or for the code between two string literals.
    const MAX_GAP_BYTES: usize = 200;
    static BASE64_RUN: LazyLock<Regex> = LazyLock::new(|| compile_pattern(r"\\[nrt]|(?:[A-Za-z0-9+/=]|\\/)+"));
    let is_base64 = |run: &Match| !matches!(run.as_bytes(), br"\n" | br"\r" | br"\t" | b"+");
    let is_bare =
        has_end_marker && body.iter().all(|byte| byte.is_ascii_alphanumeric() || b"+/=\\ \t\r\n".contains(byte));
    let (mut material, mut short_runs, mut end) = (Vec::new(), Vec::new(), 0);
    for run in BASE64_RUN.find_iter(body).filter(is_base64) {
        if run.start() - end > MAX_GAP_BYTES {
            return material;
        }
        let gap = &body[end..run.start()];
        let is_whole_line = (gap.contains(&b'\n') || gap.trim_ascii_end().ends_with(br"\n"))
            && body.get(run.end()).is_some_and(|byte| b"\r\n\\".contains(byte));
        // In a stream, the last line of a key can arrive before its end marker.
        let is_last_line = end > 0 && gap.trim_ascii().is_empty() && run.len() % 4 == 0;
        if run.len() >= MIN_FULL_LINE_BYTES || (is_whole_line && (is_bare || is_last_line)) {
            end = run.end();
            material.push(run.range());
            short_runs.clear();
        } else {
            short_runs.push(run.range());
        }
    }
    // The last line of a key is shorter than the others, and base64 has a length that is a multiple of 4.
    if has_end_marker && !material.is_empty() {
        let is_last_line = |run: &Range<usize>| {
            run.len().is_multiple_of(4) || body[run.clone()].iter().any(|byte| b"=\\".contains(byte))
        };
        material.extend(short_runs.into_iter().filter(is_last_line));
    }
    material
}
