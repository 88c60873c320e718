//! A job can neither modify `.git` undetected nor make the tracker's git commands run a program.

use super::*;

fn capture_git_state(project: &TestProject, entry: &str) -> GitState {
    GitState::capture(&[project.root.join(entry)], std::slice::from_ref(&project.root))
}

fn list_changed_git_files(project: &TestProject, entry: &str, script: &str) -> Vec<String> {
    let before = capture_git_state(project, entry);
    project.run_shell(script);
    let paths = before.find_differences();
    paths.iter().map(|path| path.strip_prefix(&project.root).unwrap().display().to_string()).collect()
}

#[test]
fn changes_to_git_files_are_detected() {
    let project = TestProject::new("echo 1 > a; mkdir -p .git/hooks");
    for (script, file) in [
        ("git config alias.x y", ".git/config"),
        ("echo > .git/hooks/pre-commit", ".git/hooks/pre-commit"),
        ("chmod +x .git/hooks/pre-commit", ".git/hooks/pre-commit"),
        ("git commit -qm x --allow-empty", ".git/refs/heads/main"),
        ("echo 2 > a; git stash -q", ".git/refs/stash"),
    ] {
        assert_eq!(list_changed_git_files(&project, ".git", script), [file]);
    }
}

#[test]
fn the_index_is_compared_by_its_entries_in_every_format() {
    for (hash, version) in [("sha1", 2), ("sha1", 4), ("sha256", 2), ("sha256", 4)] {
        let project = TestProject::new(&format!(
            "rm -rf .git; git init -q --object-format={hash}; mkdir d; echo | tee a d/{} d/y z",
            "x".repeat(200)
        ));
        project.run_shell(&format!("echo > later; git add -N later; git update-index --index-version {version}"));
        let refresh = "cp .git/index ../old; touch -t 202001010000 a z; git status; ! cmp -s .git/index ../old";
        assert_eq!(list_changed_git_files(&project, ".git", refresh), [""; 0]);
        let with_another_mode =
            "umask 027; touch -t 202101010000 a; git status; test -n \"$(find .git/index -perm 640)\"";
        project.run_shell("chmod 644 .git/index");
        assert_eq!(list_changed_git_files(&project, ".git", with_another_mode), [""; 0]);
        assert_eq!(list_changed_git_files(&project, ".git", "echo 2 > z; git add z"), [".git/index"]);
        assert_eq!(list_changed_git_files(&project, ".git", "git update-index --skip-worktree a"), [".git/index"]);
    }
}

#[test]
fn gitdir_files_are_resolved_to_their_directories() {
    let project = repositories::create_with_submodule();
    project.run_shell("git worktree add -q linked");
    assert_eq!(list_changed_git_files(&project, "sub/.git", "git -C sub config a.b c"), [".git/modules/sub/config"]);
    assert_eq!(list_changed_git_files(&project, "linked/.git", "git config a.b c"), [".git/config"]);
    assert_eq!(
        list_changed_git_files(&project, "linked/.git", "git -C linked checkout -q --detach"),
        [".git/worktrees/linked/HEAD"]
    );
    assert_eq!(list_changed_git_files(&project, "linked/.git", "echo >> linked/.git"), ["linked/.git"]);
}

#[test]
fn paths_that_no_command_can_write_are_not_watched() {
    let project = TestProject::new("");
    project.run_shell("git worktree add -q ../linked");
    let linked = project.home.join("linked");
    let before = GitState::capture(&[linked.join(".git")], std::slice::from_ref(&linked));
    project.run_shell("git config a.b c; git commit -qm mine --allow-empty; echo >> ../linked/.git");
    assert_eq!(before.find_differences(), [linked.join(".git")].into());
}

#[test]
fn the_mode_of_a_read_only_hook_is_watched() {
    let project = TestProject::new("mkdir -p .git/hooks; echo true > .git/hooks/mine");
    project.run_shell("git worktree add -q ../linked");
    let linked = project.home.join("linked");
    let before = GitState::capture(&[linked.join(".git")], &[linked]);
    project.run_shell("chmod +x .git/hooks/mine");
    assert_eq!(before.find_differences(), [project.root.join(".git/hooks/mine")].into());
}

