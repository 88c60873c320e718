use std::time::Duration;

use jiff::Timestamp;
use serde_json::json;

use crate::error::{Error, ErrorCode};
use crate::job::test_data::{TIME_BUDGET, create_plan, create_prompt_spec, create_state};
use crate::job::*;
use crate::kimi::token_usage::TokenUsage;
use crate::workspace::{ChangeKind, ChangeReport, FileChange};

fn apply_events(mut state: JobState, events: impl IntoIterator<Item = JobEvent>) -> JobState {
    events.into_iter().for_each(|event| state.apply_event(&event, Timestamp::now()));
    state
}

fn create_stop_event(code: ErrorCode) -> JobEvent {
    JobEvent::StopRequested(StopReason::Error(Error::new(code, "message")))
}

fn create_child_event(item: &str, status: ChildStatus) -> JobEvent {
    JobEvent::ChildUpdated(SwarmChild { status, ..SwarmChild::new_queued(item.into()) })
}

#[test]
fn the_answer_is_all_text_until_the_worker_finishes() {
    let texts = ["One.", "Two."].map(|text| JobEvent::TextReceived(text.into()));
    let running = apply_events(create_state(&create_plan()), texts);
    assert_eq!(running.get_document().details.answer, "One.\n\nTwo.");

    let finish = |result| apply_events(running.clone(), [JobEvent::WorkerFinished { worker_id: 0, result }]);
    assert_eq!(finish(Err(Error::system("failed"))).get_document().details.answer, "One.\n\nTwo.");
    assert_eq!(finish(Ok(WorkerOutput::Answer("Two.".into()))).get_document().details.answer, "Two.");
}

#[test]
fn the_first_stop_reason_stays_unless_a_safeguard_fails_later() {
    let get_outcome = |events: &[JobEvent]| {
        apply_events(create_state(&create_plan()), events.to_vec()).resolve_outcome(Err(Error::system("killed")))
    };
    let create_outcome = |code| JobOutcome::Error(Error::new(code, "message"));
    let cancel = JobEvent::StopRequested(StopReason::Cancelled);
    assert_eq!(get_outcome(&[]), JobOutcome::Error(Error::system("killed")));
    assert_eq!(get_outcome(&[cancel.clone(), create_stop_event(ErrorCode::Budget)]), JobOutcome::Cancelled);
    assert_eq!(get_outcome(&[create_stop_event(ErrorCode::Budget), cancel.clone()]), create_outcome(ErrorCode::Budget));
    assert_eq!(
        get_outcome(&[cancel.clone(), create_stop_event(ErrorCode::Enforcement), cancel]),
        create_outcome(ErrorCode::Enforcement)
    );
}

#[test]
fn the_time_budget_stops_a_job_once() {
    let plan = create_plan();
    let state = create_state(&plan);
    assert_eq!(state.check_limits(&plan.limits, TIME_BUDGET - Duration::from_millis(1)), None);
    let reason = state.check_limits(&plan.limits, TIME_BUDGET).unwrap();
    assert_eq!(reason, StopReason::Error(Error::new(ErrorCode::Budget, "The budget of 10m is spent.")));
    assert_eq!(apply_events(state, [JobEvent::StopRequested(reason)]).check_limits(&plan.limits, TIME_BUDGET), None);
}

#[test]
fn each_swarm_item_has_one_child_and_a_completed_attempt_stays() {
    let swarm = SwarmSpec { max_children: 8, max_concurrency: 2, items: vec!["a".into(), "b".into(), "c".into()] };
    let plan = Plan { workflow: Workflow::Swarm(create_prompt_spec(), swarm), ..create_plan() };
    let events = [
        JobEvent::ChildrenRequested { items: vec!["a".into(), "b".into()] },
        create_child_event("a", ChildStatus::Completed),
        create_child_event("b", ChildStatus::Failed),
        create_child_event("a", ChildStatus::Running),
        create_child_event("b", ChildStatus::Running),
        JobEvent::ToolAllowed { agent: Some("agent-3".into()), description: "Read b".into() },
    ];
    let running = apply_events(create_state(&plan), events);
    assert_eq!(running.get_document().summary.activity.as_deref(), Some("1/3 done, 1 running"));

    let finished = apply_events(running, [JobEvent::JobFinished { outcome: JobOutcome::Cancelled, review: None }]);
    let statuses: Vec<_> =
        finished.into_document().details.children.unwrap().iter().map(|child| child.status).collect();
    assert_eq!(statuses, [ChildStatus::Completed, ChildStatus::Stopped, ChildStatus::NotRun]);
}

