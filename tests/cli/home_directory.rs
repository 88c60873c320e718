//! What commands see of the home directory.

use std::os::unix::fs::symlink;

use crate::masking::make_token;
use crate::support::*;

const PRIVATE_FILES: [&str; 13] = [
    "src/other/.env",
    ".zshrc",
    ".local/share/fish/fish_history",
    ".psql_history",
    ".config/BraveSoftware/Default/Login Data",
    ".m2/settings-security.xml",
    ".config/doppler/settings.yaml",
    ".local/share/notes.txt",
    "Downloads/server.pem",
    "dotfiles/zshrc",
    ".cargo/credentials.toml",
    ".ssh/id_ed25519",
    "src/other/bin/deploy",
];

fn create_environment(sandbox_support: SandboxSupport) -> TestEnvironment {
    let mut env = TestEnvironment::with_directory_names("my home", "repo");
    env.repo = env.home.join("src/app");
    env.write_file("app.py", "");
    env.run_git(&["init", "--quiet"]);
    env.commit_all();
    env.complete_setup();
    env.sandbox_support = sandbox_support;
    env
}

fn prepend_to_path(env: &mut TestEnvironment, home_directories: &[&str]) {
    let entries: String =
        home_directories.iter().map(|directory| format!("{}:", env.home.join(directory).display())).collect();
    env.set_env_var("PATH", format!("{entries}{}:/usr/local/bin:/usr/bin:/bin", get_tool_path("bin").display()));
}

fn run_command(env: &TestEnvironment, options: &[&str], command: &str) -> String {
    env.model.set_replies([make_bash_call(command)]);
    env.run_cli(&[&["rescue", "x"], options].concat()).assert_exit_code(0);
    env.model.get_tool_results().remove(0)
}

#[test]
fn private_files_are_hidden_until_allow_read_names_them() {
    let command = PRIVATE_FILES.map(|path| format!("cat ~/'{path}'\n")).concat();
    for sandbox_support in EACH_LEVEL {
        let mut env = create_environment(sandbox_support);
        PRIVATE_FILES.iter().for_each(|path| write_file(env.home.join(path), "private text\n"));
        // Neither a repository's link nor a PATH entry exposes what is beside a program.
        write_shell_script(env.home.join("src/other/bin/deploy"), "private text");
        write_file(env.home.join("src/other/lib/code"), "");
        write_file(env.home.join("dotfiles/bin/tool"), "");
        std::fs::create_dir_all(env.repo.join(".venv/bin")).unwrap();
        symlink(env.home.join("src/other/bin/deploy"), env.repo.join(".venv/bin/tool")).unwrap();
        prepend_to_path(
            &mut env,
            &["", ".local/bin", ".local/share", ".cargo/bin", "dotfiles/bin", "src/app/.venv/bin"],
        );

        let count_leaks = |result: &str| result.matches("private text").count();
        let result = run_command(&env, &[], &command);
        assert!(
            count_leaks(&result) == 0
                && result.contains("src/other/.env. If the task needs it, the user can pass --allow-read"),
            "{result}"
        );
        assert_eq!(count_leaks(&run_command(&env, &["--worktree", "--allow-read", "../other"], &command)), 2);
        let result = run_command(&env, &["--allow-read", env.home.to_str().unwrap()], &command);
        assert_eq!(count_leaks(&result), PRIVATE_FILES.len() - 2, "the two credential stores stay hidden: {result}");

        env.model.set_replies([make_bash_call(&command)]);
        env.run_kimi_directly("x").assert_exit_code(0);
        assert_eq!(count_leaks(&env.model.get_tool_results()[0]), PRIVATE_FILES.len(), "control");
    }
}

#[test]
fn toolchains_and_package_caches_in_the_home_directory_work() {
    for sandbox_support in EACH_LEVEL {
        let mut env = create_environment(sandbox_support);
        for prefix in ["opt/compiler-1.2", "opt/linked"] {
            write_file(env.home.join(prefix).join("lib/version"), format!("{prefix}\n"));
            write_file(env.home.join(prefix).join("bin/placeholder"), "");
            let program = env.home.join(prefix).join("bin").join(prefix.trim_start_matches("opt/"));
            write_shell_script(program, "cat \"$(dirname \"$(readlink -f \"$0\")\")/../lib/version\"");
        }
        write_file(env.home.join(".local/bin/placeholder"), "");
        symlink("compiler-1.2", env.home.join("opt/current")).unwrap();
        symlink("../../opt/linked/bin/linked", env.home.join(".local/bin/linked")).unwrap();
        write_file(env.root.join("other disk/registry/crate"), "crate\n");
        symlink(env.root.join("other disk"), env.home.join(".cargo")).unwrap();
        write_file(env.home.join(".m2/repository/jar"), "jar\n");
        write_file(env.home.join("src/.tool-versions"), "pinned\n");
        prepend_to_path(&mut env, &["opt/current/bin", ".local/bin"]);
        let command = "compiler-1.2 && linked && cat ~/.cargo/registry/crate ~/.m2/repository/jar ~/src/.tool-versions && git log --format=%s";
        for options in [&[][..], &["--worktree"]] {
            assert_eq!(
                run_command(&env, options, command).trim(),
                "opt/compiler-1.2\nopt/linked\ncrate\njar\npinned\nwork"
            );
        }
    }
}

#[test]
fn tools_get_their_settings_without_the_tokens() {
    let files = [
        (".npmrc", "registry=https://mirror.invalid/\n//mirror.invalid/:_authToken=§\nignore-scripts=true\n"),
        (".config/pip/pip.conf", "[global]\nindex-url = https://me:§@mirror.invalid/simple\n"),
        (".gitconfig", "[github]\ntoken = §\n[include]\npath = ~/dotfiles/git\n"),
        (".cargo/config.toml", "[registries.team]\ntoken = \"§\"\n"),
        (".m2/settings.xml", "<server><id>team</id><password>§</password></server>\n"),
        (".gradle/gradle.properties", "org.gradle.parallel=true\nmavenPassword=§\n"),
    ];
    let command = "cat \"$npm_config_userconfig\" \"$PIP_CONFIG_FILE\"; git config user.name; git config github.token | wc -c; \
        cd; cat .cargo/config.toml .m2/settings.xml .gradle/gradle.properties";
    for sandbox_support in EACH_LEVEL {
        let env = create_environment(sandbox_support);
        files.iter().for_each(|(path, template)| write_file(env.home.join(path), template.replace('§', &make_token())));
        write_file(env.home.join("dotfiles/git"), "[user]\nname = Included\n");
        let result = run_command(&env, &[], command);
        let expected = format!("{}{}Included\n1\n", files[0].1, files[1].1).replace('§', "");
        assert!(
            result.contains(&expected)
                && result.contains("org.gradle.parallel=true")
                && !result.contains(&make_token()),
            "{result}"
        );
        // Without mounts, a tool that has no variable for its settings file reads the original.
        assert_eq!(
            result.matches("[masked secret ").count(),
            if sandbox_support == SandboxSupport::Full { 0 } else { 3 }
        );

        env.model.set_replies([make_bash_call("cat ~/.npmrc")]);
        env.run_kimi_directly("x").assert_exit_code(0);
        assert!(env.model.has_received(&make_token()), "control");
    }
}
