use super::*;
use crate::review::anchor::{CodeAnchor, LineHashes};
use crate::review::wording::FindingWording;

const SOURCE: &str = "def find(user, name):\n    query = 'a' + name\n    return run(user, query)\n";

fn make_finding(title: &str, line: usize) -> Value {
    json!({"severity": "high", "title": title, "file": "db.py", "line": line})
}

fn review_source(repository: &TestRepository, source: &str, history: &FindingHistory, findings: Value) -> Review {
    repository.write_file("db.py", source);
    let request = ReviewRequest { history: history.clone(), ..ReviewRequest::new(ReviewTarget::Uncommitted) };
    repository.review_with_findings(&repository.prepare_in("", &request).unwrap(), findings)
}

fn dismiss_finding(finding: &Finding) -> FindingHistory {
    let reason = "The name is a constant.".into();
    let dismissal = Dismissal { record: finding.into(), reason, dismissed_at: jiff::Timestamp::UNIX_EPOCH };
    FindingHistory { dismissals: vec![dismissal], findings: Vec::new() }
}

#[test]
fn an_anchor_follows_moved_lines_and_tells_identical_lines_apart() {
    let hashes = LineHashes::new("a\nx\nb\nc\nx\nd\n");
    let [first, second, unique] = [2..=2, 5..=5, 3..=4].map(|lines| hashes.create_anchor(lines).unwrap());
    let moved = LineHashes::new("new\r\nc \r\nx\r\nd\r\na\r\nx\r\nb\r\n");
    assert_eq!([&first, &second, &unique].map(|it| moved.find_anchor(it)), [Some(6..=6), Some(3..=3), None]);
    assert_eq!(LineHashes::new("c\nb\n").find_anchor(&unique), None);
    assert_eq!(LineHashes::new("b\nc\nb\nc\n").find_anchor(&unique), None);
    assert_eq!(LineHashes::new(&"x\n".repeat(100)).create_anchor(50..=50), None);
    assert_eq!(CodeAnchor::try_from(String::from(first.clone())), Ok(first));
    assert!(CodeAnchor::try_from("1.1.0.0.0".to_owned()).is_err());
    let oversized = CodeAnchor::try_from("1.1.ffffffffffffffff.1.1".to_owned()).unwrap();
    assert_eq!(hashes.find_anchor(&oversized), None);
}

#[test]
fn wording_matches_a_rephrased_title_but_not_another_fault() {
    for (left, right, expected) in [
        ("Off-by-one in the loop bound", "The loop bound is off by one", true),
        ("add() subtracts instead of adding", "Wrong operator: subtraction in add", true),
        ("File is never closed", "Missing close of the file", true),
        ("查询存在SQL注入", "SQL注入:查询", true),
        ("File is never closed", "File is closed twice", false),
        ("Missing null check for user", "Missing permission check for user", false),
        ("SQL injection through name", "SQL injection through order", false),
        ("Bug in db.py", "SQL injection in db.py", false),
    ] {
        let [left_wording, right_wording] = [left, right].map(|title| FindingWording::new("db.py", title, ""));
        assert_eq!(left_wording.is_similar(&right_wording), expected, "{left} / {right}");
    }
}

#[test]
fn without_history_an_id_depends_on_the_code_and_is_unique() {
    let (repository, history) = (TestRepository::new(), FindingHistory::default());
    let findings = json!([make_finding("SQL injection", 2), make_finding("Crash on None", 2)]);
    let first = review_source(&repository, SOURCE, &history, findings).findings;
    let moved =
        review_source(&repository, &format!("\n\n{SOURCE}"), &history, json!([make_finding("Unescaped input", 4)]));
    assert_eq!(moved.findings[0].id, first[0].id);
    assert_ne!(first[0].id, first[1].id);
}

