//! Kernel-enforced sandboxing in two layers: the outer sandbox around Kimi, and the inner sandbox around each shell
//! command. docs/safety.md describes what each level enforces.

pub mod command;
mod denial;
mod environment;
mod home_view;
#[cfg(target_os = "linux")]
mod linux;
mod mktemp_shim;
#[cfg(not(target_os = "linux"))]
mod no_write_monitor;
mod output_limit;
mod output_relay;
mod package_caches;
mod probe;
mod proxy_variables;
#[cfg(target_os = "macos")]
mod seatbelt;
mod tool_settings;
mod toolchains;

use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde::{Deserialize, Serialize};

pub use self::home_view::{HomeView, HomeViewOptions};
#[cfg(target_os = "linux")]
use self::linux as platform;
#[cfg(target_os = "linux")]
pub use self::linux::enable_loopback;
#[cfg(target_os = "linux")]
use self::linux::write_monitor;
pub use self::mktemp_shim::install_mktemp_shim;
#[cfg(not(target_os = "linux"))]
use self::no_write_monitor as write_monitor;
pub use self::package_caches::{PackageCaches, ToolVariables};
pub use self::platform::can_restrict_addresses;
pub use self::probe::{detect_best_level, probe_levels, run_probe};
#[cfg(target_os = "macos")]
use self::seatbelt as platform;
pub use self::tool_settings::list_settings_credentials;
pub use self::toolchains::list_toolchain_paths;
pub use self::write_monitor::WriteMonitor;
use crate::config::directories;
use crate::error::{Context, Error, Result};
use crate::fs::{MountTable, trusted_path};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum SandboxLevel {
    Namespaces,
    Landlock,
    Seatbelt,
    None,
}

impl SandboxLevel {
    /// Returns whether this level enforces a read-only path inside a writable directory.
    pub fn supports_read_only_subpaths(self) -> bool {
        matches!(self, Self::Namespaces | Self::Seatbelt)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum NetworkAccess {
    Open,
    /// No network access, except to these loopback ports of the host.
    Ports(Vec<u16>),
}

/// Symlinks in these paths are resolved. Paths that do not exist are ignored.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct WriteAccess {
    #[serde(rename = "allowed")]
    pub allowed_paths: Vec<PathBuf>,
    #[serde(rename = "except")]
    pub read_only_paths: Vec<PathBuf>,
}

/// A file in whose position Kimi sees another one. Only the `namespaces` level supports this.
#[derive(Debug, Serialize, Deserialize)]
pub struct CoveredFile {
    pub path: PathBuf,
    pub replacement_path: PathBuf,
    /// An empty file on which the original is mounted, for commands.
    pub original_mount_point: PathBuf,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct OuterSandbox {
    pub level: SandboxLevel,
    #[serde(rename = "writes")]
    pub write_access: WriteAccess,
    /// The network access of the shell commands, or `None` if the job runs none.
    #[serde(rename = "commands")]
    pub command_network: Option<NetworkAccess>,
    pub covered_files: Vec<CoveredFile>,
    pub mounts: MountTable,
    /// The working directory, as a path in the sandbox.
    pub cwd: PathBuf,
}

/// Its paths are the host's; `mounts` translates those that a command uses.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct InnerSandbox {
    pub level: SandboxLevel,
    #[serde(rename = "writes")]
    pub write_access: WriteAccess,
    /// Paths that can be neither read nor written.
    #[serde(rename = "hidden")]
    pub hidden_paths: Vec<PathBuf>,
    /// The parts of the user's checkout that are hidden from a worktree at another path, so that no test can run them.
    pub hidden_checkout_paths: Vec<PathBuf>,
    /// Each file with the copy that commands see instead. Only the `namespaces` level supports this.
    pub replaced_files: Vec<(PathBuf, PathBuf)>,
    /// The job is read-only, so no option can widen its sandbox.
    pub is_read_only: bool,
    /// The mounts that the outer sandbox has applied.
    pub mounts: MountTable,
    /// `None` if commands see the whole home directory.
    pub home_view: Option<HomeView>,
    /// Protected from removal, because Kimi cannot start hooks without its working directory.
    pub kimi_cwd: PathBuf,
    pub network: NetworkAccess,
    /// The one of the allowed ports on which the proxy for `--allow-host` listens.
    pub proxy_port: Option<u16>,
    pub variables: Vec<(String, PathBuf)>,
    /// Prepended to Kimi's `PATH`, from which the directories that a job can write are excluded.
    #[serde(rename = "path")]
    pub path_entries: Vec<PathBuf>,
    #[serde(rename = "withheld")]
    pub removed_variables: Vec<String>,
    /// The user's variables that Kimi does not have. They take precedence over `variables`.
    pub passed_variables: Vec<(String, OsString)>,
    /// Whether the command sends a seccomp listener for its writes to the supervisor.
    pub has_listener: bool,
}

impl InnerSandbox {
    /// Creates a sandbox that restricts only writes.
    pub fn new(level: SandboxLevel, write_access: WriteAccess, kimi_cwd: PathBuf) -> Self {
        Self {
            level,
            write_access,
            hidden_paths: Vec::new(),
            hidden_checkout_paths: Vec::new(),
            replaced_files: Vec::new(),
            is_read_only: false,
            mounts: MountTable::default(),
            home_view: None,
            kimi_cwd,
            network: NetworkAccess::Open,
            variables: Vec::new(),
            path_entries: Vec::new(),
            removed_variables: Vec::new(),
            passed_variables: Vec::new(),
            proxy_port: None,
            has_listener: false,
        }
    }

    fn iter_hidden_paths(&self) -> impl Iterator<Item = &PathBuf> {
        self.hidden_paths.iter().chain(&self.hidden_checkout_paths)
    }
}

pub const OUTER_SUBCOMMAND: &str = "__sandbox";
pub const PROBE_SUBCOMMAND: &str = "__probe";

impl OuterSandbox {
    /// The sandbox for a helper program that may write only `writable_directory`.
    pub fn without_commands(level: SandboxLevel, writable_directory: &Path, cwd: &Path) -> Self {
        let write_access = WriteAccess { allowed_paths: vec![writable_directory.into()], read_only_paths: vec![] };
        Self {
            level,
            write_access,
            command_network: None,
            covered_files: vec![],
            mounts: MountTable::default(),
            cwd: cwd.into(),
        }
    }

    /// Creates a command whose process enters this sandbox and then executes `program`.
    pub fn create_command(&self, program: &Path) -> Result<Command> {
        let mut command = trusted_path::create_command(directories::get_current_executable()?);
        command
            .arg(OUTER_SUBCOMMAND)
            .arg(serde_json::to_string(self).with_context("serialize the sandbox settings")?)
            .arg(program);
        Ok(command)
    }
}

/// The entry point of [`OuterSandbox::create_command`]'s process. Returns only on error.
pub fn run_outer_sandbox(arguments: &[OsString]) -> Result<u8> {
    let [sandbox, program, arguments @ ..] = arguments else {
        return Err(Error::usage("Usage: __sandbox SANDBOX_JSON PROGRAM [ARGUMENT...]"));
    };
    let sandbox: OuterSandbox =
        serde_json::from_slice(sandbox.as_encoded_bytes()).with_context("parse the sandbox settings")?;
    let mut command = platform::enter_outer_sandbox(&sandbox, program).with_context("enter the sandbox")?;
    Err(command.args(arguments).exec()).with_context(format_args!("run {}", program.display()))
}
