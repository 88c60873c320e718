//! Resolves the shim of a version manager such as asdf or mise to the program that it runs in a project.
//!
//! A shim chooses by the working directory, which for a certification or a worktree is not the project. Resolving it once
//! also keeps a job from choosing the next Kimi by editing `.tool-versions`.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use crate::error::{Context, Error, Result};
use crate::fs::temp_directory::TempDirectory;
use crate::fs::{read_regular_file, resolve_symlinks, trusted_path};
use crate::sandbox::{self, OuterSandbox};

const MAX_SCRIPT_BYTES: u64 = 16 << 10;

/// Returns `None` if `program` is not a shim, or if its manager selects no version in `project_directory`.
pub fn resolve_shim(program: &Path, project_directory: &Path) -> Result<Option<PathBuf>> {
    let Some((manager, name)) = find_manager(program).zip(program.file_name()) else { return Ok(None) };
    // A manager may run code that the project's settings name.
    let temp_directory = TempDirectory::create()?;
    let sandbox =
        OuterSandbox::without_commands(sandbox::detect_best_level(false)?, temp_directory.path(), project_directory);
    let mut command = sandbox.create_command(&manager)?;
    command.arg("which").arg(name).current_dir(project_directory).stdin(Stdio::null());
    command.env("PWD", project_directory).env("TMPDIR", temp_directory.path());
    let output = command.output().with_context(format_args!("run {}", manager.display()))?;
    let target = project_directory.join(String::from_utf8_lossy(&output.stdout).trim_end());
    if !output.status.success() || !target.is_file() {
        return Ok(None);
    }
    let resolved_paths = [target.parent().unwrap_or(&target), &target].map(resolve_symlinks);
    if resolved_paths.iter().any(|path| trusted_path::is_excluded(path)) {
        let message = format!(
            "The shim {} leads to {}, which a job or a repository could write.",
            program.display(),
            target.display()
        );
        return Err(Error::not_ready(message).with_hint("Select a version that is installed outside the workspace."));
    }
    Ok(Some(resolved_paths[0].join(target.file_name().unwrap_or(name))))
}

/// A shim of mise is a symlink to mise. One of asdf or nodenv is a script that ends with `exec MANAGER exec NAME`.
fn find_manager(program: &Path) -> Option<PathBuf> {
    program.parent().filter(|directory| directory.ends_with("shims"))?;
    let is_mise = |path: &PathBuf| path.file_name() == Some(OsStr::new("mise"));
    if let Ok(link_target) = program.read_link() {
        return [program.with_file_name("").join(link_target), resolve_symlinks(program)].into_iter().find(is_mise);
    }
    program.metadata().ok().filter(|file| file.len() <= MAX_SCRIPT_BYTES)?;
    trusted_path::find_program(parse_manager(&String::from_utf8(read_regular_file(program)?).ok()?)?)
}

fn parse_manager(script: &str) -> Option<String> {
    script.lines().rev().find_map(|line| match &shlex::split(line)?[..] {
        [builtin, manager, subcommand, ..] if builtin == "exec" && subcommand == "exec" => Some(manager.clone()),
        _ => None,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_manager_is_read_from_a_script() {
        let cases = [
            ("# asdf-plugin: nodejs 26.0.0\nexec asdf exec \"kimi\" \"$@\"", Some("asdf")),
            ("exec /opt/asdf/bin/asdf exec \"kimi\" \"$@\" # asdf_allow: ' asdf '\n", Some("/opt/asdf/bin/asdf")),
            ("set -e\nexec \"/my home/nodenv\" exec \"$program\" \"$@\"\n", Some("/my home/nodenv")),
            ("exec node main.mjs \"$@\"\n", None),
        ];
        for (script, expected) in cases {
            assert_eq!(parse_manager(script).as_deref(), expected);
        }
    }
}
