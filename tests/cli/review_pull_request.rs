//! `--pr` and `--post`, through the real `gh` and a mock GitHub.

use crate::mcp::client::McpClient;
use crate::support::*;

const POST_ARGUMENTS: [&str; 7] = ["review", "--pr", "7", "--post", "--no-recheck", "--fail-on", "high"];

fn create_cart_source(edited_lines: &[usize]) -> String {
    (1..=60).map(|line| format!("total_{line} = {}\n", u8::from(edited_lines.contains(&line)))).collect()
}

/// The pull request edits lines 10 and 40 of `cart.py`. Its commit is not in the user's repository.
pub fn create_env_with_pull_request() -> (TestEnvironment, MockGitHub) {
    let mut env = TestEnvironment::new();
    env.write_file("cart.py", create_cart_source(&[]));
    env.commit_all();
    let github = MockGitHub::start(&mut env);
    env.run_git(&["clone", "--quiet", "../github.git", "../author"]);
    push_commit(&env, "cart.py", &create_cart_source(&[10, 40]));
    (env, github)
}

fn push_commit(env: &TestEnvironment, path: &str, content: &str) {
    write_file(env.root.join("author").join(path), content);
    for arguments in
        [&["add", "--all"][..], &["commit", "--message=work"], &["push", "origin", "HEAD:refs/pull/7/head"]]
    {
        env.run_git(&[&["-C", "../author"], arguments].concat());
    }
}

pub fn make_cart_finding(title: &str, line_start: u32, line_end: u32) -> Value {
    json!({ "severity": "high", "title": title, "file": "cart.py", "line_start": line_start, "line_end": line_end })
}

fn list_comment_lines(review: &Value) -> Value {
    review["comments"].as_array().unwrap().iter().map(|it| json!([it["start_line"], it["line"]])).collect()
}

#[test]
fn pull_request_is_reviewed_with_its_description_and_nothing_is_written() {
    let (env, github) = create_env_with_pull_request();
    github.lock_state().description = format!("Totals are cached. Use {GITHUB_TOKEN}");
    env.write_file("cart.py", "local_edit = 1\n");
    let capture_checkout = || {
        let outputs =
            [&["for-each-ref"][..], &["status", "--porcelain=v2", "--branch"], &["config", "--local", "--list"]];
        (outputs.map(|arguments| env.run_git(arguments)), env.has_file(".git/FETCH_HEAD"), env.read_file("cart.py"))
    };
    let checkout = capture_checkout();
    env.model.set_replies([make_read_call("cart.py"), make_review_reply(&[make_cart_finding("Stale total", 10, 10)])]);
    env.run_cli(&["review", "--pr", "7", "--format", "markdown", "--fail-on", "high"])
        .assert_exit_code(5)
        .assert_stdout_contains("## Kimi review: needs-attention (1 finding)")
        .assert_stdout_contains("/cart.py#L10-L10)")
        .assert_stdout_contains("```\ntotal_10 = 1\n```");
    assert!(
        ["Speed up the cart", "Totals are cached.", "+10|total_10 = 1"].iter().all(|it| env.model.has_received(it))
    );
    assert!(!env.model.has_received("local_edit") && !env.model.has_received(GITHUB_TOKEN));
    assert!(env.model.get_requests().iter().all(|request| !request.get_tool_names().contains(&"Bash")));
    assert_eq!((capture_checkout(), github.lock_state().write_count), (checkout, 0));
    assert_eq!(env.get_newest_job()["review"]["pull_request"]["number"], 7);

    push_commit(&env, "new.py", "added = 1\n");
    env.model.set_replies([make_review_reply(&[])]);
    let mut client = McpClient::start(&env, &[]);
    let mut call_review = |arguments: Value| {
        client.send_request("tools/call", json!({ "name": "kimi_review", "arguments": arguments }))["result"].take()
    };
    let review = &call_review(json!({ "pr": 7, "incremental": true }))["structuredContent"]["review"];
    assert_eq!(json!([review["coverage"]["reviewed"], review["findings"][0]["state"]]), json!([["new.py"], "open"]));
    assert_eq!(call_review(json!({ "pr": 7, "post": true }))["isError"], true);
    env.run_cli(&["wait", "--post"]).assert_exit_code(2);
    assert_eq!(github.lock_state().write_count, 0);
    env.run_cli(&["result", "--post"]).assert_exit_code(0);
    assert_eq!(github.lock_state().write_count, 1, "control");
}

