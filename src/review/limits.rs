//! The size limits of a review, and errors that name the directories to exclude.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::path::Path;

use super::error::PrepareError;
use super::report::format_path;
use crate::error::Error;
use crate::text::{format_count, truncate_to_line};

const MIB: u64 = 1 << 20;
/// A larger file is skipped without being read.
pub const MAX_FILE_BYTES: u64 = 32 * MIB;
pub const MAX_GUIDANCE_BYTES: u64 = 32 << 10;
const MAX_BATCHES: usize = 500;
const MAX_UNTRACKED_FILES: u64 = 3_000;
const MAX_TOTAL_BYTES: u64 = 512 * MIB;

pub fn check_untracked_count<'a>(paths: impl Iterator<Item = &'a Path>) -> Result<(), PrepareError> {
    let format_message =
        |count| format!("There are {count} untracked files; the limit for a review is {MAX_UNTRACKED_FILES}.");
    let format_files = |count| format_count(count as usize, "file");
    check_total(paths.map(|path| (path, 1)).collect(), MAX_UNTRACKED_FILES, format_message, format_files)
}

pub fn check_total_bytes<'a>(sizes: impl Iterator<Item = (&'a Path, u64)>) -> Result<(), PrepareError> {
    let format_size = |bytes: u64| format!("{} MiB", bytes.div_ceil(MIB));
    let format_message = |bytes| {
        format!(
            "The changed files total {}; the limit for a review is {}.",
            format_size(bytes),
            format_size(MAX_TOTAL_BYTES)
        )
    };
    check_total(sizes.collect(), MAX_TOTAL_BYTES, format_message, format_size)
}

pub fn check_batch_count(count: usize) -> Result<(), PrepareError> {
    if count <= MAX_BATCHES {
        return Ok(());
    }
    let error = Error::usage(format!("The change needs {count} batches; the limit for a review is {MAX_BATCHES}."));
    Err(PrepareError::ChangeTooLarge(error.with_hint("Split the review with --path, --commit or --range.")))
}

/// Fails if the `amounts` of all files add up to more than `limit`.
fn check_total(
    amounts: Vec<(&Path, u64)>,
    limit: u64,
    format_message: impl Fn(u64) -> String,
    format_amount: impl Fn(u64) -> String,
) -> Result<(), PrepareError> {
    let total = amounts.iter().map(|(_, amount)| amount).sum();
    if total <= limit {
        return Ok(());
    }
    let directories = find_largest_directories(&amounts, total).into_iter().map(|(directory, amount)| {
        format!("{}/ ({})", truncate_to_line(&format_path(directory), 100), format_amount(amount))
    });
    let directories = directories.collect::<Vec<_>>().join(", ");
    let paths = if directories.is_empty() { "the untracked files in the repository root" } else { &directories };
    let hint = format!("Add {paths} to .gitignore, or narrow the review with --path.");
    Err(PrepareError::ChangeTooLarge(Error::usage(format_message(total)).with_hint(hint)))
}

/// Returns up to five top-level directories that each have at least 5% of `total`. Each is replaced by its deepest
/// subdirectory that has at least 90% of its amount.
fn find_largest_directories<'a>(amounts: &[(&'a Path, u64)], total: u64) -> Vec<(&'a Path, u64)> {
    let mut directories = BTreeMap::<&Path, u64>::new();
    for (path, amount) in amounts {
        for directory in path.ancestors().skip(1).filter(|directory| *directory != Path::new("")) {
            *directories.entry(directory).or_default() += amount;
        }
    }
    let mut top_level: Vec<_> = directories.iter().filter(|(directory, _)| directory.iter().count() == 1).collect();
    top_level.sort_by_key(|(_, amount)| Reverse(**amount));
    let largest = top_level.into_iter().take(5).filter(|(_, amount)| **amount * 20 >= total);
    let deepest = largest.filter_map(|(&parent, &parent_amount)| {
        let descendants = directories.range(parent..).take_while(|(directory, _)| directory.starts_with(parent));
        descendants.filter(|(_, amount)| **amount * 10 >= parent_amount * 9).last()
    });
    deepest.map(|(&directory, &amount)| (directory, amount)).collect()
}
