//! Applies a job's mount table: its private `/tmp`, its worktree, and overlays on what it must not change.

use std::ffi::CString;
use std::fs;
use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::path::Path;

use rustix::fs::{CWD, Mode, OFlags, ResolveFlags};
use rustix::mount::{MountFlags, MoveMountFlags, OpenTreeFlags, UnmountFlags, mount, move_mount, open_tree, unmount};

use crate::fs::{Mount, MountKind, MountTable, resolve_symlinks};

pub fn clone_mount(path: &Path) -> io::Result<OwnedFd> {
    let flags = OpenTreeFlags::OPEN_TREE_CLONE | OpenTreeFlags::OPEN_TREE_CLOEXEC | OpenTreeFlags::AT_RECURSIVE;
    Ok(open_tree(CWD, path, flags)?)
}

pub fn attach_mount(cloned_mount: OwnedFd, target: &Path) -> io::Result<()> {
    let flags = MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH | MoveMountFlags::MOVE_MOUNT_T_EMPTY_PATH;
    Ok(move_mount(cloned_mount, "", open_mount_point(target)?, "", flags)?)
}

/// Returns a detached overlay on `lower_directory`.
fn create_overlay(lower_directory: &Path, upper_directory: &Path) -> io::Result<OwnedFd> {
    // `volatile` avoids a sync of the whole file system at each unmount, and makes a work directory single-use.
    let work_directory = upper_directory.with_extension(uuid::Uuid::new_v4().simple().to_string());
    [upper_directory, &work_directory].iter().try_for_each(fs::create_dir_all)?;
    // Descriptors stand for the paths, in which commas and colons would be separators.
    let open_directory = |path: &Path| rustix::fs::open(path, OFlags::PATH | OFlags::CLOEXEC, Mode::empty());
    let directories =
        [open_directory(lower_directory)?, open_directory(upper_directory)?, open_directory(&work_directory)?];
    let [lower, upper, work] =
        directories.each_ref().map(|directory| format!("/proc/self/fd/{}", directory.as_raw_fd()));
    let options = CString::new(format!("lowerdir={lower},upperdir={upper},workdir={work},userxattr,volatile"))?;
    mount("overlay", &work_directory, "overlay", MountFlags::NOSUID | MountFlags::NODEV, options.as_c_str())?;
    let overlay = clone_mount(&work_directory)?;
    unmount(&work_directory, UnmountFlags::DETACH)?;
    Ok(overlay)
}

/// Applies every mount or fails, because the policy relies on `table`. Returns those that may be made writable.
pub fn apply_mount_table(table: &MountTable) -> io::Result<MountTable> {
    let (mut detached_mounts, mut applied_mounts) = (Vec::new(), Vec::new());
    // Every source is opened first, because a mount can cover the source of another.
    for entry @ Mount { source, target, kind } in table.iter() {
        let (detached_mount, is_applied) = match kind {
            MountKind::Bind => (clone_mount(source), true),
            MountKind::Overlay { upper_directory } => match create_overlay(source, upper_directory) {
                Ok(overlay) => (Ok(overlay), true),
                // Without overlays, a directory at its own path is read-only, and a relocated cache starts empty.
                Err(_) if source == target => (clone_mount(source), false),
                Err(_) => (clone_mount(upper_directory), true),
            },
        };
        detached_mounts.push((detached_mount, target, source.is_dir()));
        applied_mounts.extend(is_applied.then(|| entry.clone()));
    }
    for (detached_mount, target, is_directory) in detached_mounts {
        let attach = || {
            if resolve_symlinks(target) != *target {
                return Err(io::Error::other("it is behind a symlink"));
            }
            create_mount_point(target, is_directory)?;
            attach_mount(detached_mount?, target)
        };
        attach().map_err(|error| io::Error::other(format!("cannot mount {}: {error}", target.display())))?;
    }
    Ok(applied_mounts.into_iter().collect())
}

/// Opens `path` without following any symlink, which a job may have created on the way.
pub fn open_mount_point(path: &Path) -> io::Result<OwnedFd> {
    Ok(rustix::fs::openat2(CWD, path, OFlags::PATH | OFlags::CLOEXEC, Mode::empty(), ResolveFlags::NO_SYMLINKS)?)
}

pub fn create_mount_point(path: &Path, is_directory: bool) -> io::Result<()> {
    if path.exists() {
        return Ok(());
    }
    path.parent().map_or(Ok(()), fs::create_dir_all)?;
    if is_directory { fs::create_dir(path) } else { fs::File::create(path).map(drop) }
}
