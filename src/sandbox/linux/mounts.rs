//! A mount namespace in which only the allowed paths are writable.

use std::collections::BTreeSet;
use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use nix::libc;
use nix::mount::{MsFlags, mount};
use nix::sched::{CloneFlags, unshare};
use rustix::fs::{Mode, OFlags};
use rustix::mount::{mount_bind, mount_bind_recursive};

use super::home_mounts::mount_home_view;
use super::job_mounts::{apply_mount_table, attach_mount, clone_mount, open_mount_point};
use super::list_writable_paths;
use crate::fs::{Mount, MountKind, MountTable, resolve_symlinks};
use crate::sandbox::{CoveredFile, InnerSandbox, OuterSandbox, WriteAccess};

/// Passes the covered files from the outer sandbox to the inner one.
const COVERED_FILES_VARIABLE: &str = "KIMI_COMPANION_COVERED_FILES";

/// Sets the read-only and no-devices flags on the mount at `path`, recursively.
fn make_read_only(path: &Path) -> io::Result<()> {
    let mount_point = rustix::fs::open(path, OFlags::PATH | OFlags::CLOEXEC, Mode::empty())?;
    change_attributes(&mount_point, libc::AT_RECURSIVE, libc::MOUNT_ATTR_RDONLY | libc::MOUNT_ATTR_NODEV, 0)
}

fn change_attributes(mount_point: &OwnedFd, flags: libc::c_int, set_mask: u64, clear_mask: u64) -> io::Result<()> {
    // The fields of `struct mount_attr`: `attr_set`, `attr_clr`, `propagation` and `userns_fd`.
    let attributes: [u64; 4] = [set_mask, clear_mask, 0, 0];
    let (descriptor, flags, size) = (mount_point.as_raw_fd(), flags | libc::AT_EMPTY_PATH, size_of_val(&attributes));
    // SAFETY: both pointers outlive the call, and the size is that of `attributes`.
    let result =
        unsafe { libc::syscall(libc::SYS_mount_setattr, descriptor, c"".as_ptr(), flags, attributes.as_ptr(), size) };
    Ok(nix::errno::Errno::result(result).map(drop)?)
}

fn mount_filesystem(filesystem_type: &str, mount_point: &Path, flags: MsFlags, options: &str) -> io::Result<()> {
    Ok(mount(Some(filesystem_type), mount_point, Some(filesystem_type), flags | MsFlags::MS_NOSUID, Some(options))?)
}

fn enter_mount_namespace() -> io::Result<()> {
    unshare(CloneFlags::CLONE_NEWNS)?;
    Ok(mount(None::<&str>, "/", None::<&str>, MsFlags::MS_REC | MsFlags::MS_PRIVATE, None::<&str>)?)
}

/// Clones the mounts of the writable paths, makes `/` read-only, and then attaches the clones.
fn restrict_writes(write_access: &WriteAccess, job_mounts: &MountTable, pinned_paths: &[&Path]) -> io::Result<()> {
    let mut writable_paths: Vec<_> =
        list_writable_paths(write_access).iter().map(|writable_path| resolve_symlinks(writable_path)).collect();
    writable_paths.sort();
    writable_paths.dedup_by(|path, ancestor| path.starts_with(ancestor));
    let cloned_mounts: Vec<OwnedFd> =
        writable_paths.iter().map(|writable_path| clone_mount(writable_path)).collect::<Result<_, _>>()?;
    make_read_only(Path::new("/"))?;
    for (writable_path, cloned_mount) in writable_paths.iter().zip(cloned_mounts) {
        attach_mount(cloned_mount, writable_path)?;
    }
    let is_writable = |mount: &&Mount| match mount.kind {
        MountKind::Bind => mount.source != mount.target && write_access.allowed_paths.contains(&mount.source),
        MountKind::Overlay { .. } => true,
    };
    for mount in job_mounts.iter().filter(is_writable) {
        // Not recursive, so the host's entries in `/tmp` stay read-only. It fails where an overlay could not be mounted.
        let _ = change_attributes(&open_mount_point(&mount.target)?, 0, 0, libc::MOUNT_ATTR_RDONLY);
    }
    let is_below_writable_path = |path: &&Path| {
        writable_paths.iter().any(|writable_path| path.starts_with(writable_path) && path != writable_path)
    };
    let read_only_paths: Vec<_> = write_access
        .read_only_paths
        .iter()
        .map(PathBuf::as_path)
        .filter(is_below_writable_path)
        .filter(|path| path.exists())
        .collect();
    // A mount point cannot be removed or renamed, so a protected path cannot be moved to a writable location.
    let mount_points =
        read_only_paths.iter().chain(pinned_paths).flat_map(|path| path.ancestors()).filter(is_below_writable_path);
    for mount_point in mount_points.collect::<BTreeSet<_>>() {
        mount_bind_recursive(mount_point, mount_point)?;
    }
    read_only_paths.into_iter().try_for_each(make_read_only)
}

/// Runs `change_mounts` in a new mount namespace. Then enters `cwd`, because the old one refers to a covered mount.
fn change_mounts_and_enter(cwd: &Path, change_mounts: impl FnOnce() -> io::Result<()>) -> io::Result<()> {
    enter_mount_namespace()?;
    change_mounts()?;
    std::env::set_current_dir(cwd)
}

