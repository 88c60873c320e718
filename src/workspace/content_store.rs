//! A job's content-addressed file store, and the records that refer to it.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Read, Seek, Write};
use std::path::{Path, PathBuf};

use blake3::Hash;
use serde::Serialize;
use serde::de::DeserializeOwned;
use tempfile::NamedTempFile;

use super::file_stat::{FileKind, FileStat, ignore_missing, list_directory, open_file, read_symlink};
use super::path::TreePath;
use super::version::{ContentLocation, FileVersion};
use crate::error::{Context, Result};
use crate::fs::{create_private_directory, write_atomically_unsynced};

pub const MIB: u64 = 1 << 20;
/// A large file is not copied if less space than this would remain.
const MIN_FREE_BYTES: u64 = 256 * MIB;
const BUFFER_BYTES: usize = 64 << 10;

pub struct ContentStore {
    pub directory: PathBuf,
    /// The contents that this process has stored exactly once, and that therefore have one referrer.
    unshared_contents: HashSet<Hash>,
}

impl ContentStore {
    pub fn open(directory: &Path) -> Self {
        Self {
            directory: std::path::absolute(directory).unwrap_or_else(|_| directory.into()),
            unshared_contents: HashSet::new(),
        }
    }

    pub fn create(directory: &Path) -> Result<Self> {
        let store = Self::open(directory);
        create_private_directory(&store.get_contents_directory())?;
        Ok(store)
    }

    fn get_contents_directory(&self) -> PathBuf {
        self.directory.join("contents")
    }

    pub fn get_content_path(&self, hash: Hash) -> PathBuf {
        self.get_contents_directory().join(hash.to_hex().as_str())
    }

    /// Copies the content to `target` and verifies `hash`: contents are not synced, so a power loss can truncate them.
    pub fn copy_content(&self, hash: Hash, target: impl Write) -> io::Result<()> {
        let is_intact = copy_and_hash(File::open(self.get_content_path(hash))?, target)? == hash;
        if is_intact { Ok(()) } else { Err(io::Error::other("the job's stored copy is corrupt")) }
    }

