//! Lets package managers use what the user has downloaded, without writing the user's caches.
//!
//! With namespaces each cache gets an overlay. Otherwise a job that can download gets a cache of its own, which refers to
//! the user's in the way that its tool supports.

use std::ffi::OsString;
use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use toml_edit::DocumentMut;

use super::toolchains::read_path_variable;
use crate::config::directories::Directories;
use crate::fs::{MountTable, copy_file, mirror_tree, read_regular_file, resolve_symlinks};

/// The variables that point tools to subdirectories of the tool cache.
const CACHE_VARIABLES: [(&str, &str); 8] = [
    ("XDG_CACHE_HOME", ""),
    ("npm_config_cache", "npm"),
    ("YARN_CACHE_FOLDER", "yarn"),
    ("PIP_CACHE_DIR", "pip"),
    ("UV_CACHE_DIR", "uv"),
    ("GOCACHE", "go-build"),
    ("CCACHE_DIR", "ccache"),
    ("MISE_STATE_DIR", "mise-state"),
];
/// These contain installed programs, so symlinks keep the user's copies available read-only.
const PROGRAM_CACHE_NAMES: [&str; 5] = ["ms-playwright", "puppeteer", "Cypress", "node", "pypoetry"];
const PNPM_MANIFEST: &str = "node_modules/.modules.yaml";

pub struct PackageCaches<'a> {
    pub directories: &'a Directories,
    pub workspace_root: &'a Path,
    /// The tool cache of the workspace, which commands can write.
    pub cache_directory: PathBuf,
    /// What the user lets commands write. A cache inside one of these is used as it is.
    pub granted_paths: Vec<PathBuf>,
    pub can_download: bool,
}

pub type ToolVariables = Vec<(String, PathBuf)>;

fn find_directory(variable: &str, default: PathBuf) -> PathBuf {
    resolve_symlinks(&read_path_variable(variable).into_iter().next().unwrap_or(default))
}

