//! Detects the strongest sandbox level that works, by entering it and attempting one allowed and one forbidden write.

use std::ffi::{OsStr, OsString};
use std::path::Path;
use std::process::Stdio;

use parking_lot::Mutex;

use super::{InnerSandbox, NetworkAccess, OuterSandbox, PROBE_SUBCOMMAND, SandboxLevel, WriteAccess, platform};
use crate::config::directories;
use crate::error::{Context, Error, Result};
use crate::fs::create_private_directory;
use crate::fs::temp_directory::TempDirectory;

const ALLOWED_SUBDIRECTORY: &str = "allowed";
const WRITE_BOTH_FILES: &str = r#"echo > "$0/allowed/written"; echo > "$0/written""#;

/// Returns the strongest level for a job with or without shell commands. A successful probe is cached.
pub fn detect_best_level(has_commands: bool) -> Result<SandboxLevel> {
    static CACHED_LEVELS: [Mutex<Option<SandboxLevel>>; 2] = [Mutex::new(None), Mutex::new(None)];
    let mut cached_level = CACHED_LEVELS[usize::from(has_commands)].lock();
    let level = cached_level.map_or_else(|| probe_levels(has_commands).map(|(level, _)| level), Ok)?;
    Ok(*cached_level.insert(level))
}

/// Returns the strongest level, and for each stronger level the reason why it is unavailable.
///
/// Fails if the probe cannot run. That says nothing about the kernel, so it must not select a weaker level.
pub fn probe_levels(has_commands: bool) -> Result<(SandboxLevel, Vec<(SandboxLevel, Error)>)> {
    let mut unavailable_levels = Vec::new();
    for &level in platform::LEVELS {
        let reason = find_unavailability_reason(level, has_commands)?;
        tracing::debug!(%level, ?reason, "sandbox probed");
        match reason {
            None => return Ok((level, unavailable_levels)),
            Some(reason) => unavailable_levels.push((level, reason)),
        }
    }
    Ok((SandboxLevel::None, unavailable_levels))
}

/// Returns `None` if `level` permits the allowed write and blocks the forbidden one.
fn find_unavailability_reason(level: SandboxLevel, has_commands: bool) -> Result<Option<Error>> {
    let temp_directory = TempDirectory::create()?;
    let directory = temp_directory.path();
    let allowed_directory = directory.join(ALLOWED_SUBDIRECTORY);
    create_private_directory(&allowed_directory)?;
    // With commands, the outer sandbox allows both writes, so that the probe tests the inner sandbox.
    let allowed_paths = vec![if has_commands { directory.to_owned() } else { allowed_directory.clone() }];
    let sandbox = OuterSandbox {
        level,
        write_access: WriteAccess { allowed_paths, read_only_paths: vec![] },
        command_network: has_commands.then_some(NetworkAccess::Ports(vec![])),
        covered_files: vec![],
        mounts: Default::default(),
        cwd: directory.to_owned(),
    };
    let program = if has_commands { directories::get_current_executable()? } else { "/bin/sh".into() };
    let mut command = sandbox.create_command(&program)?;
    if has_commands {
        command.args([PROBE_SUBCOMMAND, &serde_json::to_string(&level).with_context("serialize the sandbox level")?]);
    } else {
        command.args(["-c", WRITE_BOTH_FILES]);
    }
    command.arg(directory).current_dir(directory).stdin(Stdio::null());
    let output = command.output().with_context("start the sandbox probe")?;
    let is_enforced = allowed_directory.join("written").exists() && !directory.join("written").exists();
    Ok((!is_enforced).then(|| Error::system(String::from_utf8_lossy(&output.stderr))))
}

/// The entry point of the probe process, which runs in the outer sandbox and tests the inner one.
pub fn run_probe(arguments: &[OsString]) -> Result<u8> {
    let [level, directory] = arguments else { return Err(Error::usage("Usage: __probe LEVEL_JSON DIRECTORY")) };
    let allowed_paths = vec![Path::new(directory).join(ALLOWED_SUBDIRECTORY)];
    let level = serde_json::from_slice(level.as_encoded_bytes()).with_context("parse the sandbox level")?;
    let sandbox = InnerSandbox::new(level, WriteAccess { allowed_paths, read_only_paths: vec![] }, directory.into());
    let sandbox = InnerSandbox { network: NetworkAccess::Ports(vec![]), ..sandbox };
    let mut command =
        platform::enter_inner_sandbox(&sandbox, OsStr::new("/bin/sh")).with_context("enter the sandbox")?;
    command.args(["-c", WRITE_BOTH_FILES]).arg(directory).status().with_context("enter the sandbox").map(|_| 0)
}
