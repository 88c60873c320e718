//! The locations of the state, configuration and cache directories.

use std::path::{Path, PathBuf};

use etcetera::BaseStrategy;
use etcetera::base_strategy::Xdg;
use serde::{Deserialize, Serialize};

use crate::error::{Context, Result};
use crate::fs::{compute_digest, resolve_symlinks};

/// Absolute paths with symlinks resolved; they need not exist.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Directories {
    pub home: PathBuf,
    pub state: PathBuf,
    pub xdg_config: PathBuf,
    pub xdg_cache: PathBuf,
    pub kimi_home: PathBuf,
    pub kimi_cache: PathBuf,
}

/// Returns the value of the environment variable `name`, or `None` if it is unset or empty.
pub fn read_env_var(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

impl Directories {
    pub fn discover() -> Result<Self> {
        let xdg = Xdg::new().with_context("find the home directory")?;
        let home = xdg.home_dir();
        let resolve_override = |name: &str, default: PathBuf| {
            let path = read_env_var(name).map_or(default, PathBuf::from);
            std::path::absolute(path).map(|path| resolve_symlinks(&path)).with_context(format_args!("resolve {name}"))
        };
        let state = xdg.state_dir().unwrap_or_else(|| home.join(".local/state"));
        let cache = if cfg!(target_os = "macos") { home.join("Library/Caches") } else { xdg.cache_dir() };
        Ok(Self {
            home: resolve_symlinks(home),
            state: resolve_override("KIMI_COMPANION_HOME", state.join("kimi-companion"))?,
            xdg_config: xdg.config_dir(),
            xdg_cache: xdg.cache_dir(),
            kimi_home: resolve_override("KIMI_CODE_HOME", home.join(".kimi-code"))?,
            kimi_cache: resolve_override("KIMI_CODE_CACHE_DIR", cache.join("kimi-code"))?,
        })
    }

    pub fn get_config_path(&self) -> PathBuf {
        self.xdg_config.join("kimi-companion/config.toml")
    }

    pub fn get_kimi_config_path(&self) -> PathBuf {
        self.kimi_home.join("config.toml")
    }

    /// Contains the database, the job directories and the certificates. Every job is denied access to it.
    pub fn get_store_directory(&self) -> PathBuf {
        self.state.join("store")
    }

    /// Contains the temporary worktrees and exported revisions of jobs.
    pub fn get_worktrees_directory(&self) -> PathBuf {
        self.state.join("worktrees")
    }

    /// Contains the caches of the tools that jobs run in `workspace`.
    pub fn get_tool_cache_directory(&self, workspace: &Path) -> PathBuf {
        self.state.join("cache").join(compute_digest(workspace.as_os_str().as_encoded_bytes()))
    }
}

/// Returns the hint for an inaccessible state directory, Kimi home or loopback interface.
pub fn get_unwritable_state_hint() -> &'static str {
    if read_env_var("CODEX_SANDBOX_NETWORK_DISABLED").or(read_env_var("CODEX_SANDBOX")).is_some() {
        "Kimi cannot run inside Codex's sandbox. Use the plugin's MCP tools (kimi_ask and the others), which run outside it."
    } else {
        "Set KIMI_COMPANION_HOME to a writable directory. Inside an agent's sandbox, use the MCP tools instead."
    }
}

/// Azure Pipelines and Jenkins do not set `CI`.
pub fn is_ci_run() -> bool {
    let is_set =
        |name| read_env_var(name).is_some_and(|value| !["0", "false"].contains(&value.to_lowercase().as_str()));
    ["CI", "GITHUB_ACTIONS", "TF_BUILD", "JENKINS_URL"].into_iter().any(is_set)
}

/// Returns the path of this executable.
pub fn get_current_executable() -> Result<PathBuf> {
    let path = std::env::current_exe().with_context("find the kimi-companion executable")?;
    // Linux appends " (deleted)" if an upgrade replaced the executable of a long-running `mcp` server.
    Ok(path.to_str().and_then(|path| path.strip_suffix(" (deleted)")).map_or(path.clone(), PathBuf::from))
}
