//! The state of a job as a pure function of its events. Live updates, recovery and `resume` all use it.

mod answer;
mod attempts;
mod children;
mod test_files;

use std::collections::{BTreeMap, HashSet};
use std::time::Duration;

use jiff::Timestamp;
use uuid::Uuid;

use super::document::{ChildStatus, Denial, Enforcement, Job, JobDetails, JobSummary};
use super::event::{EventRecord, JobEvent, JobSnapshot, StopReason};
use super::phase::{JobOutcome, JobPhase, truncate_to_seconds};
use super::plan::{JobLimits, Plan, WorkerId, WorkerOutput, WorkerProgress, Workflow};
use crate::error::{Error, ErrorCode};
use crate::kimi::token_usage::TokenUsage;
use crate::sandbox::SandboxLevel;
use crate::text::truncate_to_line;

/// The event log has every denial; the document has the first ones.
const MAX_LISTED_DENIALS: usize = 100;

#[derive(Clone, Debug)]
pub struct JobState {
    snapshot: JobSnapshot,
    stop_reason: Option<StopReason>,
    wait_reasons: BTreeMap<WorkerId, String>,
    is_rechecking: bool,
}

impl From<JobSnapshot> for JobState {
    fn from(snapshot: JobSnapshot) -> Self {
        Self { snapshot, stop_reason: None, wait_reasons: BTreeMap::new(), is_rechecking: false }
    }
}

impl JobState {
    /// The state before the first event. `warnings` are those found while planning.
    pub fn new(id: Uuid, plan: &Plan, sandbox_level: SandboxLevel, warnings: Vec<String>, now: Timestamp) -> Self {
        let resume = plan.resume.as_ref();
        let is_worktree = plan.workspace.get_worktree().is_some();
        let summary = JobSummary {
            id,
            kind: plan.kind,
            phase: JobPhase::Running,
            title: plan.title.clone(),
            activity: Some("starting".into()),
            waiting: None,
            workspace: plan.workspace.root.clone(),
            worktree: is_worktree,
            model: plan.model.alias.clone(),
            fallback_model: None,
            session_id: plan.list_resumed_sessions().next().map(str::to_owned),
            resumed_from: resume.map(|resume| resume.job_id),
            created_at: truncate_to_seconds(now),
            usage: TokenUsage::default(),
            usage_by_model: BTreeMap::new(),
        };
        let children = match &plan.workflow {
            Workflow::Swarm(_, swarm) => {
                Some(children::create_children(&swarm.items, resume.map_or(&[], |it| &it.completed_children)))
            }
            _ => None,
        };
        let details = JobDetails {
            answer: String::new(),
            enforcement: Enforcement::new(sandbox_level),
            notes: warnings,
            review: None,
            fail_on: plan.fail_on,
            goal: None,
            verify: None,
            children,
            has_schema: plan.answer_schema.is_some(),
            attempts: attempts::create_attempts(plan),
            selected_attempt: None,
            change_report: None,
        };
        Self::from(JobSnapshot {
            document: Job { summary, details },
            host_session: plan.host_session.clone(),
            locked_directory: plan.workspace.get_locked_directory().map(Into::into),
            workers: resume.map(|resume| resume.workers.clone()).unwrap_or_default(),
            has_unapplied_patch: false,
            superseded_job_id: resume.and_then(|resume| resume.changes_job_id).filter(|_| is_worktree),
            superseded_attempt_number: resume.and_then(|resume| resume.changes_attempt_number),
        })
    }

    /// Applies `record` to `state`. Events before the first snapshot have no effect.
    pub fn replay_record(state: Option<Self>, record: &EventRecord) -> Option<Self> {
        match (state, &record.event) {
            (Some(mut state), event) => {
                state.apply_event(event, record.at);
                Some(state)
            }
            (None, JobEvent::SnapshotSaved(snapshot)) => Some(Self::from(JobSnapshot::clone(snapshot))),
            (None, _) => None,
        }
    }

    pub fn get_snapshot(&self) -> &JobSnapshot {
        &self.snapshot
    }

    pub fn get_document(&self) -> &Job {
        &self.snapshot.document
    }

    pub fn into_document(self) -> Job {
        self.snapshot.document
    }

    pub fn get_stop_reason(&self) -> Option<&StopReason> {
        self.stop_reason.as_ref()
    }

    pub fn get_worker(&self, worker_id: WorkerId) -> WorkerProgress {
        self.snapshot.workers.get(worker_id).cloned().unwrap_or_default()
    }

