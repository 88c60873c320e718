//! Submitting, following and cancelling jobs.

use std::fs::File;

use jiff::{SignedDuration, Timestamp};
use uuid::Uuid;

use super::recovery::{LOCK_POLL_INTERVAL, recover_job, wait_or_kill_supervisor};
use super::steering::send_message;
use super::subscription::EventStream;
use super::supervisor_process::{JobLease, StartedJob, SubmitError, SupervisorProcess};
use crate::error::{Error, Result};
use crate::job::{Job, JobKind, JobSubmission, JobSummary, shorten_id};
use crate::kimi::command::MAX_HOOK_PROMPT_BYTES;
use crate::plan::{InvocationContext, JobRequest, NewJob, build_plan, predict_launch};
use crate::store::{JobFilter, Store};
use crate::supervisor::{Attachment, ControlRequest, RunRequest, compute_pool_key};

const MAX_CHECKED_JOBS: usize = 20;
const MAX_LAST_USE_AGE: SignedDuration = SignedDuration::from_hours(72);

pub struct JobClient {
    pub context: InvocationContext,
    /// For queries. No job in it reads as running without a supervisor.
    pub store: Store,
    /// The jobs that `open` found without a supervisor, and finished.
    pub recovered_ids: Vec<Uuid>,
    report_diagnostic: fn(&str),
}

pub struct SubmitOptions<'a> {
    pub attachment: Attachment,
    /// Checked after planning, which can take seconds.
    pub is_cancelled: &'a dyn Fn() -> bool,
}

impl From<Attachment> for SubmitOptions<'_> {
    fn from(attachment: Attachment) -> Self {
        Self { attachment, is_cancelled: &|| false }
    }
}

pub struct JobHandle<'a> {
    pub events: EventStream<'a>,
    pub lease: JobLease,
}

impl JobHandle<'_> {
    pub fn wait_for_job(self) -> Result<Job> {
        let _lease = self.lease;
        self.events.wait_for_job()
    }
}

impl JobClient {
    /// `report_diagnostic` gets the warnings and progress messages that belong to no job.
    pub fn open(context: InvocationContext, report_diagnostic: fn(&str)) -> Result<Self> {
        let store = Store::new(&context.directories, report_diagnostic);
        let running_ids =
            store.list_jobs(JobFilter::default().with_only_running())?.into_iter().map(|summary| summary.id);
        let mut recovered_ids = Vec::new();
        for id in running_ids.filter(|&id| !store.get_job_directory(id).is_supervised()) {
            // Its supervisor may have finished normally since the listing.
            if store.load_job(id).is_ok_and(|job| job.is_running()) {
                match recover_job(&context.directories, &store, id) {
                    Ok(_) => recovered_ids.push(id),
                    Err(error) => {
                        report_diagnostic(&format!("warning: Job {} has lost its supervisor. {error}", shorten_id(id)))
                    }
                }
            }
        }
        Ok(Self { context, store, recovered_ids, report_diagnostic })
    }

    /// The job with `id_prefix`. Without one, the newest of `kinds`, or of any kind if that is empty.
    pub fn resolve_job(&self, id_prefix: Option<&str>, kinds: &[JobKind]) -> Result<Job> {
        self.context.resolve_job(&self.store, id_prefix, kinds)
    }

    /// Plans a job without starting it.
    pub fn plan_job(&self, request: &JobRequest) -> Result<JobSubmission> {
        build_plan(&self.context, &self.store, request, self.report_diagnostic, |_| {})
    }

