//! Migrates a store from format 1, which kept plans in a `plans` table, steps in `steps.jsonl` and review progress in
//! `batch-N.json`. The other tables are the same in both formats.
//!
//! A job's row in `plans` is deleted once its directory is converted, so an interrupted migration continues where it
//! stopped. A job that a format 1 supervisor is still running is converted by the first command after its end.

use std::path::{Path, PathBuf};
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use rusqlite::Connection;
use serde::Deserialize;
use serde_json::Value;
use uuid::Uuid;

use super::job_directory::JobDirectory;
use super::rows::{self, Overwrite};
use super::schema::FORMAT_VERSION;
use crate::error::{Context, Result};
use crate::fs::{create_private_directory, read_file_if_exists, write_atomically};
use crate::ipc;
use crate::job::{
    AgentMode, Checkout, EventRecord, GoalSpec, Grants, JobEvent, JobKind, JobLimits, JobSnapshot, ModelOptions, Plan,
    PromptSpec, ResumeSpec, Step, StepKind, SwarmChild, SwarmSpec, WorkerOutput, WorkerProgress, Workflow,
    WorkspaceSpec,
};
use crate::kimi::agent::AgentProfile;
use crate::review::{self, BatchAnswer, Severity};

const ACTION: &str = "migrate the job store";

#[derive(Deserialize)]
struct PlanV1 {
    kind: JobKind,
    title: String,
    setup: SetupV1,
    task: TaskV1,
    resume: Option<ResumeV1>,
    #[serde(with = "humantime_serde")]
    budget: Duration,
    #[serde(with = "humantime_serde")]
    stall: Duration,
    #[serde(with = "humantime_serde")]
    keep: Duration,
    fallback_model: Option<String>,
    verify: Option<String>,
    fail_on: Option<Severity>,
    host_session: Option<String>,
}

