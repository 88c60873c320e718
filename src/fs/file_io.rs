//! Creating, locking, reading and removing files and directories.

use std::fs::{self, DirBuilder, File};
use std::io;
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt, PermissionsExt};
use std::path::Path;

use crate::error::{Context, Result};

/// Creates `path` and its missing parents with mode 0700.
pub fn create_private_directory(path: &Path) -> Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path).with_context(format_args!("create {}", path.display()))
}

/// Opens `path` for appending, and creates it with mode 0600 if it does not exist.
pub fn open_private_file(path: &Path) -> Result<File> {
    let result = File::options().create(true).append(true).mode(0o600).open(path);
    result.with_context(format_args!("open {}", path.display()))
}

/// Writes a file that is part of this program, and creates its parents. A script becomes executable.
pub fn write_embedded_file(path: &Path, text: &str) -> Result<()> {
    path.parent().map(create_private_directory).transpose()?;
    let permissions = fs::Permissions::from_mode(if text.starts_with("#!") { 0o755 } else { 0o644 });
    let result = fs::write(path, text).and_then(|()| fs::set_permissions(path, permissions));
    result.with_context(format_args!("write {}", path.display()))
}

/// Blocks until it acquires an exclusive lock on `path`. Closing the returned file releases the lock.
pub fn lock_file(path: &Path) -> Result<File> {
    let file = open_private_file(path)?;
    file.lock().with_context(format_args!("lock {}", path.display()))?;
    Ok(file)
}

/// Returns the content of `path`, or `None` if it does not exist.
pub fn read_file_if_exists(path: &Path) -> Result<Option<Vec<u8>>> {
    match fs::read(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        result => result.map(Some).with_context(format_args!("read {}", path.display())),
    }
}

/// Returns the content of `path` if it is a regular file. A repository may contain a symlink to a FIFO or a device,
/// which never reaches EOF.
pub fn read_regular_file(path: &Path) -> Option<Vec<u8>> {
    path.is_file().then(|| fs::read(path).ok())?
}

/// The metadata of `root` and of all that is below it, without following symlinks. Errors are skipped.
pub fn list_tree_metadata(root: &Path) -> impl Iterator<Item = fs::Metadata> + use<> {
    walkdir::WalkDir::new(root)
        .follow_root_links(false)
        .into_iter()
        .filter_map(|entry| entry.ok()?.path().symlink_metadata().ok())
}

/// Removes `path` recursively, including read-only subdirectories. Errors are ignored.
pub fn remove_directory_tree(path: &Path) {
    if fs::remove_dir_all(path).is_err_and(|error| error.kind() == io::ErrorKind::PermissionDenied) {
        make_directories_writable(path);
        let _ = fs::remove_dir_all(path);
    }
}

fn make_directories_writable(directory: &Path) {
    let _ = fs::set_permissions(directory, fs::Permissions::from_mode(0o700));
    for entry in fs::read_dir(directory).into_iter().flatten().flatten() {
        if entry.file_type().is_ok_and(|file_type| file_type.is_dir()) {
            make_directories_writable(&entry.path());
        }
    }
}