    /// Returns once the job is stored. Unless an idle supervisor has a Kimi for it, Kimi loads while the plan is built.
    pub fn submit_job<'a>(&self, request: &JobRequest, options: impl Into<SubmitOptions<'a>>) -> Result<JobHandle<'_>> {
        let SubmitOptions { attachment, is_cancelled } = options.into();
        let spawn_supervisor = || SupervisorProcess::spawn(attachment);
        let (mut new_supervisor, mut idle_supervisor, mut pooled_launch) = (None, None, None);
        let apply_lock = self.block_apply_during_review(request);
        let submission = build_plan(&self.context, &self.store, request, self.report_diagnostic, |launch| {
            pooled_launch = compute_pool_key(launch).map(|key| (launch.clone(), key));
            idle_supervisor = pooled_launch.as_ref().and_then(|(_, key)| SupervisorProcess::claim_idle(launch, key));
            if idle_supervisor.is_none() {
                new_supervisor = spawn_supervisor().ok();
                new_supervisor
                    .iter()
                    .for_each(|it| it.send_request(&ControlRequest::Prestart(Box::new(launch.clone()))));
            }
        })?;
        drop(apply_lock);
        if is_cancelled() {
            return Err(Error::usage("The call was cancelled before its job started."));
        }
        let pool_key = pooled_launch.filter(|(launch, _)| *launch == submission.launch).map(|(_, key)| key);
        // Batches that got their prompts in different ways would not share a prefix in the provider's cache.
        let fits_hook =
            matches!(submission.plan.workflow.list_prompts()[..], [prompt] if prompt.len() <= MAX_HOOK_PROMPT_BYTES);
        let idle_supervisor = idle_supervisor.filter(|_| fits_hook && pool_key.is_some());
        let run_request = ControlRequest::Run(Box::new(RunRequest { submission, attachment, pool_key }));
        let StartedJob { job, lease, connection } = match idle_supervisor.map(|it| it.start_job(&run_request)) {
            // It may have had a reason to exit since the claim.
            None | Some(Err(SubmitError::SupervisorUnavailable(_))) => {
                new_supervisor.map_or_else(spawn_supervisor, Ok)?.start_job(&run_request)?
            }
            Some(result) => result?,
        };
        Ok(JobHandle { events: EventStream::new(&self.context.directories, &self.store, job, Some(connection)), lease })
    }

    /// Starts an idle supervisor for a host's first job, if a host has started one in this workspace recently.
    pub fn start_idle_supervisor(&self) -> Result<()> {
        let filter = JobFilter { limit: Some(MAX_CHECKED_JOBS), ..self.context.create_workspace_filter(&[]) };
        let is_recent = |job: &JobSummary| job.created_at.duration_until(Timestamp::now()) < MAX_LAST_USE_AGE;
        let is_from_host = |job: &JobSummary| {
            self.store.load_state(job.id).is_ok_and(|state| state.get_snapshot().host_session.is_some())
        };
        let Some(job) = self.store.list_jobs(filter)?.into_iter().take_while(is_recent).find(is_from_host) else {
            return Ok(());
        };
        if let Some(launch) = predict_launch(&self.context, job.kind)?
            && let Some(key) = compute_pool_key(&launch)
        {
            SupervisorProcess::spawn(Attachment::Detached)?
                .send_request(&ControlRequest::JoinPool(Box::new(launch), key));
        }
        Ok(())
    }

    /// A review reads the workspace while it is planned, and must not see a half-applied change.
    fn block_apply_during_review(&self, request: &JobRequest) -> Option<File> {
        while let Some(NewJob::Review(_)) = request.kind.get_new_job() {
            match self.store.try_block_apply() {
                Ok(None) => std::thread::sleep(LOCK_POLL_INTERVAL),
                // Planning reports a state directory that cannot be written, with a hint.
                result => return result.unwrap_or_default(),
            }
        }
        None
    }

    /// The stream starts at the job's first event.
    pub fn subscribe_events(&self, job: Job) -> EventStream<'_> {
        EventStream::new(&self.context.directories, &self.store, job, None)
    }

    /// Returns once the job has taken `message`. After an error it will never get it.
    pub fn steer_job(&self, id: Uuid, message: &str) -> Result<()> {
        send_message(&self.store.get_job_directory(id), id, message)
    }

    /// Returns the jobs once none of their processes is alive.
    pub fn cancel_jobs(&self, ids: &[Uuid]) -> Result<Vec<Job>> {
        for job_directory in
            ids.iter().map(|&id| self.store.get_job_directory(id)).filter(|directory| directory.is_supervised())
        {
            job_directory.request_cancel()?;
        }
        let finish_job = |&id: &Uuid| {
            let job_directory = self.store.get_job_directory(id);
            wait_or_kill_supervisor(&job_directory, id);
            if job_directory.is_supervised() {
                let message = format!(
                    "The supervisor of job {} does not respond and cannot be killed from here.",
                    shorten_id(id)
                );
                return Err(
                    Error::system(message).with_hint("The job is cancelled as soon as its supervisor runs again.")
                );
            }
            recover_job(&self.context.directories, &self.store, id)
        };
        ids.iter().map(finish_job).collect()
    }
}
