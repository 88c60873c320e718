use super::*;

fn list_exported_files(repository: &TestRepository, spec: &ReviewSpec) -> Vec<String> {
    let copy = TestRepository::new_without_git();
    spec.export_revision(&repository.root, &copy.root).unwrap();
    let format_file = |(path, content): (PathBuf, Vec<u8>)| {
        format!("{}: {}", path.strip_prefix(&copy.root).unwrap().display(), String::from_utf8(content).unwrap().trim())
    };
    read_all_files(&copy.root).into_iter().map(format_file).collect()
}

fn get_first_excerpt_line(repository: &TestRepository, spec: &ReviewSpec, file: &str) -> Option<String> {
    let finding =
        repository.review_with_findings(spec, json!([{"title": "t", "file": file, "line": 1}])).findings.remove(0);
    Some(finding.excerpt?.lines.remove(0))
}

#[test]
fn staged_changes_are_pinned_against_later_edits() {
    let repository = TestRepository::new();
    repository.write_file("moved.txt", "moved\n");
    repository.commit_file("same.txt", "same\n");
    repository.write_file("a.txt", "staged\n");
    repository.run_git("mv moved.txt there.txt");
    repository.run_git("add .");
    assert!(repository.prepare(ReviewTarget::Staged).is_on_disk());
    repository.write_file("a.txt", "unstaged\n");
    repository.write_file("intended.txt", "later\n");
    repository.run_git("add -N intended.txt");
    let spec = repository.prepare(ReviewTarget::Staged);
    repository.commit_file("same.txt", "edited\n");
    assert!(!spec.is_on_disk());
    assert_eq!(list_exported_files(&repository, &spec), ["a.txt: staged", "same.txt: same", "there.txt: moved"]);
    assert_eq!(get_first_excerpt_line(&repository, &spec, "a.txt").unwrap(), "staged");
    assert_eq!(get_first_excerpt_line(&repository, &spec, "/tmp/export/same.txt").unwrap(), "same");
    assert_eq!(get_first_excerpt_line(&repository, &spec, "intended.txt"), None);
}

#[test]
fn an_old_commit_is_exported_whole_without_filters_or_links() {
    let repository = TestRepository::new();
    repository.create_symlink("out", "/etc/hostname");
    repository.commit_file(".gitattributes", "a.txt filter=loud export-ignore\n");
    assert!(repository.prepare(ReviewTarget::Commit("HEAD".into())).is_on_disk());
    repository.commit_file("a.txt", "newer\n");
    repository.run_git("config filter.loud.smudge false");
    repository.run_git("config filter.loud.required true");
    let spec = repository.prepare(ReviewTarget::Commit("HEAD~".into()));
    assert!(!spec.is_on_disk());
    let files = [".gitattributes: a.txt filter=loud export-ignore", "a.txt: one\ntwo", "out: /etc/hostname"];
    assert_eq!(list_exported_files(&repository, &spec), files);
}

#[test]
fn an_export_never_writes_outside_its_directory() {
    let repository = TestRepository::new();
    let tree = repository.run_git("rev-parse HEAD^{tree}");
    let commit = |entries: &str, parent: &str| {
        let listing = format!("040000 tree {tree}\t..\n{entries}");
        let escaping_tree = repository.create_command("mktree").with_stdin(listing.into_bytes()).read_text().unwrap();
        repository.run_git(&format!("commit-tree -m x -p {parent} {escaping_tree}"))
    };
    let head = commit(&format!("040000 tree {tree}\tinside\n"), &commit("", "HEAD"));
    let spec = repository.prepare_in("sub", &ReviewRequest::new(ReviewTarget::Commit(head))).unwrap();
    let parent = TestRepository::new_without_git();
    spec.export_revision(&repository.root, &parent.root.join("copy")).unwrap();
    assert_eq!(Vec::from_iter(read_all_files(&parent.root).into_keys()), [parent.root.join("copy/inside/a.txt")]);
    assert!(parent.root.join("copy/sub").is_dir());
}

#[test]
fn edits_during_a_review_do_not_move_its_findings() {
    let repository = TestRepository::new();
    repository.write_file("b.txt", "reviewed\n");
    let spec = repository.prepare(ReviewTarget::Uncommitted);
    assert!(spec.is_on_disk());
    assert_eq!(list_exported_files(&repository, &spec), ["a.txt: one\ntwo", "b.txt: reviewed"]);
    repository.write_file("b.txt", "");
    assert_eq!(get_first_excerpt_line(&repository, &spec, "b.txt").unwrap(), "reviewed");
}

