//! Every file type is preserved by the patch, undo and apply.

use super::*;

#[test]
fn modes_binaries_latin1_symlinks_and_empty_files_round_trip() {
    let project = TestProject::new(
        r"echo a > run; printf '\0\1\2' > bin; printf 'caf\351\n' > latin; ln -s run link; : > empty
          echo p > private; chmod 600 private; echo x > to-link",
    );
    let report = project.assert_round_trip(
        r"chmod +x run; printf '\0\377' > bin; printf 'th\351' >> latin; ln -sf bin link; rm empty private to-link
          : > blank; ln -s nowhere to-link",
    );
    assert_eq!(
        list_changes(&report).join(", "),
        "modified bin, added blank, deleted empty, modified latin, modified link, deleted private, modified run, \
         modified to-link"
    );
}

#[test]
fn crlf_files_are_restored_with_their_line_endings() {
    let project = TestProject::new(r"git config core.autocrlf true; printf 'a\r\nb\r\n' > dos; printf 'a\r\n' > gone");
    assert_eq!(project.run_shell("git cat-file blob HEAD:dos"), "a\nb\n");
    project.assert_round_trip(r"printf 'a\r\nc\r\n' > dos; rm gone");
    assert!(project.create_patch_text().contains("-b\r\n+c\r\n"));
}

#[test]
fn mixed_line_endings_are_restored_after_a_file_tool_write() {
    let project = TestProject::new(r"git config core.autocrlf input; printf 'a\r\nb\n' > mixed");
    let mut tracker = project.start_tracker();
    run_write_tool(&mut tracker, &project.root.join("mixed"), "new", None);
    tracker.finish().unwrap();
    project.undo_job();
    assert_eq!(project.run_shell("cat mixed"), "a\r\nb\n");
}

#[test]
fn a_move_shows_as_a_rename() {
    let project = TestProject::new("mkdir -m 700 old; seq 50 > old/a");
    project.assert_round_trip("mv old new; mkdir -p empty/inside");
    assert!(project.create_patch_text().contains("rename from old/a\nrename to new/a\n"));
}

#[test]
fn files_and_directories_can_replace_each_other() {
    let project = TestProject::new("echo 1 > a; mkdir -p b/c; echo 2 > b/c/d");
    let report = project.assert_round_trip("rm -r a b; mkdir -p a/x; echo 3 > a/x/y; echo 4 > b");
    assert_eq!(list_changes(&report), ["deleted a", "added a/x/y", "added b", "deleted b/c/d"]);
}

#[test]
fn special_characters_in_names_are_literal() {
    let project = TestProject::new("echo '*.log' > .gitignore; echo 1 > ./-rf; echo 2 > '*'");
    let report = project.assert_round_trip(
        r#"rm ./-rf '*'; for name in ':(top)x' ':!y' 'a "b"\c' "$(printf 'two\nlines\033[2J')" 你好; do
             echo "$name" > "./$name"; done"#,
    );
    assert_eq!(report.changes.len(), 7);
    assert!(report.changes.iter().any(|change| change.path == "two\nlines\x1b[2J"));
}

#[test]
fn a_rewrite_within_one_clock_tick_is_detected() {
    let project = TestProject::new("");
    let mut tracker = project.start_tracker();
    for round in 0..10 {
        tracker.record_command_start(round, None).unwrap();
        fs::write(project.root.join("a"), round.to_string()).unwrap();
        tracker.record_command_end(round).unwrap();
    }
    assert!(tracker.finish().unwrap().unattributed.is_empty());
    assert!(project.create_patch_text().contains("+9"));
}

#[test]
fn touching_or_restoring_a_file_is_no_change() {
    let project = TestProject::new("echo 1 > a; echo 2 > b");
    let mut tracker = project.start_tracker();
    run_command(&mut tracker, &project.root, "touch a; echo 3 > b; echo 4 > c; mkfifo pipe");
    run_command(&mut tracker, &project.root, "echo 2 > b; rm c");
    project.run_shell("touch b");
    assert_eq!(tracker.finish().unwrap(), ChangeReport::default());
    assert_eq!(project.create_patch_text(), "");
}

#[test]
fn a_file_too_large_to_store_is_reported_and_skipped() {
    let project = TestProject::new("echo 1 > a");
    fs::File::create(project.root.join("huge")).unwrap().set_len(baseline::MAX_SNAPSHOT_FILE_BYTES + 1).unwrap();
    let report = project.run_job("echo 2 > a; echo small > huge");
    assert_eq!(report.unsaved, ["huge"]);
    assert_eq!(project.undo_job().paths, ["a"]);
}
