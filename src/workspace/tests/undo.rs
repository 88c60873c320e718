//! Undo and apply after later edits to the workspace.

use super::*;

#[test]
fn later_edits_are_preserved_and_replaced_files_are_backed_up() {
    let project = TestProject::new("seq 9 > a");
    project.run_job("echo job >> a; mkdir new; echo job > new/b");
    project.run_shell("(echo user; cat a) > t; mv t a; chmod +x a; echo user > new/c");
    let replaced = project.run_shell("cat a new/b");
    let result = project.undo_job();
    assert_eq!(project.run_shell("test -x a; cat a; ls new"), project.run_shell("echo user; seq 9; echo c"));
    assert_eq!(run_shell(&result.backup_directory.unwrap(), "cat a new/b"), replaced);
    assert!(project.undo_job().paths.is_empty());
}

#[test]
fn a_conflict_changes_nothing_and_names_the_files() {
    let project = TestProject::new("echo 1 > a; echo 1 > b; echo 1 > c");
    project.run_job("echo job > a; echo job > b; rm c; echo job > d");
    project.run_shell("echo user > b; mkdir c; echo user > c/x; echo user >> d");
    let before = capture_tree(&project.root);
    assert!(undo_changes(&project.root, &project.store_directory, &[]).unwrap_err().message.ends_with(" in b, d, c"));
    assert_eq!(capture_tree(&project.root), before);
}

#[test]
fn nothing_is_written_through_a_symlinked_parent() {
    let project = TestProject::new("mkdir src; echo 1 > src/a; echo 1 > src/b");
    project.run_job("rm src/a");
    project.run_shell("mv src ../outside; ln -s ../outside src");
    assert!(undo_changes(&project.root, &project.store_directory, &[]).unwrap_err().message.ends_with("src/a"));
    assert_eq!(project.run_shell("ls ../outside"), "b\n");
}

#[test]
fn a_symlink_that_replaced_a_directory_is_not_followed() {
    let project = TestProject::new("mkdir -p a/b ../outside/b; echo 1 > a/b/c; echo secret > ../outside/b/c");
    let report = project.assert_round_trip("rm -r a; ln -s ../outside a");
    assert_eq!(list_changes(&report), ["added a", "deleted a/b/c"]);
    assert_eq!(project.run_shell("cat ../outside/b/c"), "secret\n");
}

#[test]
fn a_write_that_fails_halfway_is_rolled_back() {
    let project = TestProject::new("echo 1 > a; echo 2 > b");
    project.run_job("echo job > a; echo job > b");
    fs::remove_file(content_store::ContentStore::open(&project.store_directory).get_content_path(blake3::hash(b"2\n")))
        .unwrap();
    let error = undo_changes(&project.root, &project.store_directory, &[]).unwrap_err();
    assert!(error.hint.unwrap().starts_with("Nothing was changed"));
    assert_eq!(project.run_shell("cat a b; ls -A"), "job\njob\n.git\na\nb\n");
}

#[test]
fn the_temporary_file_of_a_killed_undo_is_removed_by_the_next() {
    let project = TestProject::new("mkdir d; echo 1 > d/a");
    project.run_job("echo job > d/a");
    project.run_shell("echo 1 > d/.kimi-companion-restore; : > ../job/moving");
    project.undo_job();
    assert_eq!(project.run_shell("ls -A d; cat d/a"), "a\n1\n");
}

#[test]
fn undo_works_after_git_gc() {
    let project = TestProject::new("echo precious > a");
    let blob = project.run_shell("git rev-parse HEAD:a");
    project.run_job("echo job > a");
    project.run_shell("git commit -qa --amend -m other; git reflog expire --expire=now --all; git gc -q --prune=now");
    project.run_shell(&format!("! git cat-file -e {blob}"));
    project.undo_job();
    assert_eq!(project.run_shell("cat a"), "precious\n");
}

