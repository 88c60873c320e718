//! Converts files to UTF-8 as their `working-tree-encoding` attribute says. No encoding is guessed.

use std::path::Path;

use encoding_rs::Encoding;

use crate::error::Result;
use crate::fs::temp_directory::TempDirectory;
use crate::git::RepositoryView;
use crate::git::attributes::read_attribute;
use crate::git::objects::read_required_blobs;
use crate::text::decode_text_checked;

/// Git stores such a file as UTF-8, unless it was committed before it had the attribute. Converts those of `blobs`.
pub fn convert_legacy_blobs<'a>(
    repository: RepositoryView,
    blobs: impl IntoIterator<Item = (&'a Path, &'a mut Vec<u8>)>,
) -> Result<()> {
    let blobs: Vec<_> =
        blobs.into_iter().filter(|(_, bytes)| !bytes.contains(&0) && decode_text_checked(bytes).is_malformed).collect();
    if blobs.is_empty() {
        return Ok(());
    }
    let paths = blobs.iter().map(|(path, _)| *path);
    let labels = read_attribute(repository.create_command("check-attr"), "working-tree-encoding", paths)?;
    for (path, bytes) in blobs {
        let encoding = labels.get(path).and_then(|label| find_encoding(label));
        if let Some(text) = encoding.and_then(|it| it.decode_without_bom_handling_and_without_replacement(bytes)) {
            *bytes = text.into_owned().into_bytes();
        }
    }
    Ok(())
}

/// Also accepts the names that only iconv has for these encodings.
fn find_encoding(label: &str) -> Option<&'static Encoding> {
    match label.to_ascii_lowercase().as_str() {
        "cp932" => Some(encoding_rs::SHIFT_JIS),
        "cp936" => Some(encoding_rs::GBK),
        "cp949" => Some(encoding_rs::EUC_KR),
        "cp950" => Some(encoding_rs::BIG5),
        "latin-1" => Some(encoding_rs::WINDOWS_1252),
        label => Encoding::for_label(label.as_bytes()).filter(|encoding| encoding.is_ascii_compatible()),
    }
}

/// Returns the regular file at `path`, whose content is `bytes`, as `git add` would store it. Git itself converts it,
/// because the tables of iconv and `encoding_rs` differ, and the result must equal the reviewed text.
pub fn convert_working_tree_file(workspace: &Path, path: &Path, bytes: Vec<u8>) -> Vec<u8> {
    if bytes.is_ascii() && !bytes.contains(&0) {
        return bytes;
    }
    let convert = || -> Result<Option<Vec<u8>>> {
        let directory = TempDirectory::create()?;
        let repository = RepositoryView::new(workspace).with_object_directory(directory.path());
        let command = repository.create_command("hash-object").with_config(&["core.safecrlf=false"]);
        let id = command.args(["-w", "--"]).arg(path).read_text()?;
        Ok(read_required_blobs(repository, &[&id])?.pop())
    };
    convert().ok().flatten().unwrap_or(bytes)
}
