//! `diff --stat`.

use console::{Alignment, measure_text_width, pad_str};

use super::screen::Screen;
use crate::text::{format_count, sanitize_name};
use crate::workspace::LineCounts;

const MIN_BAR_WIDTH: usize = 10;
const MAX_BAR_WIDTH: usize = 60;
/// The width of ` | `, the count and the space after it.
const COUNT_WIDTH: usize = 10;

pub fn render_line_counts(files: &[LineCounts], screen: &Screen) -> String {
    let count_lines = |file: &LineCounts| Some(file.added? + file.deleted?);
    let Some(max_count) = files.iter().map(|file| count_lines(file).unwrap_or(0)).max() else { return String::new() };
    let names: Vec<_> = files.iter().map(|file| sanitize_name(&file.path)).collect();
    let free_width = screen.width.map_or(usize::MAX, |width| width.saturating_sub(COUNT_WIDTH));
    // A longer name is never truncated, because `--path` needs it.
    let name_width = names.iter().map(|name| measure_text_width(name)).max().unwrap_or(0);
    let name_width = name_width.min(free_width.saturating_sub(MIN_BAR_WIDTH));
    // Each side is rounded up, which can add a column.
    let bar_width = (free_width - name_width).clamp(MIN_BAR_WIDTH, MAX_BAR_WIDTH) - 1;
    let scale = |count: Option<usize>| (count.unwrap_or(0) * bar_width).div_ceil(max_count.max(bar_width));
    let render_row = |(file, name): (&LineCounts, &String)| {
        let count = count_lines(file).map_or("binary".into(), |count| count.to_string());
        let sides =
            [("+", file.added, screen.create_style().green()), ("-", file.deleted, screen.create_style().red())];
        let bar = sides.map(|(sign, count, style)| style.apply_to(sign.repeat(scale(count))).to_string()).concat();
        let row = format!("{} | {count:>6} {bar}", pad_str(name, name_width, Alignment::Left, None));
        format!("{}\n", row.trim_end())
    };
    let rows: String = files.iter().zip(&names).map(render_row).collect();
    let added_count = files.iter().filter_map(|file| file.added).sum();
    let deleted_count: usize = files.iter().filter_map(|file| file.deleted).sum();
    let (file_count, added_lines) = (format_count(files.len(), "file"), format_count(added_count, "line"));
    format!("{rows}{file_count}, {added_lines} added, {deleted_count} deleted\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bars_fit_the_screen_and_names_stay_text() {
        let create_file = |path: &str, added, deleted| LineCounts { path: path.into(), added, deleted };
        let files = [
            create_file("big", Some(701), Some(299)),
            create_file("a\x1b\n", Some(1), Some(0)),
            create_file("png", None, None),
        ];
        let text = render_line_counts(&files, &Screen { width: Some(33), ..Screen::for_plain_text("/".as_ref()) });
        let expected =
            "big |   1000 ++++++++++++++------\na␛␊ |      1 +\npng | binary\n3 files, 702 lines added, 299 deleted\n";
        assert_eq!(text, expected);
    }
}
