//! Tests on real temporary repositories. Commands are tracked by scans, as on a system without a listener.

mod attribution;
mod contents;
mod ignored;
mod recovery;
mod repositories;
mod safety;
mod stored_formats;
mod undo;
mod worktrees;

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use super::test_project::*;
use super::*;

impl TestProject {
    fn start_tracker(&self) -> ChangeTracker {
        wait_for_clock_tick();
        ChangeTracker::start_in_place(&self.root, &self.store_directory, BackupMode::AtStart).unwrap()
    }

    /// Runs and finishes a job that consists of the shell command `script`.
    fn run_job(&self, script: &str) -> ChangeReport {
        let mut tracker = self.start_tracker();
        run_command(&mut tracker, &self.root, script);
        tracker.finish().unwrap()
    }

    /// Runs a job, and asserts that undo, `git apply` and apply each produce exactly the expected tree.
    fn assert_round_trip(&self, script: &str) -> ChangeReport {
        let before = capture_tree(&self.root);
        let report = self.run_job(script);
        let after = capture_tree(&self.root);
        self.undo_job();
        assert_eq!(capture_tree(&self.root), before);
        fs::write(self.home.join("patch"), create_patch(&self.store_directory, &[]).unwrap()).unwrap();
        self.run_shell("cp -Rp . ../copy && cd ../copy && git apply --whitespace=nowarn ../patch");
        assert_eq!(retain_git_metadata(capture_tree(&self.home.join("copy"))), retain_git_metadata(after.clone()));
        apply_changes(&self.root, &self.store_directory, &[]).unwrap();
        assert_eq!(capture_tree(&self.root), after);
        report
    }
}

fn run_command(tracker: &mut ChangeTracker, directory: &Path, script: &str) {
    tracker.record_command_start(0, None).unwrap();
    run_shell(directory, script);
    tracker.record_command_end(0).unwrap();
}

fn run_write_tool(tracker: &mut ChangeTracker, path: &Path, text: &str, agent: Option<&str>) {
    tracker.record_tool_start(path, None).unwrap();
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, text).unwrap();
    tracker.record_tool_end(path, agent).unwrap();
}

/// Removes what git does not track: directories, and all permission bits except the owner's execute bit.
fn retain_git_metadata(capture_tree: TreeSnapshot) -> TreeSnapshot {
    let files = capture_tree.into_iter().filter(|(_, (mode, _))| mode & 0o170000 != 0o040000);
    files.map(|(path, (mode, bytes))| (path, (mode & 0o170100, bytes))).collect()
}
