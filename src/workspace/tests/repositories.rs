//! Repository layouts and formats.

use super::*;

#[test]
fn a_repository_without_commits_round_trips() {
    let project = TestProject::new_uncommitted("echo 1 > a; git add a; echo 1 > b");
    assert_eq!(list_changes(&project.assert_round_trip("rm a; echo 2 > b")), ["deleted a", "modified b"]);
}

#[test]
fn a_sha256_repository_round_trips() {
    let project = TestProject::new(r"rm -rf .git; git init -q --object-format=sha256; printf '\0a' > a");
    assert_eq!(list_changes(&project.assert_round_trip(r"printf '\0b' > a")), ["modified a"]);
}

#[test]
fn a_linked_worktree_round_trips() {
    let mut project = TestProject::new("echo 1 > a");
    project.run_shell("git worktree add -q ../linked");
    project.root = project.home.join("linked");
    assert_eq!(list_changes(&project.assert_round_trip("echo 2 > a")), ["modified a"]);
}

pub fn create_with_submodule() -> TestProject {
    let project = TestProject::new(
        "git init -q ../lib; (cd ../lib; echo 1 > a; echo '*.tmp' > .gitignore; git add .; git commit -qm lib)
         git -c protocol.file.allow=always submodule -q add ../lib sub",
    );
    project.run_shell("git init -q nested; cd nested; echo 1 > b; git add b; git commit -qm b; echo 1 > c");
    project
}

#[test]
fn submodules_and_nested_repositories_are_tracked() {
    let project = create_with_submodule();
    let mut entries = ChangeTracker::start_in_place(&project.root, &project.home.join("other"), BackupMode::AtStart)
        .unwrap()
        .get_git_entries();
    entries.sort();
    assert_eq!(entries, [".git", "nested/.git", "sub/.git"].map(|entry| project.root.join(entry)));
    let report = project.run_job("echo 2 > sub/a; echo > sub/x.tmp; rm nested/b nested/c");
    assert_eq!(list_changes(&report), ["deleted nested/b", "deleted nested/c", "modified sub/a", "added sub/x.tmp"]);
    assert_eq!(report.already_dirty, ["nested/c"]);
    project.undo_job();
    assert_eq!(project.run_shell("cat sub/a nested/b nested/c"), "1\n1\n1\n");
}

#[test]
fn assume_unchanged_and_skip_worktree_files_are_restored() {
    let project = TestProject::new("echo 1 > a; echo 1 > b");
    project.run_shell("git update-index --assume-unchanged a; git update-index --skip-worktree b; echo 2 | tee a b");
    project.run_job("rm a b");
    project.undo_job();
    assert_eq!(project.run_shell("cat a b"), "2\n2\n");
}

#[test]
fn a_git_lfs_file_is_restored_from_the_local_object() {
    // The second content has the same size as its pointer.
    for content in ["real".into(), "x".repeat(61)] {
        let project = TestProject::new(&format!(
            r#"echo 'big filter=lfs' > .gitattributes; printf {content} > big; mkdir -p .git/lfs/objects/ab/cd
               cp big .git/lfs/objects/ab/cd/abcdef; touch -t 202001010000 big
               git config filter.lfs.clean "printf 'version https://git-lfs.github.com/spec/v1\noid sha256:abcdef\n'""#,
        ));
        assert!(project.run_job("rm big").already_dirty.is_empty());
        project.undo_job();
        assert_eq!(project.run_shell("cat big"), content);
    }
}

#[test]
fn the_users_git_directory_is_not_modified() {
    let project = TestProject::new("echo 1 > a; echo 1 > b");
    project.run_shell("touch b; echo 1 > c");
    let state =
        || (capture_tree(&project.root.join(".git")), project.root.join(".git/index").metadata().unwrap().ino());
    let before = state();
    project.run_job("echo 2 > a");
    project.create_patch_text();
    project.undo_job();
    assert_eq!(state(), before);
}

#[test]
fn too_many_untracked_files_are_rejected_before_any_is_copied() {
    let project = TestProject::new("");
    project.run_shell(&format!("seq 0 {} | xargs touch", baseline::MAX_UNTRACKED_ENTRIES));
    let error =
        ChangeTracker::start_in_place(&project.root, &project.store_directory, BackupMode::AtStart).err().unwrap();
    assert!(error.message.contains("more than 20000 untracked"));
    assert_eq!(run_shell(&project.store_directory, "find . -type f"), "");
    ChangeTracker::start_in_place(&project.root, &project.store_directory, BackupMode::OnWrite).unwrap();
}

#[test]
fn a_moved_nested_repository_is_restored() {
    let project = create_with_submodule();
    assert!(project.run_job("mv nested moved").unsaved.is_empty());
    project.undo_job();
    assert_eq!(project.run_shell("cat nested/b nested/c"), "1\n1\n");
}
