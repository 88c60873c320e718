//! The files that a job sees: its temporary directory, the system, and the user's package caches.

use std::path::Path;

use crate::support::*;

fn create_env(sandbox_support: SandboxSupport) -> TestEnvironment {
    let mut env = TestEnvironment::new();
    env.sandbox_support = sandbox_support;
    env
}

#[test]
fn tmp_is_private_and_shared_by_commands_and_file_tools() {
    let env = create_env(SandboxSupport::Full);
    let host_directory = tempfile::tempdir_in("/tmp").unwrap();
    let host_file = host_directory.path().join("notes");
    write_file(&host_file, "host content");
    let name = format!("{}-job", host_directory.path().display());
    env.model.set_replies([
        make_write_call(format!("{name}.py"), "from the tool\n"),
        make_bash_call(&format!("cat {name}.py; echo from the command > {name}.md; echo $TMPDIR")),
        make_read_call(format!("{name}.md")),
        make_bash_call(&format!("cat {}", host_file.display())),
        make_bash_call("touch ../escaped"),
        make_text_reply(&format!("The report is in {name}.md.")),
    ]);
    let job = env.run_cli_json(&["rescue", "--verify", &format!("test -s {name}.py"), "x"], 0);
    let results = env.model.get_tool_results();
    assert!(results[1].contains("from the tool\n/tmp") && results[2].contains("from the command"), "{results:#?}");
    assert!(!results[3].contains("host content") && results[3].contains("--allow-read"), "{}", results[3]);
    assert!(!env.root.join("escaped").exists() && !Path::new(&format!("{name}.md")).exists());

    let kept_directory = env.get_job_directory(get_job_id(&job)).join("files");
    let kept_files: Vec<_> = std::fs::read_dir(&kept_directory).unwrap().map(|entry| entry.unwrap().path()).collect();
    assert_eq!(
        kept_files.iter().map(|path| std::fs::read_to_string(path).unwrap()).collect::<Vec<_>>(),
        ["from the command\n"]
    );
    assert!(job["notes"][0].as_str().unwrap().contains(kept_files[0].to_str().unwrap()), "{job:#}");

    env.model.set_replies([make_bash_call(&format!("cat {}", host_file.display()))]);
    env.run_cli(&["rescue", "--allow-read", host_file.to_str().unwrap(), "x"]).assert_exit_code(0);
    assert!(env.model.has_received("host content"));
}

#[test]
fn without_namespaces_the_jvm_is_pointed_at_the_temporary_directory_of_the_job() {
    let mut env = create_env(SandboxSupport::LandlockOnly);
    env.set_env_var("JAVA_TOOL_OPTIONS", "-Xmx1g");
    let verify =
        r#"! touch /tmp/kimi-companion-test-file && test "$JAVA_TOOL_OPTIONS" = "-Xmx1g -Djava.io.tmpdir=\"$TMPDIR\"""#;
    env.run_cli(&["rescue", "--verify", verify, "x"]).assert_exit_code(0);
}

#[test]
fn file_tools_read_what_commands_read() {
    for sandbox_support in EACH_LEVEL {
        let env = create_env(sandbox_support);
        let [crate_file, private_file] =
            [".cargo/registry/src/lib.rs", "Documents/plans.txt"].map(|path| env.home.join(path));
        write_file(&crate_file, "crate source");
        write_file(&private_file, "private plans");
        let make_search = |path: &Path| {
            ModelReply::tool_call("Grep", json!({ "pattern": ".", "path": path, "output_mode": "content" }))
        };
        env.model.set_replies([
            make_read_call(&crate_file),
            make_read_call("/etc/passwd"),
            make_search(crate_file.parent().unwrap()),
            make_read_call(&private_file),
            make_search(&env.home),
            make_search(&env.root),
        ]);
        let job = env.run_cli_json(&["rescue", "x"], 0);
        let results = env.model.get_tool_results();
        assert!(
            results[0].contains("crate source") && results[1].contains("root:") && results[2].contains("crate source"),
            "{results:#?}"
        );
        assert_eq!(job["enforcement"]["denied"].as_array().unwrap().len(), 3, "{job:#}");
        assert!(!env.model.has_received("private plans"));
    }
}

