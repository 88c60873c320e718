//! The arguments, environment and prompt with which Kimi is started.

use std::path::Path;
use std::process::Command;

use serde::{Deserialize, Serialize};

use crate::config::directories::Directories;
use crate::{git, text};

/// What the installed Kimi was found to do; never inferred from its version.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct KimiCapabilities {
    pub prompt_on_stdin: bool,
    pub needs_placeholders: bool,
    /// A hook can change the arguments of a call.
    pub obeys_replaced_input: bool,
    /// A hook can add to the result of a call.
    pub obeys_appended_output: bool,
    /// The `UserPromptSubmit` hook can supply the prompt, and Kimi reads the project's instructions only after it.
    pub waits_in_prompt_hook: bool,
    /// `default_plan_mode` in its config would put a job in plan mode.
    pub obeys_default_plan_mode: bool,
}

impl KimiCapabilities {
    /// For a Kimi that is started with a placeholder, and gets its prompt from the hook.
    #[must_use]
    pub fn without_stdin(self) -> Self {
        Self { prompt_on_stdin: false, ..self }
    }
}

pub enum SessionStart<'a> {
    New { agent_file: &'a Path },
    Resume { session_id: &'a str },
}

impl<'a> SessionStart<'a> {
    /// Kimi takes no agent file when it resumes a session.
    pub fn new(resumed_session_id: Option<&'a str>, agent_file: &'a Path) -> Self {
        resumed_session_id.map_or(Self::New { agent_file }, |session_id| Self::Resume { session_id })
    }
}

pub enum Prompt {
    Plain(String),
    Goal(String),
}

/// How a prompt reaches Kimi. It is never an argument, which every process on the machine could read.
#[derive(Default)]
pub struct PromptTransport {
    pub stdin: String,
    /// Added to the prompt by the `UserPromptSubmit` hook.
    pub hook_text: Option<String>,
}

/// Kimi cannot shorten text from a hook when it compacts a session, and keeps about this much of a prompt whole.
pub const MAX_HOOK_PROMPT_BYTES: usize = 64 << 10;
const MAX_GOAL_BYTES: usize = 3900;
const TASK_REFERENCE_PROMPT: &str = "My request is the <task> in this message.";

impl Prompt {
    pub fn select_transport(&self, capabilities: KimiCapabilities) -> PromptTransport {
        let (Self::Plain(text) | Self::Goal(text)) = self;
        let wrap_task = || Some(format!("<task>\n{text}\n</task>"));
        match self {
            _ if !capabilities.prompt_on_stdin => PromptTransport { stdin: String::new(), hook_text: wrap_task() },
            // Kimi would run this as a command; any word in front makes it text.
            Self::Plain(_)
                if text.trim_start_matches(|c: char| c.is_whitespace() || c == '\u{feff}').starts_with("/goal") =>
            {
                PromptTransport { stdin: format!("Request:\n{text}"), hook_text: None }
            }
            Self::Plain(_) => PromptTransport { stdin: text.clone(), hook_text: None },
            // Kimi limits a goal's length and collapses its white space.
            Self::Goal(_)
                if text.len() <= MAX_GOAL_BYTES && text::truncate_to_line(text, MAX_GOAL_BYTES) == text.trim() =>
            {
                PromptTransport { stdin: format_goal_command(text), hook_text: None }
            }
            Self::Goal(_) => {
                let start = text::truncate_to_line(text, MAX_GOAL_BYTES / 5);
                PromptTransport {
                    stdin: format_goal_command(&format!("{TASK_REFERENCE_PROMPT} It begins: {start}")),
                    hook_text: wrap_task(),
                }
            }
        }
    }
}

fn format_goal_command(goal: &str) -> String {
    format!("/goal replace -- {goal}")
}

/// Variables of the agent host that started us, its keys among them.
const HOST_PREFIXES: [&str; 3] = ["CLAUDE", "CODEX_", "DSH_"];
/// Variables that may be the host's, or the project's.
const SHARED_PREFIXES: [&str; 5] = ["ANTHROPIC_", "OPENAI_", "DEEPSEEK_", "PLUGIN_", "MCP_"];
/// Variables that change what Kimi trusts, guards or retries.
const UNSAFE_PREFIXES: [&str; 12] = [
    "KIMI_CODE_TRUST_",
    "KIMI_CODE_EXPERIMENTAL_",
    "KIMI_CODE_INFINITE_RETRY",
    "KIMI_CODE_SENSITIVE_FILE_GUARD",
    "KIMI_CODE_DANGEROUS_COMMAND_GUARD",
    "KIMI_CODE_REPEAT_BREAKER",
    "KIMI_CODE_SESSION_LOCK",
    "KIMI_CODE_SWARM",
    "KIMI_CODE_BACKGROUND_",
    "KIMI_DISABLE_OAUTH_LOCK",
    "KIMI_SHELL_PATH",
    "BASH_ENV",
];
const FIXED_VARIABLES: [(&str, &str); 7] = [
    ("KIMI_CODE_NO_AUTO_UPDATE", "1"),
    // A config that is read again could lose our hooks in the middle of a job.
    ("KIMI_CODE_WATCH", "0"),
    ("KIMI_DISABLE_CRON", "1"),
    // Wait for a command that was moved to the background, and tell the model its result.
    ("KIMI_CODE_BACKGROUND_PRINT_BACKGROUND_MODE", "steer"),
    // No job may use an MCP tool, a skill or a question to the user.
    ("KIMI_MCP_STARTUP_WAIT_MS", "0"),
    ("KIMI_CODE_BUILTIN_PRODUCT_SKILLS", "0"),
    ("KIMI_CODE_PERMISSION_MODE_REMINDER", "0"),
];

/// Makes glibc ask for huge pages, unless the user tunes it. Kimi then starts faster, and Node, which forks itself for
/// every hook and command, has far fewer page tables to copy. It is for Kimi alone, not for its commands.
pub fn get_memory_tuning_variable() -> Option<(&'static str, &'static str)> {
    Some(("GLIBC_TUNABLES", "glibc.malloc.hugetlb=1")).filter(|(name, _)| std::env::var_os(name).is_none())
}

pub struct KimiCommand<'a> {
    pub directories: &'a Directories,
    pub capabilities: KimiCapabilities,
    pub start: SessionStart<'a>,
    pub is_goal: bool,
    pub model: Option<&'a str>,
    pub thinking: Option<&'a str>,
    /// The maximum number of swarm children at once.
    pub swarm_concurrency: Option<u32>,
    /// Variables that Kimi's providers take their keys from.
    pub key_variables: &'a [String],
    /// Kimi's config sends the tools of a new session to another host.
    pub has_default_environment: bool,
}

