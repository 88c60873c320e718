//! Extracts the cells' source from a Jupyter notebook (nbformat 4), without outputs, attachments and metadata.

use serde::Deserialize;
use serde_json::value::RawValue;

#[derive(Deserialize)]
struct Notebook<'a> {
    #[serde(borrow)]
    cells: Vec<NotebookCell<'a>>,
}

#[derive(Deserialize)]
struct NotebookCell<'a> {
    #[serde(borrow)]
    cell_type: &'a RawValue,
    /// A string, or an array of strings.
    #[serde(borrow)]
    source: &'a RawValue,
}

/// Returns the source with a heading line for each cell, and for each line the 0-based line of `json` that stores it.
/// Returns `None` if `json` is not a valid notebook, as with conflict markers.
pub fn extract_cell_source(json: &str) -> Option<(String, Vec<usize>)> {
    let notebook: Notebook = serde_json::from_str(json).ok()?;
    let newline_offsets: Vec<_> = memchr::memchr_iter(b'\n', json.as_bytes()).collect();
    let find_line = |value: &RawValue| {
        let offset = value.get().as_ptr().addr() - json.as_ptr().addr();
        newline_offsets.partition_point(|&newline| newline < offset)
    };
    let parse_string = |value: &RawValue| serde_json::from_str::<String>(value.get()).ok();
    let (mut text, mut file_lines) = (String::new(), Vec::new());
    for NotebookCell { cell_type, source } in notebook.cells {
        text += &format!("# %% [{}]\n", parse_string(cell_type)?.replace('\n', " "));
        file_lines.push(find_line(cell_type).min(find_line(source)));
        for part in serde_json::from_str::<Vec<&RawValue>>(source.get()).unwrap_or_else(|_| vec![source]) {
            for fragment in parse_string(part)?.split_inclusive('\n') {
                file_lines.extend(text.ends_with('\n').then(|| find_line(part)));
                text += fragment;
            }
        }
        text.extend((!text.ends_with('\n')).then_some('\n'));
    }
    Some((text, file_lines))
}
