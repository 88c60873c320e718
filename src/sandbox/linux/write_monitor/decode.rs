//! The system calls that write to the file system by name, and their conversion to a [`WriteOperation`].
//!
//! `write`, `ftruncate`, `fallocate` and `mmap` need a descriptor from an intercepted open, and io_uring is denied.

use std::io;
use std::path::{Path, PathBuf};

use nix::libc::{self, AT_FDCWD};

use crate::sandbox::linux::listener::{InterceptRule, InterceptedCall, TargetThread};
use crate::workspace::WriteOperation;

const WRITE_FLAGS: i32 = libc::O_WRONLY | libc::O_RDWR | libc::O_CREAT | libc::O_TRUNC;
/// It has this number on every architecture.
const SYS_FCHMODAT2: libc::c_long = 452;

/// The argument indexes of a path.
#[derive(Clone, Copy)]
enum PathArgument {
    Cwd(usize),
    /// A directory descriptor, followed by the path.
    At(usize),
    Descriptor(usize),
}

/// The arguments of a system call. `flags` is an argument index.
#[derive(Clone, Copy)]
enum Signature {
    Open { path: PathArgument, flags: Option<usize> },
    Openat2,
    Truncate,
    ChangeMode { path: PathArgument, flags: Option<usize> },
    CreateDirectory(PathArgument),
    CreateNode(PathArgument),
    Remove(PathArgument),
    Link { paths: [PathArgument; 2], flags: Option<usize> },
    Rename { paths: [PathArgument; 2], flags: Option<usize> },
}

use PathArgument::{At, Cwd, Descriptor};

const SIGNATURES: &[(libc::c_long, Signature)] = &[
    (libc::SYS_openat, Signature::Open { path: At(0), flags: Some(2) }),
    (libc::SYS_openat2, Signature::Openat2),
    (libc::SYS_truncate, Signature::Truncate),
    (libc::SYS_fchmod, Signature::ChangeMode { path: Descriptor(0), flags: None }),
    (libc::SYS_fchmodat, Signature::ChangeMode { path: At(0), flags: None }),
    (SYS_FCHMODAT2, Signature::ChangeMode { path: At(0), flags: Some(3) }),
    (libc::SYS_mkdirat, Signature::CreateDirectory(At(0))),
    (libc::SYS_mknodat, Signature::CreateNode(At(0))),
    (libc::SYS_symlinkat, Signature::CreateNode(At(1))),
    (libc::SYS_unlinkat, Signature::Remove(At(0))),
    (libc::SYS_linkat, Signature::Link { paths: [At(0), At(2)], flags: Some(4) }),
    (libc::SYS_renameat2, Signature::Rename { paths: [At(0), At(2)], flags: Some(4) }),
    #[cfg(target_arch = "aarch64")]
    (38, Signature::Rename { paths: [At(0), At(2)], flags: None }),
];

#[cfg(not(target_arch = "x86_64"))]
const LEGACY_SIGNATURES: &[(libc::c_long, Signature)] = &[];
#[cfg(target_arch = "x86_64")]
const LEGACY_SIGNATURES: &[(libc::c_long, Signature)] = &[
    (libc::SYS_open, Signature::Open { path: Cwd(0), flags: Some(1) }),
    (libc::SYS_creat, Signature::Open { path: Cwd(0), flags: None }),
    (libc::SYS_chmod, Signature::ChangeMode { path: Cwd(0), flags: None }),
    (libc::SYS_mkdir, Signature::CreateDirectory(Cwd(0))),
    (libc::SYS_mknod, Signature::CreateNode(Cwd(0))),
    (libc::SYS_symlink, Signature::CreateNode(Cwd(1))),
    (libc::SYS_unlink, Signature::Remove(Cwd(0))),
    (libc::SYS_rmdir, Signature::Remove(Cwd(0))),
    (libc::SYS_link, Signature::Link { paths: [Cwd(0), Cwd(1)], flags: None }),
    (libc::SYS_rename, Signature::Rename { paths: [Cwd(0), Cwd(1)], flags: None }),
    (libc::SYS_renameat, Signature::Rename { paths: [At(0), At(2)], flags: None }),
];

fn iter_signatures() -> impl Iterator<Item = (libc::c_long, Signature)> {
    SIGNATURES.iter().chain(LEGACY_SIGNATURES).copied()
}

