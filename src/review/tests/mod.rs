//! Reviews of real temporary repositories.

mod answers;
mod batching;
mod files;
mod findings;
mod history;
mod increments;
mod prompts;
mod rechecks;
mod revisions;
mod targets;

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use serde_json::{Value, json};
use tempfile::TempDir;

use super::*;
use crate::error::{Error, ExitCode, Result};
use crate::git::GitCommand;

struct TestRepository {
    _temp_directory: TempDir,
    root: PathBuf,
}

impl TestRepository {
    fn new_without_git() -> Self {
        let directory = tempfile::tempdir().unwrap();
        Self { root: directory.path().canonicalize().unwrap(), _temp_directory: directory }
    }

    fn new_without_commit() -> Self {
        let repository = Self::new_without_git();
        repository.run_git("init -q -b main");
        repository
    }

    /// Creates a repository whose only commit, on `main`, adds `a.txt`.
    fn new() -> Self {
        let repository = Self::new_without_commit();
        repository.commit_file("a.txt", "one\ntwo\n");
        repository
    }

    fn clone_with_options(&self, options: &str) -> Self {
        let clone = Self::new_without_git();
        clone.run_git(&format!("clone -q {options} file://{} .", self.root.display()));
        clone
    }

    fn create_command(&self, line: &str) -> GitCommand {
        let mut words = line.split_whitespace();
        let identity =
            "'user.name=Test' 'user.email=test@example.com' 'protocol.file.allow=always' 'maintenance.auto=false'";
        let git = GitCommand::new(&self.root, words.next().unwrap()).args(words);
        git.env("GIT_CONFIG_GLOBAL", "/dev/null").env("GIT_CONFIG_PARAMETERS", identity)
    }

    fn run_git(&self, line: &str) -> String {
        self.create_command(line).read_text().unwrap()
    }

    fn write_file(&self, path: impl AsRef<Path>, content: impl AsRef<[u8]>) {
        let file = self.root.join(path);
        fs::create_dir_all(file.parent().unwrap()).unwrap();
        fs::write(file, content).unwrap();
    }

    fn create_symlink(&self, path: &str, target: impl AsRef<Path>) {
        std::os::unix::fs::symlink(target, self.root.join(path)).unwrap();
    }

    fn remove_file(&self, path: &str) {
        fs::remove_file(self.root.join(path)).unwrap();
    }

    fn commit_file(&self, path: &str, content: impl AsRef<[u8]>) {
        self.write_file(path, content);
        self.run_git("add -A");
        self.run_git(&format!("commit -q -m Write-{path}"));
    }

    /// Round-trips the spec through JSON, as storing a job does.
    fn prepare_in(&self, directory: &str, request: &ReviewRequest) -> Result<ReviewSpec> {
        let spec = prepare(&self.root, &self.root.join(directory), request)?;
        Ok(serde_json::from_str(&serde_json::to_string(&spec).unwrap()).unwrap())
    }

    fn prepare(&self, target: ReviewTarget) -> ReviewSpec {
        self.prepare_in("", &ReviewRequest::new(target)).unwrap()
    }

    fn expect_usage_error(&self, request: &ReviewRequest) -> Error {
        let error = self.prepare_in("", request).unwrap_err();
        assert!(error.code.to_exit_code() == ExitCode::Usage && error.hint.is_some(), "{error:?}");
        error
    }

    /// Returns the review in which every batch is answered with `findings`.
    fn review_with_findings(&self, spec: &ReviewSpec, findings: Value) -> Review {
        let answer = parse_answer(&json!({"verdict": "approve", "summary": "Fine.", "findings": findings}).to_string());
        spec.merge_answers(&self.root, &vec![answer; spec.batches.len()], &[])
    }

    /// Lists the reviewed files by name, then the skipped files as `name: reason`.
    fn list_coverage(&self, spec: &ReviewSpec) -> Vec<String> {
        let coverage = self.review_with_findings(spec, json!([])).coverage;
        let skipped = coverage.skipped.iter().map(|file| format!("{}: {}", file.path, file.reason));
        coverage.reviewed.iter().cloned().chain(skipped).collect()
    }

    fn list_target_coverage(&self, target: ReviewTarget) -> Vec<String> {
        self.list_coverage(&self.prepare(target))
    }
}

/// Concatenates the prompts, each from the opening tag of its change.
fn join_prompts(spec: &ReviewSpec) -> String {
    spec.batches.iter().map(|batch| batch.prompt.split_once("\n<change-").unwrap().1).collect()
}

#[track_caller]
fn assert_contains(text: &str, part: &str) {
    assert!(text.contains(part), "{part:?} is not in:\n{text}");
}

fn make_numbered_lines(lines: usize) -> String {
    (1..=lines).map(|number| format!("line {number}\n")).collect()
}

fn make_token() -> String {
    format!("ghp_{}", "a1B2".repeat(9))
}

fn read_all_files(directory: &Path) -> BTreeMap<PathBuf, Vec<u8>> {
    let entries = fs::read_dir(directory).unwrap().map(|entry| entry.unwrap().path());
    entries
        .flat_map(
            |path| if path.is_dir() { read_all_files(&path) } else { [(path.clone(), fs::read(path).unwrap())].into() },
        )
        .collect()
}

fn read_mtime(path: &Path) -> SystemTime {
    path.metadata().unwrap().modified().unwrap()
}
