//! Converts a change set to a git patch.

use std::path::{Path, PathBuf};

use serde::Serialize;

use super::change_set::ChangeSet;
use super::content_store::ContentStore;
use super::file_stat::FileKind;
use super::path::TreePath;
use super::preview::open_change_set;
use super::repository::create_offline_command;
use super::version::StoredVersion;
use crate::error::{Context, Result};
use crate::fs::temp_directory::TempDirectory;

/// The last three skip compression, fsync and unpacking, because the objects are read once and then deleted.
const GIT_CONFIG: [&str; 5] = [
    "core.attributesFile=/dev/null",
    "core.ignoreCase=false",
    "pack.compression=0",
    "core.fsync=none",
    "fastimport.unpackLimit=0",
];

/// One file of a patch. A binary file has no counts.
#[derive(Debug, Serialize)]
pub struct LineCounts {
    pub path: String,
    pub added: Option<usize>,
    pub deleted: Option<usize>,
}

/// Returns the change set in `store_directory`, without ignored files, as a binary-safe patch for `git apply`. While the
/// job runs, that is its change so far. `paths`, which are relative to the workspace, limit it to a part.
pub fn create_patch(store_directory: &Path, paths: &[PathBuf]) -> Result<Vec<u8>> {
    run_diff(store_directory, paths, &["--patch", "--binary", "--find-renames"])
}

/// Counts the lines of [`create_patch`]. A renamed file has two entries, as it has in the change report.
pub fn count_changed_lines(store_directory: &Path, paths: &[PathBuf]) -> Result<Vec<LineCounts>> {
    let output = run_diff(store_directory, paths, &["--numstat", "-z"])?;
    let parse_entry = |entry: &str| {
        let mut fields = entry.splitn(3, '\t');
        let (added, deleted) = (fields.next()?.parse().ok(), fields.next()?.parse().ok());
        Some(LineCounts { path: fields.next()?.to_owned(), added, deleted })
    };
    Ok(String::from_utf8_lossy(&output).split('\0').filter_map(parse_entry).collect())
}

fn run_diff(store_directory: &Path, paths: &[PathBuf], options: &[&str]) -> Result<Vec<u8>> {
    let Some((store, change_set, _temp_directory)) = open_change_set(store_directory)? else { return Ok(Vec::new()) };
    let ChangeSet { edits, ignored_paths, object_format, .. } = change_set;
    let mut edits = edits.select_paths(paths)?.files;
    edits.retain(|edit| !ignored_paths.contains(&edit.path));
    if edits.is_empty() {
        return Ok(Vec::new());
    }
    let mut stream = Vec::new();
    append_commit(&mut stream, &store, "before", edits.iter().map(|edit| (&edit.path, edit.before)))?;
    append_commit(&mut stream, &store, "after", edits.iter().map(|edit| (&edit.path, edit.after)))?;

    let repository = TempDirectory::create_in(&store.directory, "patch-")?;
    // The user's config and attributes could change the patch format.
    let create_command = |subcommand| {
        create_offline_command(repository.path(), repository.path(), subcommand)
            .env("GIT_CONFIG_GLOBAL", "/dev/null")
            .env("GIT_CONFIG_NOSYSTEM", "1")
            .env("GIT_ATTR_NOSYSTEM", "1")
            .env("GIT_DEFAULT_HASH", &object_format)
            .env("GIT_CONFIG_COUNT", "0")
            .with_config(&GIT_CONFIG)
    };
    create_command("init").args(["--quiet", "--bare", "--template="]).read_bytes()?;
    // By default glibc returns zlib's buffers to the kernel after every file, which dominates the run time.
    let fast_import = create_command("fast-import").env("MALLOC_TRIM_THRESHOLD_", "16000000");
    fast_import.args(["--quiet", "--depth=0"]).with_stdin(stream).read_bytes()?;
    create_command("diff-tree").arg("-r").args(options).args(["before", "after"]).read_bytes()
}

/// Appends a commit that contains only `files` to the `git fast-import` input `stream`.
fn append_commit<'a>(
    stream: &mut Vec<u8>,
    store: &ContentStore,
    branch: &str,
    files: impl Iterator<Item = (&'a TreePath, Option<StoredVersion>)>,
) -> Result<()> {
    stream.extend(format!("commit refs/heads/{branch}\ncommitter job <> 0 +0000\ndata 0\n").bytes());
    for (path, version) in files {
        let Some(StoredVersion { kind, hash }) = version else { continue };
        let mode = match kind {
            FileKind::Symlink => "120000",
            FileKind::Regular { mode } if mode & 0o100 != 0 => "100755",
            FileKind::Regular { .. } => "100644",
        };
        let escaped_path: String = path.as_bytes().iter().map(|byte| format!("\\{byte:03o}")).collect();
        let content = store.read_content(hash).with_context(format_args!("read {}", path.to_sanitized_string()))?;
        stream.extend(format!("M {mode} inline \"{escaped_path}\"\ndata {}\n", content.len()).bytes());
        stream.extend(content);
        stream.push(b'\n');
    }
    Ok(())
}
