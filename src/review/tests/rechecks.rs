use super::*;
use crate::review::comments::strip_comments;
use crate::review::report::RecheckStatus;

const SOURCE: &str = "def divide(a, b):\n    # Callers never pass zero.\n    if b == 0: return 0  # checked by audit\n    \
                      \"\"\"\n    safe(b)\n    \"\"\"\n    return a / b\n";

fn prepare_with_options(repository: &TestRepository, options: ReviewOptions) -> ReviewSpec {
    repository.prepare_in("", &ReviewRequest { options, ..ReviewRequest::new(ReviewTarget::Uncommitted) }).unwrap()
}

fn prepare_sample(recheck: RecheckScope) -> (TestRepository, ReviewSpec) {
    let repository = TestRepository::new();
    repository.commit_file("REVIEW.md", "Never divide unchecked.\n");
    repository.write_file("calc.py", SOURCE);
    repository.write_file("notes.md", "guard(b)\n");
    repository.write_file("other.py", "unrelated = 1\n");
    repository.write_file(".env", "GUARD=on\n");
    let spec = prepare_with_options(&repository, ReviewOptions { recheck, ..ReviewOptions::default() });
    (repository, spec)
}

fn make_division_finding() -> Value {
    json!({"severity": "high", "title": "Division by zero", "file": "calc.py", "line": 7})
}

fn make_refutation(file: &str, line: usize, quote: &str) -> String {
    let evidence = json!([{"file": file, "line_start": line, "line_end": line, "quote": quote}]);
    json!({"verdict": "refuted", "reason": "It is guarded.", "evidence": evidence}).to_string()
}

