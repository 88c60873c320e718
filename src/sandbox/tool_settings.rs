//! The settings files that tools read from the home directory. A command gets them without their credentials.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::toolchains::{join_names, read_path_variable};
use crate::config::directories::Directories;
use crate::config::expand_home;
use crate::fs::read_regular_file;
use crate::secrets::{list_credential_values, remove_credentials};
use crate::text::decode_text;

const HOME_FILES: &str = ".gitignore .gitignore_global .gitattributes .yarnrc .yarnrc.yml .bunfig.toml .pydistutils.cfg \
    .m2/toolchains.xml .m2/settings.xml .gradle/init.gradle .gemrc .bundle/config .nuget/NuGet/NuGet.Config .bazelrc \
    .asdfrc .condarc .pylintrc .mypy.ini .isort.cfg .stack/config.yaml .cabal/config";
/// Tools look for these in each ancestor of a project, and fail if one exists but cannot be read.
const ANCESTOR_FILES: &str = ".tool-versions .nvmrc .node-version .python-version .ruby-version mise.toml .mise.toml \
    rust-toolchain rust-toolchain.toml .cargo/config.toml Cargo.toml .rustfmt.toml rustfmt.toml .clippy.toml package.json \
    tsconfig.json .prettierrc .yarnrc pyproject.toml setup.cfg tox.ini pytest.ini go.work .editorconfig .clang-format .ignore";
const XDG_CONFIG_FILES: &str = "git/ignore git/attributes pnpm/rc pnpm/config.yaml go/env mise/config.toml pypoetry/config.toml \
    uv/uv.toml pdm/config.toml ruff/ruff.toml rustfmt/rustfmt.toml black pycodestyle NuGet/NuGet.Config";
const MAX_FILE_BYTES: u64 = 1 << 20;
const MAX_GIT_FILE_COUNT: usize = 32;

pub(super) struct SettingsFile {
    pub path: PathBuf,
    /// The environment variable that makes the tool read another file instead.
    pub variable: Option<&'static str>,
    /// The content without credentials.
    pub settings: String,
    pub credentials: Vec<String>,
}

fn load_file(path: PathBuf, variable: Option<&'static str>) -> Option<SettingsFile> {
    path.metadata().ok().filter(|file| file.len() <= MAX_FILE_BYTES)?;
    let content = read_regular_file(&path)?;
    let text = decode_text(&content);
    let settings = remove_credentials(&text);
    let credentials = if settings == text { Vec::new() } else { list_credential_values(&path, &content) };
    Some(SettingsFile { path, variable, settings, credentials })
}

/// Lists the files that a git config includes or names.
fn list_git_references(config: &SettingsFile, home: &Path) -> Vec<PathBuf> {
    let parse_path = |line: &str| {
        let (key, value) = line.split_once('=')?;
        let is_path =
            ["path", "excludesfile", "attributesfile"].iter().any(|name| key.trim().eq_ignore_ascii_case(name));
        is_path
            .then(|| config.path.with_file_name("").join(expand_home(Path::new(value.trim().trim_matches('"')), home)))
    };
    config.settings.lines().filter_map(parse_path).collect()
}

pub(super) fn load_settings_files(directories: &Directories, workspace_root: &Path) -> Vec<SettingsFile> {
    let Directories { home, xdg_config, .. } = directories;
    let load_redirectable = |variable: &'static str, defaults: &[PathBuf]| -> Vec<SettingsFile> {
        let configured_paths = [variable, &variable.to_uppercase()].map(read_path_variable).concat();
        let paths = configured_paths.into_iter().chain(defaults.iter().cloned());
        let mut files: Vec<_> = paths.filter_map(|path| load_file(path, None)).collect();
        files.dedup_by(|file, previous| file.path == previous.path);
        // The variable names one file, and makes the tool ignore the others.
        if let [only_file] = &mut files[..] {
            only_file.variable = Some(variable);
        }
        files
    };
    let mut files = load_redirectable("GIT_CONFIG_GLOBAL", &[home.join(".gitconfig"), xdg_config.join("git/config")]);
    for index in 0..MAX_GIT_FILE_COUNT {
        let paths = files.get(index).map(|config| list_git_references(config, home)).unwrap_or_default();
        files.extend(paths.into_iter().filter_map(|path| load_file(path, None)));
    }
    files.extend(load_redirectable("npm_config_userconfig", &[home.join(".npmrc")]));
    files.extend(load_redirectable("PIP_CONFIG_FILE", &[xdg_config.join("pip/pip.conf"), home.join(".pip/pip.conf")]));
    let get_tool_home = |variable, default| read_path_variable(variable).pop().unwrap_or_else(|| home.join(default));
    let (cargo_home, gradle_home) =
        (get_tool_home("CARGO_HOME", ".cargo"), get_tool_home("GRADLE_USER_HOME", ".gradle"));
    let other_files = [
        (home, HOME_FILES),
        (xdg_config, XDG_CONFIG_FILES),
        (&cargo_home, "config.toml config"),
        (&gradle_home, "gradle.properties"),
    ];
    let ancestors =
        workspace_root.ancestors().skip(1).filter(|ancestor| ancestor.starts_with(home)).chain([home.as_path()]);
    let mut paths: BTreeSet<_> = ancestors.flat_map(|ancestor| join_names(ancestor, ANCESTOR_FILES)).collect();
    paths.extend(other_files.into_iter().flat_map(|(base, names)| join_names(base, names)));
    files.extend(paths.into_iter().filter_map(|path| load_file(path, None)));
    files
}

/// Lists the credentials in the settings files, so that they are masked wherever a command can read such a file.
pub fn list_settings_credentials(directories: &Directories, workspace_root: &Path) -> Vec<String> {
    load_settings_files(directories, workspace_root).into_iter().flat_map(|file| file.credentials).collect()
}
