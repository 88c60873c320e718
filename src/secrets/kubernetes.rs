//! The values of a Kubernetes Secret, in YAML or indented JSON.

use std::ops::Range;

use super::values::{find_run, is_reference};

pub const KIND_TEXTS: [&str; 4] = ["kind: Secret", "kind: \"Secret", "kind: 'Secret", "kind\": \"Secret"];

struct ManifestLine<'a> {
    /// Includes list dashes, and the sign or line number that `diff` or `cat -n` adds.
    indent: usize,
    key: &'a [u8],
    value: Range<usize>,
    content: Range<usize>,
}

fn trim_scalar(text: &[u8], range: Range<usize>) -> Range<usize> {
    let start = find_run(text, range.start, range.len(), |byte| b" \"'".contains(&byte)).end;
    start..range.end - text[start..range.end].iter().rev().take_while(|byte| b" \"',\r\n".contains(byte)).count()
}

fn parse_line(text: &[u8], line: Range<usize>) -> ManifestLine<'_> {
    let number_end = find_run(text, line.start, line.len(), |byte| byte == b' ' || byte.is_ascii_digit()).end;
    let start = if text[number_end..line.end].starts_with(b"\t") { number_end + 1 } else { line.start };
    let indent = find_run(text, start, line.end - start, |byte| b" +-".contains(&byte));
    let key = find_run(text, indent.end, line.end - indent.end, |byte| byte != b':');
    ManifestLine {
        indent: indent.len(),
        value: trim_scalar(text, line.end.min(key.end + 1)..line.end),
        key: &text[trim_scalar(text, key)],
        content: trim_scalar(text, indent.end..line.end),
    }
}

pub fn find_secret_values(text: &[u8]) -> Vec<Range<usize>> {
    let line_ends = memchr::memchr_iter(b'\n', text).map(|offset| offset + 1).chain([text.len()]);
    let lines = line_ends.scan(0, |start, end| Some(parse_line(text, std::mem::replace(start, end)..end)));
    // A document separator is all indentation, and is kept as a boundary.
    let is_significant = |line: &ManifestLine| {
        if line.content.is_empty() { text[..line.content.start].ends_with(b"---") } else { !line.key.starts_with(b"#") }
    };
    let lines: Vec<_> = lines.filter(is_significant).collect();
    let mut values = Vec::new();
    for (index, kind) in
        lines.iter().enumerate().filter(|(_, line)| line.key == b"kind" && &text[line.value.clone()] == b"Secret")
    {
        let is_in_object = |line: &&ManifestLine| {
            !line.content.is_empty() && (line.indent > kind.indent || line.indent == kind.indent && line.key != b"kind")
        };
        let start = index - lines[..index].iter().rev().take_while(is_in_object).count();
        let end = index + 1 + lines[index + 1..].iter().take_while(is_in_object).count();
        for field in lines[start..end].chunk_by(|_, line| line.indent > kind.indent) {
            if matches!(field[0].key, b"data" | b"stringData") {
                values.extend(list_field_values(text, field));
            }
        }
    }
    values
}

/// `field` is the line of `data` or `stringData`, followed by its entries.
fn list_field_values(text: &[u8], field: &[ManifestLine]) -> Vec<Range<usize>> {
    let entry_indent = field.get(1).map_or(0, |line| line.indent);
    // A line that is indented further continues a block scalar.
    let entries = field[1..]
        .iter()
        .map(|line| if line.indent > entry_indent { line.content.clone() } else { line.value.clone() });
    let is_literal = |range: &Range<usize>| range.len() > 2 && !is_reference(&text[range.clone()]);
    let flow_mapping = Some(field[0].value.clone()).filter(|range| range.len() > 4 && text[range.start] == b'{');
    entries.chain(flow_mapping.map(|range| range.start + 1..range.end - 1)).filter(is_literal).collect()
}
