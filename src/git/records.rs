//! The NUL-terminated records of commands run with `-z`.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

/// Splits `output` into its non-empty records.
pub fn split_records(output: &[u8]) -> impl Iterator<Item = &[u8]> {
    output.split(|&byte| byte == 0).filter(|record| !record.is_empty())
}

/// Splits `output` into records that are paths.
pub fn split_paths(output: &[u8]) -> impl Iterator<Item = PathBuf> {
    split_records(output).map(|path| OsStr::from_bytes(path).into())
}

/// Encodes `paths` as the input of a command run with `-z --stdin`.
pub fn join_paths(paths: impl IntoIterator<Item = impl AsRef<Path>>) -> Vec<u8> {
    let mut input = Vec::new();
    for path in paths {
        input.extend(path.as_ref().as_os_str().as_bytes());
        input.push(0);
    }
    input
}

/// Splits a `FIELDS<TAB>PATH` record of `ls-files` or `ls-tree` into its fields and its path.
pub fn split_entry(record: &[u8]) -> Option<(&str, &Path)> {
    let (fields, path) = record.split_at(record.iter().position(|&byte| byte == b'\t')?);
    Some((str::from_utf8(fields).ok()?, Path::new(OsStr::from_bytes(&path[1..]))))
}
