use proptest::prelude::*;

use super::super::changed_files::ChangedFile;
use super::super::collect::CollectedChange;
use super::super::diff::FileDiff;
use super::super::prompt::{PromptBuilder, compute_max_prompt_bytes};
use super::super::revision::ReviewedRevision;
use super::super::source_text::SourceText;
use super::*;
use crate::git::objects::TreeEntry;

/// The added lines of one file by line number, and its removed lines, as parsed from the prompts.
#[derive(Default)]
struct ChangedLines {
    added: BTreeMap<usize, String>,
    removed: Vec<String>,
}

fn parse_changed_lines(batches: &[ReviewBatch]) -> BTreeMap<String, ChangedLines> {
    let (mut files, mut name) = (BTreeMap::<String, ChangedLines>::new(), "");
    for line in batches.iter().flat_map(|batch| batch.prompt.split_once("\n<change-").unwrap().1.lines()) {
        name = line.strip_prefix("=== ").map_or(name, |heading| heading.split(' ').next().unwrap());
        let Some(separator) = line.find(['|', '>']).filter(|_| line.starts_with(['+', '-'])) else { continue };
        let (file, text) = (files.entry(name.to_owned()).or_default(), &line[separator + 1..]);
        match (line[1..separator].parse(), &line[separator..=separator]) {
            (Ok(number), "|") => assert_eq!(file.added.insert(number, text.into()), None),
            (Ok(number), _) => file.added.get_mut(&number).unwrap().push_str(text),
            (Err(_), "|") => file.removed.push(text.into()),
            (Err(_), _) => file.removed.last_mut().unwrap().push_str(text),
        }
    }
    files
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum LineChange {
    Unchanged,
    Removed,
    Added,
}

/// Consecutive lines, as their change, their count and their width.
type LineRun = (LineChange, usize, usize);

fn generate_runs() -> impl Strategy<Value = Vec<LineRun>> {
    let change = prop::sample::select(&[LineChange::Unchanged, LineChange::Removed, LineChange::Added][..]);
    let short_lines = (change.clone(), 1..90_usize, 0..12_usize);
    let long_line = (change, 1..2_usize, 300..4_000_usize);
    prop::collection::vec(prop_oneof![8 => short_lines, 1 => long_line], 0..10)
}

/// Returns the diff of the file `name` that consists of `runs`, and the lines that the prompts must contain.
fn create_diff(name: &str, runs: &[LineRun]) -> (FileDiff, ChangedLines) {
    let (mut old_lines, mut new_lines, mut expected) = (Vec::new(), Vec::new(), ChangedLines::default());
    let lines = runs.iter().flat_map(|&(change, count, width)| vec![(change, width); count]);
    for (index, (change, width)) in lines.enumerate() {
        let line = format!("{index}{}", "é字".repeat(width));
        old_lines.extend((change != LineChange::Added).then(|| format!("{line}\n")));
        new_lines.extend((change != LineChange::Removed).then(|| format!("{line}\n")));
        match change {
            LineChange::Unchanged => {}
            LineChange::Removed => expected.removed.push(line),
            LineChange::Added => _ = expected.added.insert(new_lines.len(), line),
        }
    }
    let entry = TreeEntry::new("100644", "");
    let file =
        ChangedFile { path: name.into(), renamed_from: None, old: entry.clone(), new: entry, is_unmerged: false };
    let [old_text, new_text] = [old_lines.concat(), new_lines.concat()];
    let [old, new] = [&old_text, &new_text].map(|text| SourceText::new(&file.path, text.as_bytes()));
    (FileDiff::new(&file, Some(&old), Some(&new), &Default::default()), expected)
}

fn build_batches(diffs: Vec<FileDiff>, context_tokens: u64) -> Vec<ReviewBatch> {
    let change = CollectedChange {
        subject: "test".into(),
        commit_messages: make_numbered_lines(300),
        diffs,
        skipped_files: Vec::new(),
        secret_paths: Vec::new(),
        rules: Default::default(),
        redactor: Default::default(),
        revision: ReviewedRevision::WorkingTree,
    };
    let request = ReviewRequest { context_tokens, ..ReviewRequest::new(ReviewTarget::Default) };
    PromptBuilder::new(&request, &change, Path::new(""))
        .build_batches(&change.diffs.iter().collect::<Vec<_>>(), &[], &mut Vec::new())
        .unwrap()
}

proptest! {
    #![proptest_config(crate::seeded(128))]

    #[test]
    fn every_changed_line_is_sent_once_within_the_size_limit(
        files in prop::collection::vec(generate_runs(), 1..5),
        context_tokens in 6_000..14_000_u64,
    ) {
        let names: Vec<_> = (0..files.len()).map(|index| format!("f{index}")).collect();
        let (diffs, expected_lines): (_, Vec<_>) =
            names.iter().zip(&files).map(|(name, runs)| create_diff(name, runs)).unzip();
        let batches = build_batches(diffs, context_tokens);
        prop_assert!(batches.iter().all(|batch| batch.prompt.len() <= compute_max_prompt_bytes(context_tokens)));
        let mut lines_by_file = parse_changed_lines(&batches);
        for (name, expected) in names.iter().zip(expected_lines) {
            prop_assert!(batches.iter().any(|batch| batch.files.contains(name)));
            let actual = lines_by_file.remove(name).unwrap_or_default();
            prop_assert_eq!((actual.added, actual.removed), (expected.added, expected.removed));
        }
    }
}

#[test]
fn all_lines_of_a_large_file_are_sent() {
    let repository = TestRepository::new();
    repository.write_file("big.txt", make_numbered_lines(100_000));
    let spec = repository.prepare(ReviewTarget::Uncommitted);
    assert!(spec.batches.len() > 10);
    assert_eq!(parse_changed_lines(&spec.batches)["big.txt"].added.len(), 100_000);
}

#[test]
fn a_missing_answer_is_never_an_approval() {
    let repository = TestRepository::new();
    repository.write_file("a.txt", "small\n");
    repository.write_file("big.txt", make_numbered_lines(10_000));
    let spec = repository.prepare(ReviewTarget::Uncommitted);
    assert_eq!(repository.review_with_findings(&spec, json!([])).verdict, Verdict::Approve);
    let approval = parse_answer(r#"{"verdict": "approve", "summary": "Fine."}"#);
    let mut answers = vec![approval; spec.batches.len() - 1];
    for _ in ["omitted", "failed"] {
        let review = spec.merge_answers(&repository.root, &answers, &[]);
        assert_eq!(review.verdict, Verdict::NeedsAttention);
        assert_eq!(review.coverage.reviewed, ["a.txt"]);
        assert_eq!(review.coverage.skipped, [SkippedFile { path: "big.txt".into(), reason: SkipReason::Unanswered }]);
        assert!(!review.coverage.is_complete());
        answers.push(None);
    }
}
