use std::os::unix::fs::PermissionsExt;

use super::*;

#[test]
fn rows_have_line_numbers_and_context() {
    let repository = TestRepository::new();
    repository.commit_file("long.txt", make_numbered_lines(400));
    repository.write_file("long.txt", make_numbered_lines(400).replace("line 100\n", "first\nsecond\n"));
    repository.write_file("a.txt", "one\ntwo");
    let prompts = join_prompts(&repository.prepare(ReviewTarget::Uncommitted));
    assert_contains(&prompts, "=== a.txt (changed file)\n 1|one\n-|two\n+2|two\n\\ no line end\n");
    assert_contains(&prompts, "=== long.txt (changed file)\n...\n 80|line 80\n");
    assert_contains(&prompts, " 99|line 99\n-|line 100\n+100|first\n+101|second\n 102|line 101\n");
    assert_contains(&prompts, " 121|line 120\n...\n");
}

#[test]
fn headings_describe_renames_deletions_modes_and_empty_files() {
    let repository = TestRepository::new();
    repository.write_file("gone.txt", "guard\n");
    repository.commit_file("old.txt", make_numbered_lines(300));
    repository.remove_file("old.txt");
    repository.remove_file("gone.txt");
    repository.write_file("new.txt", make_numbered_lines(301));
    repository.write_file("empty.txt", "");
    fs::set_permissions(repository.root.join("a.txt"), fs::Permissions::from_mode(0o755)).unwrap();
    let prompts = join_prompts(&repository.prepare(ReviewTarget::Uncommitted));
    assert_contains(&prompts, "=== new.txt (changed file; renamed from old.txt)\n...\n 281|");
    assert_contains(&prompts, "=== gone.txt (deleted file)\n-|guard\n");
    assert_contains(&prompts, "=== empty.txt (new file; empty)");
    assert_contains(&prompts, "=== a.txt (was: file; now: executable file; same content)");
}