#[test]
fn the_spec_of_a_small_edit_in_a_large_file_is_small() {
    let repository = TestRepository::new();
    let original = make_numbered_lines(100_000);
    repository.commit_file("large.txt", &original);
    let edited = original.replace("line 50000\n", "edited\n");
    repository.write_file("large.txt", &edited);
    let spec = repository.prepare(ReviewTarget::Uncommitted);
    assert!(json!(spec).to_string().len() < 20_000);

    let locate_line = |line: usize| {
        let findings = json!([{"title": "t", "file": "large.txt", "line": line}]);
        let finding = repository.review_with_findings(&spec, findings).findings.remove(0);
        (finding.located, finding.excerpt.map(|excerpt| excerpt.lines[2].clone()))
    };
    assert_eq!(locate_line(10), (true, Some("line 10".into())));
    // After an edit, only the lines that were sent have an excerpt.
    repository.write_file("large.txt", format!("inserted\n{edited}"));
    assert_eq!(locate_line(50_000), (true, Some("edited".into())));
    assert_eq!(locate_line(50_020), (true, Some("line 50020".into())));
    assert_eq!([10, 100_001].map(locate_line), [(true, None), (false, None)]);
}

#[test]
fn a_migrated_format_1_spec_keeps_the_reviewed_text() {
    let repository = TestRepository::new();
    let stored = json!({
            "subject": "uncommitted changes",
        "batches": [{"prompt": "Review this.", "files": ["a.txt"]}],
        "version": "WorkingTree",
        "start_folder": {"Unix": []},
        "skipped": [{"path": ".env", "reason": "secret"}],
        "masked": [],
        "withheld": [{"Unix": b".env"}],
        "kept_texts": {"a.txt": "reviewed\n"},
        "notes": [],
    });
    let spec = migrate_spec_v1(stored).unwrap();
    assert_eq!(get_first_excerpt_line(&repository, &spec, "a.txt").unwrap(), "reviewed");
    assert_eq!(repository.list_coverage(&spec), ["a.txt", ".env: secret"]);
    assert_eq!(spec.get_withheld_paths(), [Path::new(".env")]);
}

#[test]
fn a_snapshot_target_covers_the_changes_between_two_trees() {
    let (repository, private) = (TestRepository::new(), TestRepository::new_without_git());
    let objects = private.root.join("objects");
    let write_snapshot = || write_snapshot_tree(&repository.root, &objects).unwrap();
    assert_eq!(write_snapshot(), repository.run_git("rev-parse HEAD^{tree}"));
    repository.write_file(".gitignore", "ignored\n");
    let from = write_snapshot();
    repository.write_file("ignored", "x\n");
    assert_eq!(write_snapshot(), from);
    repository.write_file("b.txt", "second\n");
    repository.remove_file("a.txt");
    let target = ReviewTarget::Snapshots {
        from,
        to: write_snapshot(),
        object_directory: objects.clone(),
        task: AgentTask::default(),
    };
    assert!(repository.prepare(target.clone()).is_on_disk());
    repository.write_file("b.txt", "third\n");
    let spec = repository.prepare(target);
    assert!(!spec.is_on_disk());
    assert_eq!(repository.list_coverage(&spec), ["a.txt", "b.txt"]);
    assert_eq!(list_exported_files(&repository, &spec), [".gitignore: ignored", "b.txt: second"]);
}

#[test]
fn the_git_directory_is_not_modified() {
    for setting in ["core.splitIndex", "core.untrackedCache"] {
        let (repository, private) = (TestRepository::new(), TestRepository::new_without_git());
        repository.run_git(&format!("config {setting} true"));
        repository.commit_file("b.txt", "b\n");
        repository.write_file("b.txt", "staged\n");
        repository.run_git("add b.txt");
        repository.write_file("b.txt", "edited\n");
        repository.write_file("c.txt", "untracked\n");
        // A changed mtime with unchanged content makes git refresh the index.
        fs::File::open(repository.root.join("a.txt")).unwrap().set_modified(SystemTime::UNIX_EPOCH).unwrap();
        let state = || (read_all_files(&repository.root.join(".git")), read_mtime(&repository.root.join(".git/index")));
        let before = state();
        for target in [ReviewTarget::Default, ReviewTarget::Staged, ReviewTarget::Commit("HEAD".into())] {
            let spec = repository.prepare(target);
            list_exported_files(&repository, &spec);
            get_first_excerpt_line(&repository, &spec, "a.txt").unwrap();
        }
        write_snapshot_tree(&repository.root, &private.root).unwrap();
        assert!(state() == before, "{setting}");
        repository.create_command("status").env("GIT_OPTIONAL_LOCKS", "1").read_bytes().unwrap();
        assert!(state() != before, "a plain `git status` should have refreshed the index");
    }
}
