//! Kimi drops all hooks if one entry in its config is invalid. An entry that no known release accepts may be valid for a
//! newer one, so it is tried on the installed Kimi.

use super::cache::{get_result_path, load_or_test};
use super::harness::{ANSWER, BASELINE_CAPABILITIES, CertificationHarness, HookPolicy, PROMPT, RunOptions};
use super::probes::describe_failed_start;
use crate::config::directories::Directories;
use crate::error::Result;
use crate::fs::compute_digest;
use crate::kimi::config::KimiConfig;
use crate::kimi::hook_entries;
use crate::kimi::program::KimiProgram;
use crate::mock_model::ModelReply;

/// Fails unless our entries are in `config`, and Kimi loads them.
pub fn require_working_hooks(directories: &Directories, program: &KimiProgram, config: &KimiConfig) -> Result<()> {
    require_accepted_hooks(directories, program, config)?;
    hook_entries::require_installed(config)
}

pub fn require_accepted_hooks(directories: &Directories, program: &KimiProgram, config: &KimiConfig) -> Result<()> {
    for entry in hook_entries::list_unrecognized_entries(config)? {
        let result_path =
            get_result_path(directories, program, &format!("hook-{}", compute_digest(entry.harmless_toml.as_bytes())));
        if !load_or_test(directories, &result_path, async || {
            is_entry_accepted(directories, program, &entry.harmless_toml).await
        })? {
            return Err(entry.error);
        }
    }
    Ok(())
}

async fn is_entry_accepted(directories: &Directories, program: &KimiProgram, entry_toml: &str) -> Result<bool> {
    let harness = CertificationHarness::create(directories, program, HookPolicy::AllowIf(|_| false), "", |_| {
        ModelReply::text(ANSWER)
    })?;
    harness.append_to_config(entry_toml)?;
    let observations = harness.run_kimi(&RunOptions::for_new_session(BASELINE_CAPABILITIES, &[], PROMPT)).await?;
    if harness.model.get_requests().is_empty() {
        return Err(describe_failed_start(observations));
    }
    Ok(harness.has_hook_preceded_requests())
}
