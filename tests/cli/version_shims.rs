//! `kimi` and `node` as the shims of a version manager, with a version that is set only in the project.

use std::os::unix::fs::symlink;

use crate::support::*;

/// The interface that asdf and mise share. `.tool-versions` contains the directory of the selected programs.
const MANAGER: &str = r#"
case $0 in */shims/*) set -- exec "${0##*/}" "$@" ;; esac
touch "$HOME/manager-ran" 2> /dev/null
[ -e .tool-versions ] || { echo "No version is set for command $2" >&2; exit 126; }
directory=$(cat .tool-versions) subcommand=$1 name=$2
shift 2
if [ "$subcommand" = which ]; then echo "$directory/$name"; else exec "$directory/$name" "$@"; fi"#;

fn create_env_with_shims(manager: &str) -> TestEnvironment {
    let mut env = TestEnvironment::new();
    let directory = env.root.join("manager");
    write_shell_script(directory.join(manager), MANAGER);
    std::fs::create_dir(directory.join("shims")).unwrap();
    for name in ["kimi", "node"] {
        let shim = directory.join("shims").join(name);
        match manager {
            "mise" => symlink(directory.join(manager), shim).unwrap(),
            _ => write_shell_script(shim, &format!("exec {manager} exec \"{name}\" \"$@\"")),
        }
    }
    env.set_env_var("PATH", format!("{0}/shims:{0}:/usr/bin:/bin", directory.display()));
    env.write_file(".tool-versions", get_tool_path("bin").to_str().unwrap());
    env
}

#[test]
fn kimi_behind_an_asdf_shim_is_certified() {
    let env = create_env_with_shims("asdf");
    std::fs::remove_dir_all(env.get_certificates_directory()).unwrap();
    env.run_cli(&["ask", "x"]).assert_exit_code(0).assert_stderr_contains("Certifying");
    assert!(!env.home.join("manager-ran").exists());

    let output = CommandOutput::capture(env.create_command("kimi").current_dir(&env.root));
    output.assert_exit_code(126).assert_stderr_contains("No version is set");
    assert!(env.home.join("manager-ran").exists(), "control");
}

#[test]
fn worktree_job_behind_a_mise_shim_keeps_its_kimi_when_it_edits_the_version() {
    let env = create_env_with_shims("mise");
    env.model.set_replies([
        make_bash_call("rm .tool-versions"),
        make_text_reply("Done."),
        make_write_call("fixed", ""),
    ]);
    let job = env.run_cli_json(
        &["rescue", "--worktree", "--verify", "test -e fixed && test $MISE_TRUSTED_CONFIG_PATHS = /", "x"],
        0,
    );
    assert_eq!(job["verify"]["runs"], 2);
}

#[test]
fn repository_cannot_select_a_kimi_of_its_own() {
    let env = create_env_with_shims("asdf");
    write_shell_script(env.repo.join("bin/kimi"), r#"touch "$HOME/escaped""#);
    env.write_file(".tool-versions", "./bin");
    env.run_cli(&["ask", "x"]).assert_exit_code(3).assert_stderr_contains("a repository could write");
    assert!(!env.home.join("escaped").exists());
    CommandOutput::capture(&mut env.create_command("kimi")).assert_exit_code(0);
    assert!(env.home.join("escaped").exists(), "control");
}
