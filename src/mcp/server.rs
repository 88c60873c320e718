//! Serves the MCP protocol on stdin and stdout.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Instant;

use rmcp::model::{
    CallToolRequestParams, CallToolResponse, Implementation, InitializeResult, ListToolsResult, PaginatedRequestParams,
    ServerCapabilities,
};
use rmcp::service::RequestContext;
use rmcp::{ErrorData, RoleServer, ServerHandler, ServiceExt};

use super::call::ToolCallContext;
use super::host::HostScope;
use super::project::{CODEX_SANDBOX_STATE, ProjectResolution, resolve_project};
use super::response::create_error_result;
use super::tools::{McpTool, create_tools};
use crate::client::JobClient;
use crate::config::DurationSetting;
use crate::error::{Context, ExitCode, Result};
use crate::plan::InvocationContext;

#[derive(clap::Args)]
pub struct McpArgs {
    /// Respond with the job's id after this long; keep it under the client's timeout
    #[arg(long, value_name = "DURATION", default_value = "50s")]
    detach_after: DurationSetting,
    /// Refuse every job that writes
    #[arg(long)]
    read_only: bool,
    /// List only the main arguments, for a client that sends every tool's schema with every request
    #[arg(long)]
    brief: bool,
}

struct ServerState {
    args: McpArgs,
    /// Set by `-C`. Otherwise the client names the project.
    project_directory: Option<PathBuf>,
    tools: Vec<McpTool>,
}

/// Serves until the client closes stdin. No signal is handled: however this process exits, its sockets close, which
/// cancels the jobs of unanswered calls.
pub fn run_server(args: McpArgs, project_directory: Option<PathBuf>) -> Result<ExitCode> {
    let context = project_directory.map(|directory| InvocationContext::discover(Some(&directory))).transpose()?;
    let project_directory = context.map(|context| context.cwd);
    let directory = project_directory.clone();
    // The first job reports any error.
    std::thread::spawn(move || {
        JobClient::open(InvocationContext::discover(directory.as_deref())?, |_| {})?.start_idle_supervisor()
    });
    let state = ServerState { args, project_directory, tools: create_tools() };
    let runtime =
        tokio::runtime::Builder::new_current_thread().enable_time().build().with_context("start the server")?;
    let result = runtime.block_on(async {
        let service = McpServer(Arc::new(state)).serve(rmcp::transport::stdio()).await;
        service.with_context("initialize the MCP connection")?.waiting().await.with_context("serve the MCP client")
    });
    runtime.shutdown_background();
    result.map(|_| ExitCode::Success)
}

struct McpServer(Arc<ServerState>);

impl ServerHandler for McpServer {
    fn get_info(&self) -> InitializeResult {
        let mut capabilities = ServerCapabilities::builder().enable_tools().build();
        capabilities.experimental = Some([(CODEX_SANDBOX_STATE.to_owned(), Default::default())].into());
        InitializeResult::new(capabilities)
            .with_server_info(Implementation::new(env!("CARGO_PKG_NAME"), env!("CARGO_PKG_VERSION")))
            .with_instructions(include_str!("instructions.md"))
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        Ok(ListToolsResult::with_all_items(
            self.0.tools.iter().map(|tool| tool.to_definition(self.0.args.brief)).collect(),
        ))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let (state, started_at) = (self.0.clone(), Instant::now());
        let Some(tool_index) = state.tools.iter().position(|tool| tool.name == request.name) else {
            return Err(ErrorData::invalid_params(format!("There is no tool {}.", request.name), None));
        };
        let project_directories = match &state.project_directory {
            Some(directory) => vec![directory.clone()],
            None => match resolve_project(&request, &context).await {
                ProjectResolution::Directories(directories) => directories,
                ProjectResolution::InputRequired(input_request) => {
                    return Ok(CallToolResponse::InputRequired(input_request));
                }
            },
        };
        let task = tokio::task::spawn_blocking(move || {
            let scope = HostScope::new(&project_directories, &context.meta.0.0.clone().into(), state.args.read_only)?;
            let timeout = state.args.detach_after.0;
            let call = ToolCallContext { scope, request: context, started_at, timeout };
            state.tools[tool_index].run_call(&call, request.arguments.unwrap_or_default())
        });
        let result = task.await.map_err(|error| ErrorData::internal_error(error.to_string(), None))?;
        Ok(result.unwrap_or_else(|error| create_error_result(&error)).into())
    }
}
