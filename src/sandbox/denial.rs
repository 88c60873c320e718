//! Recognizes sandbox denials in a command's output.

use std::path::{Path, PathBuf};

use super::home_view::list_path_candidates;
use super::{InnerSandbox, NetworkAccess, SandboxLevel};
use crate::fs::normalize_path;

const READ_ONLY_EXPLANATION: &str =
    "This job is read-only: commands can write only $TMPDIR, have no network, and cannot read files with credentials.";

impl InnerSandbox {
    /// If `output` contains an error that the sandbox causes, returns an explanation that names the option to allow the
    /// operation.
    pub fn explain_denial(&self, output: &str) -> Option<String> {
        let explain_error = || {
            let explanation = self.explain_error_message(output)?;
            Some(if self.is_read_only { READ_ONLY_EXPLANATION } else { explanation }.to_owned())
        };
        self.explain_hidden_path(output).or_else(explain_error)
    }

    fn explain_hidden_path(&self, output: &str) -> Option<String> {
        const MISSING_FILE_ERRORS: [&str; 7] =
            ["no such file", "enoent", "not found", "cannot find", "can't find", "not exist", "non-existent"];
        const READ_ERRORS: [&str; 3] = ["permission denied", "eacces", "operation not permitted"];
        let lowercase_output = output.to_lowercase();
        // The error may be on another line than the path.
        MISSING_FILE_ERRORS.iter().chain(&READ_ERRORS).find(|phrase| lowercase_output.contains(*phrase))?;
        if let Some(path) = self.hidden_checkout_paths.iter().find(|path| output.contains(&*path.to_string_lossy())) {
            return Some(format!(
                "The command used {} in the user's checkout, which is hidden so that only the worktree's code is tested. \
                 The user can run the job without --worktree, or pass --allow-read PATH for data.",
                path.display()
            ));
        }
        let find_in_home = |line| self.home_view.as_ref()?.find_hidden_path(line, &self.kimi_cwd);
        let path = output.lines().find_map(|line| find_in_home(line).or_else(|| self.find_hidden_temp_path(line)))?;
        Some(if self.hidden_paths.iter().any(|denied_path| path.starts_with(denied_path)) {
            format!(
                "The sandbox hides {} from every job, because it may contain credentials. Work without it.",
                path.display()
            )
        } else {
            let options =
                if self.is_read_only { "--allow-read PATH" } else { "--allow-read PATH, or --allow-write PATH" };
            format!("The sandbox hides {}. If the task needs it, the user can pass {options}.", path.display())
        })
    }

    /// Returns a path that `line` names, and that exists in the host's `/tmp` but not in the job's.
    fn find_hidden_temp_path(&self, line: &str) -> Option<PathBuf> {
        let paths = list_path_candidates(line, &["/tmp/"]).map(|text| normalize_path(Path::new(text)));
        paths.filter(|path| path.exists()).find(|path| !self.mounts.to_host_path(path).exists())
    }

    fn explain_error_message(&self, output: &str) -> Option<&'static str> {
        let output = output.to_lowercase();
        let find_line_with =
            |phrases: &[&str]| output.lines().find(|line| phrases.iter().any(|phrase| line.contains(phrase)));
        let write_errors: &[&str] = match self.level {
            SandboxLevel::None => return None,
            SandboxLevel::Namespaces => &["read-only file system", "erofs"],
            SandboxLevel::Landlock | SandboxLevel::Seatbelt => {
                &["permission denied", "eacces", "operation not permitted", "read-only file system", "erofs"]
            }
        };
        let network_errors =
            ["network is unreachable", "enetunreach", "could not resolve", "name resolution", "eai_again"];
        let connection_errors = ["connection refused", "econnrefused", "couldn't connect", "could not connect"];
        let is_network_restricted = self.network != NetworkAccess::Open;
        // `git stash` does not say why.
        let git_errors = ["could not write index", "cannot save the current index state"];
        let has_read_only_repository = self.write_access.read_only_paths.iter().any(|path| path.ends_with(".git"));
        let is_git_error = find_line_with(write_errors).is_some_and(|line| line.contains(".git/"))
            || find_line_with(&git_errors).is_some();
        match find_line_with(write_errors) {
            _ if has_read_only_repository && is_git_error => Some(
                "The sandbox keeps .git read-only. Use `mv` and `rm` instead of `git mv` and `git rm`, and \
                 `git show HEAD:FILE > FILE` to restore a file; leave commits to the user. With --worktree, all of git works.",
            ),
            _ if is_network_restricted && find_line_with(&network_errors).is_some() => {
                Some(match self.proxy_port {
                    None => "The sandbox has no network. The user can pass --allow-host HOST, or --network.",
                    Some(_) => "The sandbox has no network but the proxy in $HTTPS_PROXY. For a program that cannot use it, the user can pass --network.",
                })
            }
            _ if is_network_restricted && find_line_with(&connection_errors).is_some() => Some(
                "The sandbox blocks connections to this machine's services. If the command needs one, the user can pass --allow-port N, \
                 or --allow-write PATH for a socket.",
            ),
            Some(line) if is_network_restricted && self.level == SandboxLevel::Landlock && line.contains("listen") => Some(
                "The sandbox cannot let this command listen. The user can pass --allow-port N for a fixed port, or --network.",
            ),
            Some(_) if is_network_restricted && self.level != SandboxLevel::Namespaces => Some(
                "The sandbox denied a write or a socket. Write in the workspace or $TMPDIR; \
                 the user can pass --allow-write PATH, --allow-port N or --network.",
            ),
            Some(_) => Some(
                "The sandbox denied a write. Write in the workspace or $TMPDIR; the user can pass --allow-write PATH.",
            ),
            None => find_line_with(&["cross-device link"]).filter(|_| self.level == SandboxLevel::Namespaces).map(|_| {
                "The sandbox cannot rename or link across the mount boundary of $TMPDIR, the working directory or a submodule. \
                 Copy the file, or use mv."
            }),
        }
    }
}
