//! The per-user temporary root, and private temporary directories.

use std::fs::{self, File, Permissions};
use std::io;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use tempfile::TempDir;

use super::digest::compute_digest;
use super::file_io::{create_private_directory, open_private_file, remove_directory_tree};
use super::paths::resolve_symlinks;
use crate::error::{Context, Error, Result};

/// Unix socket paths are limited to about 100 bytes, so a longer `TMPDIR` is not used.
const MAX_TMPDIR_BYTES: usize = 32;

/// A directory of mode 0700 that is removed on drop.
pub struct TempDirectory {
    directory: TempDir,
    _shared_lock: Option<File>,
}

impl TempDirectory {
    /// Creates a directory under the temporary root, and removes those that killed processes left there.
    pub fn create() -> Result<Self> {
        let parent = create_temp_root()?.join("scratch");
        let control_directory = get_control_directory();
        create_private_directory(&parent)?;
        create_private_directory(&control_directory)?;
        // The lock file is in the control directory, so that no job can acquire it.
        let lock = open_private_file(&control_directory.join("scratch.lock"))?;
        remove_stale_and_lock(&parent, &lock).with_context(format_args!("lock {}", parent.display()))?;
        Ok(Self { _shared_lock: Some(lock), ..Self::create_in(&parent, ".tmp")? })
    }

    /// Creates a directory in `parent` whose name starts with `prefix`. If this process is killed, it remains until
    /// `parent` is removed.
    pub fn create_in(parent: &Path, prefix: &str) -> Result<Self> {
        let permissions = Permissions::from_mode(0o700);
        let result = tempfile::Builder::new().prefix(prefix).permissions(permissions).tempdir_in(parent);
        let directory = result.with_context(format_args!("create a directory in {}", parent.display()))?;
        Ok(Self { directory, _shared_lock: None })
    }

    pub fn path(&self) -> &Path {
        self.directory.path()
    }

    /// Disables removal on drop, and returns the path.
    pub fn persist(self) -> PathBuf {
        self.directory.keep()
    }
}

/// Every owner of a directory in `parent` holds `lock` shared, so an exclusive lock proves that all are stale.
fn remove_stale_and_lock(parent: &Path, lock: &File) -> io::Result<()> {
    if lock.try_lock().is_ok() {
        fs::read_dir(parent)?.flatten().for_each(|entry| remove_directory_tree(&entry.path()));
        lock.unlock()?;
    }
    lock.lock_shared()
}

/// Returns this user's directory for temporary files and sockets.
pub fn get_temp_root() -> PathBuf {
    let tmpdir = resolve_symlinks(&std::env::temp_dir());
    let is_usable = tmpdir.as_os_str().len() <= MAX_TMPDIR_BYTES && tmpdir.is_dir();
    let base = if is_usable { tmpdir } else { resolve_symlinks(Path::new("/tmp")) };
    let uid = nix::unistd::geteuid();
    let root = base.join(format!("kimi-companion-{uid}"));
    // Root in a user namespace has the same uid as the real root, but does not own its directory.
    if root.symlink_metadata().is_ok_and(|metadata| metadata.uid() != uid.as_raw()) {
        let home = std::env::home_dir().unwrap_or_default();
        return base.join(format!("kimi-companion-{}", &compute_digest(home.as_os_str().as_encoded_bytes())[..10]));
    }
    root
}

/// Creates the directory of [`get_temp_root`], and verifies that no other user owns it or can access it.
pub fn create_temp_root() -> Result<PathBuf> {
    let root = get_temp_root();
    create_private_directory(&root)?;
    let metadata = root.symlink_metadata().with_context(format_args!("read {}", root.display()))?;
    let (uid, owner_uid, mode) = (nix::unistd::geteuid().as_raw(), metadata.uid(), metadata.mode() & 0o7777);
    if metadata.is_dir() && owner_uid == uid && mode & 0o077 == 0 {
        return Ok(root);
    }
    let message = format!(
        "{} must be a directory owned by uid {uid} with mode 0700; found uid {owner_uid}, mode {mode:04o}.",
        root.display()
    );
    Err(Error::system(message).with_hint("Remove it, or set TMPDIR."))
}

/// Returns the directory for the sockets and startup files of all running jobs. Every job is denied access to it.
pub fn get_control_directory() -> PathBuf {
    get_temp_root().join("control")
}

/// Returns whether an overlay can keep its writes below the temporary root. In a container, that is often an overlay itself.
pub fn supports_overlay_writes() -> bool {
    const OVERLAY_NFS_AND_FUSE_TYPES: [u32; 3] = [0x794c_7630, 0x6969, 0x6573_5546];
    let file_system = rustix::fs::statfs(get_temp_root().with_file_name(""));
    #[allow(clippy::unnecessary_cast, reason = "the type differs between platforms")]
    file_system.is_ok_and(|file_system| !OVERLAY_NFS_AND_FUSE_TYPES.contains(&(file_system.f_type as u32)))
}
