//! Saves test results under the fingerprint of the Kimi that was tested.

use std::path::{Path, PathBuf};

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::certificate::Certificate;
use super::checks::run_checks;
use super::harness::get_harness_directory;
use crate::config::directories::{Directories, get_unwritable_state_hint};
use crate::error::{Context, Result};
use crate::fs::{create_private_directory, lock_file, remove_directory_tree, write_atomically};
use crate::kimi::program::KimiProgram;

/// A Kimi that has changed is tested first, once however many jobs start together.
pub fn load_or_certify(
    directories: &Directories,
    program: &KimiProgram,
    report_progress: fn(&str),
) -> Result<Certificate> {
    load_or_test(directories, &get_result_path(directories, program, "json"), async || {
        report_progress("Certifying this Kimi (once; a few seconds, no tokens)…");
        run_checks(directories, program).await
    })
}

/// Tests Kimi whatever is saved.
pub fn renew_certificate(directories: &Directories, program: &KimiProgram) -> Result<Certificate> {
    let _lock = lock_certification(directories)?;
    test_and_save(directories, &get_result_path(directories, program, "json"), async || {
        run_checks(directories, program).await
    })
}

/// For a Kimi that has changed behind a launcher script, where the fingerprint cannot detect it.
pub fn revoke_certificate(directories: &Directories, program: &KimiProgram) {
    let entries = std::fs::read_dir(get_cache_directory(directories)).into_iter().flatten().flatten();
    let results = entries.filter(|entry| entry.file_name().to_string_lossy().starts_with(&program.fingerprint));
    results.for_each(|entry| _ = std::fs::remove_file(entry.path()));
}

fn get_cache_directory(directories: &Directories) -> PathBuf {
    directories.get_store_directory().join("certificates")
}

pub(super) fn get_result_path(directories: &Directories, program: &KimiProgram, suffix: &str) -> PathBuf {
    get_cache_directory(directories).join(format!("{}.{suffix}", program.fingerprint))
}

pub(super) fn load_or_test<T: Serialize + DeserializeOwned>(
    directories: &Directories,
    result_path: &Path,
    test: impl AsyncFnOnce() -> Result<T>,
) -> Result<T> {
    let load_result = || serde_json::from_slice(&std::fs::read(result_path).ok()?).ok();
    if let Some(result) = load_result() {
        return Ok(result);
    }
    let _lock = lock_certification(directories)?;
    load_result().map_or_else(|| test_and_save(directories, result_path, test), Ok)
}

fn lock_certification(directories: &Directories) -> Result<std::fs::File> {
    let directory = get_cache_directory(directories);
    create_private_directory(&directory).map_err(|error| error.with_hint(get_unwritable_state_hint()))?;
    lock_file(&directory.join("lock"))
}

fn test_and_save<T: Serialize>(
    directories: &Directories,
    result_path: &Path,
    test: impl AsyncFnOnce() -> Result<T>,
) -> Result<T> {
    let runtime =
        tokio::runtime::Builder::new_current_thread().enable_all().build().with_context("start the runtime")?;
    let result = runtime.block_on(test());
    drop(runtime);
    remove_directory_tree(&get_harness_directory(directories));
    let result = result?;
    write_atomically(result_path, &serde_json::to_vec(&result).with_context("save the certificate")?)?;
    Ok(result)
}
