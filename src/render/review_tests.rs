//! Tests of the text and SARIF forms of a review.

use std::path::Path;

use serde_json::{Value, json};

use super::review::render_review;
use super::sarif::render_sarif;
use super::screen::Screen;
use crate::job::JobStatus;
use crate::review::{Coverage, Review, SkipReason, SkippedFile, Verdict};

fn create_review() -> Review {
    let excerpt_lines: Vec<_> = (7..=12).map(|number| format!("line {number}")).collect();
    let located = json!({
        "severity": "high", "title": "Total is off", "body": "Tax is\nadded twice.", "recommendation": "Add it once.",
        "confidence": 0.8, "file": "src/my cart.py", "line_start": 9, "line_end": 10, "located": true,
        "excerpt": {"first_line": 7, "lines": excerpt_lines},
    });
    let unlocated = json!({
        "severity": "low", "title": "Ghost\u{1b}[2J", "body": "", "recommendation": "", "file": "ghost.py",
        "line_start": 3, "line_end": 3, "located": false,
    });
    let review = json!({
        "subject": "uncommitted changes", "verdict": "needs-attention", "summary": "Fine.",
        "findings": [located, unlocated],
        "coverage": {"reviewed": ["src/my cart.py"], "skipped": [{"path": "logo.png", "reason": "binary"}], "masked": []},
    });
    serde_json::from_value(review).unwrap()
}

/// Creates a review without findings whose only file was skipped for `reason`.
fn create_skipped_review(verdict: Verdict, reason: SkipReason) -> Review {
    let coverage = Coverage { skipped: vec![SkippedFile { path: "src/a".into(), reason }], ..Coverage::default() };
    Review { verdict, findings: Vec::new(), coverage, ..create_review() }
}

fn render_in_subdirectory(review: &Review, use_color: bool) -> String {
    render_review(review, Path::new("/shop"), &Screen { use_color, ..Screen::for_plain_text(Path::new("/shop/src")) })
}

#[test]
fn the_text_has_excerpts_and_paths_relative_to_the_current_directory() {
    let expected = "\
Review of uncommitted changes
Verdict: needs-attention (2 findings)

Fine.

1. [high] Total is off
   my cart.py:9  confidence 80%
      7 | line 7
      8 | line 8
   >  9 | line 9
   > 10 | line 10
     11 | line 11
     12 | line 12
   Tax is
   added twice.
   Fix: Add it once.

2. [low] Ghost␛[2J
   ghost.py:3 (not located in the reviewed version)

Reviewed 1 file: my cart.py
Skipped (binary): ../logo.png
";
    let [plain, colored] = [false, true].map(|use_color| render_in_subdirectory(&create_review(), use_color));
    assert_eq!(plain, expected);
    assert_ne!(colored, expected);
    assert_eq!(console::strip_ansi_codes(&colored), expected);
}

#[test]
fn a_review_that_sent_nothing_shows_no_verdict() {
    let review =
        Review { notes: vec!["A note.".into()], ..create_skipped_review(Verdict::Approve, SkipReason::Secret) };
    let expected = "Review of uncommitted changes\n\nFine.\n\nSkipped (secret): a\n\nA note.\n";
    assert_eq!(render_in_subdirectory(&review, false), expected);
}

#[test]
fn an_unanswered_batch_is_reported_in_both_formats() {
    let review = create_skipped_review(Verdict::NeedsAttention, SkipReason::Unanswered);
    let text = render_in_subdirectory(&review, false);
    assert!(text.contains("Verdict: needs-attention") && text.contains("Skipped (unanswered): a"), "{text}");
    assert_eq!(render_sarif(&review, JobStatus::Stopped)["runs"][0]["invocations"][0]["executionSuccessful"], false);
}

#[test]
fn every_sarif_result_has_a_location_in_a_changed_file() {
    let sarif = render_sarif(&create_review(), JobStatus::Completed);
    let results = sarif["runs"][0]["results"].as_array().unwrap();
    let summaries = results.iter().map(|result| {
        let location = &result["locations"][0]["physicalLocation"];
        let (uri, line) = (&location["artifactLocation"]["uri"], &location["region"]["startLine"]);
        json!([result["level"], uri, line, result["properties"]["located"]])
    });
    let expected = json!([["error", "src/my%20cart.py", 9, true], ["note", "src/my%20cart.py", 1, false]]);
    assert_eq!(Value::from_iter(summaries), expected);
    assert!(results[1]["message"]["text"].as_str().unwrap().contains("cited ghost.py:3"));
}

#[test]
fn sarif_has_fingerprints_and_describes_each_rule() {
    let mut review = create_review();
    review.findings[0].id = "5d41402abc".into();
    let run = render_sarif(&review, JobStatus::Completed)["runs"][0].take();
    assert_eq!(run["results"][0]["partialFingerprints"]["primaryLocationLineHash"], "5d41402abc");
    let rules = run["tool"]["driver"]["rules"].as_array().unwrap();
    let rule = rules.iter().find(|rule| rule["id"] == run["results"][0]["ruleId"]).unwrap();
    assert!(rule["fullDescription"]["text"].is_string() && rule["help"]["text"].is_string());
}

#[test]
fn sarif_of_an_unfinished_review_has_an_error_result() {
    let answered = Review { findings: Vec::new(), ..create_review() };
    let unanswered = create_skipped_review(Verdict::NeedsAttention, SkipReason::Unanswered);
    assert_eq!(render_sarif(&answered, JobStatus::Completed)["runs"][0]["results"], json!([]), "control");
    for (review, status) in [(answered, JobStatus::Cancelled), (unanswered, JobStatus::Failed)] {
        let run = render_sarif(&review, status)["runs"][0].take();
        let result = &run["results"][0];
        assert_eq!(json!([run["invocations"][0]["executionSuccessful"], result["level"]]), json!([false, "error"]));
        assert!(result["locations"][0]["physicalLocation"]["artifactLocation"]["uri"].is_string());
    }
}
