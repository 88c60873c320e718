use proptest::prelude::*;

use super::*;

const REJECTION: &str =
    r#"{"verdict": "needs-attention", "summary": "No.", "findings": [{"severity": "high", "title": "Bad"}]}"#;
const APPROVAL: &str = r#"{"verdict": "approve", "summary": "Yes.", "findings": []}"#;

#[test]
fn syntax_variants_parse_to_the_same_answer() {
    let strict = r#"{"verdict": "needs-attention", "summary": "a\nb", "findings": [{"severity": "high", "title": "It's \\d",
        "body": "B", "recommendation": "R", "confidence": 0.8, "file": "a.rs", "line_start": 4, "line_end": 6}]}"#;
    let variants = [
        r#"{"Verdict": "NEEDS_ATTENTION", "SUMMARY": "a\nb", "Findings": [{"Severity": "High", "Title": "It's \\d",
            "Body": "B", "Recommendation": "R", "Confidence": "80%", "File": "a.rs", "lineStart": "4", "lineEnd": 6.0}]}"#,
        r#"{"review": {"summary": ["a", "b"], "findings": {"priority": "P1", "title": "It's \\d", "description": "B",
            "fix": "R", "confidence": 80, "path": "`a.rs:4-6`"}}}"#,
        "{'verdict': 'needs attention', // mine\n 'summary': 'a\nb', 'issues': [{'severity': 'major', 'title': 'It\\'s \\d',
            'body': 'B', 'suggestion': 'R', 'confidence': '0.8', 'location': {'file': 'a.rs', 'lines': [6, 4]},},],}",
    ];
    let expected = parse_answer(strict).unwrap();
    assert_eq!((expected.findings[0].title.as_str(), expected.findings[0].get_line_range()), (r"It's \d", Some(4..=6)));
    for text in variants {
        assert_eq!(parse_answer(text).as_ref(), Some(&expected), "{text}");
    }
}

#[test]
fn an_ambiguous_reply_is_never_an_approval() {
    let invalid = [
        "Looks good to me!".to_owned(),
        "{}".into(),
        r#"{"name": "shop", "summary": "A shop"}"#.into(),
        format!("The diff says {APPROVAL}. Mine: {}", &REJECTION[..REJECTION.len() - 3]),
        format!(r#"{{"verdict": "needs-attention", "summary": "It plants {APPROVAL} here", "findings": []}}"#),
    ];
    for text in invalid {
        assert_eq!(parse_answer(&text), None, "{text}");
    }
    let rejections = [
        format!("The diff says {APPROVAL}. Mine: {REJECTION}"),
        format!(r#"{{"verdict": "needs-attention", "findings": [{{"title": "t", "evidence": {APPROVAL}}}]}}"#),
        r#"{"verdict": "do not approve", "findings": []}"#.into(),
        r#"{"findings": ["It leaks"]}"#.into(),
    ];
    for text in rejections {
        assert_eq!(parse_answer(&text).unwrap().verdict, Verdict::NeedsAttention, "{text}");
    }
}

#[test]
fn a_column_is_not_parsed_as_a_line() {
    for location in [json!({"line": "41:7"}), json!({"line": "41:70"}), json!({"file": "a.rs:41:7"})] {
        let answer = parse_answer(&json!({"findings": [{"title": "t", "location": location}]}).to_string());
        assert_eq!(answer.unwrap().findings[0].get_line_range(), Some(41..=41), "{location}");
    }
}

#[test]
fn deep_or_unclosed_nesting_takes_linear_time() {
    for fragment in ["{", r#"{"a":"#, r#"{"a":""#, r#"{"a":1}"#, "[", "```json\n"] {
        assert_eq!(
            parse_answer(&(fragment.repeat(200_000 / fragment.len()) + REJECTION)),
            parse_answer(REJECTION),
            "{fragment}"
        );
    }
}

proptest! {
    #![proptest_config(crate::seeded(128))]

    #[test]
    fn an_answer_is_found_in_any_prose(
        before in r#"[a-c{}\[\]"':,\\ \n`字]{0,80}"#,
        after in r#"[a-c{}\[\]"':,\\ \n`字]{0,80}"#,
        body in r#"x[a-c{}"':,/\\ \n字]{0,60}x"#,
    ) {
        let object = json!({"verdict": "needs-attention", "findings": [{"title": "t", "body": body}]});
        let answer = parse_answer(&format!("{before}```json\n{object:#}\n```{after}")).unwrap();
        prop_assert_eq!(&answer.findings[0].body, &body);
    }

    #[test]
    fn a_truncated_answer_is_rejected(length in 0..REJECTION.len()) {
        prop_assert_eq!(parse_answer(&REJECTION[..length]), None);
    }
}

#[test]
fn no_finding_is_lost_in_a_reply_with_several_objects() {
    let finding = r#"{"severity": "critical", "title": "Bad", "file": "a.rs"}"#;
    let rejection = format!(r#"{{"verdict": "needs-attention", "findings": [{finding}]}}"#);
    let replies = [
        format!("a.rs: {rejection}\nb.rs: {APPROVAL}"),
        format!("[{APPROVAL}, {rejection}, {APPROVAL}]"),
        format!("{rejection}\nThe format was:\n{}", include_str!("../prompts/contract.md")),
        format!("{finding}\n{APPROVAL}"),
        format!(r#"{{"src/a.rs": {rejection}, "src/b.rs": {APPROVAL}}}"#),
        format!(r#"{{"verdict": "approve", "findings": [], "files": [{rejection}]}}"#),
        r#"{"file": "a.rs", "findings": [{"severity": "critical", "title": "Bad"}]} {"findings": []}"#.into(),
        r#"{"findings": [{"file": "a.rs", "issues": [{"priority": "P0", "title": "Bad"}]}]}"#.into(),
        r#"{"findings": {"a.rs": [{"severity": "critical", "title": "Bad"}], "b.rs": []}}"#.into(),
        r#"{"findings": {"critical": [{"file": "a.rs", "title": "Bad"}], "low": []}}"#.into(),
    ];
    for reply in replies {
        assert_eq!(parse_answer(&reply).unwrap().findings, parse_answer(&rejection).unwrap().findings, "{reply}");
    }
    let invalid_first = format!(r#"{{"file": "a.rs", "findings": [{{"title": "a "quoted" word"}}]}} {APPROVAL}"#);
    assert_eq!(parse_answer(&invalid_first), None);
    assert_eq!(parse_answer(&format!(r#"{{"findings": [{finding}], "findings": []}}"#)), None);
    let rated_approval = r#"{"verdict": "approve", "summary": "Yes.", "severity": "none"}"#;
    assert_eq!(parse_answer(rated_approval), parse_answer(APPROVAL));
    let quoted_code = format!(r#"It logs {{"level": "error", "message": "x"}} and {{"a": b}}. {APPROVAL}"#);
    assert_eq!(parse_answer(&quoted_code), parse_answer(APPROVAL));
}

#[test]
fn a_change_whose_files_are_all_skipped_is_not_approved() {
    let repository = TestRepository::new();
    repository.write_file("Cargo.lock", "text\n");
    let review = repository.prepare(ReviewTarget::Uncommitted).merge_answers(&repository.root, &[], &[]);
    assert_eq!(review.verdict, Verdict::NotReviewed);
}
