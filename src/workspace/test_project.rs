//! Temporary repositories for tests.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use tempfile::TempDir;

use super::apply::{ApplyResult, undo_changes};
use super::patch::create_patch;
use super::report::{ChangeReport, FileChange};

pub struct TestProject {
    _temp_directory: TempDir,
    /// Contains the workspace and the store directories of its jobs.
    pub home: PathBuf,
    pub root: PathBuf,
    pub store_directory: PathBuf,
}

impl TestProject {
    /// Creates a repository, runs `script` in it and commits the result.
    pub fn new(script: &str) -> Self {
        let project = Self::new_uncommitted(script);
        project.run_shell("git add -A && git commit -qm start --allow-empty");
        project
    }

    pub fn new_uncommitted(script: &str) -> Self {
        let temp_directory = tempfile::tempdir().unwrap();
        let home = temp_directory.path().canonicalize().unwrap();
        run_shell(&home, &format!("git init -q -b main repo && cd repo\n{script}"));
        Self { root: home.join("repo"), store_directory: home.join("job"), home, _temp_directory: temp_directory }
    }

    pub fn run_shell(&self, script: &str) -> String {
        run_shell(&self.root, script)
    }

    pub fn undo_job(&self) -> ApplyResult {
        undo_changes(&self.root, &self.store_directory, &[]).unwrap()
    }

    pub fn create_patch_text(&self) -> String {
        String::from_utf8_lossy(&create_patch(&self.store_directory, &[]).unwrap()).into()
    }
}

/// Within one timestamp tick of a write, the baseline copies a file instead of referring to its git blob.
pub fn wait_for_clock_tick() {
    std::thread::sleep(Duration::from_millis(30));
}

pub fn create_shell_command(directory: &Path) -> Command {
    let mut shell = Command::new("sh");
    for name in crate::git::REDIRECTING_VARIABLES {
        shell.env_remove(name);
    }
    for role in ["AUTHOR", "COMMITTER"] {
        shell.env(format!("GIT_{role}_NAME"), "Test").env(format!("GIT_{role}_EMAIL"), "test@example.com");
    }
    shell.current_dir(directory).env("GIT_CONFIG_GLOBAL", "/dev/null").env("LC_ALL", "C");
    shell
}

pub fn run_shell(directory: &Path, script: &str) -> String {
    let output = create_shell_command(directory).args(["-ec", script]).output().unwrap();
    assert!(output.status.success(), "{script}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8_lossy(&output.stdout).into()
}

pub fn list_changes(report: &ChangeReport) -> Vec<String> {
    report.changes.iter().map(|FileChange { path, change, .. }| format!("{change} {path}")).collect()
}

pub type TreeSnapshot = BTreeMap<PathBuf, (u32, Vec<u8>)>;

/// Returns the mode and content of every path below `root` except `.git`.
pub fn capture_tree(root: &Path) -> TreeSnapshot {
    let (mut entries, mut pending) = (TreeSnapshot::new(), vec![root.to_owned()]);
    while let Some(directory) = pending.pop() {
        for path in
            fs::read_dir(directory).unwrap().map(|entry| entry.unwrap().path()).filter(|path| !path.ends_with(".git"))
        {
            let metadata = path.symlink_metadata().unwrap();
            let bytes = match fs::read_link(&path) {
                Ok(target) => target.into_os_string().into_vec(),
                Err(_) if metadata.is_file() => fs::read(&path).unwrap(),
                Err(_) => Vec::new(),
            };
            entries.insert(path.strip_prefix(root).unwrap().into(), (metadata.mode(), bytes));
            pending.extend(metadata.is_dir().then_some(path));
        }
    }
    entries
}
