//! Detects from file metadata alone, without starting git or reading a file, whether a workspace may have changed.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use blake3::Hash;
use serde::{Deserialize, Serialize};

use crate::error::Result;
use crate::git::index::IndexListing;
use crate::git::status::{GitStatus, PathStatus, read_status};
use crate::git::{GitCommand, GitDirectories};
use crate::workspace::FileStat;

/// Slightly longer than one file system timestamp tick.
const RETRY_DELAY: Duration = Duration::from_millis(25);

#[derive(Clone, Serialize, Deserialize)]
pub struct WorkspaceFingerprint {
    /// `None` before the first commit.
    pub head: Option<String>,
    /// `None` on a detached HEAD.
    pub branch: Option<String>,
    /// The paths that are ignored or belong to another repository. A directory ends with a slash.
    #[serde(default, rename = "unreviewed")]
    excluded_paths: BTreeSet<String>,
    /// The excluded directories that become reviewable if their `.git` is removed.
    #[serde(default, rename = "nested")]
    pub nested_repositories: Vec<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    submodules: Vec<String>,
    /// The hash of the metadata of the index, HEAD, its reflog, `info/exclude` and all files that are not excluded.
    /// `None` if equal metadata would not prove that the files are unchanged.
    #[serde(rename = "stamps")]
    stat_hash: Option<Hash>,
}

impl WorkspaceFingerprint {
    pub fn capture(workspace: &Path) -> Result<Self> {
        let fingerprint = Self::capture_once(workspace)?;
        if fingerprint.stat_hash.is_some() {
            return Ok(fingerprint);
        }
        // A file was written within the last tick. Retrying now saves the next stop from spawning a reviewer.
        std::thread::sleep(RETRY_DELAY);
        Self::capture_once(workspace)
    }

    fn capture_once(workspace: &Path) -> Result<Self> {
        let start_time = SystemTime::now();
        let status = GitCommand::new(workspace, "status").args(["--branch", "--no-ahead-behind"]);
        let options = ["--untracked-files=all", "--ignored=matching", "--ignore-submodules=all"];
        let GitStatus { head, branch, entries } = read_status(status.args(options))?;
        let index = IndexListing::read(GitCommand::new(workspace, "ls-files"))?;

        // A path that is not UTF-8 cannot be stored as excluded, so it is watched.
        let list_paths =
            |status| entries.iter().filter(move |entry| entry.status == status).filter_map(|entry| entry.path.to_str());
        let nested_repositories: Vec<_> =
            list_paths(PathStatus::Untracked).filter(|path| path.ends_with('/')).map(String::from).collect();
        let submodules = index.iter().filter(|entry| entry.is_submodule);
        let submodules: Vec<_> = submodules.filter_map(|entry| Some(format!("{}/", entry.path.to_str()?))).collect();
        // Git applies a .gitignore even if that file is itself ignored.
        let ignored = list_paths(PathStatus::Ignored).filter(|path| !Path::new(path).ends_with(".gitignore"));
        let excluded_paths = ignored
            .chain([".git", ".git/"])
            .map(String::from)
            .chain(nested_repositories.clone())
            .chain(submodules.clone())
            .collect();
        let fingerprint = Self { head, branch, excluded_paths, nested_repositories, submodules, stat_hash: None };
        Ok(Self { stat_hash: fingerprint.compute_stat_hash(workspace, start_time), ..fingerprint })
    }

    /// Returns whether `workspace` is certainly unchanged since the capture.
    pub fn is_current(&self, workspace: &Path) -> bool {
        self.stat_hash.is_some() && self.stat_hash == self.compute_stat_hash(workspace, SystemTime::now())
    }

    /// Lists the roots of the submodules that are checked out.
    pub fn list_submodules(&self, workspace: &Path) -> Vec<PathBuf> {
        let roots = self.submodules.iter().map(|path| workspace.join(path.trim_end_matches('/')));
        roots.filter(|root| !root.is_symlink() && root.join(".git").exists()).collect()
    }

