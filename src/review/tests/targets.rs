use super::*;

/// Creates diverged `feature` and `main` branches, with staged, unstaged, untracked and ignored changes on `feature`.
fn create_diverged_branches() -> TestRepository {
    let repository = TestRepository::new();
    repository.run_git("branch feature");
    repository.commit_file("on-main.txt", "main\n");
    repository.run_git("switch -q feature");
    repository.commit_file("on-feature.txt", "feature\n");
    repository.write_file("staged.txt", "staged\n");
    repository.run_git("add staged.txt");
    repository.write_file("a.txt", "one\nedited\n");
    repository.write_file("sub/untracked.txt", "untracked\n");
    repository.write_file(".git/info/exclude", "ignored.txt\n");
    repository.write_file("ignored.txt", "ignored\n");
    repository
}

#[test]
fn each_target_selects_its_own_files() {
    let repository = create_diverged_branches();
    let pull_request = ["a.txt", "on-feature.txt", "staged.txt", "sub/untracked.txt"];
    assert_eq!(repository.list_target_coverage(ReviewTarget::Default), pull_request);
    assert_eq!(repository.list_target_coverage(ReviewTarget::Base("main".into())), pull_request);
    assert_eq!(
        repository.list_target_coverage(ReviewTarget::Uncommitted),
        ["a.txt", "staged.txt", "sub/untracked.txt"]
    );
    assert_eq!(repository.list_target_coverage(ReviewTarget::Staged), ["staged.txt"]);
    assert_eq!(repository.list_target_coverage(ReviewTarget::Commit("main".into())), ["on-main.txt"]);
    for range in ["main..feature", "main...feature", "main.."] {
        assert_eq!(repository.list_target_coverage(ReviewTarget::Range(range.into())), ["on-feature.txt"]);
    }
    let spec = repository.prepare(ReviewTarget::Default);
    assert_contains(&spec.subject, "feature since its merge base with main");
    assert_contains(&join_prompts(&spec), "* Write-on-feature.txt");
}

#[test]
fn paths_are_relative_to_the_current_directory() {
    let repository = create_diverged_branches();
    let narrow_request = |paths: &[&Path]| ReviewRequest {
        paths: paths.iter().map(PathBuf::from).collect(),
        ..ReviewRequest::new(ReviewTarget::Default)
    };
    let list_for_paths =
        |paths: &[&Path]| repository.list_coverage(&repository.prepare_in("sub", &narrow_request(paths)).unwrap());
    assert_eq!(list_for_paths(&[]).len(), 4);
    assert_eq!(list_for_paths(&[".".as_ref()]), ["sub/untracked.txt"]);
    assert_eq!(list_for_paths(&["../a.txt".as_ref(), &repository.root.join("staged.txt")]), ["a.txt", "staged.txt"]);
    let outside = TestRepository::new_without_git();
    outside.create_symlink("way", &repository.root);
    assert_eq!(list_for_paths(&[&outside.root.join("way/a.txt")]), ["a.txt"]);
    assert_contains(
        &repository.expect_usage_error(&narrow_request(&["../x".as_ref()])).message,
        "outside the repository",
    );
    assert_contains(&repository.expect_usage_error(&narrow_request(&["sbu".as_ref()])).message, "sbu");
}

#[test]
fn invalid_refs_are_rejected_and_never_parsed_as_options() {
    let repository = TestRepository::new();
    for name in ["nope", "--output=made", "", "^HEAD", "HEAD:a.txt", "HEAD~5", "@{upstream}"] {
        repository.expect_usage_error(&ReviewRequest::new(ReviewTarget::Base(name.into())));
        repository.expect_usage_error(&ReviewRequest::new(ReviewTarget::Commit(name.into())));
        repository.expect_usage_error(&ReviewRequest::new(ReviewTarget::Range(name.into())));
    }
    repository.expect_usage_error(&ReviewRequest::new(ReviewTarget::Range("nope..HEAD".into())));
    assert_eq!(repository.run_git("status --porcelain"), "");
    assert_contains(
        &TestRepository::new_without_git().expect_usage_error(&ReviewRequest::new(ReviewTarget::Default)).message,
        "git repository",
    );
}

#[test]
fn an_ambiguous_ref_is_rejected() {
    let repository = TestRepository::new();
    repository.run_git("switch -q -c work");
    repository.commit_file("b.txt", "b\n");
    assert_eq!(repository.list_target_coverage(ReviewTarget::Commit(":/Write-b".into())), ["b.txt"]);
    repository.run_git("tag main");
    repository.run_git("config core.warnAmbiguousRefs false");
    for target in [
        ReviewTarget::Range("main..HEAD".into()),
        ReviewTarget::Base("main~0".into()),
        ReviewTarget::Commit("main".into()),
    ] {
        assert_contains(&repository.expect_usage_error(&ReviewRequest::new(target)).message, "ambiguous");
    }
    assert_eq!(repository.list_target_coverage(ReviewTarget::Base("heads/main".into())), ["b.txt"]);
    assert_eq!(repository.list_target_coverage(ReviewTarget::Default), ["b.txt"]);
}

