//! Rejects a focus that is a revision, which would review another change than the user meant.

use std::path::Path;

use super::target::is_commit;
use crate::error::{Error, Result};
use crate::text::truncate_to_line;

pub fn reject_revision_focus(workspace: &Path, focus: &str) -> Result<()> {
    let words: Vec<_> = focus.split_whitespace().collect();
    let is_revision = |word: &str| is_commit(workspace, word);
    // Alone, it counts even if it does not resolve: a shallow clone lacks the base.
    let is_range = |word: &&&str| {
        split_range(word).is_some_and(|(from, to)| match from.is_empty() || to.is_empty() || words.len() > 1 {
            true => [from, to].into_iter().all(|endpoint| endpoint.is_empty() || is_revision(endpoint)),
            false => true,
        })
    };
    let hint = match (words.first().filter(is_range).or_else(|| words.last().filter(is_range)), words.as_slice()) {
        (Some(range), _) => format!("To review those commits, pass --range {range}"),
        (None, [from, to]) if is_revision(from) && is_revision(to) => {
            format!("To review those commits, pass --range {from}..{to}")
        }
        (None, [word]) if is_revision(word) => {
            format!("Pass --commit {word} for that commit, --base {word} for the work since it, or --range A..B")
        }
        _ => return Ok(()),
    };
    let message =
        format!("`{}` names a revision, but plain words are the review's focus.", truncate_to_line(focus, 100));
    Err(Error::usage(message).with_hint(truncate_to_line(&hint, 300)))
}

/// Returns `None` for a relative path, a range of numbers and an ellipsis in prose.
fn split_range(word: &str) -> Option<(&str, &str)> {
    let (from, to) = word.split_once("...").or_else(|| word.split_once(".."))?;
    let is_path = from.ends_with('/') || to.starts_with('/');
    (!is_path && word.contains(|character: char| character.is_ascii_alphabetic() || character == '@'))
        .then_some((from, to))
}
