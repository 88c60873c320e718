//! The agent hosts that have a plugin, and where each is installed.

use std::path::{Path, PathBuf};

use serde::Serialize;

use super::directories::read_env_var;
use crate::fs::trusted_path;

/// A variant's lowercase name is that of the host's program.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, strum::Display, strum::IntoStaticStr, strum::VariantArray)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum AgentHost {
    Claude,
    Codex,
    Dsh,
}

impl AgentHost {
    pub fn get_title(self) -> &'static str {
        match self {
            Self::Claude => "Claude Code",
            Self::Codex => "Codex",
            Self::Dsh => "DeepSeek Harness",
        }
    }

    pub fn find_program(self) -> Option<PathBuf> {
        trusted_path::find_program(self.to_string())
    }

    /// The directory with the host's settings.
    pub fn get_home(self, user_home: &Path) -> PathBuf {
        let variable = match self {
            Self::Claude => "CLAUDE_CONFIG_DIR",
            Self::Codex => "CODEX_HOME",
            Self::Dsh => "DSH_HOME",
        };
        read_env_var(variable).map_or_else(|| user_home.join(format!(".{self}")), PathBuf::from)
    }
}
