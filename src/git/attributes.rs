//! Reading git attributes.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::command::GitCommand;
use super::records::join_paths;
use crate::error::Result;

/// Returns the value of the attribute `name` for those of `paths` that specify it. `check_attr` is a `git check-attr`
/// command without arguments.
pub fn read_attribute<'a>(
    check_attr: GitCommand,
    name: &str,
    paths: impl Iterator<Item = &'a Path>,
) -> Result<HashMap<PathBuf, String>> {
    let output = check_attr.args(["-z", "--stdin", name]).with_stdin(join_paths(paths)).read_bytes()?;
    let fields: Vec<_> = output.split(|&byte| byte == 0).collect();
    let specified = fields.as_chunks().0.iter().filter(|[_, _, value]| *value != b"unspecified");
    Ok(specified
        .map(|[path, _, value]| (OsStr::from_bytes(path).into(), String::from_utf8_lossy(value).into()))
        .collect())
}