#[test]
fn settings_of_a_moved_repository_are_not_restored() {
    for (entry, script) in [("sub/.git", "git mv sub new"), ("inner/.git", "git submodule -q absorbgitdirs")] {
        let project = repositories::create_with_submodule();
        project.run_shell("git clone -q sub inner; git submodule -q add ./inner inner; git commit -qm inner");
        let state = capture_git_state(&project, entry);
        let status = project.run_shell(&format!("{script}; git status --short"));
        assert!(state.restore_settings(&project.store_directory).iter().all(|setting| setting.error.is_some()));
        assert!(!state.find_differences().is_empty() && project.run_shell("git status --short") == status);
    }
}

#[test]
fn a_setting_that_cannot_be_restored_is_backed_up() {
    let project = TestProject::new("");
    let (config, state) = (project.run_shell("cat .git/config"), capture_git_state(&project, ".git"));
    project.run_shell("rm .git/config; mkdir -p .git/config/a; chmod 000 .git/config");
    drop_capabilities();
    let (_, original) = state.restore_settings(&project.store_directory).remove(0).error.unwrap();
    assert_eq!(fs::read_to_string(original.unwrap()).unwrap(), config);
    project.run_shell("chmod 700 .git/config");
}

#[test]
fn settings_are_restored_whatever_replaced_them() {
    for script in [
        "git config a.b c; echo evil > hooks/new; chmod -x hooks/mine; ln -sf ../evil hooks/link",
        "rm -r hooks config",
        "rm -r hooks; ln -s ../../other/.git/hooks hooks; ln -sf ../../other/.git/config config",
        "rm config; mkdir config; echo x > config/x; mkfifo hooks/pipe",
        "rm config; mkdir -p config/a/b",
        "git config a.b c; chmod 555 .",
        "echo evil > hooks/new; chmod 300 hooks",
        "echo ../../other/.git > commondir",
    ] {
        let project = TestProject::new(
            "git init -q ../other; mkdir -p .git/hooks; cd .git/hooks; echo x > mine; chmod +x mine; ln -s mine link",
        );
        let repositories =
            || [project.root.join(".git"), project.home.join("other/.git")].map(|git| capture_tree(&git));
        let (before, state) = (repositories(), capture_git_state(&project, ".git"));
        project.run_shell(&format!("cd .git; {script}"));
        drop_capabilities();
        let restored = state.restore_settings(&project.store_directory);
        assert!(!restored.is_empty() && restored.iter().all(|setting| setting.error.is_none()), "{script}");
        assert!(repositories() == before, "{script}");
    }
}

#[test]
fn restoring_settings_never_modifies_another_repository() {
    for script in ["rm -rf sub; ln -s ../other sub", "rm -rf sub/.git; echo 'gitdir: ../../other/.git' > sub/.git"] {
        let project = TestProject::new("git init -q ../other; git -C ../other config a.b c");
        project.run_shell("git init -q sub");
        let (before, state) = (capture_tree(&project.home.join("other/.git")), capture_git_state(&project, "sub/.git"));
        project.run_shell(script);
        assert!(!state.restore_settings(&project.store_directory).is_empty());
        assert!(capture_tree(&project.home.join("other/.git")) == before, "{script}");
    }
}

#[test]
fn lost_commits_are_detected_and_can_be_fetched_from_the_backup() {
    for (script, is_lost) in [
        ("git commit -qm more --allow-empty; git remote add origin ../x; git gc -q", false),
        ("git reset -q --hard HEAD~1", false),
        ("git stash clear", true),
        (
            "git reset -q --hard HEAD~1; git stash clear; git reflog expire --expire=now --all; git gc -q --prune=now",
            true,
        ),
        ("rm -rf .git", true),
    ] {
        let project = TestProject::new("echo 1 > a");
        project.run_shell("echo 2 > a; git commit -qam second; for n in 3 4; do echo $n > a; git stash -q; done");
        let backup = GitBackup::create(&project.root.join(".git"), &project.home.join("backup")).unwrap();
        project.run_shell(script);
        assert_eq!(backup.has_lost_commits(), is_lost, "{script}");
        assert_eq!(project.run_shell("git --git-dir=../backup show main:a 'stash@{1}:a' stash:a"), "2\n3\n4\n");
    }
}

#[test]
fn filters_that_a_job_configures_never_run() {
    let project = TestProject::new("echo 1 > a");
    let configure_filters = format!(
        "for key in filter.x.clean filter.x.smudge filter.x.process core.fsmonitor; do
           git config $key 'touch {}/ran; cat'; done
         git config filter.x.required true; echo '* filter=x' > .gitattributes; echo 2 > a",
        project.home.display()
    );
    let enter_nested = "git init -q nested; cd nested; echo 1 > a; git add a; git commit -qm a";
    project.run_job(&format!("{configure_filters}\n{enter_nested}\n{configure_filters}"));
    assert!(project.create_patch_text().contains("-1\n+2\n"));
    project.run_shell("mkdir -p ../tree/.git");
    ChangeTracker::start_in_worktree(
        &project.root,
        &project.home.join("tree"),
        &WorktreeLayout::Linked,
        &project.home.join("next"),
        None,
    )
    .unwrap();
    project.undo_job();
    assert!(!project.home.join("ran").exists());
}