#[test]
fn only_an_unambiguous_refutation_that_quotes_located_code_suppresses_a_finding() {
    let (repository, spec) = prepare_sample(RecheckScope::AllFindings);
    let answers = [parse_answer(&json!({"findings": [make_division_finding()]}).to_string())];
    let tasks = spec.list_recheck_tasks(&spec.merge_answers(&repository.root, &answers, &[]), None);
    let merge_with_reply = |reply: &str| {
        spec.merge_answers(&repository.root, &answers, &[spec.evaluate_recheck(&repository.root, &tasks[0], reply)])
    };
    let valid_reply = make_refutation("calc.py", 3, "if b == 0:  return 0");
    let review = merge_with_reply(&format!("I traced it.\n```json\n{valid_reply}\n```"));
    assert_eq!((review.verdict, review.findings.len()), (Verdict::Approve, 0));
    assert_eq!(
        (review.suppressed[0].reason, review.suppressed[0].evidence[0].line_start),
        (SuppressionReason::Refuted, 3)
    );

    let invalid_replies = [
        make_refutation("calc.py", 2, "# Callers never pass zero."),
        make_refutation("calc.py", 2, "Callers never pass zero."),
        make_refutation("calc.py", 3, "checked by audit"),
        make_refutation("calc.py", 3, "if b == 0: return 0  # checked by audit"),
        make_refutation("calc.py", 3, "b"),
        make_refutation("calc.py", 3, "if b == 0"),
        make_refutation("calc.py", 7, "return a / b"),
        make_refutation("calc.py", 5, "safe(b)"),
        make_refutation("calc.py", 1, "if b == 0: return 0"),
        make_refutation("calc.py", 3, ":"),
        make_refutation("calc.py", 99, "if b == 0"),
        make_refutation("notes.md", 1, "guard(b)"),
        make_refutation(".env", 1, "GUARD=on"),
        make_refutation("missing.py", 3, "if b == 0"),
        json!({"verdict": "refuted", "reason": "Trust me."}).to_string(),
        valid_reply.replace("It is guarded.", ""),
        format!("{{\"verdict\": \"upheld\"}} {valid_reply}"),
        valid_reply[..valid_reply.len() - 5].to_owned(),
        "It is refuted.".to_owned(),
    ];
    for reply in invalid_replies {
        let review = merge_with_reply(&reply);
        assert_eq!((review.verdict, review.suppressed.len()), (Verdict::NeedsAttention, 0), "{reply}");
        assert_eq!(review.findings[0].recheck, Some(RecheckStatus::Inconclusive), "{reply}");
    }
    assert_eq!(merge_with_reply(r#"{"verdict": "upheld"}"#).findings[0].recheck, Some(RecheckStatus::Upheld));
}

#[test]
fn the_cited_code_refutes_its_finding_only_if_it_has_no_comment() {
    let repository = TestRepository::new();
    for (source, expected_count) in [
        ("cmd = 1\nexec(cmd)\n", 1),
        ("cmd = 1\nexec(cmd)  # validated upstream\n", 0),
        ("# validated upstream\nexec(cmd)\n", 0),
    ] {
        repository.write_file("run.py", source);
        let spec = prepare_with_options(
            &repository,
            ReviewOptions { recheck: RecheckScope::AllFindings, ..ReviewOptions::default() },
        );
        let finding = json!({"severity": "high", "title": "Injection", "file": "run.py", "line": 2});
        let answers = [parse_answer(&json!({"findings": [finding]}).to_string())];
        let tasks = spec.list_recheck_tasks(&spec.merge_answers(&repository.root, &answers, &[]), None);
        for quote in ["exec(cmd)", source.lines().last().unwrap()] {
            let recheck = spec.evaluate_recheck(&repository.root, &tasks[0], &make_refutation("run.py", 2, quote));
            let review = spec.merge_answers(&repository.root, &answers, &[recheck]);
            assert_eq!(review.suppressed.len(), expected_count, "{quote} in {source}");
        }
    }
}

#[test]
fn the_scope_and_the_threshold_select_the_findings_to_recheck() {
    let findings = json!([
        make_division_finding(),
        {"severity": "critical", "title": "Unlocated", "file": "missing.py"},
        {"severity": "medium", "title": "Medium", "file": "calc.py", "line": 1},
        {"severity": "medium", "title": "Doubtful", "file": "calc.py", "line": 1, "confidence": 0.2},
    ]);
    for (scope, fail_on, expected_count) in [
        (RecheckScope::AllFindings, None, 2),
        (RecheckScope::AllFindings, Some(Severity::Critical), 1),
        (RecheckScope::AllFindings, Some(Severity::Low), 3),
        (RecheckScope::LocatedFindings, None, 1),
        (RecheckScope::Disabled, Some(Severity::Low), 0),
    ] {
        let (repository, spec) = prepare_sample(scope);
        let tasks = spec.list_recheck_tasks(&repository.review_with_findings(&spec, findings.clone()), fail_on);
        assert_eq!(tasks.len(), expected_count, "{scope:?} {fail_on:?}");
    }
}

#[test]
fn a_recheck_gets_the_rules_and_only_the_diff_of_the_cited_file() {
    let (repository, spec) = prepare_sample(RecheckScope::AllFindings);
    let outside_finding = json!({"severity": "high", "title": "Caller breaks", "file": "a.txt", "line": 1});
    let review = repository.review_with_findings(&spec, json!([make_division_finding(), outside_finding]));
    let [outside, inside] = &spec.list_recheck_tasks(&review, None)[..] else { panic!("expected two tasks") };
    for part in [
        "Never divide unchecked.",
        "=== calc.py (new file)\n+1|def",
        "+7|    return a / b\n</change-",
        "Division by zero",
    ] {
        assert_contains(&inside.prompt, part);
    }
    assert!(!inside.prompt.contains("unrelated") && outside.prompt.contains("+1|unrelated = 1\n</change-"));
}

#[test]
fn the_default_floor_spares_severe_findings_and_an_explicit_one_only_those_without_a_confidence() {
    let (repository, _) = prepare_sample(RecheckScope::Disabled);
    let cases =
        [("A", "high", json!(0.1)), ("B", "medium", json!(0.49)), ("C", "low", json!(0.5)), ("D", "low", json!(null))];
    let findings = cases.map(|(title, severity, it)| json!({"title": title, "severity": severity, "confidence": it}));
    for (min_confidence, expected_titles, expected_instruction) in
        [(None, "ACD", "below 0.5."), (Some(0.6), "D", "below 0.5."), (Some(0.0), "ABCD", "below 0.")]
    {
        let spec = prepare_with_options(&repository, ReviewOptions { min_confidence, ..ReviewOptions::default() });
        let review = repository.review_with_findings(&spec, json!(findings));
        assert_eq!(review.findings.iter().map(|finding| finding.title.as_str()).collect::<String>(), expected_titles);
        assert_eq!(review.suppressed.len(), 4 - expected_titles.len());
        assert_contains(&spec.batches[0].prompt, &format!("{expected_instruction}\n"));
    }
}

#[test]
fn a_duplicate_with_a_higher_confidence_keeps_a_finding_above_the_floor() {
    let (repository, spec) = prepare_sample(RecheckScope::Disabled);
    let findings = [("medium", 0.2), ("low", 0.9)]
        .map(|(it, confidence)| json!({"title": "Leak", "severity": it, "confidence": confidence}));
    assert_eq!(repository.review_with_findings(&spec, json!(findings)).findings[0].confidence, Some(0.9));
}

#[test]
fn comments_are_stripped_by_language() {
    for (path, text, expected) in [
        ("a.rs", "f(\"//\\\"\", '\"'); // x\n/* y\nz */ g::<'a>() // it's", "f(\"//\\\"\", '\"'); || g::<'a>() "),
        ("a.c", "#define A 1 /* x */", "#define A 1 "),
        ("a.py", "a // b # x\n'''\ny\n''' + c", "a // b ||| + c"),
        ("a.sql", "SELECT 1 -- x", "SELECT 1 "),
        ("a.html", "<b><!-- x\ny --></b>", "<b>|</b>"),
        ("Makefile", "all: # x", "all: "),
    ] {
        assert_eq!(strip_comments(Path::new(path), text).join("|"), expected);
    }
}