#[test]
fn random_jobs_are_undone_and_redone_exactly() {
    for seed in 0..25 {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut script = || {
            let mut step = || {
                let [a, b] = [(); 2].map(|()| *random.choice(&["a", "b", "a/a", "a/b", "b/a", "a/a/a"]).unwrap());
                let steps = [
                    format!("rm -rf {a}; echo {} > {a}", random.u8(..)),
                    format!("echo more >> {a}"),
                    format!("rm -rf {a}; mkdir -p {a}"),
                    format!("rm -rf {a}"),
                    format!("mv {a} {b}"),
                    format!("ln -s {b} {a}"),
                    format!("test -f {a} && chmod 700 {a}"),
                ];
                format!("({}) || true\n", random.choice(steps).unwrap())
            };
            (0..8).map(|_| step()).collect::<String>()
        };
        let project = TestProject::new(&script());
        project.run_shell(&script());
        let before = capture_tree(&project.root);
        let mut tracker = project.start_tracker();
        (0..3).for_each(|_| run_command(&mut tracker, &project.root, &script()));
        assert!(tracker.finish().unwrap().unattributed.is_empty(), "seed {seed}");
        let after = capture_tree(&project.root);
        project.undo_job();
        assert_eq!(capture_tree(&project.root), before, "seed {seed}");
        apply_changes(&project.root, &project.store_directory, &[]).unwrap();
        assert_eq!(capture_tree(&project.root), after, "seed {seed}");
    }
}

#[test]
fn truncated_contents_are_never_used() {
    let project = TestProject::new("seq 9 > a");
    project.run_job("echo job >> a");
    let after = project.run_shell("cat a");
    project.run_shell("for copy in ../job/contents/*; do : > $copy; done");
    assert!(create_patch(&project.store_directory, &[]).unwrap_err().message.contains("corrupt"));
    assert!(undo_changes(&project.root, &project.store_directory, &[]).unwrap_err().message.contains("corrupt"));
    assert_eq!(project.run_shell("cat a; ls -A"), after + ".git\na\n");
}

#[test]
fn the_backup_receives_later_writes_through_an_open_descriptor() {
    let project = TestProject::new("echo 1 > a");
    project.run_job("echo job > a");
    let mut open_file = fs::File::options().append(true).open(project.root.join("a")).unwrap();
    let backup_directory = project.undo_job().backup_directory.unwrap();
    std::io::Write::write_all(&mut open_file, b"late\n").unwrap();
    assert_eq!(
        (project.run_shell("cat a"), run_shell(&backup_directory, "cat a")),
        ("1\n".into(), "job\nlate\n".into())
    );
}

#[test]
fn undoing_one_path_at_a_time_restores_the_whole_tree() {
    let project = TestProject::new("echo 1 > file; mkdir gone; echo 1 > gone/a");
    let before = capture_tree(&project.root);
    project.run_job("rm -r file gone; mkdir -p file new/sub empty; echo 2 | tee file/a new/sub/a new/b");
    let after = capture_tree(&project.root);
    let paths = ["new/sub/a", "file/a", "gone/a", "empty", "new/b"].map(PathBuf::from);
    for path in paths.chunks(1) {
        undo_changes(&project.root, &project.store_directory, path).unwrap();
    }
    assert_eq!(capture_tree(&project.root), before);
    assert!(project.undo_job().paths.is_empty());
    for path in paths.chunks(1) {
        apply_changes(&project.root, &project.store_directory, path).unwrap();
    }
    assert_eq!(capture_tree(&project.root), after);
}

#[test]
fn a_conflict_outside_the_selected_paths_does_not_block_them() {
    let project = TestProject::new("echo 1 | tee a b");
    project.run_job("echo 2 | tee a b");
    project.run_shell("echo mine > b");
    undo_changes(&project.root, &project.store_directory, &[]).unwrap_err();
    let result = undo_changes(&project.root, &project.store_directory, &["a".into()]).unwrap();
    assert_eq!((result.remaining_paths, project.run_shell("cat a b")), (vec!["b".into()], "1\nmine\n".into()));
}
