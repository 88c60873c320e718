//! `inventory`.

use super::screen::Screen;
use super::table::render_table;
use super::units::format_tokens;
use crate::inventory::{Inventory, InventoryItem, JobHandling, SessionSummary};
use crate::text::truncate_to_line;

pub fn render_inventory(inventory: &Inventory, screen: &Screen) -> String {
    let create_row = |kind: &str, name: &str, in_jobs: String, path: &std::path::Path| {
        let path = path.strip_prefix(&screen.cwd).unwrap_or(path).to_string_lossy();
        vec![kind.to_owned(), truncate_to_line(name, 40), in_jobs, truncate_to_line(&path, 400)]
    };
    let create_rows = |groups: &[(&str, &Vec<InventoryItem>)]| -> Vec<_> {
        let items = groups.iter().flat_map(|(kind, items)| items.iter().map(move |item| (kind, item)));
        items.map(|(kind, item)| create_row(kind, &item.name, item.in_jobs.to_string(), &item.path)).collect()
    };
    let mut rows = create_rows(&[
        ("instructions", &inventory.instructions),
        ("skill", &inventory.skills),
        ("agent", &inventory.agents),
        ("MCP server", &inventory.mcp_servers),
    ]);
    for plugin in &inventory.plugins {
        let state = match (plugin.enabled, plugin.offers_tools()) {
            (false, _) => JobHandling::Disabled.to_string(),
            (true, true) => "enabled; tools denied".into(),
            (true, false) => "enabled".into(),
        };
        rows.push(create_row("plugin", &plugin.id, state, &plugin.root));
        rows.extend(create_rows(&[
            ("  skill", &plugin.assets.skills),
            ("  command", &plugin.assets.commands),
            ("  agent", &plugin.assets.agents),
            ("  hook", &plugin.assets.hooks),
            ("  MCP server", &plugin.assets.mcp_servers),
        ]));
    }
    let loaded = match rows.is_empty() {
        true => "Kimi has no instructions, skills, agents, MCP servers or plugins here.\n".into(),
        false => render_table(screen, &["WHAT", "NAME", "IN EVERY JOB", "FROM"], rows),
    };
    let jobs = inventory.jobs.iter().map(|job| vec![job.kind.to_string(), job.tools.join(", ")]).collect();
    let sessions = inventory.sessions.iter().map(|sessions| render_sessions(screen, sessions));
    let parts = [loaded, render_table(screen, &["JOB", "ALLOWED TOOLS"], jobs)].into_iter().chain(sessions);
    parts.collect::<Vec<_>>().join("\n")
}

fn render_sessions(screen: &Screen, sessions: &[SessionSummary]) -> String {
    if sessions.is_empty() {
        return "This workspace has no Kimi sessions.\n".into();
    }
    let create_row = |session: &SessionSummary| {
        let times = [session.created_at, session.updated_at].map(|time| time.map_or("-".into(), |at| at.to_string()));
        let tools: Vec<_> = session.tool_counts.iter().map(|(tool, count)| format!("{tool} {count}")).collect();
        let rest = [
            format_tokens(session.usage.get_total()),
            truncate_to_line(&tools.join(", "), 40),
            session.title.clone().unwrap_or_default(),
        ];
        [truncate_to_line(&session.id, 50)].into_iter().chain(times).chain(rest).collect()
    };
    render_table(
        screen,
        &["SESSION", "STARTED", "UPDATED", "TOKENS", "TOOLS", "TITLE"],
        sessions.iter().map(create_row).collect(),
    )
}
