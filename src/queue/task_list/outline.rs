//! Where the items, paragraphs and headings of a Markdown text are.

use std::ops::Range;

use pulldown_cmark::{Event, Options, Parser, Tag};

use super::item::Item;

/// How the Markdown parser classifies each line.
pub struct Outline {
    /// For the first line of a top-level item, the line after its last.
    item_ends: Vec<Option<usize>>,
    /// For each line, whether it is in a top-level paragraph, outside any list.
    pub is_prose: Vec<bool>,
    /// For each line, whether it is in a top-level heading or rule.
    pub is_heading: Vec<bool>,
    pub front_matter_lines: usize,
}

impl Outline {
    pub fn of(markdown: &str, lines: &[&str]) -> Self {
        let mut starts = Vec::new();
        let mut offset = 0;
        for line in lines {
            starts.push(offset);
            offset += line.len();
        }
        let line_at = |offset| starts.partition_point(|start| *start <= offset) - 1;
        // An item's bytes may begin with the line end before it, and end with the next one's indent.
        let lines_of = |bytes: Range<usize>| {
            let content = &markdown[bytes.clone()];
            let first = line_at(bytes.end - content.trim_ascii_start().len());
            let last = line_at(bytes.start + content.trim_ascii_end().len().saturating_sub(1));
            // A paragraph may be all white space, such as a form feed.
            first.min(last)..last + 1
        };

        let mut outline = Self {
            item_ends: vec![None; lines.len()],
            is_prose: vec![false; lines.len()],
            is_heading: vec![false; lines.len()],
            front_matter_lines: 0,
        };
        let mut depth = 0;
        // Further down, or before an item, `---` is a horizontal rule and not front matter.
        let second_is_item = lines.get(1).and_then(|line| Item::of(line)).is_some();
        let options = if markdown.starts_with("---\n") && !second_is_item {
            Options::ENABLE_YAML_STYLE_METADATA_BLOCKS
        } else {
            Options::empty()
        };
        for (event, bytes) in Parser::new_ext(markdown, options).into_offset_iter() {
            match event {
                Event::Start(tag) => {
                    match (tag, depth) {
                        (Tag::Item, 1) => {
                            let span = lines_of(bytes);
                            outline.item_ends[span.start] = Some(span.end);
                        }
                        (Tag::Paragraph, 0) => outline.is_prose[lines_of(bytes)].fill(true),
                        (Tag::Heading { .. }, 0) => outline.is_heading[lines_of(bytes)].fill(true),
                        (Tag::MetadataBlock(_), 0) if bytes.start == 0 => {
                            outline.front_matter_lines = lines_of(bytes).end
                        }
                        _ => {}
                    }
                    depth += 1;
                }
                Event::Rule if depth == 0 => outline.is_heading[lines_of(bytes)].fill(true),
                Event::End(_) => depth -= 1,
                _ => {}
            }
        }
        outline
    }

    pub fn begins_an_item(&self, position: usize) -> bool {
        self.item_ends[position].is_some()
    }

    /// The line after the item that begins at `start`, or `None` if none begins there. Any line indented by two spaces
    /// belongs to the item: people do that under `10.` too, where Markdown requires four.
    pub fn end_of_item(&self, start: usize, lines: &[&str]) -> Option<usize> {
        let end = self.item_ends[start]?;
        let is_under =
            |line: &&&str| line.trim().is_empty() || indent(line) >= indent(lines[start]) + 2;
        Some(end + lines[end..].iter().take_while(is_under).count())
    }
}

/// The line's indent, in columns.
pub fn indent(line: &str) -> usize {
    let blanks = line.chars().take_while(|c| matches!(c, ' ' | '\t'));
    blanks.map(|c| if c == '\t' { 4 } else { 1 }).sum()
}