    pub fn read_content(&self, hash: Hash) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        self.copy_content(hash, &mut bytes).map(|()| bytes)
    }

    pub fn insert_content(&mut self, source: impl Read) -> Result<Hash> {
        let result = self.write_content(source);
        result.with_context(format_args!("store a copy of a file in {}", self.directory.display()))
    }

    fn write_content(&mut self, mut source: impl Read) -> io::Result<Hash> {
        // Most files are small and already stored, and creating a file costs far more than hashing one.
        let mut bytes = Vec::with_capacity(BUFFER_BYTES);
        let size = source.read_to_end(&mut bytes)? as u64;
        let hash = blake3::hash(&bytes);
        if !self.reuse_content(hash, size) {
            let mut temp_file = NamedTempFile::new_in(&self.directory)?;
            temp_file.write_all(&bytes)?;
            self.persist_content(hash, temp_file)?;
        }
        Ok(hash)
    }

    /// Stores the first `size` bytes of `source`.
    fn write_file_content(&mut self, source: &File, size: u64) -> io::Result<Hash> {
        if size < MIB {
            return self.write_content(source.take(size));
        }
        let file_system = rustix::fs::statvfs(&self.directory)?;
        let free_bytes = file_system.f_bavail.saturating_mul(file_system.f_frsize);
        if size.saturating_add(MIN_FREE_BYTES) > free_bytes {
            let has_size = |entry: fs::DirEntry| entry.metadata().is_ok_and(|metadata| metadata.len() == size);
            let may_be_stored = fs::read_dir(self.get_contents_directory())?.flatten().any(has_size);
            let hash = may_be_stored.then(|| copy_and_hash(source.take(size), io::sink())).transpose()?;
            let message = format!("it has {} MiB, and only {} MiB are free", size / MIB, free_bytes / MIB);
            return hash.filter(|&hash| self.reuse_content(hash, size)).ok_or_else(|| io::Error::other(message));
        }
        // Between files, `io::copy` makes a reflink where the file system has them.
        let mut temp_file = NamedTempFile::new_in(&self.directory)?;
        let size = io::copy(&mut source.take(size), temp_file.as_file_mut())?;
        temp_file.rewind()?;
        let hash = copy_and_hash(temp_file.as_file(), io::sink())?;
        if !self.reuse_content(hash, size) {
            self.persist_content(hash, temp_file)?;
        }
        Ok(hash)
    }

    fn persist_content(&mut self, hash: Hash, temp_file: NamedTempFile) -> io::Result<()> {
        temp_file.persist(self.get_content_path(hash))?;
        self.unshared_contents.insert(hash);
        Ok(())
    }

    /// Returns whether the content is already stored.
    fn reuse_content(&mut self, hash: Hash, size: u64) -> bool {
        self.unshared_contents.remove(&hash);
        self.get_content_path(hash).metadata().is_ok_and(|metadata| metadata.len() == size)
    }

    /// Like [`Self::capture_file`] for a file whose last capture was `previous`, which gains no referrer if it is unchanged.
    pub fn recapture_file(
        &mut self,
        root: &Path,
        path: &TreePath,
        stat: FileStat,
        size_limit: u64,
        previous: Option<&FileVersion>,
    ) -> Result<Option<FileVersion>> {
        let unshared =
            previous.and_then(FileVersion::to_stored).filter(|version| self.unshared_contents.contains(&version.hash));
        let current = self.capture_file(root, path, stat, size_limit)?;
        self.unshared_contents.extend(unshared.filter(|_| current.as_ref() == previous).map(|version| version.hash));
        Ok(current)
    }

    /// Removes a content that the caller stored and no longer needs, unless it has another referrer.
    pub fn release_content(&mut self, hash: Hash) {
        if self.unshared_contents.remove(&hash) {
            let _ = fs::remove_file(self.get_content_path(hash));
        }
    }

    /// Removes every content that is not in `referenced`.
    pub fn retain_contents(&self, referenced: &HashSet<Hash>) {
        let directory = self.get_contents_directory();
        for entry in list_directory(&directory).into_iter().flatten() {
            if !Hash::from_hex(entry.name.as_encoded_bytes()).is_ok_and(|hash| referenced.contains(&hash)) {
                let _ = fs::remove_file(directory.join(entry.name));
            }
        }
    }

    /// Stores the file at `path`, whose metadata is `stat`, unless it is unreadable or has more than `size_limit` bytes.
    /// Returns `None` unless it is a regular file or a symlink.
    pub fn capture_file(
        &mut self,
        root: &Path,
        path: &TreePath,
        stat: FileStat,
        size_limit: u64,
    ) -> Result<Option<FileVersion>> {
        let Some(kind) = stat.get_file_kind() else { return Ok(None) };
        let source_result = match kind {
            _ if stat.size > size_limit => Err(io::ErrorKind::FileTooLarge.into()),
            FileKind::Symlink => read_symlink(root, path).map(|target| self.write_content(&target[..])),
            FileKind::Regular { .. } => open_file(root, path).map(|file| self.write_file_content(&file, stat.size)),
        };
        let content = match ignore_missing(source_result) {
            Ok(None) => return Ok(None),
            Ok(Some(result)) => ContentLocation::Stored(result.with_context(format_args!(
                "store a copy of {} in {}",
                path.to_sanitized_string(),
                self.directory.display()
            ))?),
            Err(_) => ContentLocation::Unavailable(stat),
        };
        Ok(Some(FileVersion { kind, content }))
    }

    /// Links or copies all contents of `source` into this store, so that `source` can be deleted.
    pub fn import_contents(&self, source: &Self) -> io::Result<()> {
        for entry in list_directory(&source.get_contents_directory())? {
            let [from, to] = [source, self].map(|store| store.get_contents_directory().join(&entry.name));
            if !to.exists() {
                // A running job releases the contents that it no longer needs.
                ignore_missing(fs::hard_link(&from, &to).or_else(|_| fs::copy(&from, &to).map(drop)))?;
            }
        }
        Ok(())
    }

    /// Writes the record `name` atomically.
    ///
    /// Records and the journal are positional (postcard), so a serde default cannot supply a new field of any type in
    /// them. New data needs a new record, a new last variant of an enum, or [`Self::read_extended_record`].
    /// `tests::stored_formats` checks this.
    pub fn write_record(&self, name: &str, record: &impl Serialize) -> Result<()> {
        let bytes = postcard::to_vec(record).with_context(format_args!("encode the job's `{name}` record"))?;
        write_atomically_unsynced(&self.directory.join(name), &bytes)
    }

    pub fn remove_record(&self, name: &str) {
        let _ = fs::remove_file(self.directory.join(name));
    }

    pub fn read_record<T: DeserializeOwned>(&self, name: &str) -> Result<Option<T>> {
        self.read_extended_record(name, &[])
    }

    /// Reads a record whose type has gained last fields. `default_suffix` is the encoding of their default values; it is
    /// ignored if the record contains them.
    pub fn read_extended_record<T: DeserializeOwned>(&self, name: &str, default_suffix: &[u8]) -> Result<Option<T>> {
        let action = format!("read the job's `{name}` record");
        let Some(mut bytes) = ignore_missing(fs::read(self.directory.join(name))).with_context(&action)? else {
            return Ok(None);
        };
        bytes.extend(default_suffix);
        postcard::take_from_bytes(&bytes).map(|(record, _)| Some(record)).with_context(&action)
    }
}

fn copy_and_hash(source: impl Read, mut target: impl Write) -> io::Result<Hash> {
    let (mut source, mut hasher) = (BufReader::with_capacity(BUFFER_BYTES, source), blake3::Hasher::new());
    while let chunk @ [_, ..] = source.fill_buf()? {
        hasher.update(chunk);
        target.write_all(chunk)?;
        let length = chunk.len();
        source.consume(length);
    }
    Ok(hasher.finalize())
}
