//! Identifiers derived from content or from file metadata.

use std::os::unix::fs::MetadataExt;
use std::path::Path;

/// Returns a 32-digit hex digest of `bytes`. Stored paths contain it, so it must not change between releases.
pub fn compute_digest(bytes: &[u8]) -> String {
    blake3::hash(bytes).to_hex()[..32].to_owned()
}

/// Returns a string that changes whenever the file at `path` is modified or replaced.
pub fn fingerprint_file(path: &Path) -> String {
    let metadata = path.metadata().ok();
    let fields = metadata.map(|file| (file.ino(), file.len(), file.modified().ok(), file.created().ok()));
    format!("{}:{fields:?}", path.display())
}
