//! Attribution of changes to the job or to external edits.

use super::*;

#[test]
fn uncommitted_changes_from_before_the_job_are_reported_and_preserved() {
    let project = TestProject::new("echo 1 > edited; echo 1 > staged; echo 1 > removed; mkdir hollow");
    project.run_shell("echo 2 > edited; echo 2 > staged; git add staged; rm removed; mkdir new; echo 2 > new/file");
    let report = project.assert_round_trip("echo 3 >> edited; rm staged new/file; echo 3 > hollow/a");
    assert_eq!(list_changes(&report), ["modified edited", "added hollow/a", "deleted new/file", "deleted staged"]);
    assert_eq!(report.already_dirty, ["edited", "new/file", "removed", "staged"]);
}

#[test]
fn external_edits_between_tool_calls_are_never_reverted() {
    let project = TestProject::new("seq 20 > shared; echo 1 > mine");
    let mut tracker = project.start_tracker();
    run_command(&mut tracker, &project.root, "echo job >> shared");
    project.run_shell("echo 2 > mine; echo n > notes; sed 's/^10$/ten/' shared > t; mv t shared");
    run_write_tool(&mut tracker, &project.root.join("src/new"), "job", None);
    run_command(&mut tracker, &project.root, "sed 's/^1$/one/' shared > t; mv t shared");
    let report = tracker.finish().unwrap();
    assert_eq!(list_changes(&report), ["modified shared", "added src/new"]);
    assert_eq!(report.unattributed, ["mine", "notes", "shared"]);
    assert!(!project.create_patch_text().contains("+ten"));
    project.undo_job();
    assert_eq!(
        project.run_shell("ls; cat mine shared"),
        project.run_shell("printf '%s\n' mine notes shared 2 $(seq 9) ten $(seq 11 20)")
    );
}

#[test]
fn a_change_during_an_unobserved_command_is_uncertain() {
    let project = TestProject::new("");
    let mut tracker = project.start_tracker();
    run_write_tool(&mut tracker, &project.root.join("by-tool"), "job", None);
    run_command(&mut tracker, &project.root, "echo > by-command");
    assert_eq!(tracker.finish().unwrap().uncertain, ["by-command"]);
    assert_eq!(project.undo_job().uncertain_paths, ["by-command"]);
}

#[test]
fn a_write_is_denied_until_its_agent_has_read_the_external_edit() {
    let project = TestProject::new("echo local > .gitignore; echo 1 | tee tracked local");
    let mut tracker =
        ChangeTracker::start_in_place(&project.root, &project.store_directory, BackupMode::OnWrite).unwrap();
    for name in ["tracked", "local"] {
        let path = project.root.join(name);
        tracker.record_tool_read(&path, None).unwrap();
        project.run_shell(&format!("touch {name}"));
        run_write_tool(&mut tracker, &path, "job", None);
        project.run_shell(&format!("echo user > {name}"));
        tracker.record_tool_read(&path, Some("other")).unwrap();
        assert!(tracker.record_tool_start(&path, None).unwrap_err().message.contains("Read it again"));
        tracker.record_tool_read(&path, None).unwrap();
        tracker.record_tool_start(&path, None).unwrap();
    }
}

#[test]
fn conflicting_edits_are_reported_separately() {
    let project = TestProject::new("echo 1 > a; echo 1 > b");
    let mut tracker = project.start_tracker();
    run_command(&mut tracker, &project.root, "echo job > a; echo job > b");
    project.run_shell("echo user > a");
    let report = tracker.finish().unwrap();
    assert_eq!((list_changes(&report), report.entangled), (vec!["modified b".into()], vec!["a".into()]));
    project.undo_job();
    assert_eq!(project.run_shell("cat a b"), "user\n1\n");
}

#[test]
fn writes_of_unfinished_calls_are_attributed_to_the_job() {
    let project = TestProject::new("");
    let mut tracker = project.start_tracker();
    tracker.record_tool_start(&project.root.join("by-tool"), None).unwrap();
    project.run_shell("echo > by-tool; echo > by-user");
    tracker.record_command_start(1, None).unwrap();
    project.run_shell("echo > by-command");
    assert_eq!(list_changes(&tracker.finish().unwrap()), ["added by-command", "added by-tool"]);
}

#[test]
fn a_later_edit_is_not_attributed_to_a_failed_tool_call() {
    let project = TestProject::new("echo 1 > a");
    let mut tracker = project.start_tracker();
    tracker.record_tool_start(&project.root.join("a"), None).unwrap();
    std::thread::sleep(journal::WRITER_TIMEOUT);
    wait_for_clock_tick();
    project.run_shell("echo 2 > a");
    assert_eq!(tracker.finish().unwrap(), ChangeReport { unattributed: vec!["a".into()], ..ChangeReport::default() });
}

#[test]
fn a_file_that_two_agents_wrote_is_reported() {
    let project = TestProject::new("");
    let mut tracker = project.start_tracker();
    run_write_tool(&mut tracker, &project.root.join("both"), "1", Some("first"));
    run_write_tool(&mut tracker, &project.root.join("unclear"), "1", Some("first"));
    tracker.record_command_start(1, Some("second")).unwrap();
    project.run_shell("echo 2 > both");
    tracker.record_command_start(2, Some("first")).unwrap();
    project.run_shell("echo 2 > unclear");
    tracker.record_command_end(1).unwrap();
    tracker.record_command_end(2).unwrap();
    let expected = MultiAgentFile { path: "both".into(), agents: vec!["first".into(), "second".into()] };
    assert_eq!(tracker.finish().unwrap().written_by_several, [expected]);
}

#[test]
fn writes_outside_the_tree_are_not_tracked() {
    let project = TestProject::new("");
    let mut tracker = project.start_tracker();
    run_write_tool(&mut tracker, &project.home.join("elsewhere"), "1", None);
    run_write_tool(&mut tracker, &project.root.join(".git/note"), "1", None);
    assert_eq!(tracker.finish().unwrap(), ChangeReport::default());
}