pub fn list_write_rules() -> Vec<InterceptRule> {
    let create_rule = |(syscall, signature)| match signature {
        Signature::Open { flags: Some(index), .. } => {
            InterceptRule { syscall, required_flags: Some((index as u32, WRITE_FLAGS as u32)) }
        }
        _ => InterceptRule { syscall, required_flags: None },
    };
    iter_signatures().map(create_rule).collect()
}

/// Returns `None` if `call` writes nothing.
pub fn decode_write(call: &InterceptedCall) -> io::Result<Option<WriteOperation>> {
    let Some((_, signature)) = iter_signatures().find(|(syscall, _)| *syscall == call.get_syscall()) else {
        return Ok(None);
    };
    let (thread, arguments) = (call.get_thread(), call.get_arguments());
    let resolve = |argument, follows_last_symlink| -> io::Result<PathBuf> {
        let (directory, path) = match argument {
            Cwd(index) => (AT_FDCWD, thread.read_path(arguments[index])?),
            // With `AT_EMPTY_PATH`, the kernel accepts a null pointer.
            At(index) if arguments[index + 1] != 0 => {
                (arguments[index] as i32, thread.read_path(arguments[index + 1])?)
            }
            At(index) | Descriptor(index) => (arguments[index] as i32, PathBuf::new()),
        };
        thread.resolve_path(directory, &path, follows_last_symlink)
    };
    let has_flag = |index: Option<usize>, flag: i32| index.is_some_and(|index| arguments[index] as i32 & flag != 0);
    Ok(Some(match signature {
        Signature::Open { path, flags } => {
            let flags = flags.map_or(WRITE_FLAGS, |index| arguments[index] as i32);
            return decode_open(flags, |follows_last_symlink| resolve(path, follows_last_symlink));
        }
        Signature::Openat2 => return decode_openat2(thread, arguments),
        Signature::Truncate => WriteOperation::Truncate(resolve(Cwd(0), true)?),
        Signature::ChangeMode { path, flags } => {
            WriteOperation::ChangeMode(resolve(path, !has_flag(flags, libc::AT_SYMLINK_NOFOLLOW))?)
        }
        Signature::CreateDirectory(path) => WriteOperation::CreateDirectory(resolve(path, false)?),
        Signature::CreateNode(path) => WriteOperation::CreateNode(resolve(path, false)?),
        Signature::Remove(path) => WriteOperation::Remove(resolve(path, false)?),
        Signature::Link { paths: [source, destination], flags } => WriteOperation::Link {
            source: resolve(source, has_flag(flags, libc::AT_SYMLINK_FOLLOW))?,
            destination: resolve(destination, false)?,
        },
        Signature::Rename { paths: [source, destination], flags } => WriteOperation::Rename {
            source: resolve(source, false)?,
            destination: resolve(destination, false)?,
            is_exchange: has_flag(flags, libc::RENAME_EXCHANGE as i32),
        },
    }))
}

fn decode_open(flags: i32, resolve: impl FnOnce(bool) -> io::Result<PathBuf>) -> io::Result<Option<WriteOperation>> {
    // `O_TMPFILE` includes `O_DIRECTORY`. Its file has no name until it is linked.
    if flags & WRITE_FLAGS == 0 || flags & (libc::O_PATH | libc::O_DIRECTORY) != 0 {
        return Ok(None);
    }
    let is_exclusive = flags & libc::O_CREAT != 0 && flags & libc::O_EXCL != 0;
    resolve(flags & libc::O_NOFOLLOW == 0 && !is_exclusive).map(|path| Some(WriteOperation::Open(path)))
}

fn decode_openat2(
    thread: TargetThread,
    [directory, path, options, ..]: [u64; 6],
) -> io::Result<Option<WriteOperation>> {
    // `struct open_how` has the fields `flags`, `mode` and `resolve`.
    decode_open(thread.read_u64(options)? as i32, |follows_last_symlink| {
        let is_in_root = thread.read_u64(options + 16)? & libc::RESOLVE_IN_ROOT != 0;
        let path = thread.read_path(path)?;
        let path: &Path = path.strip_prefix("/").ok().filter(|_| is_in_root).unwrap_or(&path);
        thread.resolve_path(directory as i32, path, follows_last_symlink)
    })
}