impl PackageCaches<'_> {
    fn get_cargo_home(&self) -> PathBuf {
        find_directory("CARGO_HOME", self.directories.home.join(".cargo"))
    }

    fn get_go_path(&self) -> PathBuf {
        find_directory("GOPATH", self.directories.home.join("go"))
    }

    fn get_go_module_cache(&self) -> PathBuf {
        find_directory("GOMODCACHE", self.get_go_path().join("pkg/mod"))
    }

    fn get_maven_repository(&self) -> PathBuf {
        resolve_symlinks(&self.directories.home.join(".m2/repository"))
    }

    /// pnpm refuses a `node_modules` that was installed from another store, and would choose another on a new mount.
    fn find_pnpm_store(&self) -> Option<PathBuf> {
        let manifest = read_regular_file(&self.find_file(PNPM_MANIFEST)?)?;
        let manifest = String::from_utf8_lossy(&manifest);
        let (_, value) =
            manifest.lines().filter(|line| line.contains("storeDir")).find_map(|line| line.split_once(':'))?;
        let value = value.trim().trim_end_matches(',');
        let versioned_store = serde_json::from_str(value).unwrap_or_else(|_| PathBuf::from(value));
        // A job can write the manifest, so it must not be able to name an arbitrary directory.
        Some(versioned_store.parent()?.to_owned()).filter(|store| {
            resolve_symlinks(store) == *store && (store.ends_with("pnpm/store") || store.ends_with(".pnpm-store"))
        })
    }

    /// Records a store of the job's own in the worktree's copy of `node_modules`, and returns it.
    fn replace_pnpm_store(&self, worktree: &Path, user_store: &Path) -> Option<PathBuf> {
        let path = worktree.join(self.find_file(PNPM_MANIFEST)?.strip_prefix(self.workspace_root).ok()?);
        let own_store = self.cache_directory.join("pnpm-store");
        let manifest = fs::read_to_string(&path).ok().filter(|_| resolve_symlinks(&path) == path)?;
        fs::write(path, manifest.replace(user_store.to_str()?, own_store.to_str()?)).ok().map(|()| own_store)
    }

    /// Lists the user's caches that tools find through a variable, each with its path in the tool cache.
    fn list_relocatable_caches(&self) -> [(PathBuf, PathBuf); 4] {
        let Directories { home, xdg_cache, .. } = self.directories;
        [
            ("npm/_cacache", find_directory("npm_config_cache", home.join(".npm")).join("_cacache")),
            ("pip", find_directory("PIP_CACHE_DIR", xdg_cache.join("pip"))),
            ("uv", find_directory("UV_CACHE_DIR", xdg_cache.join("uv"))),
            ("pnpm", resolve_symlinks(&xdg_cache.join("pnpm"))),
        ]
        .map(|(name, user_cache)| (self.cache_directory.join(name), user_cache))
    }

    pub fn is_granted(&self, path: &Path) -> bool {
        self.granted_paths.iter().any(|granted_path| path.starts_with(granted_path))
    }

    /// Lists the target and the source of each overlay.
    pub fn list_overlays(&self) -> Vec<(PathBuf, PathBuf)> {
        let cargo_caches = ["registry", "git"].map(|name| resolve_symlinks(&self.get_cargo_home().join(name)));
        if self.can_download && cargo_caches[0].is_dir() {
            // An overlay needs a directory, and Cargo creates this one only for the first git dependency.
            let _ = fs::create_dir(&cargo_caches[1]);
        }
        // These keep their paths, which build caches and installations record.
        let fixed_caches = cargo_caches
            .into_iter()
            .chain([self.get_go_module_cache(), self.get_maven_repository()])
            .chain(self.find_pnpm_store());
        let fixed_caches = fixed_caches.filter(|path| !self.is_granted(path)).map(|path| (path.clone(), path));
        // An earlier job may have put a symlink in the tool cache.
        let is_usable = |(target, source): &(PathBuf, PathBuf)| {
            source.is_dir() && !source.starts_with(self.workspace_root) && resolve_symlinks(target) == *target
        };
        fixed_caches.chain(self.list_relocatable_caches()).filter(is_usable).collect()
    }

    /// Prepares the tool cache, and returns the variables that point tools to it.
    pub fn prepare_caches(&self, mounts: &MountTable, worktree: Option<&Path>) -> ToolVariables {
        let mut variables: ToolVariables =
            CACHE_VARIABLES.map(|(variable, name)| (variable.to_owned(), self.cache_directory.join(name))).into();
        for name in PROGRAM_CACHE_NAMES.iter().filter(|name| self.directories.xdg_cache.join(name).is_dir()) {
            let _ = symlink(self.directories.xdg_cache.join(name), self.cache_directory.join(name));
        }
        // The cache and the environment are on different mounts, so uv would warn that it cannot link.
        variables.push(("UV_LINK_MODE".into(), "copy".into()));
        let is_read_only = |path: &Path| !mounts.is_in_overlay(path) && !self.is_granted(path);
        if let Some(store) = self.find_pnpm_store() {
            let own_store = worktree.filter(|_| self.can_download && is_read_only(&store));
            let store = own_store.and_then(|worktree| self.replace_pnpm_store(worktree, &store)).unwrap_or(store);
            variables
                .extend(["npm_config_store_dir", "pnpm_config_store_dir"].map(|name| (name.into(), store.clone())));
        }
        if !self.can_download {
            variables.push(("UV_OFFLINE".into(), "1".into()));
            return variables;
        }
        if is_read_only(&resolve_symlinks(&self.get_cargo_home().join("registry"))) && self.has_manifest("Cargo.toml") {
            variables.push(("CARGO_HOME".into(), self.create_cargo_home()));
        }
        if !self.is_granted(&self.get_go_path()) {
            // Go keeps the state of its checksum database in GOPATH, wherever the modules are.
            variables.extend([
                ("GOPATH".into(), self.cache_directory.join("go")),
                ("GOMODCACHE".into(), self.get_go_module_cache()),
            ]);
        }
        if is_read_only(&self.get_go_module_cache()) {
            variables.extend(self.redirect_go_modules());
        }
        if is_read_only(&self.get_maven_repository()) {
            variables.push(self.redirect_maven_repository());
        }
        let [npm, pip, (own_uv_cache, user_uv_cache), pnpm] = self.list_relocatable_caches();
        if !mounts.is_in_overlay(&own_uv_cache) && self.has_manifest("uv.lock") {
            seed_uv_cache(&user_uv_cache, &own_uv_cache);
        }
        // Only the content is linked. npm appends to its index, and needs none for a package in a lock file.
        let linked_caches = [
            (npm, "content-v2", "package.json"),
            (pnpm, "", "pnpm-lock.yaml"),
            (pip, "http-v2", "pyproject.toml setup.py requirements.txt"),
        ];
        for ((own_cache, user_cache), name, manifests) in linked_caches {
            if !mounts.is_in_overlay(&own_cache) && manifests.split(' ').any(|manifest| self.has_manifest(manifest)) {
                link_files(&user_cache.join(name), &own_cache.join(name));
            }
        }
        variables
    }

    fn has_manifest(&self, name: &str) -> bool {
        self.find_file(name).is_some()
    }

    /// Also looks in the top-level directories, which are the projects of a monorepo.
    fn find_file(&self, name: &str) -> Option<PathBuf> {
        let subdirectories = fs::read_dir(self.workspace_root).into_iter().flatten().flatten();
        let subdirectories = subdirectories.filter(|entry| entry.file_type().is_ok_and(|file_type| file_type.is_dir()));
        let directories = [self.workspace_root.to_owned()].into_iter().chain(subdirectories.map(|entry| entry.path()));
        directories.map(|directory| directory.join(name)).find(|path| path.is_file())
    }

    fn create_cargo_home(&self) -> PathBuf {
        let (user_home, own_home) = (self.get_cargo_home(), self.cache_directory.join("cargo"));
        for name in ["registry/cache", "registry/index", "git/db"] {
            link_files(&user_home.join(name), &own_home.join(name));
        }
        for name in ["config.toml", "config", "bin"].iter().filter(|name| user_home.join(name).exists()) {
            if create_own_directory(&own_home) {
                let _ = symlink(user_home.join(name), own_home.join(name));
            }
        }
        own_home
    }

    /// Go's download cache has the layout of a module proxy.
    fn redirect_go_modules(&self) -> ToolVariables {
        let user_proxy = url::Url::from_file_path(self.get_go_module_cache().join("cache/download"));
        let saved_settings = read_regular_file(&self.directories.xdg_config.join("go/env")).unwrap_or_default();
        let saved_proxy = String::from_utf8_lossy(&saved_settings)
            .lines()
            .find_map(|line| line.strip_prefix("GOPROXY=").map(String::from));
        let proxies = std::env::var("GOPROXY").ok().or(saved_proxy).unwrap_or("https://proxy.golang.org,direct".into());
        let proxy_variable = user_proxy.map(|user_proxy| ("GOPROXY".into(), format!("{user_proxy},{proxies}").into()));
        [("GOMODCACHE".into(), self.cache_directory.join("go-modules"))].into_iter().chain(proxy_variable).collect()
    }

    /// Maven 3.9 looks in the tail before it downloads. Its launcher splits the options at whitespace.
    fn redirect_maven_repository(&self) -> (String, PathBuf) {
        let mut options = std::env::var_os("MAVEN_OPTS").unwrap_or_default();
        let repositories = [("", self.cache_directory.join("maven")), (".tail", self.get_maven_repository())];
        for (suffix, path) in
            repositories.iter().filter(|(_, path)| !path.to_string_lossy().contains(char::is_whitespace))
        {
            options.extend([OsString::from(format!(" -Dmaven.repo.local{suffix}=")), path.into()]);
        }
        ("MAVEN_OPTS".into(), options.into())
    }

    /// Returns the variables that move Cargo's output to `own_directory`, if the user keeps it where `is_usable` is false.
    pub fn redirect_cargo_output(&self, own_directory: &Path, is_usable: impl Fn(&Path) -> bool) -> ToolVariables {
        let directories =
            self.workspace_root.ancestors().map(|ancestor| ancestor.join(".cargo")).chain([self.get_cargo_home()]);
        let load_config = |directory: PathBuf| {
            let content = read_regular_file(&directory.join("config.toml"))?;
            Some((directory, str::from_utf8(&content).ok()?.parse::<DocumentMut>().ok()?))
        };
        let configs: Vec<_> = directories.filter_map(load_config).collect();
        let settings = [
            ("CARGO_TARGET_DIR", "CARGO_BUILD_TARGET_DIR", "target-dir"),
            ("CARGO_BUILD_BUILD_DIR", "CARGO_BUILD_BUILD_DIR", "build-dir"),
        ];
        let redirect = |(variable, alias, key): (&str, &str, &str)| {
            let from_variable = [variable, alias].into_iter().find_map(std::env::var_os);
            let read_setting = |(directory, config): &(PathBuf, DocumentMut)| {
                Some(directory.parent()?.join(config.get("build")?.get(key)?.as_str()?))
            };
            let from_config = || configs.iter().find_map(read_setting);
            let path = from_variable.map(|value| self.workspace_root.join(value)).or_else(from_config)?;
            (!is_usable(&resolve_symlinks(&path))).then(|| (variable.to_owned(), own_directory.join(key)))
        };
        settings.into_iter().filter_map(redirect).collect()
    }
}

