//! Completing a change set from the journal, after a crash or a write error.

use std::time::SystemTime;

use super::*;

#[test]
fn only_edits_before_the_crash_are_attributed_to_the_job() {
    let project = TestProject::new("mkdir src; echo 1 > src/a; echo 1 > b; echo 1 > c");
    let mut tracker = project.start_tracker();
    run_write_tool(&mut tracker, &project.root.join("new/tool"), "job", None);
    tracker.record_command_start(1, None).unwrap();
    project.run_shell("rm src/a; echo job > b");
    drop(tracker);
    let crash_time = SystemTime::now();
    wait_for_clock_tick();
    project.run_shell(r"echo user > c; printf '\0\0\77' >> ../job/journal");
    let report = recover(&project.store_directory, crash_time).unwrap().unwrap();
    assert_eq!(list_changes(&report), ["modified b", "added new/tool", "deleted src/a"]);
    assert_eq!(report.unattributed, ["c"]);
    project.undo_job();
    assert_eq!(project.run_shell("git status -s; ls"), " M c\nb\nc\nsrc\n");
    assert_eq!(recover(&project.store_directory, crash_time).unwrap(), Some(report));
    assert_eq!(project.run_shell("git status -s"), " M c\n", "it stays undone");
}

/// Runs a job whose command and `finish` both fail to store contents, as on a full disk. Returns its end time.
fn run_job_without_storage(project: &TestProject, script: &str) -> SystemTime {
    let mut tracker = project.start_tracker();
    run_write_tool(&mut tracker, &project.root.join("by-tool"), "job", None);
    tracker.record_command_start(1, None).unwrap();
    project.run_shell(&format!("mv ../job/contents ../contents; {script}"));
    tracker.record_command_end(1).unwrap_err();
    tracker.finish().unwrap_err();
    SystemTime::now()
}

#[test]
fn a_failed_finish_is_completed_once_storage_is_available() {
    let project = TestProject::new("echo 1 > a; echo 1 > b; echo 1 > c");
    let end_time = run_job_without_storage(&project, "echo job > a; rm b; echo job > new");
    recover(&project.store_directory, end_time).unwrap_err();
    wait_for_clock_tick();
    // The new file also changes the `ctime` of the directory from which the job deleted `b`.
    project.run_shell("echo user > c; echo user > notes; mv ../contents ../job/contents");

    let report = recover(&project.store_directory, end_time).unwrap().unwrap();
    assert_eq!(list_changes(&report), ["modified a", "deleted b", "added by-tool", "added new"]);
    assert_eq!(report.unattributed, ["c", "notes"]);
    project.undo_job();
    assert_eq!(project.run_shell("git status -s"), " M c\n?? notes\n");
}

#[test]
fn finish_records_the_files_that_an_earlier_scan_failed_to_store() {
    let project = TestProject::new("echo 1 > a; echo 1 > b");
    let mut tracker = project.start_tracker();
    tracker.record_command_start(1, None).unwrap();
    project.run_shell("mv ../job/contents ../contents; rm a; echo job > b; mkdir d; echo job > d/new");
    wait_for_clock_tick();
    tracker.record_command_end(1).unwrap_err();
    project.run_shell("mv ../contents ../job/contents");
    assert_eq!(list_changes(&tracker.finish().unwrap()), ["deleted a", "modified b", "added d/new"]);
    project.undo_job();
    assert_eq!(project.run_shell("git status -s; ls"), "a\nb\n");
}

#[test]
fn a_zero_filled_journal_tail_is_harmless() {
    let project = TestProject::new("echo 1 > a");
    run_command(&mut project.start_tracker(), &project.root, "echo job > a");
    project.run_shell("head -c 100 /dev/zero >> ../job/journal");
    assert_eq!(list_changes(&recover(&project.store_directory, SystemTime::now()).unwrap().unwrap()), ["modified a"]);
}

#[test]
fn there_is_nothing_to_recover_before_tracking_began() {
    assert_eq!(recover(&TestProject::new("").store_directory, SystemTime::now()).unwrap(), None);
}

/// Apple's file systems reject such names.
#[cfg(target_os = "linux")]
#[test]
fn non_utf8_names_round_trip_through_the_journal() {
    let project = TestProject::new(r#"echo 1 > "$(printf 'caf\351')""#);
    let before = capture_tree(&project.root);
    run_command(&mut project.start_tracker(), &project.root, r#"mv caf* "$(printf 'th\351')""#);
    recover(&project.store_directory, SystemTime::now()).unwrap();
    assert!(project.create_patch_text().contains(r#"rename to "th\351""#));
    project.undo_job();
    assert_eq!(capture_tree(&project.root), before);
}
