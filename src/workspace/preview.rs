//! The change set of a job that is still running, computed in a copy of its store so that the job is not disturbed.

use std::fs;
use std::path::Path;

use super::change_set::ChangeSet;
use super::content_store::ContentStore;
use super::file_stat::ignore_missing;
use super::journal::JOURNAL_RECORD;
use super::tracker::{ChangeTracker, START_RECORD};
use crate::error::{Context, Result};
use crate::fs::temp_directory::TempDirectory;

const MAX_TRY_COUNT: usize = 3;
const ACTION: &str = "copy the running job's records";

/// A change set, the store with its contents, and the directory that contains the store if that is a copy.
type OpenChangeSet = (ContentStore, ChangeSet, Option<TempDirectory>);

/// Returns the stored change set, or else a preview of it. Returns `None` if tracking has not started.
pub fn open_change_set(store_directory: &Path) -> Result<Option<OpenChangeSet>> {
    let get_journal_length = || fs::metadata(store_directory.join(JOURNAL_RECORD)).map(|file| file.len()).ok();
    let mut try_count = 0;
    loop {
        let (store, journal_length) = (ContentStore::open(store_directory), get_journal_length());
        if let Some(change_set) = ChangeSet::load_if_exists(&store)? {
            return Ok(Some((store, change_set, None)));
        }
        try_count += 1;
        let preview = if journal_length.is_some() { create_preview(&store) } else { Ok(None) };
        // A write that the copy of the journal lacks would be taken for the user's.
        if get_journal_length() == journal_length || try_count == MAX_TRY_COUNT {
            return preview;
        }
    }
}

fn create_preview(store: &ContentStore) -> Result<Option<OpenChangeSet>> {
    let temp_directory = TempDirectory::create_in(&store.directory, "preview-")?;
    let copy = ContentStore::create(temp_directory.path())?;
    for name in [START_RECORD, JOURNAL_RECORD] {
        ignore_missing(fs::copy(store.directory.join(name), copy.directory.join(name))).with_context(ACTION)?;
    }
    copy.import_contents(store).with_context(ACTION)?;
    let Some(tracker) = ChangeTracker::replay_journal(copy, None)? else { return Ok(None) };
    let change_set = tracker.preview_change_set()?;
    Ok(Some((ContentStore::open(temp_directory.path()), change_set, Some(temp_directory))))
}