#[test]
fn a_dismissal_hides_only_the_same_fault_in_unchanged_code() {
    let repository = TestRepository::new();
    let original = make_finding("SQL injection in the query", 2);
    let dismissed =
        review_source(&repository, SOURCE, &FindingHistory::default(), json!([original])).findings.remove(0);
    let history = dismiss_finding(&dismissed);
    let set_field = |mut finding: Value, key: &str, value: Value| {
        finding[key] = value;
        finding
    };
    let add_claim = |finding: Value| set_field(finding, "same_as", json!(dismissed.id));
    let (moved, edited) = (format!("import os\n{SOURCE}"), SOURCE.replace("'a'", "'b'"));
    // The source, the finding, whether it has the dismissed id, and whether it is suppressed.
    for (source, finding, has_same_id, is_suppressed) in [
        (moved.as_str(), make_finding("The query has an SQL injection", 3), true, true),
        (SOURCE, set_field(original.clone(), "line_end", json!(3)), true, true),
        (SOURCE, add_claim(make_finding("Unescaped input reaches the query", 2)), true, false),
        (SOURCE, add_claim(make_finding("The query is run twice", 3)), false, false),
        (SOURCE, add_claim(make_finding("SQL injection in the query", 3)), true, false),
        (SOURCE, make_finding("The query crashes on None", 2), false, false),
        (SOURCE, add_claim(make_finding("Crash on None", 2)), false, false),
        (SOURCE, make_finding("SQL injection in the query", 3), false, false),
        (SOURCE, set_field(original.clone(), "severity", json!("critical")), true, false),
        (&edited, original.clone(), true, false),
        (&edited, add_claim(original.clone()), true, false),
    ] {
        let review = review_source(&repository, source, &history, json!([finding]));
        let actual = (review.iter_all_findings().all(|it| it.id == dismissed.id), review.findings.is_empty());
        assert_eq!(actual, (has_same_id, is_suppressed), "{finding} in {source}");
    }
}

#[test]
fn a_doubtful_match_is_not_dismissed_whatever_its_body_or_same_as() {
    let repository = TestRepository::new();
    let make_check_finding = |title: &str, same_as: &str| {
        let body = "Neither null nor the bounds are checked.";
        json!([{"severity": "high", "title": title, "body": body, "file": "db.py", "line": 2, "same_as": same_as}])
    };
    let original = make_check_finding("Missing null check", "");
    let dismissed = review_source(&repository, SOURCE, &FindingHistory::default(), original).findings.remove(0);
    let history = dismiss_finding(&dismissed);
    for same_as in ["", &dismissed.id] {
        let review_title = |title| review_source(&repository, SOURCE, &history, make_check_finding(title, same_as));
        for title in ["Missing bounds check", "Missing null terminator check", "Missing check", "Missing db null check"]
        {
            assert_eq!(review_title(title).findings.len(), 1, "{title}, same_as {same_as:?}");
        }
        assert_eq!(review_title("`db.py` never checks for null").suppressed[0].finding.id, dismissed.id);
    }
}

#[test]
fn a_posted_finding_is_repeated_only_by_the_same_fault_that_is_no_more_severe() {
    let repository = TestRepository::new();
    let create_record = |title: &str, severity: &str| {
        let findings = json!([{"severity": severity, "title": title, "file": "db.py", "line": 2}]);
        FindingRecord::from(&review_source(&repository, SOURCE, &FindingHistory::default(), findings).findings[0])
    };
    let posted = create_record("Missing null check", "medium");
    for (title, severity, expected) in [
        ("The null check is missing", "low", true),
        ("Missing null check", "critical", false),
        ("Missing bounds check", "medium", false),
    ] {
        let record = create_record(title, severity);
        assert_eq!((&record.id, posted.is_repeated_by(&record)), (&posted.id, expected), "{title}");
    }
    assert!(posted.is_repeated_by(&FindingRecord { id: "other".into(), ..posted.clone() }));
}

#[test]
fn replacing_a_masked_secret_ends_its_dismissal() {
    let repository = TestRepository::new();
    let (source, findings) = (format!("KEY = '{}'\n", make_token()), json!([make_finding("Committed token", 1)]));
    let history =
        dismiss_finding(&review_source(&repository, &source, &FindingHistory::default(), findings.clone()).findings[0]);
    assert!(review_source(&repository, &source, &history, findings.clone()).findings.is_empty());
    assert_eq!(review_source(&repository, &source.replace("a1B2", "c3D4"), &history, findings).findings.len(), 1);
}

#[test]
fn a_finding_in_a_file_that_is_edited_during_the_review_can_be_dismissed() {
    let repository = TestRepository::new();
    repository.write_file("db.py", SOURCE);
    let spec = repository.prepare(ReviewTarget::Uncommitted);
    repository.write_file("db.py", format!("import os\n{SOURCE}"));
    let review = repository.review_with_findings(&spec, json!([make_finding("SQL injection", 2)]));
    assert_eq!(
        locate_dismissals(&repository.root, &dismiss_finding(&review.findings[0]).dismissals),
        Ok(vec![Some(3..=3)])
    );
}
