//! The tools and system prompt for each kind of job. They contain nothing specific to one job, so that a provider's
//! prompt cache can hit.

use uuid::Uuid;

use crate::job::AgentMode;
use crate::kimi::agent::{AgentProfile, MEDIA_TOOL};

pub(super) const WEB_TOOLS: [&str; 2] = ["FetchURL", "WebSearch"];

pub struct AgentRequirements<'a> {
    pub can_write: bool,
    pub has_shell: bool,
    pub has_web_access: bool,
    pub accepts_images: bool,
    pub mode: &'a AgentMode,
}

pub fn build_agent_profile(requirements: &AgentRequirements) -> AgentProfile {
    let AgentRequirements { can_write, has_shell, has_web_access, accepts_images, mode } = *requirements;
    let is_swarm = matches!(mode, AgentMode::Swarm(_));
    let sections: [(bool, &[&str], &str); 9] = [
        (true, &["Read", "Glob", "Grep"], include_str!("prompts/base.md")),
        (accepts_images, &[MEDIA_TOOL], ""),
        (!can_write, &[], include_str!("prompts/read.md")),
        (has_shell && !can_write, &["Bash"], include_str!("prompts/read_only_shell.md")),
        (can_write, &["Write", "Edit"], include_str!("prompts/write.md")),
        // Without the Task tools, Kimi kills a long command instead of moving it to the background.
        (has_shell && can_write, &["Bash", "TaskList", "TaskOutput", "TaskStop"], include_str!("prompts/shell.md")),
        (has_web_access, &WEB_TOOLS, ""),
        (matches!(mode, AgentMode::Goal(_)), &["GetGoal", "UpdateGoal"], include_str!("prompts/goal.md")),
        (is_swarm, &["AgentSwarm"], include_str!("prompts/swarm.md")),
    ];
    let enabled_sections = sections.iter().filter(|(is_enabled, ..)| *is_enabled);
    AgentProfile {
        // After a resume, Kimi looks up the children's profile by name, and a repository cannot guess this one.
        name: if is_swarm { format!("kimi-companion-{}", Uuid::new_v4().simple()) } else { "kimi-companion".into() },
        tools: enabled_sections.clone().flat_map(|(_, tools, _)| tools.iter().map(|&tool| tool.to_owned())).collect(),
        prompt: enabled_sections.map(|(.., prompt)| *prompt).collect(),
    }
}