#[test]
fn a_partial_clone_fetches_missing_blobs_in_one_request() {
    let repository = TestRepository::new();
    repository.run_git("config uploadpack.allowFilter true");
    for version in ["old", "new"] {
        (0..5).for_each(|file| repository.write_file(file.to_string(), format!("{version} {file}\n")));
        repository.commit_file("a.txt", version);
    }
    let clone = repository.clone_with_options("--filter=blob:none");
    let packs = || {
        read_all_files(&clone.root.join(".git/objects/pack"))
            .keys()
            .filter(|path| path.extension().unwrap() == "pack")
            .count()
    };
    let before = packs();
    assert_contains(&join_prompts(&clone.prepare(ReviewTarget::Commit("HEAD".into()))), "old 4");
    assert_eq!(packs(), before + 1);
}

#[test]
fn before_the_first_commit_everything_is_new() {
    for format in ["sha1", "sha256"] {
        let repository = TestRepository::new_without_git();
        repository.run_git(&format!("init -q --object-format={format}"));
        repository.write_file("staged.txt", "s\n");
        assert_eq!(repository.list_target_coverage(ReviewTarget::Default), ["staged.txt"]);
        repository.run_git("add .");
        repository.write_file("loose.txt", "l\n");
        assert_eq!(repository.list_target_coverage(ReviewTarget::Default), ["loose.txt", "staged.txt"]);
        assert_eq!(repository.list_target_coverage(ReviewTarget::Staged), ["staged.txt"]);
    }
}

#[test]
fn a_detached_head_is_reviewed_like_a_branch() {
    let repository = TestRepository::new();
    repository.run_git("switch -q --detach");
    repository.commit_file("b.txt", "b\n");
    assert_eq!(repository.list_target_coverage(ReviewTarget::Default), ["b.txt"]);
}

#[test]
fn the_default_branch_comes_from_the_remote_or_is_an_error() {
    let origin = TestRepository::new();
    origin.run_git("branch -m stable");
    assert!(origin.prepare(ReviewTarget::Default).batches.is_empty());
    let clone = origin.clone_with_options("");
    clone.commit_file("unpushed.txt", "u\n");
    clone.run_git("branch main");
    assert_eq!(clone.list_target_coverage(ReviewTarget::Default), ["unpushed.txt"]);
    origin.run_git("switch -q -c other");
    assert_contains(&origin.expect_usage_error(&ReviewRequest::new(ReviewTarget::Default)).hint.unwrap(), "--base");
}

#[test]
fn root_and_merge_commits_are_reviewed() {
    let repository = create_diverged_branches();
    assert_eq!(repository.list_target_coverage(ReviewTarget::Commit("main~".into())), ["a.txt"]);
    repository.run_git("reset -q --hard");
    repository.run_git("merge -q --no-edit main");
    let merge = repository.prepare(ReviewTarget::Commit("HEAD".into()));
    assert_contains(&merge.subject, "first parent");
    assert_eq!(repository.list_coverage(&merge), ["on-main.txt"]);
}

#[test]
fn a_shallow_clone_is_not_mistaken_for_a_short_history() {
    let clone = create_diverged_branches().clone_with_options("--depth 1 --no-single-branch");
    for target in [ReviewTarget::Commit("HEAD".into()), ReviewTarget::Base("origin/main".into())] {
        assert_contains(&clone.expect_usage_error(&ReviewRequest::new(target)).hint.unwrap(), "--unshallow");
    }
    clone.write_file("b.txt", "b\n");
    assert_eq!(clone.list_target_coverage(ReviewTarget::Uncommitted), ["b.txt"]);
}

#[test]
fn a_merge_in_progress_shows_conflicts_and_not_the_base_branch() {
    let repository = TestRepository::new();
    repository.run_git("branch feature");
    repository.write_file("on-main.txt", "main\n");
    repository.commit_file("a.txt", "theirs\n");
    repository.run_git("switch -q feature");
    repository.commit_file("a.txt", "ours\n");
    assert!(!repository.create_command("merge main").run_unchecked().unwrap().status.success());
    let spec = repository.prepare(ReviewTarget::Default);
    assert_eq!(repository.list_coverage(&spec), ["a.txt"]);
    assert_contains(&join_prompts(&spec), "+1|<<<<<<< HEAD");
    assert_eq!(repository.list_target_coverage(ReviewTarget::Staged), ["on-main.txt", "a.txt: conflict"]);
}

#[test]
fn a_linked_worktree_has_its_own_changes() {
    let (repository, linked) = (create_diverged_branches(), TestRepository::new_without_git());
    repository.run_git(&format!("worktree add -q -b side {} main", linked.root.display()));
    linked.commit_file("side.txt", "s\n");
    linked.write_file("a.txt", "other\n");
    assert_eq!(linked.list_target_coverage(ReviewTarget::Default), ["a.txt", "side.txt"]);
}

