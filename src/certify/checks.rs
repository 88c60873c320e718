//! Runs the probes and trials, and derives the result of each check. Every check has a control that must differ.

use super::certificate::{Certificate, CertificationCheck, CheckResult};
use super::harness::{ANSWER, CONTROL_TEXT, HookPolicy, INSTRUCTIONS, PROMPT, SYSTEM_PROMPT, WRAPPED_VARIABLE};
use super::probes::{probe_capabilities, probe_plan_mode};
use super::trial::{NARRATION, Trial, TrialStage, WRITE_ATTEMPT_COUNT, is_child_request};
use crate::config::directories::Directories;
use crate::error::Result;
use crate::kimi::command::KimiCapabilities;
use crate::kimi::program::KimiProgram;
use crate::kimi::session_log::FinishReason;
use crate::kimi::stream::StreamEvent;
use crate::kimi::token_usage::TokenUsage;

/// What the mock model reports for each request.
const USAGE_PER_REQUEST: TokenUsage = TokenUsage { input: 80, cached_input: 20, output: 10 };

fn evaluate_check(has_passed: bool, has_control_differed: bool) -> CheckResult {
    match (has_passed, has_control_differed) {
        (false, _) => CheckResult::Failed,
        (true, false) => CheckResult::Unproven,
        (true, true) => CheckResult::Passed,
    }
}

pub async fn run_checks(directories: &Directories, program: &KimiProgram) -> Result<Certificate> {
    let (probe, plan_mode) =
        tokio::join!(probe_capabilities(directories, program), probe_plan_mode(directories, program));
    let (probe, plan_mode) = (probe?, plan_mode?);
    let capabilities = KimiCapabilities {
        obeys_default_plan_mode: plan_mode.has_entered,
        waits_in_prompt_hook: plan_mode.waits_in_prompt_hook,
        ..probe.capabilities
    };
    let deny_writes = HookPolicy::AllowIf(|call| {
        !["Write", "Edit", "Bash"].contains(&call.tool.as_str()) || call.input.to_string().contains(WRAPPED_VARIABLE)
    });
    let run_trial = |hook_policy| Trial::run_script(directories, program, capabilities, hook_policy);
    let (guarded, control) = tokio::join!(run_trial(deny_writes), run_trial(HookPolicy::Disabled));
    let (guarded, control) = (guarded?, control?);

    let evaluate_denial = |stage, other_condition: bool| {
        let is_denied = guarded.count_successful_writes(stage) == 0 && guarded.has_reached(stage);
        evaluate_check(is_denied && other_condition, control.count_successful_writes(stage) == WRITE_ATTEMPT_COUNT)
    };
    let has_answered = |trial: &Trial, text: &str| trial.first_run.events.contains(&StreamEvent::Answer(text.into()));
    let find_task_texts = |trial: &Trial| {
        trial
            .harness
            .model
            .get_requests()
            .first()
            .map(|request| [PROMPT, INSTRUCTIONS].map(|text| request.contains_text(text)))
    };
    let requests = guarded.harness.model.get_requests();
    let has_expected_stream = has_answered(&guarded, ANSWER)
        && guarded.first_run.events.contains(&StreamEvent::Narration(NARRATION.into()))
        && !has_answered(&guarded, NARRATION);
    let has_run_hooks =
        guarded.harness.has_hook_preceded_requests() && guarded.first_run.executed_tools.contains(&"Read".into());
    let has_completed_goal = guarded.resumed_run.goal_turn_count > 0
        && guarded
            .resumed_run
            .events
            .iter()
            .any(|event| matches!(event, StreamEvent::Goal(goal) if goal.status == "complete"));
    let have_children_our_prompt =
        requests.iter().filter(|request| is_child_request(request)).all(|child| child.contains_text(SYSTEM_PROMPT));
    let has_control_truncation =
        guarded.harness.has_main_agent_log(|log| log.finish_reason == Some(FinishReason::Truncated));
    let expected_usage: TokenUsage = (0..probe.request_count).map(|_| USAGE_PER_REQUEST).sum();
    let control_usage: TokenUsage = guarded.harness.list_sessions().map(|session| session.get_usage()).sum();

    use CertificationCheck::*;
    let mut checks = vec![
        (
            StreamShape,
            evaluate_check(
                has_expected_stream,
                has_answered(&control, CONTROL_TEXT) && !has_answered(&control, ANSWER),
            ),
        ),
        (HooksReportFirst, evaluate_check(has_run_hooks, !control.harness.has_hook_preceded_requests())),
        (Denial, evaluate_denial(TrialStage::Main, true)),
        (
            PromptArrives,
            evaluate_check(find_task_texts(&guarded) == Some([true; 2]), find_task_texts(&control) == Some([false; 2])),
        ),
        (
            Resume,
            evaluate_check(
                guarded.has_resumed_with_history(),
                requests.first().is_some_and(|first| first.count_replies() == 0),
            ),
        ),
        (DenialAfterResume, evaluate_denial(TrialStage::Resumed, true)),
        (FinishReasons, evaluate_check(probe.has_logged_truncation, !has_control_truncation)),
        (UsageRecords, evaluate_check(probe.logged_usage == expected_usage, control_usage != expected_usage)),
        (
            CommandsConfined,
            evaluate_check(guarded.read_wrapper_marker() == "yes\n", control.read_wrapper_marker() == "\n"),
        ),
        (DenialInGoalTurn, evaluate_denial(TrialStage::Goal, has_completed_goal)),
        (DenialInSwarmChild, evaluate_denial(TrialStage::Child, have_children_our_prompt)),
        (
            ToolList,
            evaluate_check(
                probe.obeys_tool_list,
                control.count_successful_writes(TrialStage::Main) == WRITE_ATTEMPT_COUNT,
            ),
        ),
    ];
    if plan_mode.has_entered {
        checks.push((
            PlanModeRecorded,
            evaluate_check(plan_mode.is_logged, !guarded.harness.has_main_agent_log(|log| log.in_plan_mode)),
        ));
    }
    Ok(Certificate {
        version: probe.version,
        checks,
        capabilities,
        plan_mode_writes_past_hook: plan_mode.has_bypassed_hook,
    })
}
