//! `--file` and stdin: which may be attached, and their content.

use std::fs::File;
use std::io::{self, Read};
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};
use std::time::Duration;

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};

use crate::error::{Error, Result};
use crate::fs::resolve_symlinks;
use crate::job::LaunchSpec;
use crate::plan::request::{MAX_PROMPT_BYTES, RequestOrigin, create_prompt_too_long_error};
use crate::policy::{PathPolicy, list_denied_paths};
use crate::text::{DecodedText, decode_text_checked, escape_invalid_bytes, strip_terminal_codes};

pub enum FileContent {
    Text(String),
    /// The resolved path.
    Image(PathBuf),
}

/// The user can attach any file but one with credentials. A host's model can attach only what the job may read.
pub fn load_file(path: &Path, launch: &LaunchSpec, origin: &RequestOrigin) -> Result<FileContent> {
    let (name, resolved) = (path.display().to_string(), resolve_symlinks(path));
    let is_readable_in = |readable: Vec<PathBuf>| {
        PathPolicy { readable, denied: list_denied_paths(&launch.directories), ..PathPolicy::default() }
            .allows_reading(&resolved)
    };
    if !is_readable_in(vec!["/".into()]) {
        return Err(Error::usage(format!("{name} may contain credentials, so it cannot be attached.")));
    }
    let job_paths = launch.grants.iter_paths().chain([&launch.workspace.root]).cloned().collect();
    let is_special_file = resolved.exists() && !resolved.is_file();
    if matches!(origin, RequestOrigin::Program) && (!is_readable_in(job_paths) || is_special_file) {
        return Err(Error::usage(format!("{name} is not a file that the job may read, so it cannot be attached."))
            .with_hint("Attach a file in the workspace; the user can attach any with --file."));
    }
    let bytes = read_limited(File::open(path), &name)?;
    match is_image(&bytes) && resolved.is_file() {
        true => Ok(FileContent::Image(resolved)),
        false => convert_to_text(&bytes, &name).map(FileContent::Text),
    }
}

pub fn load_stdin() -> Result<String> {
    convert_to_text(&read_limited(Ok(io::stdin()), "stdin")?, "stdin")
}

/// Returns whether stdin has a byte or has ended within `timeout`.
pub fn wait_for_stdin(timeout: Duration) -> bool {
    let (stdin, timeout) = (io::stdin(), PollTimeout::try_from(timeout).unwrap_or(PollTimeout::MAX));
    poll(&mut [PollFd::new(stdin.as_fd(), PollFlags::POLLIN)], timeout).is_ok_and(|ready_count| ready_count > 0)
}

pub fn read_limited(source: io::Result<impl Read>, source_name: &str) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    source
        .and_then(|source| source.take(MAX_PROMPT_BYTES as u64 + 1).read_to_end(&mut bytes))
        .map_err(|error| Error::usage(format!("Cannot read {source_name}: {error}")))?;
    if bytes.len() > MAX_PROMPT_BYTES { Err(create_prompt_too_long_error(source_name)) } else { Ok(bytes) }
}

/// PNG, JPEG, GIF and WebP, which are the formats that Kimi sends.
fn is_image(bytes: &[u8]) -> bool {
    let signatures: [&[u8]; 4] = [b"\x89PNG\r\n\x1a\n", b"\xff\xd8\xff", b"GIF87a", b"GIF89a"];
    signatures.iter().any(|signature| bytes.starts_with(signature))
        || (bytes.starts_with(b"RIFF") && bytes.get(8..12) == Some(b"WEBP"))
}

/// A log often has colors, and bytes of another encoding, which are escaped.
pub fn convert_to_text(bytes: &[u8], source_name: &str) -> Result<String> {
    let DecodedText { text, is_malformed } = decode_text_checked(bytes);
    if text.contains('\0') {
        return Err(Error::usage(format!("{source_name} contains NUL bytes, so it is not text."))
            .with_hint("Attach UTF-8 text, or name a PNG, JPEG, GIF or WebP file with --file."));
    }
    Ok(strip_terminal_codes(&if is_malformed { escape_invalid_bytes(bytes).into() } else { text }))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_saved_form_of_a_log_gives_the_same_text() {
        let utf16: Vec<_> = "\u{feff}a é\r\n\tb\r\n".encode_utf16().flat_map(u16::to_le_bytes).collect();
        for bytes in [
            "a é\n\tb\n".as_bytes(),
            "\u{feff}a é\r\n\tb\r\n".as_bytes(),
            "\x1b[31ma é\x1b[0m\n\tb\n".as_bytes(),
            &utf16,
        ] {
            assert_eq!(convert_to_text(bytes, "log").unwrap(), "a é\n\tb\n");
        }
        assert_eq!(convert_to_text(b"caf\xe9", "log").unwrap(), r"caf\xe9");
        assert!(convert_to_text(b"\x7fELF\0", "log").unwrap_err().message.contains("not text"));
    }
}