#[test]
fn post_publishes_one_review_and_repeats_no_finding() {
    let (mut env, github) = create_env_with_pull_request();
    // The file and the posted review are each on the second page of their list.
    (0..100).for_each(|index| write_file(env.root.join(format!("author/a{index}.py")), "x = 1\n"));
    push_commit(&env, "a0.py", "x = 2\n");
    github.lock_state().reviews = vec![json!({ "viewerDidAuthor": false, "body": "Fine." }); 100];
    let findings = [("Stale total", 10, 10), ("Caller breaks", 25, 25), ("Rounding is lost", 39, 55)];
    env.model
        .set_replies([make_review_reply(&findings.map(|(title, start, end)| make_cart_finding(title, start, end)))]);
    env.run_cli(&POST_ARGUMENTS).assert_exit_code(5).assert_stderr_contains("Posted a review with 3 new findings");
    let review = github.lock_state().reviews[100].clone();
    assert_eq!((&review["event"], list_comment_lines(&review)), (&json!("COMMENT"), json!([[null, 10], [39, 43]])));
    let get_visible_body = |review: &Value| review["body"].as_str().unwrap().split("<!--").next().unwrap().to_owned();
    assert!(get_visible_body(&review).contains("Caller breaks") && !get_visible_body(&review).contains("Stale total"));
    env.run_cli(&["result", "--post"]).assert_exit_code(5).assert_stderr_contains("Nothing was posted");

    // As on another CI machine, only the pull request records what was posted.
    env.run_cli(&["prune", "--older-than", "0s"]).assert_exit_code(0);
    push_commit(&env, "cart.py", &format!("import os\n{}", create_cart_source(&[10, 40])));
    let findings = [("Integer overflow", 11, 11), ("The total is stale", 11, 12), ("Caller breaks", 26, 26)];
    env.model
        .set_replies([make_review_reply(&findings.map(|(title, start, end)| make_cart_finding(title, start, end)))]);
    env.run_cli(&POST_ARGUMENTS).assert_exit_code(5);
    let review = github.lock_state().reviews[101].clone();
    assert_eq!(list_comment_lines(&review), json!([[null, 11]]));
    assert!(review["comments"][0]["body"].to_string().contains("Integer overflow"));
    assert!(get_visible_body(&review).contains("2 posted earlier") && github.lock_state().write_count == 2);

    github.lock_state().reviews.iter_mut().for_each(|review| review["viewerDidAuthor"] = json!(false));
    env.set_env_var("GH_FORCE_TTY", "1");
    env.run_cli(&["result", "--post"]).assert_stderr_contains("3 new findings");
}

#[test]
fn finding_that_became_more_severe_is_posted_again_once() {
    let (env, github) = create_env_with_pull_request();
    for (severity, expected_write_count) in [("low", 1), ("critical", 2), ("critical", 2), ("high", 2)] {
        let mut finding = make_cart_finding("Stale total", 10, 10);
        finding["severity"] = json!(severity);
        env.model.set_replies([make_review_reply(&[finding])]);
        env.run_cli(&["review", "--pr", "7", "--post", "--no-recheck"]).assert_exit_code(0);
        assert_eq!(github.lock_state().write_count, expected_write_count, "{severity}");
    }
}

#[test]
fn rescue_takes_the_findings_of_a_pull_request_only_once_it_is_checked_out() {
    let (env, _github) = create_env_with_pull_request();
    env.model.set_replies([make_review_reply(&[make_cart_finding("Stale total", 10, 10)])]);
    let job = env.run_cli_json(&["review", "--pr", "7", "--no-recheck"], 0);
    for arguments in [&["rescue", "--from", get_job_id(&job)][..], &["rescue", "--from"]] {
        env.run_cli(arguments).assert_exit_code(2).assert_stderr_contains("gh pr checkout 7");
    }
    assert_eq!(env.model.get_requests().len(), 1);
    env.run_git(&["switch", "--quiet", "--detach", job["review"]["pull_request"]["head_commit"].as_str().unwrap()]);
    env.run_cli(&["rescue", "--from", get_job_id(&job)]).assert_exit_code(0);
    assert!(env.model.get_last_request().contains_text("Stale total"));
}

