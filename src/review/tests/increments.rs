use super::*;

/// A series of incremental reviews of the uncommitted changes.
struct ReviewSeries {
    repository: TestRepository,
    previous: Option<PreviousReview>,
    dismissals: Vec<Dismissal>,
}

impl ReviewSeries {
    fn new() -> Self {
        let repository = TestRepository::new();
        repository.write_file("one.py", "first = 1\n");
        repository.write_file("lib/two.py", "second = 2\n");
        Self { repository, previous: None, dismissals: Vec::new() }
    }

    fn prepare_next(&self) -> ReviewSpec {
        let findings = self.previous.iter().flat_map(|it| it.review.iter_all_findings()).map(FindingRecord::from);
        let request = ReviewRequest {
            options: ReviewOptions { recheck: RecheckScope::AllFindings, is_incremental: true, min_confidence: None },
            history: FindingHistory { dismissals: self.dismissals.clone(), findings: findings.collect() },
            previous: self.previous.clone(),
            ..ReviewRequest::new(ReviewTarget::Uncommitted)
        };
        self.repository.prepare_in("", &request).unwrap()
    }

    /// Answers each batch with a high finding for each title, file and line, and each recheck with `recheck_reply`.
    fn run_next(&mut self, findings: &[(&str, &str, usize)], recheck_reply: &str) -> Review {
        let (spec, root) = (self.prepare_next(), &self.repository.root);
        let findings = findings.iter().map(|it| json!({"severity": "high", "title": it.0, "file": it.1, "line": it.2}));
        let answer = parse_answer(&json!({"findings": Value::from_iter(findings)}).to_string());
        let answers = vec![answer; spec.batches.len()];
        let tasks = spec.list_recheck_tasks(&spec.merge_answers(root, &answers, &[]), None);
        let rechecks: Vec<_> = tasks.iter().map(|task| spec.evaluate_recheck(root, task, recheck_reply)).collect();
        let review = spec.merge_answers(root, &answers, &rechecks);
        self.previous = Some(spec.create_previous_review(uuid::Uuid::nil(), review.clone()));
        review
    }
}

const UPHELD_REPLY: &str = r#"{"verdict": "upheld"}"#;

fn list_states(review: &Review) -> Vec<String> {
    let open = review.findings.iter().map(|finding| format!("{}: {}", finding.title, finding.state.unwrap()));
    open.chain(review.incremental.as_ref().unwrap().fixed.iter().map(|it| format!("{}: fixed", it.title))).collect()
}

#[test]
fn findings_are_new_still_open_or_fixed() {
    let mut series = ReviewSeries::new();
    series.run_next(&[("Leak", "lib/two.py", 1), ("Race", "one.py", 1), ("Overflow", "one.py", 1)], UPHELD_REPLY);
    assert!(!series.prepare_next().needs_model(None));
    let review = series.run_next(&[], "");
    assert_eq!(
        (review.verdict, review.findings.len(), review.coverage.unchanged.len()),
        (Verdict::NeedsAttention, 3, 2)
    );

    series.repository.write_file("one.py", "first = 11\n");
    let review = series.run_next(&[("Race", "one.py", 1), ("Typo", "one.py", 1)], UPHELD_REPLY);
    assert_eq!(list_states(&review), ["Leak: still open", "Race: still open", "Typo: new", "Overflow: fixed"]);
    assert_eq!(review.coverage.reviewed, ["one.py"]);

    series.repository.remove_file("lib/two.py");
    series.repository.write_file("one.py", "first = 111\n");
    let review = series.run_next(&[], "");
    assert_eq!(
        (review.verdict, list_states(&review).join(", ")),
        (Verdict::Approve, "Leak: fixed, Race: fixed, Typo: fixed".into())
    );
}

#[test]
fn a_finding_is_not_fixed_if_no_answer_covers_its_file() {
    let mut series = ReviewSeries::new();
    series.run_next(&[("Caller breaks", "a.txt", 2), ("Race", "one.py", 1), ("Vague", "", 1)], UPHELD_REPLY);
    series.repository.write_file("one.py", "first = 11\n");
    let unanswered = series.prepare_next().merge_answers(&series.repository.root, &[None], &[]);
    assert_eq!(list_states(&unanswered), ["Caller breaks: still open", "Vague: still open", "Race: still open"]);
    series.repository.write_file("one.py", "\0");
    assert_eq!(list_states(&series.run_next(&[], UPHELD_REPLY)), list_states(&unanswered));
}

#[test]
fn a_changed_rule_file_affects_only_the_files_in_its_scope() {
    let mut series = ReviewSeries::new();
    series.run_next(&[], "");
    series.repository.write_file("lib/REVIEW.md", "Use cents.\n");
    series.repository.run_git("add lib/REVIEW.md");
    series.repository.run_git("commit -q -m Rules");
    assert_eq!(series.run_next(&[], "").coverage.reviewed, ["lib/two.py"]);
}

