//! Finds the Kimi program, and detects when it has changed.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde::{Deserialize, Serialize};

use super::version_shim::resolve_shim;
use crate::config::directories::{Directories, get_current_executable, read_env_var};
use crate::error::{Error, Result};
use crate::fs::{compute_digest, fingerprint_file, resolve_symlinks, trusted_path};

/// A release that passes every check; the tests run on it.
pub const KNOWN_GOOD_VERSION: &str = "2.12.0";
const PROGRAM_VARIABLE: &str = "KIMI_COMPANION_KIMI";

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct KimiProgram {
    pub path: PathBuf,
    /// The Node that a version manager selects in the project, if `node` on PATH is its shim.
    managed_node: Option<PathBuf>,
    /// Covers Kimi's files, Node and this program.
    pub fingerprint: String,
}

pub fn format_install_command() -> String {
    format!("npm install -g @moonshot-ai/kimi-code@{KNOWN_GOOD_VERSION}")
}

impl KimiProgram {
    /// A version manager's shim is resolved as it would be in `project_directory`.
    pub fn find(directories: &Directories, project_directory: &Path) -> Result<Self> {
        let path = match read_env_var(PROGRAM_VARIABLE) {
            Some(name) => trusted_path::find_program(&name).ok_or_else(|| {
                Error::not_ready(format!(
                    "Kimi was not found: {PROGRAM_VARIABLE} names `{name}`, which is not an executable file."
                ))
                .with_hint(format!("Correct or unset {PROGRAM_VARIABLE}."))
            })?,
            None => {
                let install_directories = [
                    directories.kimi_home.join("bin"),
                    directories.home.join(".kimi-code/bin"),
                    directories.home.join(".local/bin"),
                ];
                let installed_paths = install_directories.map(|directory| directory.join("kimi"));
                let mut candidates = std::iter::once(PathBuf::from("kimi")).chain(installed_paths);
                candidates.find_map(trusted_path::find_program).ok_or_else(|| {
                    Error::not_ready("The Kimi Code CLI was not found.").with_hint(format!(
                        "Install it with `{}`, or name it in {PROGRAM_VARIABLE}.",
                        format_install_command()
                    ))
                })?
            }
        };
        let path = resolve_shim(&path, project_directory)?.unwrap_or(path);
        let node = trusted_path::find_program("node").unwrap_or_default();
        let managed_node = if is_script(&path) { resolve_shim(&node, project_directory)? } else { None };
        let fingerprint =
            compute_fingerprint(&path, managed_node.as_ref().unwrap_or(&node), &get_current_executable()?);
        Ok(Self { path, managed_node, fingerprint })
    }

    /// Makes the Kimi that `command` starts find its Node in any working directory.
    pub fn select_node(&self, command: &mut Command) {
        if let Some(directory) = self.managed_node.as_deref().and_then(Path::parent) {
            trusted_path::prepend_to_path(command, directory);
        }
    }

    /// The directory of the code that runs as Kimi.
    pub fn get_install_directory(&self) -> PathBuf {
        resolve_symlinks(&self.path).parent().map(Path::to_owned).unwrap_or_default()
    }
}

/// A native build of Kimi is not a script, and needs no Node.
fn is_script(path: &Path) -> bool {
    let mut magic = [0; 2];
    File::open(path).and_then(|mut file| file.read_exact(&mut magic)).is_ok() && magic == *b"#!"
}

pub fn compute_fingerprint(kimi: &Path, node: &Path, companion: &Path) -> String {
    // An npm install is a small launcher beside its bundle.
    let bundle = resolve_symlinks(kimi).with_file_name("app.mjs");
    compute_digest(
        [kimi, &bundle, node, companion].map(|part| fingerprint_file(&resolve_symlinks(part))).join("\n").as_bytes(),
    )
}
