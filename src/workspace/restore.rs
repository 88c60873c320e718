//! Writes a stored version to a file, without leaving a temporary file if the process is interrupted.

use std::ffi::OsStr;
use std::fs::{self, File, Permissions};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt, symlink};
use std::path::Path;

use nix::sys::signal::{SigSet, SigmaskHow};

use super::content_store::ContentStore;
use super::file_stat::FileKind;
use super::version::StoredVersion;

/// The name is fixed, so that the next run can remove a file that SIGKILL left.
const TEMP_NAME: &str = ".kimi-companion-restore";

/// Atomically writes `version` to `target`, replacing any file or symlink. The parent of `target` must exist.
pub fn restore_file(store: &ContentStore, version: StoredVersion, target: &Path) -> io::Result<()> {
    let FileKind::Regular { mode } = version.kind else {
        let link_target = store.read_content(version.hash)?;
        return replace_file(target, |temp_path| symlink(OsStr::from_bytes(&link_target), temp_path));
    };
    let write_content = |file: &File| {
        store.copy_content(version.hash, file)?;
        file.set_permissions(Permissions::from_mode(mode))
    };
    let mut options = File::options();
    options.write(true).mode(0o600);
    #[cfg(target_os = "linux")]
    if let Ok(file) = options.clone().custom_flags(nix::libc::O_TMPFILE).open(target.parent().unwrap_or(target)) {
        use std::os::fd::AsRawFd;

        use rustix::fs::{AtFlags, CWD, linkat};

        write_content(&file)?;
        let source = format!("/proc/self/fd/{}", file.as_raw_fd());
        return replace_file(target, |temp_path| Ok(linkat(CWD, &source, CWD, temp_path, AtFlags::SYMLINK_FOLLOW)?));
    }
    replace_file(target, |temp_path| write_content(&options.create_new(true).open(temp_path)?))
}

/// Removes the temporary file that a killed [`restore_file`] may have left in `directory`.
pub fn remove_leftover(directory: &Path) {
    let _ = fs::remove_file(directory.join(TEMP_NAME));
}

/// Renames the file that `create_file` creates to `target`. Signals are blocked while it has its temporary name.
fn replace_file(target: &Path, create_file: impl FnOnce(&Path) -> io::Result<()>) -> io::Result<()> {
    let (directory, temp_path) = (target.parent().unwrap_or(target), target.with_file_name(TEMP_NAME));
    let previous_mask = SigSet::all().thread_swap_mask(SigmaskHow::SIG_BLOCK)?;
    let result = create_file(&temp_path).and_then(|()| fs::rename(&temp_path, target));
    if result.is_err() {
        remove_leftover(directory);
    }
    previous_mask.thread_set_mask()?;
    result
}
