//! Jobs in temporary worktrees.

use std::time::SystemTime;

use super::*;

impl TestProject {
    /// Starts the job `name` in a new worktree. Every job uses the same worktree path.
    fn start_worktree_job(&self, name: &str, previous: Option<&str>) -> (ChangeTracker, PathBuf) {
        self.run_shell("rm -rf ../tree; mkdir -p ../tree/.git");
        wait_for_clock_tick();
        let (tree, previous) = (self.home.join("tree"), previous.map(|name| self.home.join(name)));
        (
            ChangeTracker::start_in_worktree(
                &self.root,
                &tree,
                &WorktreeLayout::Linked,
                &self.home.join(name),
                previous.as_deref(),
            )
            .unwrap(),
            tree,
        )
    }

    fn run_worktree_job(&self, name: &str, previous: Option<&str>, script: &str) -> Vec<String> {
        let (tracker, tree) = self.start_worktree_job(name, previous);
        run_shell(&tree, script);
        list_changes(&tracker.finish().unwrap())
    }
}

#[test]
fn a_worktree_mirrors_the_workspace_which_only_apply_modifies() {
    let project = repositories::create_with_submodule();
    project.run_shell(
        "seq 9 > a; ln -s a link; echo .env > .gitignore; git add a link; git commit -qm a
                echo dirty >> a; echo 1 > .env; echo 1 > new; chmod 700 new",
    );
    let state = || (capture_tree(&project.root), capture_tree(&project.root.join(".git")));
    let before = state();
    let (mut tracker, tree) = project.start_worktree_job("job", None);
    assert_eq!(capture_tree(&tree), before.0);
    let git_queries = "git --no-optional-locks status -s; git log --format=%H; git -C sub log --format=%H";
    assert_eq!(run_shell(&tree, git_queries), project.run_shell(git_queries));
    run_command(&mut tracker, &tree, "echo job >> a; rm sub/a");
    assert_eq!(list_changes(&tracker.finish().unwrap()), ["modified a", "deleted sub/a"]);
    project.run_shell("rm -rf ../tree");
    assert!(project.undo_job().paths.is_empty());
    assert_eq!(state(), before);

    project.run_shell("(echo user; cat a) > t; mv t a");
    assert_eq!(apply_changes(&project.root, &project.store_directory, &[]).unwrap().paths, ["a", "sub/a"]);
    assert!(apply_changes(&project.root, &project.store_directory, &[]).unwrap().paths.is_empty());
    assert_eq!(project.run_shell("cat a"), project.run_shell("echo user; seq 9; echo dirty; echo job"));
    project.undo_job();
    assert_eq!(project.run_shell("cat a sub/a"), project.run_shell("echo user; seq 9; echo dirty; echo 1"));
}

#[test]
fn dependencies_are_linked_and_build_output_is_not() {
    let project = TestProject::new(
        "printf '%s\n' node_modules/ .venv/ target/ > .gitignore
         mkdir -p node_modules/dep node_modules/@me node_modules/.cache packages/own .venv/bin target
         echo dep > node_modules/dep/a; echo old > packages/own/a; echo py > .venv/bin/python; echo > target/a
         ln -s ../../packages/own node_modules/@me/own; echo far > ../far; ln -s ../../far node_modules/far",
    );
    let (mut tracker, tree) = project.start_worktree_job("job", None);
    let mut linked = tracker.get_borrowed_paths().dependency_directories;
    linked.sort();
    assert_eq!(linked, [".venv", "node_modules"].map(|name| project.root.join(name)));
    assert_eq!(run_shell(&tree, "git status -s; ls"), "node_modules\npackages\n");
    run_command(&mut tracker, &tree, "echo new > packages/own/a; mkdir node_modules/.cache");
    let output = run_shell(&tree, "cd node_modules; cat dep/a @me/own/a far ../.venv/bin/python");
    assert_eq!(output, "dep\nnew\nfar\npy\n");
    assert_eq!(list_changes(&tracker.finish().unwrap()), ["modified packages/own/a"]);
}

