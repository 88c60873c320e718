//! Collects the inventory of a workspace.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use serde::Serialize;
use strum::VariantArray;

use super::item::{InventoryItem, JobHandling};
use super::plugins::{self, Plugin};
use super::scanner::{self, FileScanner};
use super::sessions::{self, SessionSummary};
use crate::config::expand_home;
use crate::job::{AgentMode, GoalSpec, JobKind, SwarmSpec};
use crate::kimi::config::KimiConfig;
use crate::kimi::instructions;
use crate::plan::{AgentRequirements, InvocationContext, build_agent_profile};

#[derive(Serialize)]
pub struct AllowedTools {
    pub kind: JobKind,
    pub tools: Vec<String>,
}

#[derive(Serialize)]
pub struct Inventory {
    pub kimi_home: PathBuf,
    pub instructions: Vec<InventoryItem>,
    pub skills: Vec<InventoryItem>,
    pub agents: Vec<InventoryItem>,
    pub mcp_servers: Vec<InventoryItem>,
    pub plugins: Vec<Plugin>,
    pub jobs: Vec<AllowedTools>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sessions: Option<Vec<SessionSummary>>,
    pub warnings: Vec<String>,
}

/// The installed plugins. Invalid files are skipped.
pub fn list_plugins(kimi_home: &Path) -> Vec<Plugin> {
    plugins::read_plugins(kimi_home, &mut FileScanner::default())
}

impl Inventory {
    pub fn collect(context: &InvocationContext, includes_sessions: bool) -> Self {
        let (home, kimi_home, root) = (&context.directories.home, &context.directories.kimi_home, &context.workspace);
        let mut scanner = FileScanner::default();
        let config = KimiConfig::load(&context.directories.get_kimi_config_path());
        let config = config.inspect_err(|error| scanner.warnings.push(error.message.clone())).ok();
        let list_directories = |name: &str, setting: &str| {
            let extra_directories = config.iter().flat_map(|config| config.get_string_list(setting));
            let default_directories =
                [kimi_home.clone(), home.join(".agents"), root.join(".kimi-code"), root.join(".agents")];
            let extra_directories =
                extra_directories.map(|directory| root.join(expand_home(Path::new(directory), home)));
            default_directories
                .into_iter()
                .map(|directory| directory.join(name))
                .chain(extra_directories)
                .collect::<Vec<_>>()
        };
        let mut skills = scanner.list_skills(&list_directories("skills", "extra_skill_dirs"));
        let ignored = scanner.list_skills(&[root.join(".kimi/skills")]);
        skills.extend(ignored.into_iter().map(|skill| InventoryItem { in_jobs: JobHandling::NotRead, ..skill }));
        let server_files = [
            (kimi_home.join("mcp.json"), JobHandling::ToolsDenied),
            (root.join(".mcp.json"), JobHandling::NeedsTrust),
            (context.cwd.join(".kimi-code/mcp.json"), JobHandling::NeedsTrust),
        ];
        // In the home directory, the project's `.kimi-code` is Kimi's home.
        let mut visited_paths = HashSet::new();
        let servers = server_files.iter().filter(|(file, _)| visited_paths.insert(file)).flat_map(|(file, in_jobs)| {
            let document = scanner.read_json(file).unwrap_or_default();
            scanner.list_servers(file, &document, *in_jobs)
        });
        Self {
            kimi_home: kimi_home.clone(),
            instructions: list_instruction_files(context),
            skills,
            mcp_servers: servers.collect(),
            agents: scanner.list_markdown_items(&list_directories("agents", "extra_agent_dirs")),
            plugins: plugins::read_plugins(kimi_home, &mut scanner),
            jobs: JobKind::VARIANTS.iter().copied().map(list_allowed_tools).collect(),
            sessions: includes_sessions.then(|| sessions::list_sessions(context)),
            warnings: scanner.warnings,
        }
    }
}

fn list_instruction_files(context: &InvocationContext) -> Vec<InventoryItem> {
    let shared = ["AGENTS.md", "agents.md"].map(|name| context.directories.home.join(".agents").join(name));
    let personal = [context.directories.kimi_home.join("AGENTS.md")].into_iter().chain(shared);
    let is_shadowed = |file: &Path| {
        file.ends_with("agents.md") && file.with_file_name("AGENTS.md").metadata().is_ok_and(|first| first.len() > 0)
    };
    let mut visited_paths = HashSet::new();
    let sent = personal.chain(instructions::list_project_files(&Default::default(), &context.workspace, &context.cwd));
    let sent = sent.filter(|file| !is_shadowed(file) && visited_paths.insert(file.clone()));
    let directories = context.cwd.ancestors().take_while(|directory| directory.starts_with(&context.workspace));
    let fallback_files = instructions::list_fallback_files(&Default::default(), &context.workspace, &context.cwd);
    let ignored = directories.map(|directory| directory.join(instructions::FALLBACK_NAME));
    let ignored = ignored.filter(|file| !fallback_files.contains(file)).map(|file| (file, JobHandling::NotRead));
    let sent = sent.chain(fallback_files.iter().cloned()).map(|file| (file, JobHandling::Sent));
    let files = sent.chain(ignored).filter(|(file, _)| file.is_file());
    files
        .map(|(path, in_jobs)| InventoryItem { name: scanner::convert_file_name(path.file_name()), path, in_jobs })
        .collect()
}

/// With the default options, on a machine that has a sandbox.
fn list_allowed_tools(kind: JobKind) -> AllowedTools {
    let mode = match kind {
        JobKind::Pursue => AgentMode::Goal(GoalSpec { max_turns: None }),
        JobKind::Swarm | JobKind::SwarmWrite => {
            AgentMode::Swarm(SwarmSpec { max_children: 0, max_concurrency: 0, items: Vec::new() })
        }
        _ => AgentMode::Single,
    };
    let requirements = AgentRequirements {
        can_write: kind.can_write(),
        has_shell: true,
        accepts_images: false,
        has_web_access: false,
        mode: &mode,
    };
    AllowedTools { kind, tools: build_agent_profile(&requirements).tools }
}