#[test]
fn a_job_adds_to_package_caches_without_writing_those_of_the_user() {
    for sandbox_support in EACH_LEVEL {
        let env = create_env(sandbox_support);
        ["Cargo.toml", "package.json"].iter().for_each(|name| env.write_file(name, ""));
        let user_files =
            [".cargo/registry/cache/index/old.crate", ".npm/_cacache/content-v2/old"].map(|path| env.home.join(path));
        user_files.iter().for_each(|path| write_file(path, "downloaded"));
        let verify = r#"cd "${CARGO_HOME:-$HOME/.cargo}/registry/cache/index" && grep downloaded old.crate && echo > new &&
            cd "$npm_config_cache/_cacache/content-v2" && grep downloaded old && echo > new && rm old"#;
        env.run_cli(&["rescue", "--network", "--verify", verify, "x"]).assert_exit_code(0);
        assert!(user_files.iter().all(|path| path.exists() && !path.with_file_name("new").exists()));
    }
}

#[test]
fn cargo_output_outside_the_workspace_is_redirected() {
    for (sandbox_support, option) in EACH_LEVEL.into_iter().zip(["--worktree", "--web"]) {
        let mut env = create_env(sandbox_support);
        let shared_directory = env.root.join("shared-target");
        write_file(shared_directory.join("stale"), "");
        env.set_env_var("CARGO_TARGET_DIR", &shared_directory);
        let verify = r#"mkdir -p "$CARGO_TARGET_DIR" && cd "$CARGO_TARGET_DIR" && test ! -e stale && touch new"#;
        let job = env.run_cli_json(&["rescue", option, "--verify", verify, "x"], 0);
        assert!(!shared_directory.join("new").exists() && list_paths(&job["changes"]).is_empty());
    }
}

#[test]
fn a_command_cannot_redirect_a_mount() {
    let env = create_env(SandboxSupport::Full);
    env.write_file(".gitignore", "node_modules\n");
    ["app/node_modules/dep", "app/index.js", "other/index.js"].iter().for_each(|path| env.write_file(path, ""));
    write_file(env.home.join(".npm/_cacache/old"), "");
    let script = r#"for directory in /tmp/kimi-companion-* /tmp/kimi-companion-*/control "$npm_config_cache" app other; do
        mv "$directory" "$directory.moved" 2>/dev/null && echo "moved $directory"; done; ln -s "$HOME" "$PIP_CACHE_DIR""#;
    env.model.set_replies([make_bash_call(script)]);
    env.run_cli(&["rescue", "--worktree", "x"]).assert_exit_code(0);
    assert_eq!(env.model.get_tool_results(), ["moved other"]);

    // The next job would mount this cache on the link.
    write_file(env.home.join(".cache/pip/old"), "");
    let verify = r#"test -L "$PIP_CACHE_DIR" && ! touch "$PIP_CACHE_DIR/escaped""#;
    env.run_cli(&["rescue", "--verify", verify, "x"]).assert_exit_code(0);
    assert!(!env.home.join("escaped").exists());
}

#[test]
fn commands_are_sandboxed_whatever_characters_the_home_directory_has() {
    let env = TestEnvironment::with_directory_names(r#"a$b `c` "d"#, "repo");
    env.run_git(&["init", "--quiet"]);
    env.complete_setup();
    let marker_path = env.get_kimi_home().join("escaped");
    // Only the inner sandbox denies this write.
    let verify = r#"echo ran > proof && ! touch "$HOME/.kimi-code/escaped""#;
    env.run_cli(&["rescue", "--verify", verify, "x"]).assert_exit_code(0);
    assert!(env.has_file("proof") && !marker_path.exists());
    env.run_cli(&["rescue", "--no-sandbox", "--verify", verify, "x"]).assert_exit_code(4);
    assert!(marker_path.exists(), "control");
}
