//! The files of `plugin/`, which make one plugin for all hosts.

use std::path::Path;

use crate::error::Result;
use crate::fs::{read_regular_file, remove_directory_tree, write_embedded_file};

macro_rules! embed_files {
    ($($path:literal),* $(,)?) => { &[$(($path, include_str!(concat!("../../plugin/", $path)))),*] };
}

const MARKETPLACE_MANIFEST: &str = include_str!("../../.claude-plugin/marketplace.json");
const PLUGIN_FILES: &[(&str, &str)] = embed_files![
    ".claude-plugin/plugin.json",
    ".codex-plugin/plugin.json",
    "codex/mcp.json",
    "codex/skills/ask/SKILL.md",
    "codex/skills/challenge/SKILL.md",
    "codex/skills/jobs/SKILL.md",
    "codex/skills/pursue/SKILL.md",
    "codex/skills/rescue/SKILL.md",
    "codex/skills/review/SKILL.md",
    "codex/skills/swarm-write/SKILL.md",
    "codex/skills/swarm/SKILL.md",
    "commands/apply.md",
    "commands/ask.md",
    "commands/cancel.md",
    "commands/challenge.md",
    "commands/diff.md",
    "commands/dismiss.md",
    "commands/doctor.md",
    "commands/pursue.md",
    "commands/replay.md",
    "commands/rescue.md",
    "commands/result.md",
    "commands/resume.md",
    "commands/review.md",
    "commands/setup.md",
    "commands/status.md",
    "commands/steer.md",
    "commands/swarm.md",
    "commands/undo.md",
    "dsh/cordis.patch.yml",
    "hooks/hooks.json",
    "launch",
    "not-installed.txt",
    "package.json",
];

/// Replaces `directory` with a marketplace that has the plugin in `plugin/`.
pub fn write_marketplace(directory: &Path) -> Result<()> {
    remove_directory_tree(directory);
    for (path, text) in PLUGIN_FILES {
        write_embedded_file(&directory.join("plugin").join(path), text)?;
    }
    write_embedded_file(&directory.join(".claude-plugin/marketplace.json"), MARKETPLACE_MANIFEST)
}

/// Compares the content, because a build from git has new files before it has a new version.
pub fn is_current_plugin(directory: &Path) -> bool {
    PLUGIN_FILES
        .iter()
        .all(|(path, text)| read_regular_file(&directory.join(path)).is_some_and(|it| it == text.as_bytes()))
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn every_file_of_the_plugin_is_embedded() {
        let directory = Path::new(env!("CARGO_MANIFEST_DIR")).join("plugin");
        let entries =
            walkdir::WalkDir::new(&directory).into_iter().flatten().filter(|entry| entry.file_type().is_file());
        let paths: BTreeSet<_> = entries.map(walkdir::DirEntry::into_path).collect();
        assert_eq!(paths, PLUGIN_FILES.iter().map(|(path, _)| directory.join(path)).collect());
    }
}
