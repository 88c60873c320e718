//! The text of the files that findings cite, as it is in the reviewed revision.

use std::cell::LazyCell;
use std::collections::{BTreeSet, HashMap};
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};

use super::anchor::{CodeAnchor, LineHashes};
use super::encoding::{convert_legacy_blobs, convert_working_tree_file};
use super::revision::ReviewedRevision;
use super::source_text::SourceText;
use crate::error::Result;
use crate::git::RepositoryView;
use crate::secrets::Redactor;

pub struct CitedFile {
    /// With secrets masked.
    pub text: String,
    /// Of the unmasked text, so that replacing a secret counts as a change.
    pub line_hashes: LineHashes,
}

#[derive(Default)]
pub struct CitedFiles(HashMap<PathBuf, CitedFile>);

impl CitedFiles {
    /// Adds those of `paths` that exist in `revision`. After an error, the files that were read remain.
    pub fn read_files<F: FnOnce() -> Redactor>(
        &mut self,
        revision: &ReviewedRevision,
        workspace: &Path,
        paths: &BTreeSet<PathBuf>,
        redactor: &LazyCell<Redactor, F>,
    ) -> Result<()> {
        revision.read_files(workspace, Some(paths), |path, mut content| {
            if matches!(revision, ReviewedRevision::WorkingTree) && !workspace.join(path).is_symlink() {
                content = convert_working_tree_file(workspace, path, content);
            }
            convert_legacy_blobs(RepositoryView::new(workspace), [(path, &mut content)])?;
            let source = SourceText::new(path, &content);
            let line_hashes = LineHashes::new(&source.align_lines(&source.text));
            self.0.insert(path.to_owned(), CitedFile { text: source.to_citable_text(redactor), line_hashes });
            Ok(())
        })
    }

    pub fn get_file(&self, path: impl AsRef<Path>) -> Option<&CitedFile> {
        self.0.get(path.as_ref())
    }

    /// Returns the lines of the file at `path` that `anchor` identifies, if they are unchanged.
    pub fn find_anchor(&self, path: &str, anchor: Option<&CodeAnchor>) -> Option<RangeInclusive<usize>> {
        self.get_file(path)?.line_hashes.find_anchor(anchor?)
    }
}
