//! The commands that Kimi is running. Tells a server from a slow command, once the model has answered: Kimi waits for
//! both, and a server never ends.

use std::collections::BTreeMap;
use std::time::Duration;

use serde_json::json;
use tokio::time::Instant;

use crate::ipc::{CommandProcesses, CommandResult};
use crate::job::{CommandOutcome, JobEvent};
use crate::kimi::hook_event::{MAIN_AGENT, describe_tool_call};
use crate::process::{ActivitySample, sample_activity};

#[derive(Default)]
pub struct RunningCommands(BTreeMap<u64, RunningCommand>);

struct RunningCommand {
    processes: CommandProcesses,
    timer: IdleTimer,
    started_at: Instant,
    agent: Option<String>,
    description: String,
}

/// A command that fits a rule is idle once it has stayed within the rule's limits for `timeout`.
struct IdleRule {
    requires_server: bool,
    requires_background_start: bool,
    allows_output: bool,
    /// Of one core. A server that polls for changed files uses some while it is idle.
    max_cpu_share: f64,
    timeout: Duration,
}

const SILENT_SERVER_RULE: IdleRule = IdleRule {
    requires_server: true,
    requires_background_start: true,
    allows_output: false,
    max_cpu_share: 0.25,
    timeout: Duration::from_secs(3),
};
const IDLE_RULES: [IdleRule; 4] = [
    SILENT_SERVER_RULE,
    IdleRule { requires_background_start: false, timeout: Duration::from_secs(15), ..SILENT_SERVER_RULE },
    IdleRule { requires_server: false, max_cpu_share: 0.02, timeout: Duration::from_mins(1), ..SILENT_SERVER_RULE },
    IdleRule { allows_output: true, max_cpu_share: 0.02, timeout: Duration::from_mins(2), ..SILENT_SERVER_RULE },
];

#[derive(Default)]
struct IdleTimer {
    /// The model asked for the command's result, and Kimi moved it to the background at its timeout.
    is_foreground: bool,
    /// For each rule, the first sample of the current idle period.
    baselines: [Option<(Instant, ActivitySample)>; IDLE_RULES.len()],
}

impl RunningCommands {
    pub fn insert_command(
        &mut self,
        command_id: u64,
        processes: CommandProcesses,
        is_foreground: bool,
        agent: Option<String>,
        script: &str,
    ) {
        let command = RunningCommand {
            processes,
            timer: IdleTimer::new(is_foreground),
            started_at: Instant::now(),
            agent: agent.filter(|agent| agent != MAIN_AGENT),
            description: describe_tool_call("Bash", &json!({ "command": script })),
        };
        self.0.insert(command_id, command);
    }

    /// Returns the event of the command's end. The timers restart, because Kimi is about to give the model `result`.
    pub fn remove_command(&mut self, command_id: u64, result: &CommandResult) -> Option<JobEvent> {
        let RunningCommand { started_at, agent, description, .. } = self.0.remove(&command_id)?;
        self.reset_idle_timers();
        let outcome = CommandOutcome::new(result.exit_code, started_at.elapsed(), &result.output_tail);
        Some(JobEvent::CommandFinished { agent, description, outcome })
    }

    pub fn reset_idle_timers(&mut self) {
        self.0.values_mut().for_each(|command| command.timer.baselines.fill(None));
    }

    /// Samples each command. Returns their count, if there are any and all have been idle for long enough.
    pub fn count_if_all_idle(&mut self) -> Option<usize> {
        let is_idle = |command: &mut RunningCommand| {
            command.timer.record_sample(sample_activity(command.processes), Instant::now())
        };
        let idle_count = self.0.values_mut().map(is_idle).filter(|&is_idle| is_idle).count();
        (idle_count > 0 && idle_count == self.0.len()).then_some(idle_count)
    }
}

impl IdleTimer {
    fn new(is_foreground: bool) -> Self {
        Self { is_foreground, ..Self::default() }
    }

    /// Returns whether the timeout of any rule has expired.
    fn record_sample(&mut self, sample: ActivitySample, now: Instant) -> bool {
        let mut is_idle = false;
        for (rule, baseline) in IDLE_RULES.iter().zip(&mut self.baselines) {
            let fits_rule =
                (sample.is_serving || !rule.requires_server) && !(self.is_foreground && rule.requires_background_start);
            let is_within_limits = |(_, first): &(Instant, ActivitySample)| {
                (rule.allows_output || sample.output_bytes == first.output_bytes)
                    && sample.cpu_time.saturating_sub(first.cpu_time) <= rule.timeout.mul_f64(rule.max_cpu_share)
            };
            *baseline = fits_rule.then(|| baseline.filter(is_within_limits).unwrap_or((now, sample)));
            is_idle |= baseline.is_some_and(|(idle_since, _)| now - idle_since >= rule.timeout);
        }
        is_idle
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Returns the second at which a command is found idle, within ten minutes.
    fn find_idle_second(is_foreground: bool, is_serving: bool, cpu_percent: u64, bytes_per_second: u64) -> Option<u64> {
        let (mut timer, start) = (IdleTimer::new(is_foreground), Instant::now());
        (0..600).find(|&second| {
            let cpu_time = Duration::from_millis(10 * cpu_percent * second);
            let sample = ActivitySample { cpu_time, output_bytes: bytes_per_second * second, is_serving };
            timer.record_sample(sample, start + Duration::from_secs(second))
        })
    }

    #[test]
    fn the_timeout_depends_on_how_a_command_started_and_whether_it_serves() {
        assert_eq!(find_idle_second(false, true, 10, 0), Some(3));
        assert_eq!(find_idle_second(true, true, 10, 0), Some(15));
        assert_eq!(find_idle_second(false, false, 1, 0), Some(60));
        assert_eq!(find_idle_second(false, true, 1, 1), Some(120));
        assert_eq!(find_idle_second(true, false, 0, 0), None);
    }

    #[test]
    fn a_command_that_makes_progress_is_never_idle() {
        assert_eq!(find_idle_second(false, true, 40, 0), None);
        assert_eq!(find_idle_second(false, false, 5, 0), None);
        assert_eq!(find_idle_second(false, true, 5, 1), None);
        assert_eq!(find_idle_second(false, false, 0, 1), None);
        assert_eq!(find_idle_second(true, true, 0, 1), None);
    }
}
