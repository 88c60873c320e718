//! The tools that start a job.

use std::path::PathBuf;

use rmcp::model::CallToolResult;
use schemars::JsonSchema;
use serde::Deserialize;

use super::call::ToolCallContext;
use super::response::create_job_result;
use crate::arguments::{AttachmentArgs, EditArgs, RunArgs, SwarmArgs};
use crate::client::{Attachment, JobHandle, SubmitOptions};
use crate::error::Result;
use crate::plan::{JobRequest, RequestKind};

#[derive(Deserialize, JsonSchema)]
pub struct SubmitParams<KindParams> {
    /// The job's text, complete in itself; pass the user's own words unchanged
    #[serde(default)]
    prompt: String,
    #[serde(flatten)]
    kind_params: KindParams,
    #[serde(flatten)]
    run: RunArgs,
    #[serde(flatten)]
    attachments: AttachmentArgs,
    /// Return the job's id at once
    #[serde(default)]
    background: bool,
    /// Where to work, inside the project [default: the project]
    #[serde(rename = "folder")]
    directory: Option<PathBuf>,
}

#[derive(Deserialize, JsonSchema)]
pub struct SwarmWriteParams {
    #[serde(flatten)]
    pub swarm: SwarmArgs,
    #[serde(flatten)]
    pub edit: EditArgs,
}

pub fn submit_job<KindParams>(
    call: &ToolCallContext,
    params: SubmitParams<KindParams>,
    create_kind: fn(KindParams) -> Result<RequestKind>,
) -> Result<CallToolResult> {
    let request = JobRequest {
        attachments: params.attachments.into_sources(),
        ..JobRequest::new(create_kind(params.kind_params)?, params.prompt, params.run.into_overrides(params.background))
    };
    let client = call.open_client(params.directory.as_deref())?;
    call.scope.require_allowed_kind(match &request.kind {
        RequestKind::New(job) | RequestKind::Continue { job, .. } => job.get_kind(),
        RequestKind::Resume { id_prefix, .. } => {
            call.scope.require_own_job(client.store.find_job(id_prefix)?)?.summary.kind
        }
    })?;
    let options = SubmitOptions { attachment: Attachment::Attached, is_cancelled: &|| call.is_cancelled() };
    let JobHandle { events, lease } = client.submit_job(&request, options)?;
    let job = if params.background { events.get_job().clone() } else { call.watch_job(events)? };
    // Otherwise the lease is dropped, which cancels the job.
    if !call.is_cancelled() {
        lease.detach_job();
    }
    create_job_result(&job, &client.context.cwd, 0)
}
