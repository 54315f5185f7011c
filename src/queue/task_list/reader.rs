//! Turns a list's items into tasks, and accounts for each line that becomes part of none.

use std::collections::BTreeMap;

use super::item::{Item, Mark, looks_like_an_item};
use super::outline::{Outline, indent};
use crate::model::task::{MAX_TITLE_CHARS, checked_title};
use crate::model::text::{counted, one_line, some_of};

pub const MAX_ITEMS: usize = 2000;
/// An item's first line that is too long for a title is cut to this, and goes into the text whole.
const CUT_TITLE_CHARS: usize = 120;

const NOT_AN_ITEM: &str = "this looks like an item, but Markdown does not read it as one; \
    start it with `-` and a plain space";
const TEXT_BETWEEN_BOXES: &str = "this text stands between two boxes and belongs to neither, so it would be lost; \
    have the file read as a whole with --plan, or indent the text under its box";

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
    pub(super) line: usize,
    cause: String,
}

/// What a person should know about some lines.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Remark {
    UnderWay,
    Hidden,
    Optional,
    Unclear,
    Heading,
    PlainBullet,
    Text,
}

#[derive(Debug, Default, PartialEq)]
pub struct List {
    pub items: Vec<ListItem>,
    /// The numbers of the lines that each remark is about.
    pub(super) remarks: BTreeMap<Remark, Vec<usize>>,
}

impl List {
    pub fn remarks(&self) -> impl Iterator<Item = String> {
        self.remarks.iter().map(|(remark, lines)| {
            let (noun, fate) = match remark {
                Remark::UnderWay => ("item", "marked as under way, and taken as open"),
                Remark::Hidden => (
                    "open item",
                    "left out: under an item that is no task, or read as code or HTML",
                ),
                Remark::Optional => ("optional item", "left out"),
                Remark::Unclear => (
                    "item",
                    "left out: partly struck out, or with an unknown sign in the box",
                ),
                Remark::Heading => (
                    "item",
                    "left out: only the heading of the numbered items after it",
                ),
                Remark::PlainBullet => ("plain bullet", "left out, as the file has boxes"),
                Remark::Text => ("passage", "of text in no task; --plan reads all of a file"),
            };
            let places = some_of(lines.iter().map(ToString::to_string));
            format!("{} {fate} (line {places})", counted(lines.len(), noun))
        })
    }

    fn remark(&mut self, remark: Remark, position: usize) {
        self.remarks.entry(remark).or_default().push(position + 1);
    }
}

fn refusal(position: usize, cause: &str) -> BadItem {
    BadItem {
        line: position + 1,
        cause: cause.to_owned(),
    }
}

/// Makes a task of each open top-level item. In a file that has boxes, only of those with a box.
pub fn read(markdown: &str) -> Result<List, BadItem> {
    let markdown = console::strip_ansi_codes(markdown).replace('\r', "\n");
    let lines: Vec<&str> = markdown.split_inclusive('\n').collect();
    let outline = Outline::of(&markdown, &lines);
    let is_a_box = |position: usize| {
        outline.begins_an_item(position)
            && Item::of(lines[position]).is_some_and(|item| item.has_a_box)
    };
    let mut reader = Reader {
        has_boxes: (0..lines.len()).any(is_a_box),
        lines: &lines,
        outline: &outline,
        list: List::default(),
        is_after_a_task: false,
        loose_text: None,
        is_in_text: false,
    };
    let mut position = outline.front_matter_lines;
    while position < lines.len() {
        match outline.end_of_item(position, &lines) {
            Some(end) => {
                reader.item(position, end)?;
                position = end;
            }
            None => {
                reader.other_line(position)?;
                position += 1;
            }
        }
    }
    Ok(reader.list)
}

struct Reader<'a> {
    lines: &'a [&'a str],
    outline: &'a Outline,
    has_boxes: bool,
    list: List,
    /// Whether the last item has become a task, and no heading has come since.
    is_after_a_task: bool,
    /// The first line of text since that task.
    loose_text: Option<usize>,
    /// Whether no item and no heading has come since the last line of text.
    is_in_text: bool,
}

