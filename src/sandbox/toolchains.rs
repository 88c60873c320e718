//! The parts of the home directory that builds need: toolchains, version managers and package caches.

use std::ffi::OsStr;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use crate::config::directories::Directories;
use crate::fs::{is_python_environment, resolve_symlinks};

/// Where tools keep credentials or history beside their packages, only the packages are listed.
const HOME_PATHS: &str = ".cargo/bin .cargo/registry .cargo/git .cargo/env .rustup .nvm .fnm .volta .nodenv .n .bun/bin \
    .bun/install .deno .npm/_cacache .npm/_npx .npm-global .node-gyp .node_modules .yarn .pnpm-store .pyenv .rye .pixi \
    .virtualenvs .venv .venvs .conda/envs .conda/pkgs miniconda miniconda3 anaconda3 miniforge3 mambaforge micromamba \
    .local/lib .local/include .local/libexec .local/pipx .asdf .proto .sdkman .jenv .jdks .m2/repository .m2/wrapper \
    .gradle/caches .gradle/wrapper .gradle/jdks .ivy2/cache .ivy2/local .sbt/boot .konan go/pkg go/bin sdk .goenv .gvm .rbenv \
    .rvm .rubies .gem/ruby .gem/specs .bundle/cache .dotnet .nuget/packages .ghcup .cabal/packages .cabal/store \
    .stack/programs .stack/snapshots .stack/pantry .opam .elan .mix .hex/packages .julia/packages .julia/artifacts \
    .julia/compiled .julia/juliaup .pub-cache/hosted .pub-cache/git .swiftly .conan2/p .linuxbrew .nix-profile \
    .terraform.d/plugin-cache perl5 R Android/Sdk Library/Android/sdk Library/Developer Library/Java Library/Python \
    Library/pnpm Library/Caches/ms-playwright Library/Caches/pypoetry Library/Caches/Coursier";
const XDG_DATA_PATHS: &str =
    "mise uv/python uv/tools pipx pnpm fnm virtualenv virtualenvs pypoetry pdm hatch gem coursier mamba swiftly";
const XDG_CACHE_PATHS: &str = "ms-playwright puppeteer Cypress node node-gyp pypoetry pip uv go-build yarn pnpm deno \
    coursier pre-commit bazelisk zig composer huggingface/hub torch";
/// Each of these variables names an installation, a search path or a certificate bundle.
const PATH_VARIABLES: &str = "RUSTUP_HOME GOROOT GOMODCACHE JAVA_HOME M2_HOME MAVEN_HOME GRADLE_HOME ANDROID_HOME \
    ANDROID_SDK_ROOT ANDROID_NDK_HOME DOTNET_ROOT FLUTTER_ROOT VIRTUAL_ENV CONDA_PREFIX MAMBA_ROOT_PREFIX PYENV_ROOT \
    UV_PYTHON_INSTALL_DIR NVM_DIR FNM_DIR VOLTA_HOME PNPM_HOME COREPACK_HOME ASDF_DIR ASDF_DATA_DIR MISE_DATA_DIR SDKMAN_DIR \
    RBENV_ROOT GEM_HOME GEM_PATH VCPKG_ROOT EMSDK PLAYWRIGHT_BROWSERS_PATH LD_LIBRARY_PATH LIBRARY_PATH CPATH \
    C_INCLUDE_PATH CPLUS_INCLUDE_PATH PKG_CONFIG_PATH CMAKE_PREFIX_PATH PYTHONPATH NODE_PATH PERL5LIB CLASSPATH \
    SSL_CERT_FILE SSL_CERT_DIR NODE_EXTRA_CA_CERTS REQUESTS_CA_BUNDLE CURL_CA_BUNDLE CARGO_HTTP_CAINFO GIT_SSL_CAINFO";
const SUBDIRECTORY_VARIABLES: [(&str, &str); 3] =
    [("CARGO_HOME", "bin registry git env"), ("GOPATH", "pkg bin"), ("GRADLE_USER_HOME", "caches wrapper jdks")];
/// A directory is an installation if it contains one of these beside its programs.
const LIBRARY_DIRECTORIES: [&str; 7] = ["lib", "lib64", "libexec", "share", "include", "pkg", "packages"];
/// Their programs are not links into a home directory, and there are thousands of them.
const SYSTEM_PROGRAM_DIRECTORIES: [&str; 4] = ["/usr/bin", "/usr/sbin", "/bin", "/sbin"];

pub(super) fn join_names(base: &Path, names: &str) -> Vec<PathBuf> {
    names.split(' ').map(|name| base.join(name)).collect()
}

pub(super) fn read_path_variable(name: &str) -> Vec<PathBuf> {
    parse_path_variable(name, &std::env::var_os(name).unwrap_or_default())
}

/// Only a search path is split, because the name of a single directory can contain a colon.
fn parse_path_variable(name: &str, value: &OsStr) -> Vec<PathBuf> {
    let is_search_path = name.ends_with("PATH") || ["PERL5LIB", "SSL_CERT_DIR"].contains(&name);
    let paths = if is_search_path { std::env::split_paths(value).collect() } else { vec![PathBuf::from(value)] };
    paths.into_iter().filter(|path| path.is_absolute()).collect()
}