#[test]
fn special_characters_in_names_are_literal() {
    let repository = TestRepository::new();
    let names = ["*", "--stat", ":(top)x", "line\n=== end", "with space.txt", "购物车/价格.py"];
    names.iter().for_each(|name| repository.write_file(name, "x\n"));
    let spec = repository.prepare(ReviewTarget::Uncommitted);
    assert_eq!(repository.list_coverage(&spec), names);
    assert_contains(&join_prompts(&spec), r#"=== "line\n=== end" (new file)"#);
    for name in names {
        assert!(
            repository.review_with_findings(&spec, json!([{"title": "t", "file": name, "line": 1}])).findings[0]
                .located,
            "{name}"
        );
    }
}

#[test]
#[cfg(target_os = "linux")]
fn a_name_that_is_not_utf8_is_reviewed() {
    use std::os::unix::ffi::OsStrExt;
    let repository = TestRepository::new();
    repository.write_file(std::ffi::OsStr::from_bytes(b"caf\xe9.txt"), make_token());
    repository.run_git("add .");
    assert_eq!(repository.list_target_coverage(ReviewTarget::Staged), ["caf\u{fffd}.txt"]);
    repository.write_file(std::ffi::OsStr::from_bytes(b"caf\xe9.env"), make_token());
    repository.run_git("add .");
    assert!(repository.root.join(&repository.prepare(ReviewTarget::Staged).get_withheld_paths()[0]).exists());
}

#[test]
fn other_encodings_and_line_endings_are_reviewed_as_text() {
    let utf16 = |text: &str| format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>();
    let repository = TestRepository::new();
    repository.write_file("crlf.txt", "a\r\nb\r\n");
    repository.write_file("latin.txt", b"same\ncaf\xe9\n");
    repository.commit_file("wide.txt", utf16("a\r\n你好\r\n"));
    repository.write_file("a.txt", "one\r\ntwo\r\n");
    repository.write_file("crlf.txt", "a\r\nc\r\n");
    repository.write_file("latin.txt", b"same\ncaf\xe8\n");
    repository.write_file("wide.txt", utf16("a\r\n再见\r\n"));
    let prompts = join_prompts(&repository.prepare(ReviewTarget::Uncommitted));
    assert_contains(&prompts, "line ends went from LF to CRLF");
    assert_contains(&prompts, " 1|a\n-|b\n+2|c\n");
    assert_contains(&prompts, " 1|same\n-|caf\\xe9\n+2|caf\\xe8\n");
    assert_contains(&prompts, " 1|a\n-|你好\n+2|再见\n");
}

#[test]
fn symlinks_are_never_followed_and_fifos_never_opened() {
    let (repository, outside) = (TestRepository::new(), TestRepository::new_without_git());
    outside.write_file("inner.txt", "PRIVATE\n");
    repository.commit_file("directory/inner.txt", "inner\n");
    fs::remove_dir_all(repository.root.join("directory")).unwrap();
    repository.create_symlink("directory", &outside.root);
    repository.create_symlink("out", outside.root.join("inner.txt"));
    repository.create_symlink("broken", "nowhere");
    repository.remove_file("a.txt");
    for pipe in ["a.txt", "stray-pipe"] {
        nix::unistd::mkfifo(&repository.root.join(pipe), nix::sys::stat::Mode::S_IRWXU).unwrap();
    }
    let spec = repository.prepare(ReviewTarget::Uncommitted);
    assert_eq!(
        repository.list_coverage(&spec),
        ["broken", "directory", "directory/inner.txt", "out", "a.txt: special file"]
    );
    assert_contains(&join_prompts(&spec), "=== broken (new symbolic link, shown as its target)\n+1|nowhere\n");
    let cited = ["out", "directory/inner.txt", "a.txt", "stray-pipe"]
        .map(|file| json!({"title": "t", "file": file, "line": 1}));
    let review = repository.review_with_findings(&spec, json!(cited));
    assert!(!format!("{spec:?}{review:?}").contains("PRIVATE"));
}

#[test]
fn a_file_can_become_a_directory() {
    let repository = TestRepository::new();
    repository.remove_file("a.txt");
    repository.write_file("a.txt/inside", "new\n");
    assert_eq!(repository.list_target_coverage(ReviewTarget::Uncommitted), ["a.txt", "a.txt/inside"]);
}

#[test]
fn generated_and_binary_files_are_skipped_unless_requested() {
    let repository = TestRepository::new();
    repository.commit_file(".gitattributes", "api/* linguist-generated\nkept.lock -linguist-generated\n");
    for file in ["Cargo.lock", "api/client.ts", "app.min.js", "kept.lock"] {
        repository.write_file(file, "text\n");
    }
    repository.write_file("logo.png", b"\x89PNG\0");
    repository.write_file("types.go", "// Code generated by stringer. DO NOT EDIT.\n");
    fs::File::create(repository.root.join("huge.log")).unwrap().set_len(limits::MAX_FILE_BYTES + 1).unwrap();
    let skipped = "Cargo.lock: lock file, api/client.ts: generated, app.min.js: generated, huge.log: too large, \
                   logo.png: binary, types.go: generated";
    assert_eq!(repository.list_target_coverage(ReviewTarget::Uncommitted).join(", "), format!("kept.lock, {skipped}"));
    let request = ReviewRequest { paths: vec!["Cargo.lock".into()], ..ReviewRequest::new(ReviewTarget::Uncommitted) };
    assert_eq!(repository.list_coverage(&repository.prepare_in("", &request).unwrap()), ["Cargo.lock"]);
}

#[test]
fn a_change_cannot_exempt_its_own_files() {
    let repository = TestRepository::new();
    repository.write_file(".gitattributes", "a.txt -diff\nb.txt binary\n");
    repository.write_file("a.txt", "// @generated\nevil\n");
    repository.write_file("b.txt", "evil\n");
    assert_eq!(repository.list_target_coverage(ReviewTarget::Uncommitted), [".gitattributes", "a.txt", "b.txt"]);

    let repository = TestRepository::new();
    repository.commit_file(".gitattributes", "api/* linguist-generated\n");
    ["one", "two", "three.lock"]
        .iter()
        .for_each(|name| repository.commit_file(name, name.to_string() + &make_numbered_lines(30)));
    repository.write_file("a.txt", "one\nevil\0\n");
    fs::create_dir(repository.root.join("api")).unwrap();
    ["one one.min.js", "two api/two", "three.lock 3.lock"]
        .iter()
        .for_each(|names| _ = repository.run_git(&format!("mv {names}")));
    assert_eq!(
        repository.list_target_coverage(ReviewTarget::Uncommitted),
        ["a.txt", "api/two", "one.min.js", "3.lock: lock file"]
    );
    repository.write_file("a.txt", b"\x89PNG\0");
    assert!(repository.list_target_coverage(ReviewTarget::Uncommitted).contains(&"a.txt: binary".to_owned()));
}

#[test]
fn secrets_are_withheld_or_masked_and_reported() {
    let repository = TestRepository::new();
    let key = |line: &str| {
        format!(
            "-----BEGIN PRIVATE KEY-----\n{}{line}\n-----END PRIVATE KEY-----\n",
            format!("{}\n", "Ab1+".repeat(16)).repeat(250)
        )
    };
    repository.write_file("prod.env", "PASSWORD=hunter2\n");
    repository.write_file("key.txt", key(&"Cd2/".repeat(16)));
    repository.commit_file("old.py", format!("key = '{}'\n", make_token()));
    repository.run_git("mv prod.env settings.txt");
    repository.write_file(".env", "PASSWORD=hunter3\n");
    repository.write_file("key.txt", key(&"Ef3/".repeat(16)));
    repository.write_file("old.py", "key = read()\n");
    repository.write_file("new.py", format!("use('{}')\n", make_token()));
    let spec = repository.prepare(ReviewTarget::Uncommitted);
    let cited = [".env", "settings.txt", "new.py"].map(|file| json!({"title": make_token(), "file": file, "line": 1}));
    let review = repository.review_with_findings(&spec, json!(cited));
    for secret in ["hunter", "Ab1+", "Cd2/", "Ef3/", &make_token()] {
        assert!(!format!("{spec:?}{review:?}").contains(secret), "{secret}");
    }
    assert_contains(&join_prompts(&spec), "-|[masked secret]\n+252|[masked secret]\n");
    assert_eq!(review.coverage.masked, ["key.txt", "new.py", "old.py"]);
    assert_eq!(repository.list_coverage(&spec)[3..], [".env: secret", "settings.txt: secret"]);
    assert_eq!(spec.get_withheld_paths(), [".env", "settings.txt"].map(PathBuf::from));
}

#[test]
fn git_settings_do_not_affect_the_prompts() {
    let repository = TestRepository::new();
    repository.write_file(".gitattributes", "*.txt diff=odd\n");
    repository.commit_file("sub/old.txt", make_numbered_lines(30));
    repository.run_git("switch -q -c feature");
    repository.run_git("mv sub/old.txt sub/新.txt");
    repository.commit_file("a.txt", "one\n\n2\n");
    repository.write_file("untracked.txt", "u\n");
    let all = || {
        [ReviewTarget::Default, ReviewTarget::Commit("HEAD".into())]
            .map(|target| join_prompts(&repository.prepare_in("sub", &ReviewRequest::new(target)).unwrap()))
    };
    let before = all();
    let settings = "[diff]\nexternal=false\nnoprefix\nmnemonicPrefix\nrelative\nrenames=false\nrenameLimit=1\ncontext=0\n\
        orderFile=missing\nsuppressBlankEmpty\n[diff \"odd\"]\ntextconv=false\ncommand=false\nbinary\n[color]\nui=always\n\
        [core]\npager=false\nquotePath\nabbrev=4\n[status]\nshowUntrackedFiles=no\nbranch\nrelativePaths\n\
        [log]\nshowSignature\n[i18n]\nlogOutputEncoding=UTF-16\n";
    repository.write_file(".git/config", fs::read_to_string(repository.root.join(".git/config")).unwrap() + settings);
    assert_eq!(all(), before);
}

#[test]
fn line_ending_conversion_does_not_appear_in_the_diff() {
    let repository = TestRepository::new();
    repository.run_git("config core.autocrlf true");
    repository.run_git("config core.safecrlf true");
    repository.write_file("a.txt", "one\r\n2\r\n");
    repository.write_file("b.txt", "lf\n");
    assert_contains(&join_prompts(&repository.prepare(ReviewTarget::Uncommitted)), " 1|one\n-|two\n+2|2\n");
}

#[test]
fn bytes_that_are_not_utf8_are_escaped_reversibly_and_reported() {
    let repository = TestRepository::new();
    repository.write_file("gbk.py", [b"# \xc4\xe3 '\\xe3'\n\xe9", make_token().as_bytes(), b"\n"].concat());
    let spec = repository.prepare(ReviewTarget::Uncommitted);
    assert_contains(&join_prompts(&spec), r"+1|# \xc4\xe3 '\x5cxe3'");
    let review = repository.review_with_findings(&spec, json!([{"title": "t", "file": "gbk.py", "line": 1}]));
    assert_eq!(review.coverage.not_utf8, ["gbk.py"]);
    assert!(!format!("{spec:?}{review:?}").contains(&make_token()));
}

#[test]
fn working_tree_encoding_applies_to_diffs_and_excerpts() {
    let encodings = [
        ("GBK", encoding_rs::GBK, "你好"),
        ("CP932", encoding_rs::SHIFT_JIS, "表示"),
        ("ISO-8859-1", encoding_rs::WINDOWS_1252, "café"),
    ];
    for (label, encoding, word) in encodings {
        let repository = TestRepository::new();
        let encode = |last_line: &str| {
            encoding.encode(&format!("{word}\n{}{last_line}\n", make_numbered_lines(300))).0.into_owned()
        };
        repository.commit_file("old.txt", encode("old"));
        repository.write_file(".gitattributes", format!("old.txt working-tree-encoding={label}\n"));
        repository.write_file("old.txt", encode(word));
        let spec = repository.prepare(ReviewTarget::Uncommitted);
        assert_contains(&join_prompts(&spec), "=== old.txt (changed file)\n...\n 282|");
        assert_contains(&join_prompts(&spec), &format!("-|old\n+302|{word}\n"));
        let review = repository.review_with_findings(&spec, json!([{"title": "t", "file": "old.txt", "line": 1}]));
        assert_eq!(review.findings[0].excerpt.as_ref().unwrap().lines[0], word);
        assert!(review.coverage.not_utf8.is_empty());
    }
}

#[test]
fn a_notebook_is_reviewed_as_the_source_of_its_cells() {
    let create_notebook = |last_line: &str, image: &str| {
        let create_cell = |line: &str| {
            let outputs = json!([{"data": {"image/png": image.repeat(60_000)}}]);
            json!({"cell_type": "code", "outputs": outputs, "source": ["plot(\"a\")\n", line]})
        };
        let cells: Vec<_> = ["x = 1"; 9].into_iter().chain([last_line]).map(create_cell).collect();
        json!({"cells": cells, "nbformat": 4})
    };
    let repository = TestRepository::new();
    repository.commit_file("a.ipynb", format!("{:#}", create_notebook("x = 1", "AAAA")));
    let text = format!("{:#}", create_notebook("x = 1 / 0", "BBBB"));
    repository.write_file("a.ipynb", &text);
    repository.write_file("minified.ipynb", json!({"cells": [{"source": "a\nb", "cell_type": "raw"}]}).to_string());
    repository.write_file("conflict.ipynb", "<<<<<<< HEAD\n");
    let line = 1 + text.lines().position(|line| line.contains("1 / 0")).unwrap();
    let spec = repository.prepare(ReviewTarget::Uncommitted);
    let prompts = join_prompts(&spec);
    assert!(spec.batches.len() == 1 && prompts.len() < 2_000, "{}", prompts.len());
    assert_contains(&prompts, &format!(" {}|plot(\"a\")\n-|x = 1\n+{line}|x = 1 / 0\n", line - 1));
    assert_contains(&prompts, "+1|# %% [raw]\n+1|a\n+1|b\n");
    assert_contains(&prompts, "+1|<<<<<<< HEAD\n");
    repository.run_git("add .");
    for spec in [spec, repository.prepare(ReviewTarget::Staged)] {
        let review = repository.review_with_findings(&spec, json!([{"title": "t", "file": "a.ipynb", "line": line}]));
        let excerpt = review.findings[0].excerpt.as_ref().unwrap();
        assert_eq!(excerpt.lines[line - excerpt.first_line], "x = 1 / 0");
    }
}
