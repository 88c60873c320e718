//! Finds secrets by their shape. One pass finds the literals that can introduce a secret, and a rule examines each.

use std::ops::Range;
use std::sync::LazyLock;

use aho_corasick::{AhoCorasick, AhoCorasickKind, MatchKind};

use super::assignments::{Assignment, find_name};
use super::names::NAME_FRAGMENTS;
use super::tokens::{self, TokenFormat};
use super::urls::{SCHEME_SEPARATOR, UrlCredentials};
use super::{kubernetes, private_keys};

#[derive(Clone, Copy)]
enum Rule {
    Token(&'static TokenFormat),
    Assignment,
    Url,
    PrivateKey,
    KubernetesSecret,
}

static RULES: LazyLock<(AhoCorasick, Vec<(&str, Rule)>)> = LazyLock::new(|| {
    let mut rules: Vec<_> = tokens::list_prefixes().map(|(prefix, format)| (prefix, Rule::Token(format))).collect();
    rules.extend(NAME_FRAGMENTS.map(|fragment| (fragment, Rule::Assignment)));
    rules.extend(kubernetes::KIND_TEXTS.map(|text| (text, Rule::KubernetesSecret)));
    rules.extend([(SCHEME_SEPARATOR, Rule::Url), (private_keys::MARKER_TEXT, Rule::PrivateKey)]);
    let mut builder = AhoCorasick::builder();
    builder
        .ascii_case_insensitive(true)
        .kind(Some(AhoCorasickKind::DFA))
        .match_kind(MatchKind::LeftmostLongest)
        .prefilter(false);
    (builder.build(rules.iter().map(|(literal, _)| literal)).expect("the automaton is small"), rules)
});

/// The ranges are unordered and may overlap. A value that `is_known` accepts is a secret after any secret's name.
pub fn detect_secrets(text: &[u8], is_known: impl Fn(&[u8]) -> bool) -> Vec<Range<usize>> {
    let (automaton, rules) = &*RULES;
    let mut secrets: Vec<Range<usize>> = Vec::new();
    let (mut name_end, mut has_private_key, mut has_kubernetes_secret) = (0, false, false);
    for found in automaton.find_iter(text) {
        let (literal, rule) = rules[found.pattern()];
        match rule {
            Rule::PrivateKey => has_private_key |= &text[found.range()] == literal.as_bytes(),
            Rule::KubernetesSecret => has_kubernetes_secret = true,
            _ if secrets.last().is_some_and(|secret| secret.contains(&found.start())) => {}
            Rule::Token(format) => secrets.extend(format.find_token(text, found.start(), literal)),
            Rule::Url => secrets.extend(UrlCredentials::parse(text, found.end()).and_then(|url| url.find_secret())),
            Rule::Assignment if found.start() < name_end => {}
            Rule::Assignment => {
                let name = find_name(text, found.start());
                name_end = name.end;
                let assignment = Assignment::parse(text, name.clone());
                secrets.extend(assignment.and_then(|assignment| assignment.find_secret(&text[name], &is_known)));
            }
        }
    }
    if has_private_key {
        secrets.extend(private_keys::find_private_keys(text));
    }
    if has_kubernetes_secret {
        secrets.extend(kubernetes::find_secret_values(text));
    }
    secrets
}

/// Sorts `ranges`, joins those that overlap and drops the empty ones.
pub fn merge_ranges(mut ranges: Vec<Range<usize>>) -> Vec<Range<usize>> {
    ranges.retain(|range| !range.is_empty());
    ranges.sort_by_key(|range| range.start);
    ranges.dedup_by(|range, previous| {
        let overlaps = range.start < previous.end;
        if overlaps {
            previous.end = previous.end.max(range.end);
        }
        overlaps
    });
    ranges
}
