//! The directories that a client names as its project.
#![expect(deprecated, reason = "clients still name their project with roots")]

use std::path::PathBuf;
use std::time::Duration;

use rmcp::RoleServer;
use rmcp::model::{CallToolRequestParams, InputRequest, InputRequiredResult, ListRootsResult, ProtocolVersion};
use rmcp::service::RequestContext;

/// A server that declares this capability is told Codex's working directory with each call.
pub const CODEX_SANDBOX_STATE: &str = "codex/sandbox-state-meta";
const ROOTS_REQUEST_KEY: &str = "roots";
const ROOTS_TIMEOUT: Duration = Duration::from_secs(5);

pub enum ProjectResolution {
    /// Empty if the client names none.
    Directories(Vec<PathBuf>),
    /// Newer protocols have no requests from a server: it responds with an input request, and the client calls again.
    InputRequired(InputRequiredResult),
}

pub async fn resolve_project(
    request: &CallToolRequestParams,
    context: &RequestContext<RoleServer>,
) -> ProjectResolution {
    let codex_state = context.meta.0.0.get(CODEX_SANDBOX_STATE);
    if let Some(directory) = codex_state.and_then(|state| parse_file_uri(state["sandboxCwd"].as_str()?)) {
        return ProjectResolution::Directories(vec![directory]);
    }
    let roots_result: Option<ListRootsResult> =
        if context.client_capabilities().is_none_or(|client| client.roots.is_none()) {
            None
        } else if context.protocol_version().is_none_or(|version| version < ProtocolVersion::V_2026_07_28) {
            tokio::time::timeout(ROOTS_TIMEOUT, context.peer.list_roots()).await.ok().and_then(Result::ok)
        } else if let Some(responses) = &request.input_responses {
            responses.get(ROOTS_REQUEST_KEY).and_then(|response| serde_json::from_value(response.clone()).ok())
        } else {
            let input_request = (ROOTS_REQUEST_KEY.to_owned(), InputRequest::ListRoots(Default::default()));
            return ProjectResolution::InputRequired(InputRequiredResult::from_input_requests([input_request].into()));
        };
    ProjectResolution::Directories(
        roots_result
            .into_iter()
            .flat_map(|roots_result| roots_result.roots)
            .filter_map(|root| parse_file_uri(&root.uri))
            .collect(),
    )
}

fn parse_file_uri(uri: &str) -> Option<PathBuf> {
    url::Url::parse(uri).ok()?.to_file_path().ok()
}
