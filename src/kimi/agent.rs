//! The agent file: the system prompt and the tools that the model is offered.

use serde::{Deserialize, Serialize};

/// Opens an image. With it in the list, newer releases let Read do that instead.
pub const MEDIA_TOOL: &str = "ReadMediaFile";

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct AgentProfile {
    pub name: String,
    pub tools: Vec<String>,
    pub prompt: String,
}

impl AgentProfile {
    /// `needs_placeholders`: this Kimi sends the working directory and AGENTS.md only where the prompt asks for them.
    pub fn render_file(&self, needs_placeholders: bool) -> String {
        let Self { name, tools, prompt } = self;
        let context = "\nThe working folder is ${cwd}.\n\nThe project's instructions:\n\n${agents_md}\n";
        format!(
            "---\nname: {name}\ndescription: Does one job for kimi-companion.\ntools: [{}]\nsubagents: [{name}]\n---\n{prompt}{}",
            tools.join(", "),
            if needs_placeholders { context } else { "" },
        )
    }
}
