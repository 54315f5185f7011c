//! The first line of an item: its box, and its title.

/// Bullets that word processors and chat apps use instead of Markdown's `-`.
const FOREIGN_BULLETS: [char; 7] = ['•', '◦', '‣', '–', '—', '☐', '●'];

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Mark {
    Open,
    /// `[-]`, `[~]` or `[/]`: begun, and not finished.
    UnderWay,
    /// Kiro's `[ ]*`, which it skips unless it is asked.
    Optional,
    /// A sign such as `[?]`, whose meaning only its writer knows.
    Unknown,
    Done,
    /// It is struck out, and has further words after that.
    PartlyStruckOut,
}

pub struct Item<'a> {
    pub has_a_box: bool,
    pub mark: Mark,
    pub title: &'a str,
}

impl<'a> Item<'a> {
    /// `None` if the line does not begin with a list's marker.
    pub fn of(line: &'a str) -> Option<Self> {
        let line = line.trim_start();
        let after_number = line.trim_start_matches(|c: char| c.is_ascii_digit());
        let markers: &[char] = if after_number == line {
            &['-', '*', '+']
        } else {
            &['.', ')']
        };
        let content = after_number.strip_prefix(markers)?;
        if !content.is_empty() && !content.starts_with([' ', '\t', '\n']) {
            return None;
        }
        let in_a_box = box_of(content.trim());
        let (mut mark, title) = in_a_box.unwrap_or((Mark::Open, content.trim()));
        if title.starts_with(['✅', '✓', '✔', '☑']) {
            mark = Mark::Done;
        } else if title
            .strip_prefix("~~")
            .is_some_and(|rest| rest.contains("~~"))
            && mark != Mark::Done
        {
            mark = if title.ends_with("~~") {
                Mark::Done
            } else {
                Mark::PartlyStruckOut
            };
        }
        Some(Self {
            has_a_box: in_a_box.is_some(),
            mark,
            title,
        })
    }

    pub fn is_open(&self) -> bool {
        matches!(self.mark, Mark::Open | Mark::UnderWay)
    }

    /// Whether its title has a number such as `6.`, and that of `next` one below it, such as `6.1`.
    pub fn is_the_heading_of(&self, next: &Self) -> bool {
        let number = self
            .title
            .split(' ')
            .next()
            .unwrap_or_default()
            .trim_end_matches('.');
        let rest = next
            .title
            .strip_prefix(number)
            .and_then(|rest| rest.strip_prefix('.'));
        number.parse::<u32>().is_ok()
            && rest.is_some_and(|rest| rest.starts_with(|c: char| c.is_ascii_digit()))
    }
}

/// The mark in the box with which `content` begins, and the text after the box.
fn box_of(content: &str) -> Option<(Mark, &str)> {
    let (sign, rest) = content.strip_prefix('[')?.split_once(']')?;
    let mark = match sign.trim() {
        // `[x](url)` is a link.
        _ if rest.starts_with('(') => return None,
        "" if rest.starts_with("* ") || rest.starts_with("\\* ") => Mark::Optional,
        "" => Mark::Open,
        "x" | "X" | "v" | "✓" | "✔" | "✅" => Mark::Done,
        "-" | "~" | "/" => Mark::UnderWay,
        sign if sign.chars().count() == 1 && !sign.contains(char::is_alphanumeric) => Mark::Unknown,
        _ => return None,
    };
    Some((mark, rest.trim_start()))
}

/// Whether a line looks meant as an item. If Markdown disagrees, it would be silently lost or joined to the item above.
pub fn looks_like_an_item(line: &str) -> bool {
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
