//! Three-way merge of file versions: existence, mode and content.

use super::content_store::ContentStore;
use super::file_stat::FileKind;
use super::repository::create_offline_command;
use super::version::StoredVersion;
use crate::error::Result;

pub struct MergeConflict;

/// Returns the side that differs from `base`, or `None` if both differ from `base` and from each other.
fn merge_trivially<T: PartialEq>(base: T, ours: T, theirs: T) -> Option<T> {
    if ours == base { Some(theirs) } else { (theirs == base || theirs == ours).then_some(ours) }
}

/// Applies the change from `base` to `theirs` to `ours`. `None` denotes an absent file.
pub fn merge_versions(
    store: &mut ContentStore,
    base: Option<StoredVersion>,
    ours: Option<StoredVersion>,
    theirs: Option<StoredVersion>,
) -> Result<Result<Option<StoredVersion>, MergeConflict>> {
    if let Some(merged) = merge_trivially(base, ours, theirs) {
        return Ok(Ok(merged));
    }
    let (Some(base), Some(ours), Some(theirs)) = (base, ours, theirs) else { return Ok(Err(MergeConflict)) };
    let [
        FileKind::Regular { mode: base_mode },
        FileKind::Regular { mode: our_mode },
        FileKind::Regular { mode: their_mode },
    ] = [base.kind, ours.kind, theirs.kind]
    else {
        return Ok(Err(MergeConflict));
    };
    let Some(mode) = merge_trivially(base_mode, our_mode, their_mode) else { return Ok(Err(MergeConflict)) };
    let hashes = [ours.hash, base.hash, theirs.hash];
    let hash = match merge_trivially(base.hash, ours.hash, theirs.hash) {
        Some(hash) => hash,
        None if hashes.iter().any(|&hash| store.copy_content(hash, std::io::sink()).is_err()) => {
            return Ok(Err(MergeConflict));
        }
        None => {
            let command = create_offline_command(&store.directory, "/dev/null".as_ref(), "merge-file");
            let paths = hashes.map(|hash| store.get_content_path(hash));
            let output = command.args(["--stdout", "--quiet"]).args(paths).run_unchecked()?;
            // `merge-file` also fails on binary files.
            if !output.status.success() {
                return Ok(Err(MergeConflict));
            }
            store.insert_content(&output.stdout[..])?
        }
    };
    Ok(Ok(Some(StoredVersion { kind: FileKind::Regular { mode }, hash })))
}