impl KimiCommand<'_> {
    /// Adds the arguments and the environment to a command whose program is Kimi.
    pub fn configure_command(&self, command: &mut Command) {
        match (self.capabilities.prompt_on_stdin, self.is_goal) {
            (true, _) => command.args(["-p", "--stdin"]),
            (false, true) => command.args(["-p", &format_goal_command(TASK_REFERENCE_PROMPT)]),
            (false, false) => command.args(["-p", TASK_REFERENCE_PROMPT]),
        };
        command.args(["--output-format", "stream-json"]);
        // A resumed session keeps its environment, and Kimi rejects the option there.
        if self.has_default_environment && matches!(self.start, SessionStart::New { .. }) {
            command.args(["--environment", "local"]);
        }
        match self.start {
            SessionStart::New { agent_file } => command.arg("--agent-file").arg(agent_file),
            SessionStart::Resume { session_id } => command.args(["-S", session_id]),
        };
        command.args(self.model.into_iter().flat_map(|model| ["-m", model]));
        command
            .envs(FIXED_VARIABLES)
            .envs(get_memory_tuning_variable())
            .envs(self.thinking.map(|effort| ("KIMI_MODEL_THINKING_EFFORT", effort)));
        command
            .env("KIMI_CODE_HOME", &self.directories.kimi_home)
            .env("KIMI_CODE_CACHE_DIR", &self.directories.kimi_cache);
        if let Some(concurrency) = self.swarm_concurrency {
            command.env("KIMI_CODE_SWARM", "1").env("KIMI_CODE_AGENT_SWARM_MAX_CONCURRENCY", concurrency.to_string());
            // Kimi's default. Only its diagnostic log shows the retries of children.
            command.env("KIMI_LOG_LEVEL", "info");
        }
        remove_host_variables(command, self.key_variables);
    }
}

/// Returns whether the variable `name` reaches neither Kimi nor its commands, unless the user passes it.
pub fn is_host_variable(name: &str) -> bool {
    HOST_PREFIXES.iter().any(|prefix| name.starts_with(prefix))
}

/// Returns whether the variable `name` is removed for Kimi, although a project's commands may need it.
pub fn is_shared_with_host(name: &str) -> bool {
    SHARED_PREFIXES.iter().any(|prefix| name.starts_with(prefix))
}

/// Removes what a job must not inherit, but keeps what was set on `command` itself.
pub fn remove_host_variables(command: &mut Command, key_variables: &[String]) {
    let is_removed = |name: &str| {
        let has_prefix = is_shared_with_host(name)
            || is_host_variable(name)
            || UNSAFE_PREFIXES.iter().any(|prefix| name.starts_with(prefix));
        (has_prefix || git::REDIRECTING_VARIABLES.contains(&name)) && !key_variables.iter().any(|key| key == name)
    };
    for (name, _) in std::env::vars_os() {
        if is_removed(&name.to_string_lossy()) && command.get_envs().all(|(set_name, _)| set_name != name) {
            command.env_remove(name);
        }
    }
}
