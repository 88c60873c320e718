//! The tools for jobs that have already started.

use std::path::PathBuf;

use rmcp::model::CallToolResult;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use super::call::ToolCallContext;
use super::response::{create_job_result, create_paged_result, create_result};
use crate::client::ChangeSelection;
use crate::error::Result;
use crate::job::JobKind;
use crate::plan::require_configured_grants;
use crate::render::{self, Screen};
use crate::store::JobFilter;
use crate::text;

const MAX_LISTED_JOBS: usize = 20;

#[derive(Deserialize, JsonSchema)]
pub struct JobIdParams {
    /// The job, by any unique prefix of its id
    pub id: String,
}

#[derive(Deserialize, JsonSchema)]
pub struct JobLookupParams {
    /// The job, by any unique prefix of its id
    id: Option<String>,
    /// Without an id: whose jobs to search [default: the project's]
    #[serde(rename = "folder")]
    directory: Option<PathBuf>,
}

#[derive(Deserialize, JsonSchema)]
pub struct PagedJobParams {
    #[serde(flatten)]
    lookup: JobLookupParams,
    /// Where to continue a long text, as given by its previous part
    #[serde(default)]
    offset: usize,
}

#[derive(Deserialize, JsonSchema)]
pub struct SteerParams {
    #[serde(flatten)]
    job: JobIdParams,
    /// What to tell the job's model
    message: String,
}

#[derive(Deserialize, JsonSchema)]
pub struct DiffParams {
    #[serde(flatten)]
    page: PagedJobParams,
    /// For a job with attempts
    attempt: Option<usize>,
}

pub fn get_status(call: &ToolCallContext, params: JobLookupParams) -> Result<CallToolResult> {
    let client = call.open_client(params.directory.as_deref())?;
    let screen = Screen::for_plain_text(&client.context.cwd);
    if let Some(id) = params.id {
        let job = call.scope.require_own_job(client.store.find_job(&id)?)?;
        return create_result(render::job::render_details(&job, &screen), &job.summary);
    }
    let summaries = client
        .store
        .list_jobs(JobFilter { limit: Some(MAX_LISTED_JOBS), ..client.context.create_workspace_filter(&[]) })?;
    let table = if summaries.is_empty() {
        "No jobs here.".into()
    } else {
        render::table::render_jobs(&screen, &summaries, false)
    };
    create_result(table, &json!({ "jobs": summaries }))
}

pub fn get_result(call: &ToolCallContext, PagedJobParams { lookup, offset }: PagedJobParams) -> Result<CallToolResult> {
    let client = call.open_client(lookup.directory.as_deref())?;
    let job = call.scope.require_own_job(client.resolve_job(lookup.id.as_deref(), &[])?)?;
    create_job_result(&job, &client.context.cwd, offset)
}

/// Cancelling this call does not cancel the job: the client knows its id, and may only have timed out.
pub fn wait_for_job(call: &ToolCallContext, params: JobIdParams) -> Result<CallToolResult> {
    let client = call.open_client(None)?;
    let job = call.scope.require_own_job(client.store.find_job(&params.id)?)?;
    create_job_result(&call.watch_job(client.subscribe_events(job))?, &client.context.cwd, 0)
}

pub fn steer_job(call: &ToolCallContext, params: SteerParams) -> Result<CallToolResult> {
    let client = call.open_client(None)?;
    let job = call.scope.require_own_job(client.store.find_job(&params.job.id)?)?;
    call.scope.require_allowed_kind(job.summary.kind)?;
    let plan = client.store.get_job_directory(job.summary.id).load_plan()?;
    require_configured_grants(&client.context, &plan, "steer", &job.get_short_id())?;
    client.steer_job(job.summary.id, &params.message)?;
    create_result(render::job::render_steering_receipt(&job), &job.summary)
}

pub fn cancel_job(call: &ToolCallContext, params: JobIdParams) -> Result<CallToolResult> {
    let client = call.open_client(None)?;
    let job = call.scope.require_own_job(client.store.find_job(&params.id)?)?;
    create_job_result(&client.cancel_jobs(&[job.summary.id])?[0], &client.context.cwd, 0)
}

pub fn get_diff(call: &ToolCallContext, params: DiffParams) -> Result<CallToolResult> {
    let DiffParams { page: PagedJobParams { lookup, offset }, attempt } = params;
    let client = call.open_client(lookup.directory.as_deref())?;
    let job = call.scope.require_own_job(client.resolve_job(lookup.id.as_deref(), &JobKind::WRITING)?)?;
    let patch_bytes = client.create_patch(&job, &ChangeSelection { attempt_number: attempt, paths: Vec::new() })?;
    let patch = text::decode_text(&patch_bytes);
    let note = render::apply::render_patch_note(&job, true).filter(|_| patch.is_empty());
    let tool = attempt.map_or("kimi_diff".into(), |number| format!("kimi_diff for attempt {number}"));
    let document = json!({ "id": job.summary.id, "patch": patch });
    create_paged_result(note.as_deref().unwrap_or(&patch), &document, &job, &tool, offset)
}
