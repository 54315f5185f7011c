//! A Markdown list of tasks, as people write one.

use std::ops::Range;

use pulldown_cmark::{Event, Options, Parser, Tag};

use crate::model::task::checked_title;

pub const MAX_ITEMS: usize = 2000;

/// Bullets that word processors and chat apps use instead of Markdown's `-`.
const FOREIGN_BULLETS: [char; 7] = ['•', '◦', '‣', '–', '—', '☐', '●'];

#[derive(Debug, PartialEq)]
pub struct ListItem {
    /// Counted from 1.
    pub line: usize,
    pub title: String,
    pub text: String,
}

#[derive(Debug, PartialEq, thiserror::Error)]
#[error("{line}: {cause}")]
pub struct BadItem {
    line: usize,
    cause: String,
}

#[derive(Debug, Default, PartialEq)]
pub struct List {
    pub items: Vec<ListItem>,
    /// The numbers of the lines that look like open items but became part of no task.
    pub passed_over: Vec<usize>,
}

/// The top-level items that are neither ticked nor struck out. An item's first line is its title.
pub fn read(markdown: &str) -> Result<List, BadItem> {
    let markdown = markdown.replace('\r', "\n");
    let lines: Vec<&str> = markdown.split_inclusive('\n').collect();
    let outline = Outline::of(&markdown, &lines);
    let mut items = Vec::new();
    let mut passed_over = Vec::new();
    let mut position = outline.front_matter_lines;
    while position < lines.len() {
        let line = position + 1;
        let refuse = |cause: &str| BadItem {
            line,
            cause: cause.to_owned(),
        };
        let Some(end) = outline.end_of_item(position, &lines) else {
            if outline.is_prose[position] && looks_like_an_item(lines[position]) {
                return Err(refuse(NOT_AN_ITEM));
            }
            if lines[position].contains('\x1b') {
                return Err(refuse(
                    "this has a terminal's colour codes; save the list as plain text",
                ));
            }
            // The item is inside a code block or HTML, which the writer may not have intended.
            if is_an_open_item(lines[position]) {
                passed_over.push(line);
            }
            position += 1;
            continue;
        };
        let under = &lines[line..end];
        if let Some(offset) = under
            .iter()
            .position(|line| indent(line) == 0 && looks_like_an_item(line))
        {
            return Err(BadItem {
                line: line + offset + 1,
                cause: NOT_AN_ITEM.to_owned(),
            });
        }
        if let Some(title) = open_title(lines[position]) {
            let text = textwrap::dedent(&under.concat())
                .trim_matches('\n')
                .trim_end()
                .to_owned();
            let title = checked_title(title, &text).map_err(|cause| refuse(&cause))?;
            if items.len() == MAX_ITEMS {
                return Err(refuse(&format!(
                    "this is past the limit of {MAX_ITEMS} tasks in one list; split the list"
                )));
            }
            items.push(ListItem { line, title, text });
        } else {
            let first = lines[position].trim_end();
            passed_over.extend((first.contains("~~") && !first.ends_with("~~")).then_some(line));
            let has_an_open_box = |text: &str| is_an_open_item(text) && text.contains("[ ]");
            let numbered = under.iter().zip(line + 1..);
            passed_over.extend(
                numbered
                    .filter(|(text, _)| has_an_open_box(text))
                    .map(|(_, number)| number),
            );
        }
        position = end;
    }
    Ok(List { items, passed_over })
}

const NOT_AN_ITEM: &str = "this looks like an item, but Markdown does not read it as one; \
    start it with `-` and a plain space";

/// How the Markdown parser classifies each line.
struct Outline {
    /// For the first line of a top-level item, the line after its last.
    item_ends: Vec<Option<usize>>,
    /// For each line, whether it is in a top-level paragraph, outside any list.
    is_prose: Vec<bool>,
    front_matter_lines: usize,
}

impl Outline {
    fn of(markdown: &str, lines: &[&str]) -> Self {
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
            front_matter_lines: 0,
        };
        let mut depth = 0;
        let options = Options::ENABLE_YAML_STYLE_METADATA_BLOCKS;
        // Further down, or before an item, `---` is a horizontal rule and not front matter.
        let options = if markdown.starts_with("---\n")
            && !lines.get(1).is_some_and(|line| is_an_open_item(line))
        {
            options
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
                        (Tag::MetadataBlock(_), 0) if bytes.start == 0 => {
                            outline.front_matter_lines = lines_of(bytes).end
                        }
                        _ => {}
                    }
                    depth += 1;
                }
                Event::End(_) => depth -= 1,
                _ => {}
            }
        }
        outline
    }

    /// The line after the item that begins at `start`, or `None` if none begins there. Any line indented by two spaces
    /// belongs to the item: people do that under `10.` too, where Markdown requires four.
    fn end_of_item(&self, start: usize, lines: &[&str]) -> Option<usize> {
        let end = self.item_ends[start]?;
        let is_under =
            |line: &&&str| line.trim().is_empty() || indent(line) >= indent(lines[start]) + 2;
        Some(end + lines[end..].iter().take_while(is_under).count())
    }
}

/// The line's indent, in columns.
fn indent(line: &str) -> usize {
    let blanks = line.chars().take_while(|c| matches!(c, ' ' | '\t'));
    blanks.map(|c| if c == '\t' { 4 } else { 1 }).sum()
}

/// Whether a line looks meant as an item. If Markdown disagrees, it would be silently lost or joined to the item above.
fn looks_like_an_item(line: &str) -> bool {
    let line = line.trim_start();
    let after_number = line.trim_start_matches(|c: char| c.is_ascii_digit());
    let after_marker = match line.strip_prefix(['-', '*', '+']) {
        None if after_number != line => after_number.strip_prefix(['.', ')']),
        rest => rest,
    };
    let has_an_odd_gap =
        after_marker.is_some_and(|rest| rest.starts_with(|c: char| c.is_whitespace() && c != '\n'));
    let lacks_its_gap = line
        .strip_prefix('-')
        .is_some_and(|rest| rest.starts_with(|c: char| c.is_alphabetic() || c == '['));
    has_an_odd_gap || lacks_its_gap || line.starts_with(FOREIGN_BULLETS) || line.starts_with("[ ]")
}

fn is_an_open_item(line: &str) -> bool {
    let after_number = line
        .trim_start()
        .trim_start_matches(|c: char| c.is_ascii_digit());
    let has_a_marker = ["- ", "* ", "+ ", ". ", ") "]
        .iter()
        .any(|marker| after_number.starts_with(marker));
    has_a_marker && open_title(line).is_some()
}

/// An item's first line without its marker and checkbox. `None` if the item is ticked or struck out.
fn open_title(line: &str) -> Option<&str> {
    let after_number = line
        .trim_start()
        .trim_start_matches(|c: char| c.is_ascii_digit());
    let content = after_number.get(1..)?.trim();
    let a_box = content
        .strip_prefix('[')
        .and_then(|rest| rest.split_once(']'));
    // `[x](url)` is a link.
    let title = match a_box
        .filter(|(_, rest)| !rest.starts_with('('))
        .map(|(mark, rest)| (mark.trim(), rest))
    {
        Some(("x" | "X" | "v" | "-" | "✓" | "✔", _)) => return None,
        Some(("", rest)) => rest.trim_start(),
        _ => content,
    };
    let is_struck_out = title
        .strip_prefix("~~")
        .is_some_and(|rest| rest.contains("~~"));
    let is_ticked = title.starts_with(['✅', '✓', '✔', '☑']);
    (!is_struck_out && !is_ticked).then_some(title)
}

#[cfg(test)]
mod tests;