#[test]
fn submodules_and_nested_repositories_are_reported_as_skipped() {
    let (repository, library) = (TestRepository::new(), TestRepository::new());
    repository.run_git(&format!("submodule add -q {} library", library.root.display()));
    repository.run_git("config -f .gitmodules submodule.library.ignore all");
    repository.run_git("config diff.ignoreSubmodules all");
    assert_eq!(repository.list_target_coverage(ReviewTarget::Staged), [".gitmodules", "library: submodule"]);
    repository.run_git("commit -q -a -m Add");
    repository.write_file("library/a.txt", "edited\n");
    repository.run_git("init -q nested");
    repository.write_file("nested/inner.txt", "inner\n");
    assert_eq!(
        repository.list_target_coverage(ReviewTarget::Uncommitted),
        ["library: submodule", "nested: nested repository"]
    );
}

#[test]
fn only_this_repositorys_commit_index_is_taken_from_a_hook() {
    let (repository, other) = (TestRepository::new(), TestRepository::new());
    repository.write_file(".git/index.lock", "");
    let resolve = |value: &Path| worktree_snapshot::resolve_hook_index(&repository.root, value.as_os_str());
    assert_eq!(resolve(".git/index.lock".as_ref()), Some(repository.root.join(".git/index.lock")));
    assert_eq!(resolve(&other.root.join(".git/index")), None);
}

#[test]
fn the_untracked_file_limit_error_names_the_directory() {
    let repository = TestRepository::new();
    repository.write_file("web/app.js", "app\n");
    for number in 0..3_000 {
        repository.write_file(format!("web/node_modules/p{}/{number}.js", number % 7), "");
    }
    let request = ReviewRequest::new(ReviewTarget::Default);
    assert_contains(&repository.expect_usage_error(&request).hint.unwrap(), "web/node_modules/ (3000 files)");
    assert!(matches!(prepare(&repository.root, &repository.root, &request), Err(PrepareError::ChangeTooLarge(_))));
    let narrow_request =
        ReviewRequest { paths: vec!["web/app.js".into()], ..ReviewRequest::new(ReviewTarget::Default) };
    assert_eq!(repository.list_coverage(&repository.prepare_in("", &narrow_request).unwrap()), ["web/app.js"]);
}

#[test]
fn a_focus_that_is_a_revision_is_rejected() {
    let repository = TestRepository::new();
    repository.commit_file("b.txt", "b\n");
    let create_request =
        |focus: &str| ReviewRequest { focus: focus.into(), ..ReviewRequest::new(ReviewTarget::Default) };
    for (focus, option) in [
        ("HEAD~1..HEAD", "--range HEAD~1..HEAD"),
        ("origin/gone...HEAD", "--range origin/gone...HEAD"),
        ("main~.. mind the locks", "--range main~.."),
        ("HEAD~ HEAD", "--range HEAD~..HEAD"),
        ("HEAD~", "--commit HEAD~"),
        ("main", "--base main"),
    ] {
        assert_contains(&repository.expect_usage_error(&create_request(focus)).hint.unwrap(), option);
    }
    for focus in ["security", "hmm...", "../a.txt", "0..10", "the loop over start..end", "main loop", "--all"] {
        assert!(repository.prepare_in("", &create_request(focus)).is_ok(), "{focus}");
    }
}

#[test]
fn a_stale_copy_of_the_base_adds_no_commits() {
    let scenarios: [&[&str]; 6] = [
        &["remote add upstream SOURCE", "fetch -q upstream", "switch -q -c work upstream/main"],
        &["remote add company SOURCE", "fetch -q company", "switch -q -c work company/main"],
        &["fetch -q", "switch -q -c work origin/main"],
        &["pull -q SOURCE main", "switch -q -c work"],
        &[
            "fetch -q SOURCE main:refs/remotes/origin/main",
            "switch -q -c work origin/main",
            "fetch -q SOURCE +other:refs/remotes/origin/main",
        ],
        &["fetch -q SOURCE main:refs/remotes/origin/master", "switch -q -c work origin/master"],
    ];
    for (index, commands) in scenarios.into_iter().enumerate() {
        let source = TestRepository::new();
        let clone = source.clone_with_options("");
        source.run_git("branch other");
        source.commit_file("theirs.txt", "theirs\n");
        for command in commands {
            clone.run_git(&command.replace("SOURCE", source.root.to_str().unwrap()));
        }
        clone.commit_file("mine.txt", "mine\n");
        assert_eq!(clone.list_target_coverage(ReviewTarget::Default), ["mine.txt"], "{commands:?}");
        if index < 5 {
            assert_eq!(clone.list_target_coverage(ReviewTarget::Base("main".into())), ["mine.txt"], "{commands:?}");
        }
        assert_eq!(clone.list_target_coverage(ReviewTarget::Base("HEAD~2".into())), ["mine.txt", "theirs.txt"]);
    }
}

#[test]
fn a_copy_of_the_base_that_contains_the_branch_does_not_hide_it() {
    let clone = TestRepository::new().clone_with_options("");
    clone.run_git("switch -q -c work");
    clone.commit_file("mine.txt", "mine\n");
    clone.run_git("branch -f main work");
    clone.run_git("update-ref refs/remotes/staging/main work");
    assert_eq!(clone.list_target_coverage(ReviewTarget::Default), ["mine.txt"]);
}