#[test]
fn a_refutation_is_carried_over_until_its_evidence_changes() {
    let mut series = ReviewSeries::new();
    let evidence = json!({"file": "one.py", "line": 1, "quote": "first = 1"});
    let refutation = json!({"verdict": "refuted", "reason": "Guarded.", "evidence": evidence}).to_string();
    series.run_next(&[("Leak", "lib/two.py", 1)], &refutation);
    series.repository.write_file("one.py", "import os\nfirst = 1\n");
    assert_eq!(series.run_next(&[], UPHELD_REPLY).suppressed[0].evidence[0].line_start, 2);

    series.repository.write_file("one.py", "import os\n");
    let spec = series.prepare_next();
    let tasks = spec.list_recheck_tasks(&series.repository.review_with_findings(&spec, json!([])), None);
    assert_contains(&tasks[0].prompt, "+1|second = 2");
    assert_eq!(series.run_next(&[], UPHELD_REPLY).verdict, Verdict::NeedsAttention);
}

#[test]
fn a_dismissed_finding_that_the_model_omits_is_not_fixed() {
    let mut series = ReviewSeries::new();
    let record = (&series.run_next(&[("Race", "one.py", 1)], UPHELD_REPLY).findings[0]).into();
    series.dismissals.push(Dismissal { record, reason: String::new(), dismissed_at: jiff::Timestamp::UNIX_EPOCH });
    series.repository.write_file("one.py", "import os\nfirst = 1\n");
    let review = series.run_next(&[], "");
    assert_eq!((review.verdict, list_states(&review).len()), (Verdict::Approve, 0));
    assert_eq!(review.suppressed[0].reason, SuppressionReason::Dismissed);
}

#[test]
fn undoing_a_dismissal_resends_the_files_that_may_have_its_finding() {
    for (path, expected_paths) in [("one.py", &["one.py"][..]), ("a.txt", &["lib/two.py", "one.py"])] {
        let mut series = ReviewSeries::new();
        let record = (&series.run_next(&[("Race", path, 1)], UPHELD_REPLY).findings[0]).into();
        series.dismissals.push(Dismissal { record, reason: String::new(), dismissed_at: jiff::Timestamp::UNIX_EPOCH });
        series.previous = None;
        series.run_next(&[], "");
        assert!(series.run_next(&[], "").coverage.reviewed.is_empty());
        series.dismissals.clear();
        let review = series.run_next(&[("Race", path, 1)], UPHELD_REPLY);
        assert_eq!(review.coverage.reviewed, expected_paths);
        assert_eq!(review.verdict, Verdict::NeedsAttention);
        assert!(series.prepare_next().batches.is_empty());
    }
}

#[test]
fn an_unrepeated_finding_whose_code_is_unchanged_stays_open_until_a_recheck_refutes_it() {
    let mut series = ReviewSeries::new();
    series.run_next(&[("Race", "one.py", 1)], UPHELD_REPLY);
    series.previous.as_mut().unwrap().review.findings[0].severity = Severity::Medium;
    series.repository.write_file("one.py", "import os\nfirst = 1\n");
    let review = series.run_next(&[], UPHELD_REPLY);
    assert_eq!(list_states(&review), ["Race: still open"]);
    assert_eq!((review.verdict, review.findings[0].line_start), (Verdict::NeedsAttention, Some(2)));

    series.repository.write_file("one.py", "lock()\nfirst = 1\n");
    let evidence = json!({"file": "one.py", "line": 1, "quote": "lock()"});
    let review =
        series.run_next(&[], &json!({"verdict": "refuted", "reason": "Locked.", "evidence": evidence}).to_string());
    assert_eq!((review.verdict, review.suppressed[0].reason), (Verdict::Approve, SuppressionReason::Refuted));
}

#[test]
fn a_finding_whose_unchanged_code_leaves_the_change_is_not_called_fixed() {
    let mut series = ReviewSeries::new();
    let id = series.run_next(&[("Race", "one.py", 1)], UPHELD_REPLY).findings.remove(0).id;
    series.repository.run_git("add one.py");
    series.repository.run_git("commit -q -m One");
    let review = series.run_next(&[], "");
    assert!(list_states(&review).is_empty());
    assert_contains(&review.notes[0], &format!("Finding {id} is not carried over"));
}

#[test]
fn an_unlocated_finding_outside_the_change_is_settled_by_a_review_of_every_file() {
    for path in ["", "missing.py", "Cargo.lock"] {
        let mut series = ReviewSeries::new();
        series.repository.write_file("Cargo.lock", "version = 4\n");
        series.run_next(&[("Vague", path, 99)], UPHELD_REPLY);
        assert_eq!(list_states(&series.run_next(&[], "")), ["Vague: still open"]);
        series.repository.write_file("one.py", "first = 11\n");
        let review = series.run_next(&[], "");
        assert_eq!(review.coverage.reviewed, ["lib/two.py", "one.py"]);
        assert_eq!(list_states(&review), ["Vague: fixed"]);
    }
}
