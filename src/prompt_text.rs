//! Puts untrusted text into a prompt.

use crate::fs::compute_digest;

/// The tag name contains a hash of `data`, so `data` cannot contain the closing tag.
pub fn wrap_in_tags(label: &str, data: &str) -> String {
    let tag = format!("{label}-{}", &compute_digest(data.as_bytes())[..20]);
    format!("<{tag}>\n{}\n</{tag}>\n", data.trim_end_matches('\n'))
}

/// Keeps at most `max_bytes` of `text`, from its start and its end.
pub fn truncate_middle(text: &str, max_bytes: usize) -> String {
    if text.len() <= max_bytes {
        return text.to_owned();
    }
    let (head, tail) = (text.floor_char_boundary(max_bytes / 2), text.ceil_char_boundary(text.len() - max_bytes / 2));
    format!("{}\n[the middle is not shown]\n{}", &text[..head], &text[tail..])
}
