//! The parser for `git status --porcelain=v2`. See git-status(1).

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use super::command::GitCommand;
use super::records::split_records;
use crate::error::Result;

#[derive(Debug, Default, PartialEq)]
pub struct GitStatus {
    /// The commit id of HEAD. `None` before the first commit, or without `--branch`.
    pub head: Option<String>,
    /// `None` on a detached HEAD, or without `--branch`.
    pub branch: Option<String>,
    pub entries: Vec<StatusEntry>,
}

#[derive(Debug, PartialEq)]
pub struct StatusEntry {
    /// The path of an untracked or ignored directory ends with a slash.
    pub path: PathBuf,
    pub status: PathStatus,
}

/// The state of a path in the working tree, compared with the index.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PathStatus {
    /// The file matches the index, which differs from HEAD.
    Staged,
    Modified,
    Deleted,
    Unmerged,
    Untracked,
    Ignored,
}

/// Runs `status`, a `git status` command that has its other options set. Renames are reported as two entries.
pub fn read_status(status: GitCommand) -> Result<GitStatus> {
    Ok(parse_status(&status.args(["--porcelain=v2", "-z", "--no-renames"]).read_bytes()?))
}

fn parse_status(output: &[u8]) -> GitStatus {
    // Headers come first. A missing value is `(initial)` or `(detached)`.
    let find_header = |key: &str| {
        let mut headers = split_records(output).take_while(|record| record.starts_with(b"#"));
        let value = headers.find_map(|record| str::from_utf8(record).ok()?.strip_prefix(key))?;
        (!value.starts_with('(')).then(|| value.to_owned())
    };
    GitStatus {
        head: find_header("# branch.oid "),
        branch: find_header("# branch.head "),
        entries: split_records(output).filter_map(parse_entry).collect(),
    }
}

fn parse_entry(record: &[u8]) -> Option<StatusEntry> {
    let (status, path_field_index) = match record {
        [b'1', _, _, b'.', ..] => (PathStatus::Staged, 8),
        [b'1', _, _, b'D', ..] => (PathStatus::Deleted, 8),
        [b'1', ..] => (PathStatus::Modified, 8),
        [b'u', ..] => (PathStatus::Unmerged, 10),
        [b'?', ..] => (PathStatus::Untracked, 1),
        [b'!', ..] => (PathStatus::Ignored, 1),
        _ => return None,
    };
    let path = record.splitn(path_field_index + 1, |&byte| byte == b' ').nth(path_field_index)?;
    Some(StatusEntry { path: OsStr::from_bytes(path).into(), status })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_record_type_is_parsed_and_paths_keep_their_spaces() {
        let records = [
            "# branch.oid abc",
            "# branch.head (detached)",
            "1 A. N... 000000 100644 100644 0 1 staged file",
            "1 MM N... 100644 100644 100644 1 2 modified file",
            "1 .D N... 100644 100644 000000 1 1 deleted file",
            "u UD N... 100644 100644 000000 100644 1 2 0 unmerged file",
            "? untracked file",
            "! ignored file",
        ];
        let status = parse_status(records.join("\0").as_bytes());
        assert_eq!((status.head.as_deref(), status.branch, status.entries.len()), (Some("abc"), None, 6));
        for StatusEntry { path, status } in status.entries {
            assert_eq!(path, format!("{status:?} file").to_lowercase());
        }
    }
}