#[test]
fn posted_text_is_redacted_and_inert_and_fits_the_size_limit() {
    let (env, github) = create_env_with_pull_request();
    env.write_file(".env", "DATABASE_PASSWORD=correct-horse-battery\n");
    let forbidden = ["@octocat", "#12", "GH-12", "https://", "<b>", "correct-horse-battery", GITHUB_TOKEN];
    let text = format!("Fixes {}", forbidden.join(" "));
    let create_finding = |line| {
        let mut finding = make_cart_finding(&text, line, line);
        finding["body"] = json!(format!("{text} {}", "*".repeat(70_000 / line as usize)));
        finding
    };
    env.model.set_replies([make_review_reply(&(1..=30).map(create_finding).collect::<Vec<_>>())]);
    let job = env.run_cli_json(&POST_ARGUMENTS, 5);
    assert!(forbidden.iter().all(|it| job["review"]["findings"][0]["body"].to_string().contains(it)), "control");
    assert!(github.lock_state().reviews[0]["body"].to_string().contains("did not fit"));
    let post_again = || env.run_cli(&["result", "--post"]).assert_exit_code(5).stderr;
    assert!((0..10).any(|_| post_again().contains("Nothing was posted")));
    let posted = json!(github.lock_state().reviews).to_string();
    assert_eq!(posted.matches("**high:** Fixes").count(), 30);
    let markdown = env.run_cli(&["result", "--format", "markdown"]).stdout;
    assert!(markdown.len() < 65_536);
    forbidden.iter().for_each(|it| assert!(!posted.contains(it) && !markdown.contains(it), "{it}"));
}

#[test]
fn refused_or_outdated_review_is_kept_and_posted_without_inline_comments() {
    let (env, github) = create_env_with_pull_request();
    env.model.set_replies([make_review_reply(&[make_cart_finding("Stale total", 10, 10)])]);
    github.lock_state().next_review_error = Some((403, "Resource not accessible by integration"));
    let output = env.run_cli(&[&POST_ARGUMENTS[..], &["--json"]].concat()).assert_exit_code(1);
    let job = output.assert_stderr_contains("not accessible").assert_stderr_contains("--post").parse_json();
    let assert_summary_only = |expected_note: &str| {
        env.run_cli(&["result", get_job_id(&job), "--post"]).assert_exit_code(5).assert_stderr_contains(expected_note);
        let review = github.lock_state().reviews.pop().unwrap();
        assert!(review["comments"] == json!([]) && review["body"].to_string().contains("**high:** Stale total"));
        assert_eq!(review["commit_id"], job["review"]["pull_request"]["head_commit"]);
    };
    github.lock_state().next_review_error = Some((422, "Line could not be resolved"));
    assert_summary_only("Line could not be resolved");
    push_commit(&env, "new.py", "added = 1\n");
    assert_summary_only("commits that were not reviewed");

    env.model.set_script(|_| make_text_reply("Prose."));
    env.run_cli(&POST_ARGUMENTS).assert_exit_code(1).assert_stderr_contains("Nothing was posted");
    env.run_cli(&["result", "--format", "markdown"]).assert_stdout_contains("did not finish");
    assert!(github.lock_state().reviews.is_empty());
}

#[test]
fn invalid_pull_request_options_name_their_cause_and_start_nothing() {
    let (mut env, _github) = create_env_with_pull_request();
    for (arguments, expected) in [
        (&["review", "--pr", "8"][..], "Could not resolve to a PullRequest"),
        (&["review", "--pr", "0"], "invalid value"),
        (&["review", "--pr", "7", "--staged"], "cannot be used"),
        (&["review", "--staged", "--post"], "--post needs a review of a pull request"),
        (&["review", "--pr", "7", "--post", "--background"], "cannot be used"),
    ] {
        env.run_cli(arguments).assert_exit_code(2).assert_stderr_contains(expected);
    }
    env.run_git(&["remote", "remove", "origin"]);
    env.run_cli(&["review", "--pr", "7"]).assert_exit_code(2).assert_stderr_contains("no git remotes");
    env.set_env_var("GH_REPO", "acme/shop");
    env.run_cli(&["review", "--pr", "7", "--dry-run"]).assert_exit_code(0).assert_stdout_contains("+10|total_10 = 1");
    for token in ["wrong", ""] {
        env.set_env_var("GH_TOKEN", token);
        env.run_cli(&["review", "--pr", "7"]).assert_exit_code(3).assert_stderr_contains("gh auth login");
    }
    assert!(env.model.get_requests().is_empty());
    env.run_cli(&["review"]).assert_exit_code(0);
    env.run_cli(&["result", "--post"]).assert_exit_code(2);
}
