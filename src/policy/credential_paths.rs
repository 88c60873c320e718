//! The paths that contain credentials, or the settings and records that enforce a job's policy.

use std::path::PathBuf;

use crate::config::directories::{self, Directories};
use crate::fs::{resolve_symlinks, temp_directory};

const HOME_PATHS: &str = ".ssh .gnupg .aws .azure .kube .docker .oci .netrc .git-credentials .npmrc .yarnrc.yml .pypirc \
    .pgpass .my.cnf .vault-token .password-store .cargo/credentials .cargo/credentials.toml .gem/credentials \
    .terraform.d/credentials.tfrc.json .cache/huggingface/token .local/share/keyrings .mozilla .bash_history \
    .zsh_history .kimi .kimi-code .claude.json .claude/.credentials.json .claude/settings.json .claude/projects \
    .codex/auth.json .codex/config.toml .codex/sessions .dsh .gemini Library/Keychains Library/Cookies";
const XDG_CONFIG_PATHS: &str = "kimi-companion gh glab-cli hub gcloud op rclone doctl git/credentials containers/auth.json \
    github-copilot google-chrome chromium";
/// Listed separately from Kimi's home, because dotfile managers replace them with symlinks.
const KIMI_HOME_PATHS: &str = "config.toml mcp.json credentials oauth server.token";

/// Lists the paths that no job may read or write, even inside its workspace. Symlinks are resolved, and no path is
/// inside another.
pub fn list_denied_paths(directories: &Directories) -> Vec<PathBuf> {
    let path_lists = [
        (&directories.home, HOME_PATHS),
        (&directories.xdg_config, XDG_CONFIG_PATHS),
        (&directories.kimi_home, KIMI_HOME_PATHS),
    ];
    let known_paths = path_lists.into_iter().flat_map(|(base, names)| names.split(' ').map(|name| base.join(name)));
    let variables = ["KUBECONFIG", "AWS_SHARED_CREDENTIALS_FILE", "GOOGLE_APPLICATION_CREDENTIALS", "GNUPGHOME"];
    let configured_paths = variables
        .into_iter()
        .filter_map(directories::read_env_var)
        .map(PathBuf::from)
        .filter(|path| path.is_absolute());
    let companion_paths = [
        directories.kimi_home.clone(),
        directories.get_config_path(),
        directories.get_store_directory(),
        temp_directory::get_control_directory(),
    ];
    let mut paths: Vec<_> =
        known_paths.chain(configured_paths).chain(companion_paths).map(|path| resolve_symlinks(&path)).collect();
    // A history file is often a symlink to `/dev/null`, which must stay accessible.
    paths.retain(|path| !path.starts_with("/dev") || path.starts_with("/dev/shm"));
    paths.sort();
    paths.dedup_by(|path, ancestor| path.starts_with(ancestor));
    paths
}