/// An earlier job may have left a symlink in the tool cache, which this unsandboxed process must not write through.
fn create_own_directory(path: &Path) -> bool {
    resolve_symlinks(path) == path && fs::create_dir_all(path).is_ok()
}

/// After an error the tool only has to download more.
fn link_files(user_directory: &Path, own_directory: &Path) {
    if user_directory.is_dir() && create_own_directory(own_directory) {
        // The user may have cleaned their cache, and a download must not go through a link into it.
        let entries = walkdir::WalkDir::new(own_directory).into_iter().flatten();
        entries
            .filter(|entry| entry.path_is_symlink() && !entry.path().exists())
            .for_each(|link| drop(fs::remove_file(link.path())));
        let _ = mirror_tree(user_directory, own_directory, &|source, target| symlink(source, target));
    }
}

/// uv locks and rewrites its small records, so they are copied. It only reads an unpacked wheel.
fn seed_uv_cache(user_cache: &Path, own_cache: &Path) {
    let list_names =
        |directory: &Path| fs::read_dir(directory).into_iter().flatten().flatten().map(|entry| entry.file_name());
    for name in list_names(user_cache) {
        let (source, target) = (user_cache.join(&name), own_cache.join(&name));
        match name.to_str().and_then(|name| name.split_once("-v")) {
            Some(("simple" | "wheels", _)) if create_own_directory(&target) => {
                drop(mirror_tree(&source, &target, &copy_file))
            }
            Some(("archive", _)) if create_own_directory(&target) => {
                let new_wheels = list_names(&source).filter(|wheel| !target.join(wheel).exists());
                new_wheels.for_each(|wheel| link_files(&source.join(&wheel), &target.join(wheel)));
            }
            _ => {}
        }
    }
}
