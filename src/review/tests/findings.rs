use super::*;

fn prepare_sample() -> (TestRepository, ReviewSpec) {
    let repository = TestRepository::new();
    repository.write_file("src/my cart.py", make_numbered_lines(12));
    repository.write_file("logo.png", "\0");
    let spec = repository.prepare_in("src", &ReviewRequest::new(ReviewTarget::Uncommitted)).unwrap();
    (repository, spec)
}

fn create_sample_review() -> (TestRepository, Review) {
    let (repository, spec) = prepare_sample();
    let findings = json!([
        {"severity": "low", "title": "Ghost\u{1b}[2J", "file": "ghost.py", "line": 3},
        {"severity": "high", "title": "Total is off", "body": "Tax is\nadded twice.", "recommendation": "Add it once.",
         "confidence": 0.8, "file": "src/my cart.py", "line_start": 9, "line_end": 10},
    ]);
    let review = repository.review_with_findings(&spec, findings);
    (repository, review)
}

#[test]
fn findings_are_located_with_any_form_of_their_path() {
    let (repository, spec) = prepare_sample();
    let location = |file: &str, line: i64| {
        let review = repository
            .review_with_findings(&spec, json!([{"title": "t", "file": file, "line_start": line, "line_end": 99}]));
        review
            .findings
            .into_iter()
            .find(|finding| finding.located)
            .map(|finding| (finding.file, finding.line_end.unwrap()))
    };
    let absolute = report::format_path(&repository.root.join("src/my cart.py"));
    for file in ["src/my cart.py", "./src/my cart.py", "my cart.py", "b/src/my cart.py", &absolute] {
        assert_eq!(location(file, 12), Some(("src/my cart.py".into(), 12)), "{file}");
    }
    assert_eq!(location("../a.txt", 1), Some(("a.txt".into(), 2)));
    for (file, line) in
        [("a.txt", 3), ("a.txt", 0), ("a.txt", -1), ("src", 1), ("", 1), (".git/config", 1), ("/etc/a.txt", 1)]
    {
        assert_eq!(location(file, line), None, "{file}:{line}");
    }
}

#[test]
fn findings_are_sorted_and_deduplicated() {
    let (repository, spec) = prepare_sample();
    let cited = [("low", "Leak!", 2), ("medium", "Leak", 9), ("high", "leak", 1), ("critical", "Race", 2)];
    let findings = cited.map(|(severity, title, line)| {
        json!({"severity": severity, "title": title, "file": "my cart.py", "line_start": line, "line_end": line + 1})
    });
    let review = repository.review_with_findings(&spec, json!(findings));
    let retained: Vec<_> = review.findings.iter().map(|finding| (finding.severity, finding.title.as_str())).collect();
    assert_eq!(retained, [(Severity::Critical, "Race"), (Severity::High, "leak"), (Severity::Medium, "Leak")]);
    assert_eq!(review.verdict, Verdict::NeedsAttention);
}

#[test]
fn findings_have_excerpts_and_form_a_fix_prompt() {
    let (_repo, review) = create_sample_review();
    let lines = (7..=12).map(|number| format!("line {number}")).collect();
    assert_eq!(review.findings[0].excerpt, Some(Excerpt { first_line: 7, lines }));
    assert_contains(&review.format_fix_prompt(&[]).unwrap(), "1. [high] Total is off\n   src/my cart.py:9");
}

#[test]
fn json_has_the_documented_names() {
    let (_repo, review) = create_sample_review();
    let document = serde_json::to_value(&review).unwrap();
    assert_eq!(document["verdict"], "needs-attention");
    assert_eq!(document["coverage"]["skipped"], json!([{"path": "logo.png", "reason": "binary"}]));
    let finding = &document["findings"][0];
    assert_eq!(json!([finding["severity"], finding["line_start"], finding["located"]]), json!(["high", 9, true]));
    assert_eq!(serde_json::from_value::<Review>(document).unwrap(), review);
}

#[test]
fn the_summary_explains_why_nothing_was_sent() {
    let repository = TestRepository::new();
    let get_summary =
        || repository.prepare(ReviewTarget::Uncommitted).merge_answers(&repository.root, &[], &[]).summary;
    assert_eq!(get_summary(), "Nothing to review: there are no changes.");
    repository.write_file(".env", "A=1\n");
    assert_contains(&get_summary(), "1 file changed, and none could be sent to the model.");
}
