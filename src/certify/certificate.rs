//! What certification found, and which jobs that allows.

use serde::{Deserialize, Serialize};
use strum::VariantArray;

use crate::error::{Error, Result};
use crate::job::JobKind;
use crate::kimi::command::KimiCapabilities;
use crate::kimi::config::KimiConfig;
use crate::kimi::program::{KNOWN_GOOD_VERSION, format_install_command};

/// A behaviour of Kimi that some kind of job relies on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum CertificationCheck {
    StreamShape,
    HooksReportFirst,
    Denial,
    PromptArrives,
    Resume,
    DenialAfterResume,
    FinishReasons,
    UsageRecords,
    CommandsConfined,
    DenialInGoalTurn,
    DenialInSwarmChild,
    /// Checked only if Kimi enters plan mode: the session's log must show that it did.
    PlanModeRecorded,
    /// Optional: without it only the hook denies the other tools, at a cost in tokens.
    ToolList,
}

impl CertificationCheck {
    fn is_required_for(self, kind: JobKind) -> bool {
        match self {
            Self::CommandsConfined => kind.can_write(),
            Self::DenialInGoalTurn => kind == JobKind::Pursue,
            Self::DenialInSwarmChild => matches!(kind, JobKind::Swarm | JobKind::SwarmWrite),
            Self::ToolList => false,
            _ => true,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
pub enum CheckResult {
    #[strum(to_string = "passed")]
    Passed,
    #[strum(to_string = "failed")]
    Failed,
    /// The control had the same result, so the check shows nothing.
    #[strum(to_string = "was inconclusive")]
    Unproven,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Certificate {
    /// As Kimi's stream states it.
    pub version: String,
    pub checks: Vec<(CertificationCheck, CheckResult)>,
    #[serde(rename = "abilities")]
    pub capabilities: KimiCapabilities,
    /// Can be true only if Kimi enters plan mode at all.
    pub plan_mode_writes_past_hook: bool,
}

impl Certificate {
    pub fn list_failed_checks(&self) -> impl Iterator<Item = &(CertificationCheck, CheckResult)> {
        self.checks.iter().filter(|(_, result)| *result != CheckResult::Passed)
    }

    pub fn are_commands_confined(&self) -> bool {
        self.checks.contains(&(CertificationCheck::CommandsConfined, CheckResult::Passed))
    }

    pub fn list_certified_kinds(&self) -> Vec<JobKind> {
        JobKind::VARIANTS.iter().copied().filter(|kind| self.require_kind(*kind).is_ok()).collect()
    }

    /// Even if the hook works in plan mode, a job could not do its work there.
    pub fn require_no_plan_mode(&self, config: &KimiConfig) -> Result<()> {
        if !(config.starts_in_plan_mode() && self.capabilities.obeys_default_plan_mode) {
            return Ok(());
        }
        let effect = if self.plan_mode_writes_past_hook { "lets a write past the hook" } else { "cannot do a job" };
        Err(Error::not_ready(format!("Kimi's config starts sessions in plan mode, in which this Kimi {effect}."))
            .with_hint(format!("Remove default_plan_mode from {}.", config.get_path().display())))
    }

    pub fn require_kind(&self, kind: JobKind) -> Result<()> {
        let Some((check, result)) = self.list_failed_checks().find(|(check, _)| check.is_required_for(kind)) else {
            return Ok(());
        };
        let message = format!("Kimi {} is not certified for {kind} jobs: the check `{check}` {result}.", self.version);
        let hint = format!(
            "Kimi {KNOWN_GOOD_VERSION} passes: `{}`. `kimi-companion doctor` tests again.",
            format_install_command()
        );
        Err(Error::not_ready(message).with_hint(hint))
    }
}
