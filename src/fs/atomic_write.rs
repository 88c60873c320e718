//! Replacing a file by renaming a temporary file over it.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::{MetadataExt, fchown};
use std::path::Path;

use super::paths::resolve_symlinks;
use crate::error::{Context, Result};

/// Replaces the file that `path` resolves to, and syncs it. Symlinks, the mode and the owner are preserved; a new
/// file has mode 0600.
pub fn write_atomically(path: &Path, bytes: &[u8]) -> Result<()> {
    let target = resolve_symlinks(path);
    let copy_metadata_and_sync = |file: &File| {
        if let Ok(metadata) = fs::metadata(&target) {
            file.set_permissions(metadata.permissions())?;
            // This fails unless the user is root, and only root writes files that another user owns.
            let _ = fchown(file, Some(metadata.uid()), Some(metadata.gid()));
        }
        file.sync_all()
    };
    write_and_rename(&target, bytes, copy_metadata_and_sync).with_context(format_args!("write {}", path.display()))
}

/// Replaces `path` with a file of mode 0600, without syncing it. A symlink at `path` is replaced, not followed.
pub fn write_atomically_unsynced(path: &Path, bytes: &[u8]) -> Result<()> {
    write_and_rename(path, bytes, |_| Ok(())).with_context(format_args!("write {}", path.display()))
}

fn write_and_rename(target: &Path, bytes: &[u8], before_rename: impl Fn(&File) -> io::Result<()>) -> io::Result<()> {
    let mut temp_file = tempfile::NamedTempFile::new_in(target.parent().unwrap_or(target))?;
    temp_file.write_all(bytes)?;
    before_rename(temp_file.as_file())?;
    Ok(temp_file.into_temp_path().persist(target)?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_synced_variant_follows_a_symlink() {
        let directory = tempfile::tempdir().unwrap();
        let [link, target] = ["link", "target"].map(|name| directory.path().join(name));
        std::os::unix::fs::symlink(&target, &link).unwrap();
        write_atomically(&link, b"first").unwrap();
        write_atomically_unsynced(&link, b"second").unwrap();
        assert_eq!([target, link].map(|path| fs::read_to_string(path).unwrap()), ["first", "second"]);
    }
}
