//! Markdown for a terminal.

use console::Style;
use pulldown_cmark::{Event, Parser, Tag, TagEnd};

use super::screen::Screen;
use crate::text::sanitize_text;

struct MarkdownWriter {
    output: String,
    /// The innermost is last.
    styles: Vec<Style>,
    /// What starts each line: one part for each open list item, quote or code block.
    indents: Vec<String>,
    /// The next number of each open list; `None` for bullets.
    lists: Vec<Option<u64>>,
    links: Vec<String>,
    /// Nothing has followed an item's bullet yet.
    is_after_bullet: bool,
}

impl MarkdownWriter {
    fn get_style(&self) -> Style {
        self.styles.last().cloned().unwrap_or_default()
    }

    fn write_text(&mut self, text: &str, style: &Style) {
        for line in sanitize_text(text).split_inclusive('\n') {
            if self.output.is_empty() || self.output.ends_with('\n') {
                self.output += &self.indents.concat();
            }
            let content = line.trim_end_matches('\n');
            self.output += &format!("{}{}", style.apply_to(content), &line[content.len()..]);
            self.is_after_bullet = false;
        }
    }

    /// Makes the text end in `count` line endings.
    fn ensure_line_breaks(&mut self, count: usize) {
        if !self.output.is_empty() && !self.is_after_bullet {
            let existing_count = self.output.len() - self.output.trim_end_matches('\n').len();
            self.output += &"\n".repeat(count.saturating_sub(existing_count));
        }
    }

    fn start_tag(&mut self, tag: Tag) {
        let style = self.get_style();
        self.styles.push(match tag {
            Tag::Heading { .. } => style.bold().underlined(),
            Tag::Strong => style.bold(),
            Tag::Emphasis => style.italic(),
            Tag::CodeBlock(_) => style.cyan(),
            _ => style,
        });
        match tag {
            Tag::Paragraph | Tag::Heading { .. } | Tag::HtmlBlock => self.ensure_line_breaks(2),
            Tag::CodeBlock(_) | Tag::BlockQuote(_) => {
                self.ensure_line_breaks(2);
                self.indents.push(if matches!(tag, Tag::CodeBlock(_)) { "    " } else { "│ " }.into());
            }
            Tag::List(first) => {
                self.ensure_line_breaks(if self.lists.is_empty() { 2 } else { 1 });
                self.lists.push(first);
            }
            Tag::Item => {
                self.is_after_bullet = false;
                self.ensure_line_breaks(1);
                let number = self.lists.last_mut().and_then(|next| next.replace((*next)? + 1));
                let bullet = number.map_or("• ".into(), |number| format!("{number}. "));
                self.write_text(&bullet, &self.get_style());
                self.indents.push(" ".repeat(bullet.chars().count()));
                self.is_after_bullet = true;
            }
            Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. } => self.links.push(dest_url.into_string()),
            _ => {}
        }
    }

    fn end_tag(&mut self, tag: TagEnd) {
        self.styles.pop();
        match tag {
            TagEnd::CodeBlock | TagEnd::BlockQuote(_) | TagEnd::Item => drop(self.indents.pop()),
            TagEnd::Heading(_) => self.ensure_line_breaks(1),
            TagEnd::List(_) => drop(self.lists.pop()),
            TagEnd::Link | TagEnd::Image => {
                let target = self.links.pop().unwrap_or_default();
                self.write_text(&format!(" ({target})"), &self.get_style().dim());
            }
            _ => {}
        }
    }
}

/// Only a terminal gets formatting; any other output gets the Markdown source.
pub fn render_markdown(markdown: &str, screen: &Screen) -> String {
    if screen.width.is_none() {
        return sanitize_text(markdown);
    }
    let styles = vec![screen.create_style()];
    let mut writer = MarkdownWriter {
        output: String::new(),
        styles,
        indents: vec![],
        lists: vec![],
        links: vec![],
        is_after_bullet: false,
    };
    for (event, source) in Parser::new(markdown).into_offset_iter() {
        let style = writer.get_style();
        match event {
            // Far more often a name, such as `__init__.py`, than bold text.
            Event::Start(Tag::Strong) | Event::End(TagEnd::Strong) if markdown[source.start..].starts_with('_') => {
                writer.write_text("__", &style);
            }
            Event::Start(tag) => writer.start_tag(tag),
            Event::End(tag) => writer.end_tag(tag),
            Event::Text(text) | Event::Html(text) | Event::InlineHtml(text) => writer.write_text(&text, &style),
            Event::Code(code) if screen.use_color => writer.write_text(&code, &style.cyan()),
            Event::Code(code) => writer.write_text(&format!("`{code}`"), &style),
            Event::SoftBreak | Event::HardBreak => writer.output.push('\n'),
            Event::Rule => {
                writer.ensure_line_breaks(2);
                writer.write_text("────\n", &style.dim());
            }
            _ => {}
        }
    }
    writer.output
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn blocks_keep_their_shape_and_entities_cannot_drive_the_terminal() {
        let screen = Screen { width: Some(80), use_color: false, cwd: "/".into() };
        let markdown = "# Title\ntext &#27;[2J **bold**\n\n2. two\n3. `three`\n   - inner\n\n```rs\nlet a;\n```\n";
        let expected = "Title\n\ntext ␛[2J bold\n\n2. two\n3. `three`\n   • inner\n\n    let a;\n";
        assert_eq!(render_markdown(markdown, &screen), expected);
        assert_eq!(render_markdown("- # pkg/__init__.py\n  text", &screen), "• pkg/__init__.py\n  text");
    }
}
