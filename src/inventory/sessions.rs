//! Statistics of a workspace's Kimi sessions, without their messages.

use std::collections::BTreeMap;
use std::path::Path;

use jiff::Timestamp;
use serde::Serialize;

use crate::fs::resolve_symlinks;
use crate::kimi::session_log::SessionLog;
use crate::kimi::token_usage::TokenUsage;
use crate::plan::InvocationContext;
use crate::{secrets, text};

#[derive(Serialize)]
pub struct SessionSummary {
    pub id: String,
    pub title: Option<String>,
    pub created_at: Option<Timestamp>,
    pub updated_at: Option<Timestamp>,
    pub tool_counts: BTreeMap<String, u64>,
    pub usage: TokenUsage,
}

/// Newest first.
pub fn list_sessions(context: &InvocationContext) -> Vec<SessionSummary> {
    let mut sessions: Vec<_> = SessionLog::list_all(&context.directories.kimi_home)
        .filter_map(|session| summarize_session(session, &context.workspace))
        .collect();
    sessions.sort_by_key(|session| std::cmp::Reverse(session.updated_at));
    sessions
}

fn summarize_session(mut session: SessionLog, workspace: &Path) -> Option<SessionSummary> {
    let state = session.read_state();
    if !resolve_symlinks(Path::new(state["cwd"].as_str().or(state["workDir"].as_str())?)).starts_with(workspace) {
        return None;
    }
    session.read_new_records();
    let mut tool_counts = BTreeMap::new();
    for (tool, count) in session.agents.values().flat_map(|agent| &agent.tool_counts) {
        *tool_counts.entry(tool.clone()).or_default() += count;
    }
    let parse_time = |key: &str| match state[key].as_i64() {
        Some(milliseconds) => Timestamp::from_second(milliseconds / 1000).ok(),
        None => state[key].as_str()?.parse().ok(),
    };
    Some(SessionSummary {
        id: session.get_id()?,
        title: state["title"].as_str().map(|title| text::truncate_to_line(&secrets::mask_secrets(title), 80)),
        created_at: parse_time("createdAt"),
        updated_at: parse_time("updatedAt"),
        tool_counts,
        usage: session.get_usage(),
    })
}