#[test]
fn a_filtered_file_is_restored_with_its_checked_out_content() {
    let project = TestProject::new(
        "git config filter.up.clean 'tr a-z A-Z'; echo 'a filter=up' > .gitattributes; echo low > a
         touch -t 202001010000 a",
    );
    project.run_job("rm a");
    project.undo_job();
    assert_eq!(project.run_shell("cat a; git cat-file blob HEAD:a"), "low\nLOW\n");
}

#[test]
fn an_unreadable_host_directory_is_reported() {
    let project = TestProject::new("");
    drop_capabilities();
    let report = project.run_job("mkdir .claude; echo {} > .claude/settings.json; chmod 100 .claude");
    assert_eq!(report.host_files_changed, [".claude/settings.json"]);

    // A directory that was unreadable before the job stays unreadable, and is reported itself.
    let project = TestProject::new("");
    project.run_shell("mkdir -m 300 .claude");
    assert_eq!(project.run_job("echo {} > .claude/settings.json").host_files_changed, [".claude"]);
    project.run_shell("chmod 700 .claude");
}

#[test]
fn edits_in_a_directory_that_the_job_made_unreadable_are_detected() {
    for mode in ["000", "100", "400"] {
        let project = TestProject::new("mkdir -p d/e; echo 1 | tee d/a d/gone d/e/b");
        project.run_shell("mkdir -m 000 mine");
        drop_capabilities();
        assert!(fs::read_dir(project.root.join("mine")).is_err(), "control");
        let script = format!("mkdir n; echo 2 | tee d/a d/e/b n/c; rm d/gone; chmod {mode} d/e d n");
        let report = project.run_job(&script);
        assert_eq!(list_changes(&report), ["modified d/a", "modified d/e/b", "deleted d/gone", "added n/c"], "{mode}");
        project.undo_job();
        assert!(fs::read_dir(project.root.join("mine")).is_err());
        assert_eq!(project.run_shell("rmdir mine; git status --short"), "");
    }
}

#[test]
fn a_file_that_the_job_made_unreadable_is_restored() {
    let project = TestProject::new("echo 1 > a");
    let before = capture_tree(&project.root);
    drop_capabilities();
    assert_eq!(project.run_job("echo 2 > a; chmod 200 a").unsaved, [""; 0]);
    project.undo_job();
    assert_eq!(capture_tree(&project.root), before);
}

#[test]
fn only_permissions_that_the_job_removed_are_restored() {
    let project = TestProject::new("mkdir -p p/d/e p/read-only d ../outside/e; echo 1 | tee p/d/e/a p/read-only/a d/a");
    project.run_shell(
        "mkdir d/private; echo secret > d/private/s; chmod 000 d/private ../outside/e; chmod 555 p/read-only",
    );
    drop_capabilities();
    let report = project.run_job("mv d d2; rm -r p/d; ln -s ../../outside p/d; chmod 000 p");
    let mode = |path| project.root.join(path).metadata().unwrap().mode() & 0o777;
    assert_eq!(["p", "p/read-only", "d2/private", "../outside/e"].map(mode), [0o700, 0o555, 0, 0]);
    assert_eq!(list_changes(&report), ["deleted d/a", "added d2/a", "added p/d", "deleted p/d/e/a"]);
    project.run_shell("chmod 700 p/read-only d2/private ../outside/e");
}

#[test]
fn edits_in_an_unreadable_directory_are_detected_after_a_crash() {
    let project = TestProject::new("mkdir d; echo 1 > d/a");
    drop_capabilities();
    run_command(&mut project.start_tracker(), &project.root, "echo 2 > d/a; chmod 000 d");
    let report = recover(&project.store_directory, std::time::SystemTime::now()).unwrap().unwrap();
    assert_eq!(list_changes(&report), ["modified d/a"]);
}

/// Makes permission checks apply to root. Capabilities are per thread, so other tests are unaffected.
fn drop_capabilities() {
    #[cfg(target_os = "linux")]
    caps::clear(None, caps::CapSet::Effective).unwrap();
}