#[test]
fn a_worktree_patch_is_unapplied_from_the_moment_that_it_is_recorded() {
    let changes = vec![FileChange { path: "a".into(), change: ChangeKind::Added, ignored: false }];
    let recorded = JobEvent::ChangesRecorded(Box::new(ChangeReport { changes, ..ChangeReport::default() }));
    let is_unapplied = |checkout, events: &[JobEvent]| {
        let mut plan = create_plan();
        plan.workspace.checkout = checkout;
        apply_events(create_state(&plan), events.to_vec()).get_snapshot().has_unapplied_patch
    };
    let worktree = Checkout::Worktree("/worktree".into());
    assert!(is_unapplied(worktree.clone(), std::slice::from_ref(&recorded)));
    assert!(!is_unapplied(worktree.clone(), &[JobEvent::ChangesRecorded(Box::default())]));
    assert!(!is_unapplied(worktree, &[recorded.clone(), JobEvent::PatchStatusChanged { is_unapplied: false }]));
    assert!(!is_unapplied(Checkout::InPlace, &[recorded]));
}

#[test]
fn replaying_the_serialized_events_gives_the_live_state() {
    let initial_state = create_state(&create_plan());
    let usage = TokenUsage { input: 80, cached_input: 20, output: 10 };
    let denial =
        JobEvent::ToolDenied { agent: None, tool: "Bash".into(), description: "ls".into(), reason: "No.".into() };
    let mut events = vec![
        JobEvent::SnapshotSaved(Box::new(initial_state.get_snapshot().clone())),
        JobEvent::SessionStarted { worker_id: 2, session_id: "third".into() },
        JobEvent::TokensUsed(usage),
        JobEvent::TokensUsed(usage),
        JobEvent::ModelChanged { alias: "fallback".into() },
        JobEvent::WorkerFinished { worker_id: 2, result: Ok(WorkerOutput::Answer("Done.".into())) },
    ];
    events.extend(vec![denial; 101]);
    let live_state = apply_events(initial_state, events.clone());

    let records = events.into_iter().map(|event| EventRecord { sequence: 0, at: Timestamp::now(), event });
    let parsed = records.map(|record| serde_json::from_str(&json!(record).to_string()).unwrap());
    let replayed_state = parsed.fold(None, |state, record| JobState::replay_record(state, &record)).unwrap();
    assert_eq!(json!(replayed_state.get_snapshot()), json!(live_state.get_snapshot()));
    let job = replayed_state.get_document();
    assert_eq!((job.summary.usage.get_total(), job.details.enforcement.denied.len()), (220, 100));
    assert_eq!(replayed_state.get_worker(2).session_id.as_deref(), Some("third"));
    assert!(replayed_state.get_worker(1).output.is_none());
}

fn create_state_with_attempts() -> JobState {
    let attempts = vec![AttemptSpec { model_alias: None, changes_job_id: None }; 3];
    create_state(&Plan { workflow: Workflow::Attempts(create_prompt_spec(), attempts), ..create_plan() })
}

/// The events of an attempt that passes after it has modified `paths`.
fn create_pass_events(number: usize, paths: &[&str]) -> [JobEvent; 3] {
    let create_change = |path: &&str| FileChange {
        path: (*path).into(),
        change: ChangeKind::Modified,
        ignored: path.ends_with(".log"),
    };
    let report = ChangeReport { changes: paths.iter().map(create_change).collect(), ..ChangeReport::default() };
    let verification = json!({ "command": "make", "passed": true, "runs": 1, "output": "" });
    [
        JobEvent::VerifyFinished(serde_json::from_value(verification).unwrap()),
        JobEvent::WorkerFinished { worker_id: number - 1, result: Ok(WorkerOutput::Answer("Done.".into())) },
        JobEvent::ChangesRecorded(Box::new(report)),
    ]
    .map(|event| event.attribute_to_attempt(Some(number)))
}

#[test]
fn an_attempt_without_a_patch_ranks_below_those_that_changed_tests() {
    let mut state = create_state_with_attempts();
    for (number, paths) in (1..).zip([&["build.log"][..], &["tests/a", "tests/b"], &["tests/a", "src/a"]]) {
        state = apply_events(state, create_pass_events(number, paths));
        let best_attempt = state.get_document().find_best_attempt().unwrap();
        assert!(best_attempt.number == number && !best_attempt.is_immediately_selectable());
    }
    let state = apply_events(create_state_with_attempts(), create_pass_events(2, &["src/a"]));
    assert!(state.get_document().details.attempts[1].is_immediately_selectable());
}

#[test]
fn an_attempts_fallback_model_and_notes_are_the_jobs_only_once_it_is_selected() {
    let events = [JobEvent::ModelChanged { alias: "spare".into() }, JobEvent::WarningRaised("Note.".into())];
    let state = apply_events(create_state_with_attempts(), events.map(|event| event.attribute_to_attempt(Some(2))));
    assert_eq!([0, 1].map(|worker_id| state.get_fallback_model(worker_id)), [None, Some("spare".into())]);
    assert!(state.get_document().details.notes.is_empty());
    let job = apply_events(state, [JobEvent::AttemptSelected(2)]).into_document();
    assert_eq!((job.summary.fallback_model.unwrap(), job.details.notes), ("spare".into(), vec!["Note.".into()]));
}
