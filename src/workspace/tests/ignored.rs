//! Files that git ignores.

use super::*;

fn create_project() -> TestProject {
    TestProject::new(
        "printf '%s\n' .env local/ data/ node_modules/ target/ '*.log' .claude .mcp.json > .gitignore
         mkdir -p local/deep data node_modules/x; echo KEY=1 > .env; echo 1 > local/deep/notes
         echo 1 > node_modules/x/index.js; for n in $(seq 201); do : > data/$n; done",
    )
}

#[test]
fn small_files_are_restored_after_git_clean_and_the_rest_are_reported() {
    let project = create_project();
    let report = project.run_job("git clean -qfdx");
    assert_eq!(list_changes(&report), ["deleted .env", "deleted local/deep/notes"]);
    assert_eq!(report.vanished_ignored, ["data", "node_modules"]);
    assert_eq!(project.create_patch_text(), "");
    project.undo_job();
    assert_eq!(project.run_shell("cat .env local/deep/notes"), "KEY=1\n1\n");
}

#[test]
fn an_emptied_large_directory_is_reported() {
    assert_eq!(create_project().run_job("rm data/*").vanished_ignored.len(), 201);
}

#[test]
fn build_output_is_no_change_even_if_it_is_ignored_only_afterwards() {
    let project = create_project();
    let mut tracker = project.start_tracker();
    run_command(
        &mut tracker,
        &project.root,
        "mkdir target dist; echo > target/a; echo > a.log; echo > dist/a; echo > local/a",
    );
    run_command(&mut tracker, &project.root, "echo dist >> .gitignore");
    assert_eq!(list_changes(&tracker.finish().unwrap()), ["modified .gitignore", "added a.log", "added local/a"]);
}

#[test]
fn initially_ignored_files_are_never_added() {
    let project = create_project();
    assert_eq!(list_changes(&project.assert_round_trip("rm .gitignore")), ["deleted .gitignore"]);
}

#[test]
fn file_tool_writes_to_ignored_paths_are_undone() {
    let project = create_project();
    let before = capture_tree(&project.root);
    let mut tracker = project.start_tracker();
    for path in ["node_modules/x/index.js", "target/new/a", "b.log"] {
        run_write_tool(&mut tracker, &project.root.join(path), "2", None);
    }
    let report = tracker.finish().unwrap();
    assert_eq!(list_changes(&report), ["added b.log", "modified node_modules/x/index.js", "added target/new/a"]);
    assert_eq!(project.create_patch_text(), "");
    project.undo_job();
    assert_eq!(capture_tree(&project.root), before);
}

#[test]
fn ignored_host_files_are_reported() {
    let report = create_project().run_job("mkdir -p .claude/hooks; echo > .claude/hooks/run; echo {} > .mcp.json");
    assert_eq!(report.host_files_changed, [".claude/hooks/run", ".mcp.json"]);
}

#[test]
fn a_committed_file_that_matches_a_rule_stays_tracked() {
    let project = create_project();
    project.run_shell("echo 1 > kept.log; git add -f kept.log; git commit -qm log");
    let mut tracker = project.start_tracker();
    run_command(&mut tracker, &project.root, "rm kept.log");
    run_command(&mut tracker, &project.root, "echo 2 > kept.log");
    tracker.finish().unwrap();
    assert!(project.create_patch_text().ends_with("-1\n+2\n"));
}

#[test]
fn a_conflict_in_an_ignored_file_does_not_block_undo() {
    let project = create_project();
    project.run_job("rm .env; echo > a");
    project.run_shell("mkdir .env; echo > .env/python");
    let result = project.undo_job();
    assert_eq!((result.paths, result.skipped_paths), (vec!["a".into()], vec![".env".into()]));
}

#[test]
fn a_gitignore_that_is_a_fifo_does_not_block_the_scan() {
    assert_eq!(
        list_changes(&create_project().run_job("mkdir d; mkfifo d/.gitignore; echo > d/a; echo > a.log")),
        ["added a.log", "added d/a"]
    );
}
