//! Runs between Kimi's Grep tool and ripgrep. The hook sees which directory is searched but not what is found, so
//! this is where secret files are excluded and secrets are masked.

use std::ffi::{OsStr, OsString};
use std::io::{self, BufRead, BufReader, BufWriter, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use crate::config::directories::{self, Directories};
use crate::error::{Context, Result};
use crate::fs::{read_regular_file, trusted_path};
use crate::ipc;
use crate::secrets::{Redactor, is_secret_file};

/// The name under which this program acts as the filter.
pub const PROGRAM_NAME: &str = "rg";
const RIPGREP_VARIABLE: &str = "KIMI_COMPANION_RG";
/// The lines of a larger file are masked without their context.
const MAX_SCANNED_FILE_BYTES: u64 = 32 << 20;

/// Returns the ripgrep that Kimi would use, if it is installed.
pub fn find_ripgrep(directories: &Directories) -> Option<PathBuf> {
    trusted_path::find_program(PROGRAM_NAME)
        .or_else(|| trusted_path::find_program(directories.kimi_home.join("bin").join(PROGRAM_NAME)))
}

/// Puts the filter first on the PATH of `kimi`, as a symlink in `directory`, which it sees at `visible_directory`.
pub fn install_filter(kimi: &mut Command, ripgrep: &Path, directory: &Path, visible_directory: &Path) -> Result<()> {
    std::env::join_paths([visible_directory])
        .with_context(format_args!("put {} on PATH", visible_directory.display()))?;
    std::os::unix::fs::symlink(directories::get_current_executable()?, directory.join(PROGRAM_NAME))
        .with_context("link the search filter")?;
    trusted_path::prepend_to_path(kimi, visible_directory);
    kimi.env(RIPGREP_VARIABLE, ripgrep);
    Ok(())
}

pub fn run_filter(arguments: &[OsString]) -> Result<u8> {
    let mut ripgrep = Command::new(std::env::var(RIPGREP_VARIABLE).with_context("find ripgrep")?);
    ripgrep.args(arguments);
    let mut options = arguments.iter().take_while(|argument| *argument != "--");
    if options.any(|option| ["--files", "-l", "--version", "--count-matches"].iter().any(|name| option == name)) {
        return Err(ripgrep.exec()).with_context("run ripgrep");
    }
    let mut child = ripgrep.stdout(Stdio::piped()).spawn().with_context("run ripgrep")?;
    let matches = BufReader::new(child.stdout.take().expect("stdout is piped"));
    // Kimi stops reading once it has enough, and ripgrep then exits on the closed pipe.
    let _ = filter_matches(&ipc::fetch_redactor()?, matches, BufWriter::new(io::stdout().lock()));
    Ok(child.wait().with_context("run ripgrep")?.code().unwrap_or(2) as u8)
}

/// Each match is a line that starts with its file's path and a NUL.
fn filter_matches(redactor: &Redactor, matches: impl BufRead, mut output: impl Write) -> io::Result<()> {
    let (mut current_path, mut file_redactor) = (PathBuf::new(), None);
    for line in matches.split(b'\n') {
        let line = line?;
        let (path_bytes, text) = line.split_at(line.iter().position(|&byte| byte == 0).map_or(0, |offset| offset + 1));
        let path = Path::new(OsStr::from_bytes(path_bytes.strip_suffix(&[0]).unwrap_or_default()));
        if is_secret_file(path) {
            continue;
        }
        if !path_bytes.is_empty() && path != current_path {
            (current_path, file_redactor) = (path.to_owned(), create_file_redactor(redactor, path));
        }
        let redacted = file_redactor.as_ref().unwrap_or(redactor).redact(text);
        if !redacted.secrets.is_empty() {
            ipc::report_masked_secrets(
                &std::path::absolute(&current_path)?.to_string_lossy(),
                redacted.secrets.into_keys(),
            );
        }
        output.write_all(&[path_bytes, &redacted.bytes, b"\n"].concat())?;
    }
    output.flush()
}

/// A line of a private key or of a manifest is recognizable only in its file, so the file's secrets become known values.
fn create_file_redactor(redactor: &Redactor, path: &Path) -> Option<Redactor> {
    path.metadata().ok().filter(|file| file.len() <= MAX_SCANNED_FILE_BYTES)?;
    let content = read_regular_file(path)?;
    let secrets = redactor.for_file(path, &content).redact(&content).secrets;
    (!secrets.is_empty()).then(|| {
        redactor.with_unconditional_values(secrets.into_values().filter_map(|secret| String::from_utf8(secret).ok()))
    })
}