#[derive(Deserialize)]
struct SetupV1 {
    workspace: PathBuf,
    subfolder: PathBuf,
    copy: Option<PathBuf>,
    writes: bool,
    mode: ModeV1,
    agent: AgentProfile,
    model: Option<String>,
    thinking: Option<String>,
    grants: Grants,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum ModeV1 {
    Single,
    Goal { turns: Option<u32> },
    Swarm { cap: u32, concurrency: u32, items: Vec<String> },
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum TaskV1 {
    Prompt { prompt: String },
    Review { prepared: Value, progress: Vec<BatchProgressV1> },
}

#[derive(Deserialize)]
struct BatchProgressV1 {
    session: Option<String>,
    answer: Option<BatchAnswer>,
}

#[derive(Deserialize)]
struct ResumeV1 {
    job: Uuid,
    message: Option<String>,
    change_of: Option<Uuid>,
    children: Vec<SwarmChild>,
}

/// The caller must have the store's schema lock.
pub fn migrate_from_v1(connection: &Connection, jobs_directory: &Path) -> Result<()> {
    let list_jobs = || -> rusqlite::Result<Vec<(String, i64)>> {
        let mut statement = connection.prepare("SELECT id, seq FROM plans JOIN jobs USING (id)")?;
        statement.query_map([], |row| Ok((row.get(0)?, row.get(1)?)))?.collect()
    };
    let mut is_complete = true;
    for (id, row_index) in list_jobs().with_context(ACTION)? {
        let directory = JobDirectory::new(jobs_directory.join(&id));
        if directory.is_supervised() {
            is_complete = false;
        } else {
            migrate_job(connection, &id, row_index, &directory)?;
        }
    }
    if is_complete {
        let statements = format!("BEGIN IMMEDIATE; DROP TABLE plans; PRAGMA user_version = {FORMAT_VERSION}; COMMIT;");
        connection.execute_batch(&statements).with_context(ACTION)?;
    }
    Ok(())
}

fn migrate_job(connection: &Connection, id: &str, row_index: i64, directory: &JobDirectory) -> Result<()> {
    // A row that does not parse affects only its own job.
    let Ok(Some(mut snapshot)) = rows::read_snapshot(connection, id.parse().unwrap_or_default()) else { return Ok(()) };
    let plan_json: String =
        connection.query_row("SELECT plan FROM plans WHERE id = ?", [id], |row| row.get(0)).with_context(ACTION)?;
    let plan = serde_json::from_str(&plan_json).ok().and_then(|plan| convert_plan(plan, directory, &mut snapshot));
    let plan_json = plan.map_or(Ok(plan_json), |plan| serde_json::to_string(&plan)).with_context(ACTION)?;

    let steps_path = directory.get_path().join("steps.jsonl");
    let steps = read_file_if_exists(&steps_path)?.unwrap_or_default();
    let batch_count = snapshot.workers.len();
    // The row of a review gains the sessions of all its batches.
    rows::write_snapshot(connection, &snapshot, Overwrite::Always).with_context(ACTION)?;
    create_private_directory(directory.get_path())?;
    write_atomically(&directory.get_plan_path(), plan_json.as_bytes())?;
    write_atomically(&directory.get_event_log_path(), &create_event_log(snapshot, &steps, row_index)?)?;
    connection.execute("DELETE FROM plans WHERE id = ?", [id]).with_context(ACTION)?;
    for path in (0..batch_count).map(|index| get_batch_path(directory, index)).chain([steps_path]) {
        let _ = std::fs::remove_file(path);
    }
    Ok(())
}

fn get_batch_path(directory: &JobDirectory, index: usize) -> PathBuf {
    directory.get_path().join(format!("batch-{index}.json"))
}

/// Also moves into `snapshot` what format 1 kept in the plan.
fn convert_plan(old: PlanV1, directory: &JobDirectory, snapshot: &mut JobSnapshot) -> Option<Plan> {
    let setup = old.setup;
    let mode = match setup.mode {
        ModeV1::Single => AgentMode::Single,
        ModeV1::Goal { turns } => AgentMode::Goal(GoalSpec { max_turns: turns }),
        ModeV1::Swarm { cap, concurrency, items } => {
            AgentMode::Swarm(SwarmSpec { max_children: cap, max_concurrency: concurrency, items })
        }
    };
    let workflow = match old.task {
        TaskV1::Prompt { prompt } => mode.create_workflow(PromptSpec { prompt, verify_command: old.verify }),
        TaskV1::Review { prepared, progress } => {
            // Format 1 does not show whether the user continued a session before it was resumed.
            let is_session_continued = old.resume.is_some();
            let convert_batch = |(index, planned): (usize, BatchProgressV1)| {
                let saved = std::fs::read(get_batch_path(directory, index)).unwrap_or_default();
                let BatchProgressV1 { session, answer } = serde_json::from_slice(&saved).unwrap_or(planned);
                WorkerProgress {
                    session_id: session,
                    output: answer.map(WorkerOutput::ReviewBatch),
                    is_session_continued,
                }
            };
            snapshot.workers = progress.into_iter().enumerate().map(convert_batch).collect();
            Workflow::Review(Box::new(review::migrate_spec_v1(prepared).ok()?))
        }
    };
    let checkout = match (setup.writes, setup.copy) {
        (false, None) => Checkout::ReadOnly,
        (false, Some(directory)) => Checkout::ExportedRevision(directory),
        (true, None) => Checkout::InPlace,
        (true, Some(directory)) => Checkout::Worktree(directory),
    };
    let resume = old.resume.map(|resume| ResumeSpec {
        review: None,
        job_id: resume.job,
        message: resume.message,
        changes_job_id: resume.change_of,
        changes_attempt_number: None,
        completed_children: resume.children,
        last_sync_time: None,
        workers: Vec::new(),
    });
    let changes_job_id = resume.as_ref().and_then(|resume| resume.changes_job_id);
    snapshot.superseded_job_id = changes_job_id.filter(|_| snapshot.document.summary.worktree);
    Some(Plan {
        images: Vec::new(),
        kind: old.kind,
        title: old.title,
        workflow,
        workspace: WorkspaceSpec { root: setup.workspace, subdirectory: setup.subfolder, checkout },
        model: ModelOptions { alias: setup.model, fallback_alias: old.fallback_model, thinking_effort: setup.thinking },
        grants: setup.grants,
        limits: JobLimits {
            time_budget: old.budget,
            token_budget: None,
            max_concurrency: None,
            is_background: false,
            stall_timeout: Some(old.stall),
            retention_period: old.keep,
        },
        agent_name: setup.agent.name,
        tools: setup.agent.tools,
        answer_schema: None,
        resume,
        fail_on: old.fail_on,
        host_session: old.host_session,
    })
}

/// The snapshot comes first, and again after the steps, which it already includes.
fn create_event_log(snapshot: JobSnapshot, steps: &[u8], row_index: i64) -> Result<Vec<u8>> {
    // Format 1 has whole seconds. The offset keeps the order of jobs that started within one.
    let started_at: Timestamp = snapshot.document.summary.created_at + SignedDuration::from_nanos(row_index);
    let snapshot_event = (started_at, JobEvent::SnapshotSaved(Box::new(snapshot)));
    let steps = steps.split(|&byte| byte == b'\n').filter_map(|line| serde_json::from_slice(line).ok());
    let events = [snapshot_event.clone()].into_iter().chain(steps.map(convert_step)).chain([snapshot_event]);
    let lines = events.zip(0..).map(|((at, event), sequence)| ipc::encode_line(&EventRecord { sequence, at, event }));
    Ok(lines.collect::<std::io::Result<Vec<_>>>().with_context(ACTION)?.concat())
}

fn convert_step(Step { at, kind, agent, text, .. }: Step) -> (Timestamp, JobEvent) {
    let event = match kind {
        StepKind::AllowedCall => JobEvent::ToolAllowed { agent, description: text },
        StepKind::DeniedCall => {
            let (description, reason) = text.split_once(": ").unwrap_or((&text, ""));
            let tool = description.split(' ').next().unwrap_or_default().into();
            JobEvent::ToolDenied { agent, tool, description: description.into(), reason: reason.into() }
        }
        StepKind::ModelText => JobEvent::TextReceived(text),
        StepKind::Note | StepKind::CommandExit => JobEvent::ProgressReported(text),
    };
    (at, event)
}
