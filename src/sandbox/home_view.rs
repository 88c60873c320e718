//! What a command sees of the home directory: only an allowlist.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::tool_settings::load_settings_files;
use super::toolchains::{is_shared_directory, list_known_toolchains, list_program_paths};
use crate::config::directories::Directories;
use crate::config::expand_home;
use crate::error::{Context, Result};
use crate::fs::{create_private_directory, list_symlinks, normalize_path, resolve_symlinks, trusted_path};

/// All paths are absolute. Those of files and directories have their symlinks resolved.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct HomeView {
    pub directory: PathBuf,
    visible_paths: BTreeSet<PathBuf>,
    /// The symlinks that lead to visible paths, with their targets.
    pub symlinks: BTreeMap<PathBuf, PathBuf>,
    /// Each settings file that contains credentials, with its copy that does not.
    pub replaced_files: Vec<(PathBuf, PathBuf)>,
    /// Point tools to those copies.
    pub variables: Vec<(String, PathBuf)>,
}

pub struct HomeViewOptions<'a> {
    pub directories: &'a Directories,
    pub workspace_root: &'a Path,
    /// The workspace, the job's own directories and the user's grants.
    pub granted_paths: &'a [PathBuf],
    pub denied_paths: &'a [PathBuf],
    /// Receives the copies of settings files. Commands must be able to read it.
    pub copy_directory: &'a Path,
    /// Whether the sandbox can put a copy at the path of its original.
    pub can_mount: bool,
}

impl HomeView {
    /// Returns `None` if the home directory is granted as a whole, or contains the system.
    pub fn create(options: &HomeViewOptions) -> Result<Option<Self>> {
        let home = &options.directories.home;
        if !home.is_dir()
            || Path::new("/usr/bin").starts_with(home)
            || options.granted_paths.iter().any(|path| home.starts_with(path))
        {
            return Ok(None);
        }
        let (visible_paths, symlinks) = Default::default();
        let mut view = Self {
            directory: home.clone(),
            visible_paths,
            symlinks,
            replaced_files: Vec::new(),
            variables: Vec::new(),
        };
        // A grant has its symlinks resolved, but a script may use a shortcut such as `~/src`.
        std::fs::read_dir(home).into_iter().flatten().flatten().for_each(|entry| view.add_symlinks(&entry.path()));
        options.granted_paths.iter().chain([&options.copy_directory.to_owned()]).for_each(|path| view.add_path(path));
        view.add_toolchains(list_known_toolchains(options.directories, options.workspace_root));
        let virtual_environments = [".venv/bin", "venv/bin"].map(|name| options.workspace_root.join(name));
        view.add_program_directories(
            trusted_path::get_user_path().into_iter().chain(virtual_environments),
            options.granted_paths,
        );
        view.add_settings_files(options)?;
        Ok(Some(view))
    }

    fn add_symlinks(&mut self, path: &Path) {
        self.symlinks.extend(list_symlinks(path));
    }

    fn add_path(&mut self, path: &Path) {
        self.add_symlinks(path);
        self.visible_paths.extend(Some(resolve_symlinks(path)).filter(|path| path.starts_with(&self.directory)));
    }

    fn add_toolchains(&mut self, paths: Vec<PathBuf>) {
        for path in BTreeSet::from_iter(paths).into_iter().filter(|path| path.exists()) {
            if !is_shared_directory(&self.directory, &resolve_symlinks(&path)) {
                self.add_path(&path);
            }
        }
    }

    /// Makes the programs in `path_entries` usable.
    pub(super) fn add_program_directories(
        &mut self,
        path_entries: impl Iterator<Item = PathBuf>,
        writable_paths: &[PathBuf],
    ) {
        for entry in path_entries.filter(|entry| entry.is_absolute()) {
            let is_writable =
                entry.ancestors().map(resolve_symlinks).any(|ancestor| writable_paths.contains(&ancestor));
            self.add_toolchains(list_program_paths(&self.directory, &entry, is_writable));
        }
    }

    fn add_settings_files(&mut self, options: &HomeViewOptions) -> Result<()> {
        for (index, file) in load_settings_files(options.directories, options.workspace_root).into_iter().enumerate() {
            let path = resolve_symlinks(&file.path);
            let is_denied = options.denied_paths.iter().any(|denied_path| path.starts_with(denied_path));
            let can_replace = file.variable.is_some() || options.can_mount;
            if !is_denied && (file.credentials.is_empty() || !self.is_hidden(&path) || !can_replace) {
                self.add_path(&file.path);
                continue;
            }
            let copy_path = options.copy_directory.join(index.to_string());
            create_private_directory(options.copy_directory)?;
            std::fs::write(&copy_path, file.settings).with_context(format_args!("write {}", copy_path.display()))?;
            self.add_symlinks(&file.path);
            let is_mounted = options.can_mount && self.is_hidden(&path);
            self.variables.extend(
                file.variable.map(|name| (name.to_owned(), if is_mounted { file.path } else { copy_path.clone() })),
            );
            self.replaced_files.extend(is_mounted.then_some((path, copy_path)));
        }
        Ok(())
    }

    /// Lists the visible paths that are not inside another.
    pub fn list_visible_roots(&self) -> Vec<&Path> {
        let mut roots: Vec<_> = self.visible_paths.iter().map(PathBuf::as_path).collect();
        roots.dedup_by(|path, ancestor| path.starts_with(ancestor));
        roots
    }

    /// `path` must have its symlinks resolved.
    pub fn is_hidden(&self, path: &Path) -> bool {
        path.starts_with(&self.directory) && !path.ancestors().any(|ancestor| self.visible_paths.contains(ancestor))
    }

    /// Returns a path that `line` of a command's output names, and that exists but is hidden.
    pub(super) fn find_hidden_path(&self, line: &str, cwd: &Path) -> Option<PathBuf> {
        let prefixes = [self.directory.to_str()?, "~/", "../"];
        let candidates = list_path_candidates(line, &prefixes);
        let resolve =
            |text: &str| resolve_symlinks(&normalize_path(&cwd.join(expand_home(Path::new(text), &self.directory))));
        let leads_to_visible_path =
            |path: &Path| self.visible_paths.iter().any(|visible_path| visible_path.starts_with(path));
        candidates.map(resolve).find(|path| path.exists() && self.is_hidden(path) && !leads_to_visible_path(path))
    }
}

/// Lists the parts of `line` that start with one of `prefixes` and could be a path.
pub(super) fn list_path_candidates<'a>(line: &'a str, prefixes: &[&str]) -> impl Iterator<Item = &'a str> {
    const MAX_CANDIDATES: usize = 16;
    // A path may contain spaces and quotes, so each possible end is tried, the longest first.
    prefixes.iter().filter_map(|prefix| line.find(prefix)).flat_map(|start| {
        let rest = &line[start..];
        let ends = rest.match_indices(|character: char| " :'\"`),;’".contains(character)).map(|(end, _)| end);
        ends.chain([rest.len()]).take(MAX_CANDIDATES).map(|end| &rest[..end]).collect::<Vec<_>>().into_iter().rev()
    })
}