    /// Returns a new reason to stop, for a job that has been running for `elapsed`.
    pub fn check_limits(&self, limits: &JobLimits, elapsed: Duration) -> Option<StopReason> {
        (self.stop_reason.is_none() && elapsed >= limits.time_budget).then(|| {
            let message = format!("The budget of {} is spent", humantime::format_duration(limits.time_budget));
            StopReason::Error(match &self.get_document().summary.waiting {
                None => Error::new(ErrorCode::Budget, format!("{message}.")),
                Some(reason) => {
                    Error::new(ErrorCode::RateLimit, format!("{message}, and the job was waiting: {reason}."))
                        .with_hint("Wait for your other jobs and Kimi sessions to finish, or raise --budget.")
                }
            })
        })
    }

    pub fn apply_event(&mut self, event: &JobEvent, at: Timestamp) {
        let Job { summary, details } = &mut self.snapshot.document;
        match event {
            JobEvent::SnapshotSaved(snapshot) => *self = Self::from(JobSnapshot::clone(snapshot)),
            JobEvent::SessionStarted { worker_id, session_id } => {
                if details.selected_attempt.is_none() && !self.is_rechecking {
                    summary.session_id = Some(session_id.clone());
                }
                self.set_activity("thinking");
                let worker = self.get_worker_mut(*worker_id);
                if worker.session_id.as_ref() != Some(session_id) {
                    *worker = WorkerProgress { session_id: Some(session_id.clone()), ..WorkerProgress::default() };
                }
            }
            JobEvent::ToolAllowed { description: text, .. } | JobEvent::ProgressReported(text) => {
                self.set_activity(text)
            }
            JobEvent::ToolDenied { tool, reason, .. } => {
                let denials = &mut details.enforcement.denied;
                if denials.len() < MAX_LISTED_DENIALS {
                    denials.push(Denial { tool: truncate_to_line(tool, 100), reason: truncate_to_line(reason, 500) });
                }
            }
            JobEvent::CommandFinished { .. } => {}
            JobEvent::TextReceived(_) if self.is_rechecking => {}
            JobEvent::TextReceived(text) => answer::append_text(&mut details.answer, text),
            JobEvent::WarningRaised(warning) => {
                details.notes.push(warning.clone());
                self.set_activity(warning);
            }
            JobEvent::SecretsMasked(secrets) => {
                let masked = &mut details.enforcement.masked;
                match masked.iter_mut().find(|entry| entry.location == secrets.location) {
                    Some(entry) => entry.count = entry.count.max(secrets.count),
                    None => masked.push(secrets.clone()),
                }
            }
            JobEvent::VariablesWithheld { names, mentioned_names } => {
                let withheld = &mut details.enforcement.withheld_variables;
                *withheld = [mentioned_names, &*withheld, names].into_iter().flatten().cloned().collect();
                let mut seen_names = HashSet::new();
                withheld.retain(|name| seen_names.insert(name.clone()));
            }
            JobEvent::HostRefused(pattern) => {
                // Each attempt has its own proxy, which reports the host again.
                if !details.enforcement.refused_hosts.contains(pattern) {
                    details.enforcement.refused_hosts.push(pattern.clone());
                }
            }
            JobEvent::TokensUsed(usage) => summary.usage += *usage,
            JobEvent::ModelTokensUsed { alias, usage } => {
                summary.usage += *usage;
                *summary.usage_by_model.entry(alias.clone()).or_default() += *usage;
            }
            JobEvent::ModelChanged { alias } => summary.fallback_model = Some(alias.clone()),
            JobEvent::WaitChanged { worker_id, reason } => {
                self.wait_reasons.remove(worker_id);
                self.wait_reasons.extend(reason.clone().map(|reason| (*worker_id, reason)));
                summary.waiting = self.wait_reasons.values().next().cloned();
                if reason.is_none() {
                    self.set_activity("thinking");
                }
            }
            JobEvent::GoalUpdated(goal) => details.goal = Some(goal.clone()),
            JobEvent::ChildrenRequested { items } => {
                children::add_items(details.children.get_or_insert_default(), items)
            }
            JobEvent::ChildUpdated(child) => {
                children::update_child(details.children.get_or_insert_default(), child);
                self.snapshot.document.summary.activity = self.describe_swarm().or(Some("thinking".into()));
            }
            JobEvent::RechecksStarted => self.is_rechecking = true,
            JobEvent::VerifyFinished(verification) => details.verify = Some(verification.clone()),
            JobEvent::AnswerRejected(answer) => details.answer.clone_from(answer),
            JobEvent::WorkerFinished { worker_id, result } => {
                if let (Ok(WorkerOutput::Answer(answer)), true) = (result, details.attempts.is_empty()) {
                    details.answer.clone_from(answer);
                }
                self.get_worker_mut(*worker_id).output = result.as_ref().ok().cloned();
            }
            JobEvent::FromWorker { worker_id, event } => self.apply_worker_event(*worker_id, event, at),
            JobEvent::AttemptSelected(number) => {
                attempts::select_attempt(&mut self.snapshot.document, *number);
                self.snapshot.has_unapplied_patch = self.get_document().has_changed_files();
            }
            JobEvent::StopRequested(reason) => self.request_stop(reason),
            JobEvent::ChangesRecorded(report) => {
                self.snapshot.has_unapplied_patch = summary.worktree && !report.changes.is_empty();
                if let Some(verification) = &mut details.verify {
                    verification.changed_tests = test_files::list_test_changes(&report.changes, &verification.command);
                }
                details.change_report = Some((**report).clone());
            }
            JobEvent::JobFinished { outcome, review } => {
                summary.phase = JobPhase::Finished { at: truncate_to_seconds(at), outcome: outcome.clone() };
                (summary.activity, summary.waiting) = (None, None);
                details.review = review.as_deref().cloned();
                children::stop_children(details.children.as_deref_mut().unwrap_or_default());
                attempts::stop_attempts(&mut details.attempts);
            }
            JobEvent::PatchStatusChanged { is_unapplied } => self.snapshot.has_unapplied_patch = *is_unapplied,
        }
    }