#[test]
fn a_resumed_job_keeps_the_baseline_and_includes_the_unapplied_changes() {
    let project = TestProject::new("echo 1 > a; echo 1 > b; mkdir d; echo 1 > d/c");
    project.run_shell("echo 1 > untracked");
    project.run_worktree_job("first", None, "echo job >> a; rm -r d; echo job > d; mkdir e; echo job > e/f");
    let expected = capture_tree(&project.home.join("tree"));
    project.run_shell("echo user > b; rm untracked");
    let (tracker, tree) = project.start_worktree_job("job", Some("first"));
    assert_eq!(capture_tree(&tree), expected);
    run_shell(&tree, "rm -r ../first; echo again >> a");
    assert_eq!(list_changes(&tracker.finish().unwrap()), ["modified a", "added d", "deleted d/c", "added e/f"]);
    apply_changes(&project.root, &project.store_directory, &[]).unwrap();
    assert_eq!(project.run_shell("cat a b d e/f"), "1\njob\nagain\nuser\njob\njob\n");
}

#[test]
fn ignored_output_is_applied_unless_it_is_regenerable() {
    let project = TestProject::new("printf '%s\\n' reports target > .gitignore; mkdir reports; echo 1 > reports/old");
    let changes = project.run_worktree_job("job", None, "mkdir target; echo 2 | tee target/a reports/new");
    assert_eq!(changes, ["added reports/new"]);
    assert_eq!(apply_changes(&project.root, &project.store_directory, &[]).unwrap().paths, ["reports/new"]);
}

#[test]
fn a_job_that_changed_nothing_keeps_no_copy_and_is_resumed_from_the_current_tree() {
    let project = TestProject::new_uncommitted("echo 1 > a");
    project.run_worktree_job("first", None, "true");
    assert_eq!(project.run_shell("echo 2 > a; cd ../first; find . -type f"), "./change\n");
    assert_eq!(project.run_worktree_job("job", Some("first"), "grep -q 2 a; rm a"), ["deleted a"]);
}

#[test]
fn applied_changes_become_part_of_the_baseline() {
    let project = TestProject::new("echo 1 > a; echo 1 > gone");
    project.run_worktree_job("first", None, "echo 2 > a; rm gone; mkdir d; echo 2 > d/b");
    apply_changes(&project.root, &project.home.join("first"), &[]).unwrap();
    assert_eq!(project.run_worktree_job("second", Some("first"), "test ! -e gone; cat a >> d/b"), ["modified d/b"]);
    assert_eq!(project.run_worktree_job("job", Some("second"), "echo 3 >> d/b"), ["modified d/b"]);
    assert!(project.create_patch_text().ends_with(" 2\n+2\n+3\n"));
}

#[test]
fn all_worktree_edits_are_attributed_to_the_job_after_a_crash() {
    let project = TestProject::new_uncommitted("echo 1 > a");
    let (_, tree) = project.start_worktree_job("job", None);
    run_shell(&tree, "echo 2 > a");
    assert_eq!(
        list_changes(&recover(&project.store_directory, SystemTime::UNIX_EPOCH).unwrap().unwrap()),
        ["modified a"]
    );
}

#[test]
fn the_journal_recovers_the_changes_of_a_deleted_worktree() {
    let project = TestProject::new("echo 1 > a; echo 1 > b");
    let (mut tracker, tree) = project.start_worktree_job("job", None);
    run_command(&mut tracker, &tree, "echo 2 > a");
    fs::remove_dir_all(tree).unwrap();
    assert_eq!(list_changes(&recover(&project.store_directory, SystemTime::now()).unwrap().unwrap()), ["modified a"]);
}

#[test]
fn the_repository_keeps_its_sparse_checkout_and_partial_clone() {
    let project = TestProject::new("mkdir a b; echo 1 > a/f; echo 2 > b/f; git config uploadpack.allowFilter true");
    project.run_shell(
        "cd ..; mv repo upstream; git clone -q --filter=blob:none --sparse \"file://$PWD/upstream\" repo
         cd repo; git sparse-checkout set --sparse-index a; rm -rf ../upstream",
    );
    let (_tracker, tree) = project.start_worktree_job("job", None);
    let queries =
        "git status -sb; git sparse-checkout list; git config remote.origin.promisor; git log --format=%H; ls";
    assert_eq!(run_shell(&tree, queries), project.run_shell(queries));
    assert_eq!(run_shell(&tree, "echo 3 > a/f; git commit -qam job; git ls-tree -r --name-only HEAD"), "a/f\nb/f\n");
}

