//! Kills a Kimi whose answer is complete, instead of waiting for it to exit.

use std::process::ExitStatus;
use std::time::Duration;

use tokio::time::Instant;

use super::KimiRun;
use crate::job::{AgentMode, JobEvent};
use crate::kimi::hook_entries::may_have_exit_hooks;
use crate::kimi::session_log::AgentLog;
use crate::supervisor::worker::run_output::RunOutput;
use crate::text::format_count;

/// Kimi's log normally trails its output by 10 ms.
const SESSION_SAVE_TIMEOUT: Duration = Duration::from_millis(100);

impl KimiRun<'_> {
    /// Kills Kimi rather than the commands, whose end would cost another model turn and replace the answer.
    pub(super) fn stop_idle_commands(&mut self) {
        let main_agent = self.hooks.sessions.get_current_log().and_then(|log| log.get_main_agent());
        let is_turn_over =
            |agent: &&AgentLog| agent.has_replied() && agent.goal.as_ref().is_none_or(|goal| goal.status != "active");
        let Some(agent) = main_agent.filter(is_turn_over) else { return self.commands.reset_idle_timers() };
        let Some(command_count) = self.commands.count_if_all_idle() else { return };
        let warning = format!(
            "Stopped {} that the model had left idle in the background when it answered.",
            format_count(command_count, "command")
        );
        self.context.events.send_event(JobEvent::WarningRaised(warning));
        agent.goal.iter().for_each(|goal| self.context.events.send_event(JobEvent::GoalUpdated(goal.clone())));
        // Kimi prints the answer of a later turn, and the goal's status, only when it ends by itself.
        let output = RunOutput { goal: agent.goal.clone(), ..RunOutput::default() };
        self.early_result = Some(output.into_answer(ExitStatus::default(), Some(agent)));
        // On SIGTERM it would report the commands' end to the model. Its log already has the whole turn.
        self.monitor.process.kill_immediately();
    }

    /// Kills a Kimi that has finished and saved its turn, because its shutdown would take longer than all of a warm job.
    pub(super) async fn skip_shutdown(&mut self) {
        let launch = self.context.launch;
        let can_skip = std::mem::take(&mut self.is_run_over)
            && launch.mode == AgentMode::Single
            && self.hooks.sessions.get_killable_log().is_some()
            && !self.monitor.is_aborting()
            && self.output.permanent_error.is_none()
            && !may_have_exit_hooks(&self.context.kimi_config, &launch.directories.kimi_home);
        let deadline = Instant::now() + SESSION_SAVE_TIMEOUT;
        while can_skip && self.early_result.is_none() && Instant::now() < deadline {
            self.read_logs();
            match self.hooks.sessions.get_current_log().filter(|log| log.is_turn_saved()) {
                Some(log) => {
                    let output = std::mem::take(&mut self.output);
                    self.early_result = Some(output.into_answer(ExitStatus::default(), log.get_main_agent()));
                    self.monitor.process.kill_without_grace_period();
                }
                None => tokio::time::sleep(Duration::from_millis(1)).await,
            }
        }
    }
}
