//! The disk space that a finished review occupies.

use std::path::Path;

use crate::support::*;

fn sum_file_sizes(path: &Path) -> u64 {
    match path.read_dir() {
        Ok(entries) => entries.map(|entry| sum_file_sizes(&entry.unwrap().path())).sum(),
        Err(_) => path.metadata().map_or(0, |metadata| metadata.len()),
    }
}

#[test]
fn a_review_of_a_one_line_edit_in_a_24_mb_file_stores_under_1_mb() {
    let env = TestEnvironment::with_replies([make_review_reply(&[make_finding("high", "large.txt", 1)])]);
    let content = format!("{}\n", ".".repeat(199)).repeat(120_000);
    env.write_file("large.txt", format!("original\n{content}"));
    env.commit_all();
    env.write_file("large.txt", format!("edited\n{content}"));

    let job = env.run_cli_json(&["review", "--uncommitted"], 0);
    assert_eq!(job["review"]["findings"][0]["excerpt"]["lines"][0], "edited");
    env.wait_until_processes_exit();
    let stored_bytes = sum_file_sizes(&env.get_state_directory());
    assert!(stored_bytes < 1_000_000, "{stored_bytes} bytes are stored");
}