#[test]
fn a_linked_worktree_of_a_bare_repository_is_copied_with_its_own_head() {
    let project = TestProject::new("echo 1 > a");
    project
        .run_shell("cd ..; git clone -q --bare repo bare; rm -rf repo; git -C bare worktree add -q -b topic ../repo");
    project.run_shell("echo ignored > ../bare/info/exclude");
    let (tracker, tree) = project.start_worktree_job("job", None);
    assert_eq!(run_shell(&tree, "echo 1 > ignored; git status -sb"), "## topic\n");
    assert!(tracker.finish().unwrap().changes[0].ignored);
}

#[test]
fn generated_files_are_copied_with_their_times() {
    let project = TestProject::new("printf '%s\\n' dist data > .gitignore; echo 1 > source");
    project.run_shell("mkdir dist data; seq 300 | (cd data; xargs touch); touch -t 200001010000 dist/old; touch -t 200101010000 source");
    let (tracker, tree) = project.start_worktree_job("job", None);
    run_shell(&tree, "test -e data/300; test -e dist/old; test dist/old -ot source; test source -ot data/1");
    assert!(tracker.finish().unwrap().changes.is_empty());
}

#[test]
fn the_output_of_a_resumed_job_is_older_than_its_sources() {
    let project = TestProject::new("echo program > .gitignore; echo 1 > main.c");
    project.run_worktree_job("first", None, "cp main.c program; echo 2 > main.c");
    project.run_worktree_job("job", Some("first"), "test -e program; test program -ot main.c");
}

#[test]
fn a_stash_and_another_branch_are_kept_and_restored() {
    let project = TestProject::new("echo 1 > a; echo 1 > b");
    project.run_worktree_job("committed", None, "echo 2 > a; git commit -qam job");
    assert_eq!(find_kept_repository(&project.home.join("committed")), None);
    let script = "git switch -qc other; echo 2 > b; git commit -qam job; git switch -q main; echo 2 > a; git stash -q
        git config core.pager planted";
    assert!(project.run_worktree_job("first", None, script).is_empty());
    let kept_repository = find_kept_repository(&project.home.join("first")).unwrap();
    assert_eq!(run_shell(&kept_repository, "git show stash:a other:b; ! git config --local core.pager"), "2\n2\n");
    let changes = project.run_worktree_job("job", Some("first"), "git merge -q other; git stash pop -q");
    assert_eq!(changes, ["modified a", "modified b"]);
}

#[test]
fn ignored_entries_that_are_not_copied_are_reported() {
    let project = TestProject::new("printf '%s\\n' dump clone small > .gitignore");
    project.run_shell("dd if=/dev/null of=dump bs=1048576 seek=300; git init -q clone; echo 1 > small");
    let mut omitted_paths = project.start_worktree_job("job", None).0.get_borrowed_paths().omitted_paths;
    omitted_paths.sort();
    assert_eq!(omitted_paths, ["clone", "dump"]);
}

#[test]
fn only_the_applied_paths_become_part_of_the_baseline() {
    let project = TestProject::new("mkdir old; echo 1 > old/a; echo 1 > old/b");
    project.run_worktree_job("first", None, "rm -r old; mkdir new; echo 2 > new/a; echo 2 > new/b");
    let store_directory = &project.home.join("first");
    apply_changes(&project.root, store_directory, &["new".into(), "old/a".into()]).unwrap();
    undo_changes(&project.root, store_directory, &["new/b".into()]).unwrap();
    let changes = project.run_worktree_job("job", Some("first"), "test ! -e old; cat new/a new/b");
    assert_eq!(changes, ["added new/b", "deleted old/b"]);
    apply_changes(&project.root, &project.store_directory, &[]).unwrap();
    assert_eq!(project.run_shell("find * | sort"), "new\nnew/a\nnew/b\n");
}