    /// Returns a fingerprint with the same commit and branch that is never current.
    pub fn into_stale(self) -> Self {
        Self { stat_hash: None, ..self }
    }

    /// Returns `None` if a file was written within one tick of `start_time`, so that another write could go unnoticed.
    fn compute_stat_hash(&self, workspace: &Path, start_time: SystemTime) -> Option<Hash> {
        let git = GitDirectories::from_git_entry(&workspace.join(".git"));
        let [head, reflog] = ["HEAD", "logs/HEAD"].map(|name| git.git_directory.join(name));
        let git_files = [git.get_index_path(), head, reflog, git.common_directory.join("info/exclude")];
        let git_metadata = git_files.into_iter().flat_map(|path| path.metadata());
        let mut stats: Vec<_> = git_metadata.map(|metadata| (OsString::new(), FileStat::from(&metadata))).collect();

        let former_repositories =
            self.nested_repositories.iter().filter(|root| !workspace.join(root).join(".git").exists());
        let mut pending: Vec<_> = former_repositories.map(PathBuf::from).chain([PathBuf::new()]).collect();
        while let Some(directory) = pending.pop() {
            for entry in workspace.join(&directory).read_dir().into_iter().flatten().flatten() {
                let is_directory = entry.file_type().is_ok_and(|file_type| file_type.is_dir());
                let mut path = directory.join(entry.file_name());
                path.extend(is_directory.then_some(""));
                if path.to_str().is_some_and(|path| self.excluded_paths.contains(path)) {
                    continue;
                }
                if is_directory {
                    pending.push(path);
                } else if let Ok(metadata) = entry.metadata() {
                    stats.push((path.into(), FileStat::from(&metadata)));
                }
            }
        }
        let is_stable = stats.iter().all(|(_, stat)| stat.filter_stable(start_time).is_some());
        postcard::to_vec(&stats).ok().filter(|_| is_stable).map(|bytes| blake3::hash(&bytes))
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn only_changes_to_reviewable_files_are_detected() {
        let directory = tempfile::tempdir().unwrap();
        let root = directory.path();
        let run_shell = |script: &str| {
            let mut command = std::process::Command::new("sh");
            command.args(["-ec", script]).current_dir(root).env("GIT_CONFIG_GLOBAL", "/dev/null");
            assert!(
                crate::git::REDIRECTING_VARIABLES
                    .iter()
                    .fold(&mut command, |command, name| command.env_remove(name))
                    .status()
                    .unwrap()
                    .success()
            );
        };
        run_shell(
            "git init -q; git init -q nested; mkdir -p build logs empty/deep src; touch build/a nested/a src/a logs/a.log",
        );
        fs::write(root.join(".gitignore"), "build/\nout/\n*.log\n").unwrap();
        run_shell("mkdir -p out cache .git/info; touch out/a cache/a mine; echo '*' > cache/.gitignore");
        fs::write(root.join(".git/info/exclude"), "mine\n").unwrap();
        run_shell("git add src; git init -q src");
        let is_detected = |script: &str| {
            let mut fingerprints = std::iter::repeat_with(|| WorkspaceFingerprint::capture(root).unwrap());
            let fingerprint = fingerprints.find(|fingerprint| fingerprint.stat_hash.is_some()).unwrap();
            run_shell(script);
            !fingerprint.is_current(root)
        };
        for script in ["true", "touch build/b", "echo more > logs/a.log", "touch nested/a", "echo > cache/a"] {
            assert!(!is_detected(script), "{script}");
        }
        let same_size_and_time = "cp -p src/a build/old; echo 2 > src/a; touch -r build/old src/a";
        let changes = ["echo 1 > src/a", same_size_and_time, "chmod +x src/a", "mv src/a src/b", "rm src/b"];
        let exposing_changes = [
            "touch logs/a.py",
            "touch empty/deep/a",
            "rm -r out; echo > out",
            "rm -rf nested/.git",
            "rm cache/.gitignore",
            ": > .git/info/exclude",
            "git add -f build/a",
        ];
        for script in changes.into_iter().chain(exposing_changes) {
            assert!(is_detected(script), "{script}");
        }
    }
}
