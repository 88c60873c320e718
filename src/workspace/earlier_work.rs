//! What a resumed session knows of the user's files.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::SystemTime;

use blake3::Hash;

use super::change_set::ChangeSet;
use super::content_store::ContentStore;
use super::file_stat::FileStat;
use super::path::TreePath;
use super::version::FileVersion;

/// The end of the earlier job is not used, because the user can save a file between its last scan and any such time.
pub struct EarlierWork {
    start_time: SystemTime,
    written_contents: BTreeMap<TreePath, Hash>,
}

impl EarlierWork {
    /// `start_time` is when the session began, and `store_directory` has the changes of its latest job.
    pub fn load(start_time: SystemTime, store_directory: &Path) -> Self {
        // Without the record, the model only has to read more files again.
        let change_set = ChangeSet::load(&ContentStore::open(store_directory));
        let edits = change_set.into_iter().flat_map(|change_set| change_set.edits.files);
        Self { start_time, written_contents: edits.filter_map(|edit| Some((edit.path, edit.after?.hash))).collect() }
    }

    /// Returns whether `path`, which now has `version`, may differ from what the session last read or wrote.
    pub(super) fn is_stale(&self, root: &Path, path: &TreePath, version: Option<&FileVersion>) -> bool {
        let hash = version.and_then(FileVersion::to_stored).map(|version| version.hash);
        let is_own_content = hash.is_some() && self.written_contents.get(path) == hash.as_ref();
        !is_own_content
            && FileStat::read(root, path).is_ok_and(|stat| stat.is_some_and(|stat| stat.get_ctime() > self.start_time))
    }
}