    fn apply_worker_event(&mut self, worker_id: WorkerId, event: &JobEvent, at: Timestamp) {
        let details = &mut self.snapshot.document.details;
        let Some(attempt) = details.attempts.get_mut(worker_id) else { return self.apply_event(event, at) };
        let is_job_event = attempts::update_attempt(attempt, event);
        if matches!(event, JobEvent::ChangesRecorded(_)) && details.selected_attempt.is_none() {
            self.snapshot.has_unapplied_patch |= !attempt.get_changes().is_empty();
        }
        if is_job_event || details.selected_attempt == Some(attempt.number) {
            self.apply_event(event, at);
        }
        if let Some(activity) = attempts::describe_attempts(&self.get_document().details.attempts) {
            self.set_activity(&activity);
        }
    }

    /// The model to which the worker has switched. Attempts switch one by one, and other workers together.
    pub fn get_fallback_model(&self, worker_id: WorkerId) -> Option<String> {
        let Job { summary, details } = self.get_document();
        details.attempts.get(worker_id).map_or(&summary.fallback_model, |attempt| &attempt.fallback_model).clone()
    }

    /// The outcome of a job whose workflow returned `workflow_result`. A stop reason takes precedence.
    pub fn resolve_outcome(&self, workflow_result: Result<(), Error>) -> JobOutcome {
        match (self.stop_reason.clone(), workflow_result) {
            (Some(StopReason::Cancelled), _) => JobOutcome::Cancelled,
            (Some(StopReason::Error(error)), _) | (None, Err(error)) => JobOutcome::Error(error),
            (None, Ok(())) => JobOutcome::Completed,
        }
    }

    /// The first reason stays, unless a later one is an enforcement error, which the user must see.
    fn request_stop(&mut self, reason: &StopReason) {
        let is_enforcement =
            |reason: &StopReason| matches!(reason, StopReason::Error(error) if error.code == ErrorCode::Enforcement);
        if self.stop_reason.as_ref().is_none_or(|first| is_enforcement(reason) && !is_enforcement(first)) {
            self.stop_reason = Some(reason.clone());
        }
    }

    /// While swarm children are running, their count is more useful than the latest call of one of them.
    fn set_activity(&mut self, activity: &str) {
        if self.get_document().is_running() {
            let activity = self.describe_swarm().unwrap_or_else(|| truncate_to_line(activity, 200));
            self.snapshot.document.summary.activity = Some(activity);
        }
    }

    fn describe_swarm(&self) -> Option<String> {
        let job = self.get_document();
        let child_count = job.details.children.as_ref()?.len();
        let [completed_count, running_count] =
            [ChildStatus::Completed, ChildStatus::Running].map(|status| job.list_children(status).count());
        (running_count > 0).then(|| format!("{completed_count}/{child_count} done, {running_count} running"))
    }

    fn get_worker_mut(&mut self, worker_id: WorkerId) -> &mut WorkerProgress {
        let workers = &mut self.snapshot.workers;
        workers.resize_with(workers.len().max(worker_id + 1), WorkerProgress::default);
        &mut workers[worker_id]
    }
}
