//! The text that stands for a secret.

use std::path::Path;

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::error::Result;
use crate::fs::{read_file_if_exists, write_atomically_unsynced};

/// Stands for any secret, in text that is never written back.
pub const MASK: &str = "[masked secret]";
const PREFIX: &str = "[masked secret ";
const ID_LENGTH: usize = 8;
const CHECKSUM_LENGTH: usize = 4;

/// Stands for one secret, as in `[masked secret 5d41402abc4b]`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Placeholder(String);

impl Placeholder {
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

/// A placeholder is a keyed hash, so it reveals nothing about its secret, and stays valid in a resumed session.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct PlaceholderKey([u8; blake3::KEY_LEN]);

impl PlaceholderKey {
    /// Reads the key from the file at `path`, which it creates if necessary.
    pub fn load_or_create(path: &Path) -> Result<Self> {
        if let Some(key) = read_file_if_exists(path)?.and_then(|bytes| bytes.try_into().ok()) {
            return Ok(Self(key));
        }
        let key = *blake3::hash(Uuid::new_v4().as_bytes()).as_bytes();
        write_atomically_unsynced(path, &key)?;
        Ok(Self(key))
    }

    fn compute_hash(&self, bytes: &[u8], length: usize) -> String {
        blake3::keyed_hash(&self.0, bytes).to_hex()[..length].to_owned()
    }

    fn format_placeholder(&self, id: &str) -> Placeholder {
        Placeholder(format!("{PREFIX}{id}{}]", self.compute_hash(id.as_bytes(), CHECKSUM_LENGTH)))
    }

    pub(super) fn create_placeholder(&self, secret: &[u8]) -> Placeholder {
        self.format_placeholder(&self.compute_hash(secret, ID_LENGTH))
    }

    /// Lists the placeholders in `text` that this key created. The checksum excludes text that only resembles one.
    pub fn find_placeholders(&self, text: &[u8]) -> Vec<Placeholder> {
        let parse_placeholder = |start: usize| {
            let id = str::from_utf8(text[start + PREFIX.len()..].get(..ID_LENGTH)?).ok()?;
            Some(self.format_placeholder(id)).filter(|placeholder| text[start..].starts_with(placeholder.0.as_bytes()))
        };
        memchr::memmem::find_iter(text, PREFIX).filter_map(parse_placeholder).collect()
    }
}
