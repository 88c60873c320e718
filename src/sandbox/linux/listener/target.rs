//! Reads the memory of a thread that is blocked in an intercepted call, and resolves paths as that thread would.

use std::ffi::{OsStr, OsString};
use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Component, Path, PathBuf};

use nix::errno::Errno;
use nix::libc;
use rustix::fs::{Mode, OFlags, ResolveFlags};
use rustix::process::{Pid, PidfdFlags, PidfdGetfdFlags, getpid, pidfd_getfd, pidfd_open};

use crate::fs::normalize_path;

const MAX_PATH_BYTES: usize = libc::PATH_MAX as usize;
const MAX_SYMLINKS: u8 = 40;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct TargetThread {
    /// In this process's PID namespace.
    id: u32,
}

/// Docker's default seccomp profile denies `pidfd_getfd`.
pub fn can_duplicate_descriptors() -> bool {
    pidfd_open(getpid(), PidfdFlags::empty())
        .is_ok_and(|pidfd| pidfd_getfd(&pidfd, pidfd.as_raw_fd(), PidfdGetfdFlags::empty()).is_ok())
}

impl TargetThread {
    pub(super) fn new(id: u32) -> Self {
        Self { id }
    }

    fn get_proc_path(self, name: &str) -> PathBuf {
        format!("/proc/{}/{name}", self.id).into()
    }

    pub(super) fn read_proc_file(self, name: &str) -> io::Result<String> {
        Ok(String::from_utf8_lossy(&std::fs::read(self.get_proc_path(name))?).into_owned())
    }

    pub(super) fn duplicate_descriptor(self, descriptor: i32) -> io::Result<OwnedFd> {
        let status = self.read_proc_file("status")?;
        let pid = status.lines().find_map(|line| Pid::from_raw(line.strip_prefix("Tgid:")?.trim().parse().ok()?));
        let pidfd = pidfd_open(pid.ok_or(Errno::ESRCH)?, PidfdFlags::empty())?;
        Ok(pidfd_getfd(pidfd, descriptor, PidfdGetfdFlags::empty())?)
    }

    /// Returns the number of bytes read, which is less than requested at the end of a mapping.
    pub fn read_memory(self, address: u64, buffer: &mut [u8]) -> io::Result<usize> {
        let local = libc::iovec { iov_base: buffer.as_mut_ptr().cast(), iov_len: buffer.len() };
        let remote = libc::iovec { iov_base: address as *mut libc::c_void, iov_len: buffer.len() };
        // SAFETY: `local` describes `buffer`, and the kernel validates `remote`.
        let length = unsafe { libc::process_vm_readv(self.id as libc::pid_t, &local, 1, &remote, 1, 0) };
        Ok(Errno::result(length)? as usize)
    }

    pub fn read_u64(self, address: u64) -> io::Result<u64> {
        let mut bytes = [0; 8];
        self.read_memory(address, &mut bytes).map(|_| u64::from_ne_bytes(bytes))
    }

    /// Reads a NUL-terminated path. Fails with `EFAULT` if the kernel would reject it too.
    pub fn read_path(self, address: u64) -> io::Result<PathBuf> {
        let mut buffer = [0; MAX_PATH_BYTES];
        for capacity in [256, MAX_PATH_BYTES] {
            let length = self.read_memory(address, &mut buffer[..capacity])?;
            if let Some(end) = buffer[..length].iter().position(|&byte| byte == 0) {
                return Ok(OsStr::from_bytes(&buffer[..end]).into());
            }
        }
        Err(Errno::EFAULT.into())
    }

    /// Returns the absolute path that `path` denotes relative to the thread's descriptor `directory`, which may be
    /// `AT_FDCWD`. An empty `path` denotes the descriptor itself. The path need not exist.
    pub fn resolve_path(self, directory: i32, path: &Path, follows_last_symlink: bool) -> io::Result<PathBuf> {
        let base = match directory {
            _ if path.is_absolute() => PathBuf::new(),
            libc::AT_FDCWD => self.get_proc_path("cwd").read_link()?,
            descriptor => self.get_proc_path(&format!("fd/{descriptor}")).read_link()?,
        };
        if path.as_os_str().is_empty() {
            return Ok(base);
        }
        let follows_last_symlink = follows_last_symlink || path.as_os_str().as_bytes().ends_with(b"/");
        let absolute = base.join(path);
        let flags = OFlags::PATH | OFlags::CLOEXEC;
        let root = rustix::fs::open(self.get_proc_path("root"), flags, Mode::empty())?;
        let flags = if follows_last_symlink { flags } else { flags | OFlags::NOFOLLOW };
        // Most paths contain no symlink, which one call shows.
        match rustix::fs::openat2(
            &root,
            &absolute,
            flags,
            Mode::empty(),
            ResolveFlags::IN_ROOT | ResolveFlags::NO_SYMLINKS,
        ) {
            Ok(_) | Err(rustix::io::Errno::NOENT) => Ok(normalize_path(&absolute)),
            Err(_) => {
                Ok(self.follow_symlinks(&root, PathBuf::new(), &absolute, follows_last_symlink, &mut { MAX_SYMLINKS }))
            }
        }
    }

    fn follow_symlinks(
        self,
        root: &OwnedFd,
        mut resolved: PathBuf,
        path: &Path,
        follows_last_symlink: bool,
        remaining_links: &mut u8,
    ) -> PathBuf {
        let mut components = path.components().peekable();
        while let Some(component) = components.next() {
            match component {
                Component::CurDir => continue,
                Component::ParentDir => drop(resolved.pop()),
                _ => resolved.push(component),
            }
            if let (Component::Normal(_), 1..) = (component, *remaining_links)
                && (follows_last_symlink || components.peek().is_some())
                && let Some(target) = self.read_symlink(root, &resolved)
            {
                *remaining_links -= 1;
                resolved.pop();
                resolved = self.follow_symlinks(root, resolved, &target, true, remaining_links);
            }
        }
        resolved
    }

    fn read_symlink(self, root: &OwnedFd, absolute: &Path) -> Option<PathBuf> {
        // These two depend on the reader, so the thread's own directory is used in their place.
        if let Some(name) = ["/proc/self", "/proc/thread-self"].iter().find_map(|own| absolute.strip_prefix(own).ok()) {
            return self.get_proc_path("").join(name).read_link().ok();
        }
        let target = rustix::fs::readlinkat(root, absolute.strip_prefix("/").ok()?, []).ok()?;
        Some(OsString::from_vec(target.into_bytes()).into())
    }
}
