//! The list of tools: their names, their descriptions for a model, and their handlers.

use rmcp::model::{CallToolResult, JsonObject, ToolAnnotations};
use schemars::JsonSchema;
use serde::de::DeserializeOwned;

use super::call::ToolCallContext;
use super::query_tools::{self, JobIdParams};
use super::schema::{ToolSchema, parse_arguments};
use super::submit_tools::{SwarmWriteParams, submit_job};
use crate::arguments::{AskArgs, PursueArgs, RescueArgs, ReviewTargetArgs, SwarmArgs};
use crate::error::Result;
use crate::plan::{NewJob, RequestKind};
use crate::review::ReviewMode;

/// What a tool does to the user's files and jobs.
#[derive(Clone, Copy, PartialEq)]
enum ToolEffect {
    ReadOnly,
    /// Creates something, and changes nothing that exists.
    Additive,
    Destructive,
}

type ToolHandler = dyn Fn(&ToolCallContext, JsonObject) -> Result<CallToolResult> + Send + Sync;

pub struct McpTool {
    pub name: &'static str,
    description: &'static str,
    effect: ToolEffect,
    calls_provider: bool,
    schema: ToolSchema,
    handler: Box<ToolHandler>,
}

pub fn create_tools() -> Vec<McpTool> {
    use ToolEffect::{Additive, Destructive, ReadOnly};
    vec![
        McpTool::for_job("kimi_ask", ReadOnly, |args: AskArgs| Ok(args.into()))
            .with_required_prompt()
            .with_description("Ask Kimi, another coding agent, a question that takes wide reading of the repository. Not for a quick lookup."),
        McpTool::for_job("kimi_review", ReadOnly, |args: ReviewTargetArgs| args.into_request_kind(ReviewMode::Review))
            .with_description("Have Kimi find bugs in a change (default: branch and uncommitted work); prompt is a focus. Show findings, do not fix them unasked."),
        McpTool::for_job("kimi_challenge", ReadOnly, |args: ReviewTargetArgs| args.into_request_kind(ReviewMode::Challenge))
            .with_description("Have Kimi argue against a change's design. Not for finding bugs."),
        McpTool::for_job("kimi_rescue", Destructive, |args: RescueArgs| Ok(args.into()))
            .with_description("Have Kimi do one task in the working tree, when you are stuck or the user asks. Not for small edits."),
        McpTool::for_job("kimi_pursue", Destructive, |args: PursueArgs| Ok(args.into()))
            .with_required_prompt()
            .with_description("Have Kimi edit for many turns until a checkable goal is met. Costly: not unless the user asks."),
        McpTool::for_job("kimi_swarm", ReadOnly, |args: SwarmArgs| Ok(RequestKind::New(NewJob::Swarm(args.into()))))
            .with_required_prompt()
            .with_description("Have parallel Kimi agents examine many files (each: globs). Costly: not for a few files."),
        McpTool::for_job("kimi_swarm_write", Additive, |SwarmWriteParams { swarm, edit }| {
            Ok(RequestKind::New(NewJob::SwarmWrite { edit: edit.into(), swarm: swarm.into() }))
        })
        .with_required_prompt()
        .with_description("Have parallel Kimi agents edit a copy, giving a patch. Not for edits that depend on each other."),
        McpTool::for_job("kimi_resume", Destructive, |JobIdParams { id }| Ok(RequestKind::Resume { id_prefix: id, verify_command: None, attempt_number: None }))
            .with_description("Continue a stopped Kimi job, or follow up on one."),
        McpTool::new("kimi_status", ReadOnly, query_tools::get_status).with_description("List Kimi jobs, or show one."),
        McpTool::new("kimi_result", ReadOnly, query_tools::get_result).with_description("Get a Kimi job's result (default: newest)."),
        McpTool::new("kimi_wait", ReadOnly, query_tools::wait_for_job).with_description("Wait for a running Kimi job's result."),
        McpTool::new("kimi_steer", Destructive, query_tools::steer_job).with_description("Send a running Kimi job a message."),
        McpTool::new("kimi_cancel", Destructive, query_tools::cancel_job).with_description("Stop a running Kimi job."),
        McpTool::new("kimi_diff", ReadOnly, query_tools::get_diff).with_description("Get a Kimi job's change as a patch."),
    ]
}

impl McpTool {
    fn new<Params: JsonSchema + DeserializeOwned>(
        name: &'static str,
        effect: ToolEffect,
        handler: impl Fn(&ToolCallContext, Params) -> Result<CallToolResult> + Send + Sync + 'static,
    ) -> Self {
        let handler = Box::new(move |call: &ToolCallContext, arguments| handler(call, parse_arguments(arguments)?));
        Self { name, description: "", effect, calls_provider: false, schema: ToolSchema::for_type::<Params>(), handler }
    }

    fn for_job<KindParams: JsonSchema + DeserializeOwned + 'static>(
        name: &'static str,
        effect: ToolEffect,
        create_kind: fn(KindParams) -> Result<RequestKind>,
    ) -> Self {
        Self {
            calls_provider: true,
            ..Self::new(name, effect, move |call, params| submit_job(call, params, create_kind))
        }
    }

    fn with_required_prompt(mut self) -> Self {
        self.schema.require_argument("prompt");
        self
    }

    fn with_description(self, description: &'static str) -> Self {
        Self { description, ..self }
    }

    pub fn to_definition(&self, is_brief: bool) -> rmcp::model::Tool {
        let annotations = ToolAnnotations::new()
            .read_only(self.effect == ToolEffect::ReadOnly)
            .destructive(self.effect == ToolEffect::Destructive)
            .open_world(self.calls_provider);
        rmcp::model::Tool::new(self.name, self.description, self.schema.to_json(is_brief)).with_annotations(annotations)
    }

    pub fn run_call(&self, call: &ToolCallContext, arguments: JsonObject) -> Result<CallToolResult> {
        self.schema.reject_unknown_arguments(&arguments)?;
        (self.handler)(call, arguments)
    }
}