impl Reader<'_> {
    /// Whether the line would be taken for a task, if it were in the right place.
    fn is_wanted(&self, line: &str) -> bool {
        Item::of(line).is_some_and(|item| item.is_open() && (item.has_a_box || !self.has_boxes))
    }

    fn is_a_botched_item(&self, line: &str) -> bool {
        looks_like_an_item(line) && (!self.has_boxes || line.contains(['[', '☐']))
    }

    fn other_line(&mut self, position: usize) -> Result<(), BadItem> {
        let line = self.lines[position];
        let is_prose = self.outline.is_prose[position];
        if is_prose && self.is_a_botched_item(line) {
            return Err(refusal(position, NOT_AN_ITEM));
        }
        if self.outline.is_heading[position] || (is_prose && self.is_a_label(position)) {
            (self.is_after_a_task, self.loose_text, self.is_in_text) = (false, None, false);
        } else if self.is_wanted(line) {
            self.list.remark(Remark::Hidden, position);
        } else if line.contains(char::is_alphanumeric) && !line.trim_start().starts_with("<!--") {
            if !std::mem::replace(&mut self.is_in_text, true) {
                self.list.remark(Remark::Text, position);
            }
            if self.is_after_a_task {
                self.loose_text.get_or_insert(position);
            }
        }
        Ok(())
    }

    /// Whether the line is a few words such as `Later:` or `**Backend**`, alone between two lists.
    fn is_a_label(&self, position: usize) -> bool {
        let line = self.lines[position].trim();
        let next =
            (position + 1..self.lines.len()).find(|next| !self.lines[*next].trim().is_empty());
        let has_its_shape = line.ends_with(':') || (line.starts_with("**") && line.ends_with("**"));
        has_its_shape
            && line.len() <= 60
            && !self.is_in_text
            && next.is_some_and(|next| self.outline.begins_an_item(next))
    }

    fn item(&mut self, start: usize, end: usize) -> Result<(), BadItem> {
        let under = start + 1..end;
        let is_botched = |position: &usize| {
            indent(self.lines[*position]) == 0 && self.is_a_botched_item(self.lines[*position])
        };
        if let Some(position) = under.clone().find(is_botched) {
            return Err(refusal(position, NOT_AN_ITEM));
        }
        let item = Item::of(self.lines[start]).ok_or_else(|| refusal(start, NOT_AN_ITEM))?;
        let text = textwrap::dedent(&self.lines[under.clone()].concat());
        let text = text.trim_matches('\n').trim_end();
        let next = self.lines.get(end).and_then(|line| Item::of(line));
        self.is_in_text = false;
        let remark = match item.mark {
            Mark::Done => None,
            _ if self.has_boxes && !item.has_a_box => Some(Remark::PlainBullet),
            Mark::Optional => Some(Remark::Optional),
            Mark::Unknown | Mark::PartlyStruckOut => Some(Remark::Unclear),
            _ if text.is_empty() && next.is_some_and(|next| item.is_the_heading_of(&next)) => {
                Some(Remark::Heading)
            }
            Mark::Open | Mark::UnderWay => return self.task(start, &item, text),
        };
        if item.has_a_box {
            (self.is_after_a_task, self.loose_text) = (false, None);
        }
        if let Some(remark) = remark {
            self.list.remark(remark, start);
        }
        for position in under {
            if Item::of(self.lines[position])
                .is_some_and(|item| item.has_a_box && item.mark != Mark::Done)
            {
                self.list.remark(Remark::Hidden, position);
            }
        }
        Ok(())
    }

    fn task(&mut self, position: usize, item: &Item<'_>, text: &str) -> Result<(), BadItem> {
        if let Some(text) = self.loose_text.filter(|_| self.has_boxes) {
            return Err(refusal(text, TEXT_BETWEEN_BOXES));
        }
        if self.list.items.len() == MAX_ITEMS {
            let cause =
                format!("this is past the limit of {MAX_ITEMS} tasks in one list; split the list");
            return Err(refusal(position, &cause));
        }
        let (mut title, mut text) = (item.title.to_owned(), text.to_owned());
        if title.chars().count() > MAX_TITLE_CHARS {
            text = format!("{title}\n{text}").trim_end().to_owned();
            title = one_line(&title, CUT_TITLE_CHARS);
        }
        let title = checked_title(&title, &text).map_err(|cause| refusal(position, &cause))?;
        self.list.items.push(ListItem {
            line: position + 1,
            title,
            text,
        });
        if item.mark == Mark::UnderWay {
            self.list.remark(Remark::UnderWay, position);
        }
        self.is_after_a_task = true;
        Ok(())
    }
}
