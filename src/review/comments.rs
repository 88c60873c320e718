//! Removes the comments from source text. It is not a parser: where it errs, it takes code for a comment.

use std::path::Path;

struct CommentSyntax {
    line_markers: &'static [&'static str],
    /// Opening and closing delimiters. Triple quotes count, because a docstring is prose too.
    block_delimiters: &'static [(&'static str, &'static str)],
}

const C_BLOCK: (&str, &str) = ("/*", "*/");
const MARKUP_BLOCK: (&str, &str) = ("<!--", "-->");
const DOCSTRING_BLOCKS: [(&str, &str); 2] = [("\"\"\"", "\"\"\""), ("'''", "'''")];

/// Returns `None` for a file that has only prose.
fn select_syntax(path: &Path) -> Option<CommentSyntax> {
    let extension = path.extension().unwrap_or_default().to_string_lossy().to_lowercase();
    let (line_markers, block_delimiters): (&[_], &[_]) = match extension.as_str() {
        "md" | "mdx" | "markdown" | "rst" | "adoc" | "txt" if !path.ends_with("CMakeLists.txt") => return None,
        "c" | "h" | "cc" | "cpp" | "cxx" | "hpp" | "cs" | "dart" | "go" | "java" | "js" | "jsx" | "mjs" | "cjs"
        | "ts" | "tsx" | "kt" | "kts" | "rs" | "scala" | "swift" | "zig" | "css" | "scss" | "proto" | "json" => {
            (&["//"], &[C_BLOCK])
        }
        "py" | "pyi" | "ipynb" | "ex" | "exs" => (&["#"], &DOCSTRING_BLOCKS),
        "sh" | "bash" | "zsh" | "yaml" | "yml" | "toml" | "r" => (&["#"], &[]),
        "rb" | "pl" => (&["#"], &[("=begin", "=end"), ("=pod", "=cut")]),
        "sql" | "lua" | "hs" | "elm" => (&["--", "#"], &[C_BLOCK, ("--[[", "]]"), ("{-", "-}")]),
        "clj" | "el" | "lisp" | "scm" | "asm" | "s" | "ini" => (&[";", "#", "//"], &[C_BLOCK]),
        "erl" | "hrl" | "tex" | "m" => (&["%", "//"], &[C_BLOCK]),
        "ml" | "mli" | "fs" | "pas" => (&["//"], &[("(*", "*)")]),
        _ => (&["//", "#", "-- "], &[C_BLOCK, MARKUP_BLOCK, ("<#", "#>"), DOCSTRING_BLOCKS[0]]),
    };
    Some(CommentSyntax { line_markers, block_delimiters })
}

/// Returns the code of each line of `text`, which is the content of the file at `path`.
pub fn strip_comments(path: &Path, text: &str) -> Vec<String> {
    let Some(syntax) = select_syntax(path) else { return vec![String::new(); text.lines().count()] };
    let mut closing_delimiter = None;
    text.lines().map(|line| strip_line(&syntax, line, &mut closing_delimiter)).collect()
}

/// `closing_delimiter` is that of the block comment which is open before and after `line`.
fn strip_line(syntax: &CommentSyntax, mut line: &str, closing_delimiter: &mut Option<&'static str>) -> String {
    let mut code = String::new();
    while let Some(character) = line.chars().next() {
        if let Some(delimiter) = *closing_delimiter {
            let Some((_, rest)) = line.split_once(delimiter) else { break };
            (line, *closing_delimiter) = (rest, None);
        } else if let Some((opening, closing)) = syntax.block_delimiters.iter().find(|(it, _)| line.starts_with(it)) {
            (line, *closing_delimiter) = (&line[opening.len()..], Some(*closing));
        } else if syntax.line_markers.iter().any(|marker| line.starts_with(marker)) {
            break;
        } else {
            let (token, rest) = line.split_at(measure_literal(line).unwrap_or(character.len_utf8()));
            code += token;
            line = rest;
        }
    }
    code
}

/// Returns the length of the literal at the start of `line`. An apostrophe may be unpaired, as in a Rust lifetime, so
/// it starts only a literal of one character.
fn measure_literal(line: &str) -> Option<usize> {
    if let [b'\'', _, b'\'', ..] = line.as_bytes() {
        return Some(3);
    }
    let mut is_escaped = false;
    let length = line.strip_prefix('"')?.bytes().position(|byte| {
        let is_end = byte == b'"' && !is_escaped;
        is_escaped = byte == b'\\' && !is_escaped;
        is_end
    })?;
    Some(length + 2)
}