/// Lists the usual locations of toolchains, and those that the environment names. They need not exist.
pub(super) fn list_known_toolchains(directories: &Directories, workspace_root: &Path) -> Vec<PathBuf> {
    let xdg_data = read_path_variable("XDG_DATA_HOME").pop().unwrap_or_else(|| directories.home.join(".local/share"));
    let mut paths = join_names(&directories.home, HOME_PATHS);
    paths.extend(join_names(&xdg_data, XDG_DATA_PATHS));
    paths.extend(join_names(&directories.xdg_cache, XDG_CACHE_PATHS));
    paths.extend(workspace_root.ancestors().skip(1).map(|ancestor| ancestor.join("node_modules")));
    // It may be a symlink to a central location.
    paths.extend(join_names(workspace_root, ".venv venv").into_iter().filter(|path| is_python_environment(path)));
    paths.extend(PATH_VARIABLES.split(' ').flat_map(read_path_variable));
    for (variable, names) in SUBDIRECTORY_VARIABLES {
        paths.extend(read_path_variable(variable).iter().flat_map(|base| join_names(base, names)));
    }
    paths
}

/// Lists the locations of toolchains that may be outside the home directory.
pub fn list_toolchain_paths(directories: &Directories, workspace_root: &Path) -> Vec<PathBuf> {
    let mut paths = read_path_variable("PATH");
    paths.extend(
        PATH_VARIABLES.split(' ').chain(SUBDIRECTORY_VARIABLES.map(|(name, _)| name)).flat_map(read_path_variable),
    );
    paths.extend([directories.xdg_cache.clone(), directories.xdg_config.clone()]);
    paths.extend([".venv", ".venv/bin/python", "venv/bin/python"].map(|name| workspace_root.join(name)));
    paths
}

/// Returns whether `path` contains the files of many programs or of the user, so that no toolchain may expose it.
pub(super) fn is_shared_directory(home: &Path, path: &Path) -> bool {
    const SHARED_DIRECTORIES: &str =
        ".local/share .local/state .config .cache Library/Caches Desktop Documents Downloads";
    SHARED_DIRECTORIES.split(' ').any(|name| home.join(name).starts_with(path))
}

/// Lists what the programs in `directory` need besides it.
fn list_installation_paths(home: &Path, directory: &Path) -> Vec<PathBuf> {
    if let Some(packages) = directory.ancestors().filter(|ancestor| ancestor.ends_with("node_modules")).last() {
        return vec![packages.to_owned()];
    }
    let is_program_directory = ["bin", "sbin", "shims", "condabin"].iter().any(|name| directory.ends_with(name));
    let prefix = directory.parent().filter(|_| is_program_directory).unwrap_or(directory);
    let libraries: Vec<_> =
        LIBRARY_DIRECTORIES.iter().map(|name| prefix.join(name)).filter(|path| path.is_dir()).collect();
    // A checkout with a `bin` directory is a project or the user's dotfiles, and may contain credentials.
    let is_installation = !libraries.is_empty() && !prefix.join(".git").exists() && !is_shared_directory(home, prefix);
    if is_installation { vec![prefix.to_owned()] } else { libraries }
}

/// Lists `directory`, an entry of PATH, with its installation and those of the programs that it links to.
///
/// A job or a repository could plant links in a directory that `is_writable`, so only its Python interpreter counts.
pub(super) fn list_program_paths(home: &Path, directory: &Path, is_writable: bool) -> Vec<PathBuf> {
    if SYSTEM_PROGRAM_DIRECTORIES.iter().any(|system_directory| directory == Path::new(system_directory)) {
        return Vec::new();
    }
    let mut paths = Vec::new();
    if !is_writable {
        paths.push(directory.to_owned());
        paths.extend(list_installation_paths(home, &resolve_symlinks(directory)));
    }
    let entries = std::fs::read_dir(directory).into_iter().flatten().flatten();
    for link in entries
        .filter(|entry| entry.file_type().is_ok_and(|file_type| file_type.is_symlink()))
        .map(|entry| entry.path())
    {
        let program = resolve_symlinks(&link);
        let is_executable =
            program.metadata().is_ok_and(|file| file.is_file() && file.permissions().mode() & 0o111 != 0);
        let is_python = program.file_name().and_then(OsStr::to_str).is_some_and(|name| name.starts_with("python"));
        if let Some(parent) =
            program.parent().filter(|parent| parent.starts_with(home) && is_executable && (is_python || !is_writable))
        {
            paths.extend(list_installation_paths(home, parent));
            paths.push(link);
        }
    }
    paths
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_search_path_is_split_at_colons() {
        let parse = |name| parse_path_variable(name, OsStr::new("/a:b:/c"));
        assert_eq!(parse("GOPATH"), [Path::new("/a"), Path::new("/c")]);
        assert_eq!(parse("CARGO_HOME"), [Path::new("/a:b:/c")]);
        assert!(parse_path_variable("CARGO_HOME", OsStr::new("")).is_empty());
    }
}
