//! Compares the words of two findings. A false match would hide a fault, so a doubtful pair does not match.

use std::collections::BTreeSet;
use std::path::Path;

use super::answer::normalize_key;

/// Words that do not distinguish one fault from another.
const STOP_WORDS: &str = "a an and are as at be because been being bug but by can cause causes code could defect do \
    does due error fault for from function has have here if in incorrect incorrectly instead into is issue it its may \
    method might of on or possible possibly potential problem rather should so than that the their then there this to \
    use used uses using via was when where which while will with would wrong wrongly";
const NEGATIONS: [&str; 8] = ["no", "not", "never", "without", "missing", "lacks", "lacking", "t"];
const SUFFIXES: [&str; 8] = ["ations", "ation", "ions", "ion", "ing", "ed", "es", "s"];
const MIN_STEM_BYTES: usize = 3;

pub struct FindingWording {
    title_key: String,
    title_stems: BTreeSet<String>,
    /// Those of the title and the body.
    all_stems: BTreeSet<String>,
}

impl FindingWording {
    /// The name of `file` is ignored, because every finding in that file may have it.
    pub fn new(file: &str, title: &str, body: &str) -> Self {
        let is_file_name = |word: &str| Path::new(file).ends_with(word.trim_matches(|it: char| !it.is_alphanumeric()));
        let [title_stems, body_stems] = [title, body].map(|text| -> BTreeSet<_> {
            text.split_whitespace().filter(|word| !is_file_name(word)).flat_map(collect_stems).collect()
        });
        Self { title_key: normalize_key(title), all_stems: &title_stems | &body_stems, title_stems }
    }

    /// Returns whether the titles have the same words. Only such a match may hide a finding: one more word can name
    /// another fault, and a body often mentions other faults.
    pub fn is_equivalent(&self, other: &Self) -> bool {
        self.title_key == other.title_key || (!self.title_stems.is_empty() && self.title_stems == other.title_stems)
    }

    /// Returns whether one title has all words of the other, and those are most of its words.
    pub fn is_similar(&self, other: &Self) -> bool {
        let extends = |left: &BTreeSet<_>, right: &BTreeSet<_>| left.is_superset(right) && 2 * right.len() > left.len();
        self.is_equivalent(other)
            || extends(&self.title_stems, &other.title_stems)
            || extends(&other.title_stems, &self.title_stems)
    }

    /// Returns whether either finding has a word of the other's title.
    pub fn is_related(&self, other: &Self) -> bool {
        self.is_equivalent(other)
            || !self.title_stems.is_disjoint(&other.all_stems)
            || !other.title_stems.is_disjoint(&self.all_stems)
    }
}

fn collect_stems(text: &str) -> BTreeSet<String> {
    // Chinese and Japanese have no spaces, so each of their characters counts as a word.
    let is_unspaced = |character: char| matches!(character, '\u{3040}'..='\u{9fff}');
    let text = text.to_lowercase();
    let words = text.split(|character: char| !character.is_alphanumeric() || is_unspaced(character));
    let words = words.filter(|word| !word.is_empty() && !STOP_WORDS.split(' ').any(|stop_word| stop_word == *word));
    words.map(reduce_to_stem).chain(text.matches(is_unspaced)).map(str::to_owned).collect()
}

fn reduce_to_stem(word: &str) -> &str {
    if NEGATIONS.contains(&word) {
        return "not";
    }
    let strip_suffix = |suffix: &&str| word.strip_suffix(*suffix).filter(|stem| stem.len() >= MIN_STEM_BYTES);
    SUFFIXES.iter().chain(&["e"]).find_map(strip_suffix).unwrap_or(word)
}