pub fn apply_outer_mounts(sandbox: &OuterSandbox) -> io::Result<()> {
    change_mounts_and_enter(&sandbox.cwd, || {
        restrict_writes(&sandbox.write_access, &apply_mount_table(&sandbox.mounts)?, &[])
    })
}

/// Mounts each replacement over its file. Both it and the original are read-only.
pub fn cover_files(files: &[CoveredFile], command: &mut Command) -> io::Result<()> {
    for file in files {
        mount_bind(&file.path, &file.original_mount_point)?;
        make_read_only(&file.original_mount_point)?;
        mount_bind(&file.replacement_path, &file.path)?;
    }
    command.env(COVERED_FILES_VARIABLE, serde_json::to_string(files)?);
    Ok(())
}

/// Gives commands the originals back, or git would report each covered file as modified.
fn uncover_files() -> io::Result<()> {
    let files: Vec<CoveredFile> =
        std::env::var(COVERED_FILES_VARIABLE).map_or(Ok(Vec::new()), |json| serde_json::from_str(&json))?;
    // The kernel detaches a cover when another process replaces or removes the file.
    let is_covered = |file: &&CoveredFile| std::fs::read(&file.path).ok() == std::fs::read(&file.replacement_path).ok();
    Ok(files.iter().filter(is_covered).try_for_each(|file| mount_bind(&file.original_mount_point, &file.path))?)
}

pub fn apply_inner_mounts(sandbox: &InnerSandbox, socket_paths: &[PathBuf]) -> io::Result<()> {
    let hidden_paths = sandbox.iter_hidden_paths().filter(|path| path.exists());
    // Renaming the parent of a mount would let a command put its own files where Kimi and the policy expect that mount.
    let mount_parents = sandbox.mounts.iter().filter_map(|mount| mount.target.parent());
    let mount_parents: Vec<_> = mount_parents.map(|parent| sandbox.mounts.to_host_path(parent)).collect();
    let pinned_paths: Vec<_> = sandbox
        .iter_hidden_paths()
        .filter(|path| path.exists())
        .chain([&sandbox.kimi_cwd])
        .chain(&mount_parents)
        .map(PathBuf::as_path)
        .collect();
    let is_writable = |path: &Path| {
        let host_path = sandbox.mounts.to_host_path(path);
        sandbox.write_access.allowed_paths.iter().any(|writable_path| host_path.starts_with(writable_path))
    };
    change_mounts_and_enter(&std::env::current_dir()?, || {
        restrict_writes(&sandbox.write_access, &sandbox.mounts, &pinned_paths)?;
        uncover_files()?;
        for (path, copy_path) in sandbox.replaced_files.iter().filter(|(path, _)| path.is_file()) {
            mount_bind(copy_path, path)?;
        }
        mount_filesystem("proc", Path::new("/proc"), MsFlags::MS_RDONLY | MsFlags::MS_NODEV | MsFlags::MS_NOEXEC, "")?;
        // A read-only mount does not prevent `connect`, so each socket is covered by another mount.
        for path in socket_paths.iter().filter(|socket| !is_writable(socket)).chain(hidden_paths) {
            if path.is_dir() {
                mount_filesystem("tmpfs", path, MsFlags::MS_RDONLY, "mode=500")?;
            } else if path.exists() {
                mount_bind_recursive("/dev/null", path)?;
            }
        }
        sandbox.home_view.iter().try_for_each(mount_home_view)?;
        let shared_memory = Path::new("/dev/shm");
        if shared_memory.is_dir()
            && !sandbox.write_access.allowed_paths.iter().any(|writable_path| writable_path.starts_with(shared_memory))
        {
            mount_filesystem("tmpfs", shared_memory, MsFlags::MS_NODEV, "mode=1777")?;
        }
        if Path::new("/dev/pts").is_dir() {
            mount_filesystem("devpts", Path::new("/dev/pts"), MsFlags::MS_NOEXEC, "newinstance,ptmxmode=0666")?;
            mount_bind_recursive("/dev/pts/ptmx", "/dev/ptmx")?;
        }
        Ok(())
    })
}

/// Lists the host's bound Unix sockets, and the sockets that are commonly mounted into containers.
pub fn list_host_sockets() -> Vec<PathBuf> {
    const CONTAINER_SOCKETS: [&str; 3] =
        ["/var/run/docker.sock", "/run/podman/podman.sock", "/run/containerd/containerd.sock"];
    let table = std::fs::read("/proc/net/unix").unwrap_or_default();
    let table = String::from_utf8_lossy(&table);
    let bound_paths = table.lines().filter_map(|line| Some(&line[line.find(" /")? + 1..]));
    let paths: BTreeSet<_> = bound_paths.chain(CONTAINER_SOCKETS).collect();
    let is_socket = |path: &PathBuf| path.metadata().is_ok_and(|file| file.file_type().is_socket());
    paths.into_iter().map(PathBuf::from).filter(is_socket).map(|path| resolve_symlinks(&path)).collect()
}
