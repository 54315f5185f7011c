//! A reviewer's comments on lines, gathered into one comment for the next session.

use serde::Deserialize;

/// A comment on a range of lines, as the page's script sends it.
#[derive(Deserialize)]
pub struct LineNote {
    path: String,
    /// The round whose version of the file the reviewer saw.
    round: usize,
    first: usize,
    last: usize,
    /// Whether the line numbers refer to the old file, as they do when all of the lines were removed.
    is_of_old: bool,
    /// The quoted lines, each with its diff prefix.
    quote: String,
    text: String,
}

/// Joins `comment` and the `notes` into one text, which is empty if they are all blank.
pub fn gathered(comment: &str, notes: &[LineNote], last_round: usize) -> String {
    let mut paragraphs = vec![comment.trim().to_owned()];
    paragraphs.extend(
        notes
            .iter()
            .filter(|note| !note.text.trim().is_empty())
            .map(|note| note.worded(last_round)),
    );
    paragraphs.join("\n\n").trim().replace("\r\n", "\n")
}

impl LineNote {
    fn worded(&self, last_round: usize) -> String {
        let Self {
            path,
            first,
            last,
            quote,
            ..
        } = self;
        let removed = if self.is_of_old { "removed " } else { "" };
        let lines = if first == last {
            format!("line {first}")
        } else {
            format!("lines {first} to {last}")
        };
        let age = if self.round < last_round {
            ", as it was before the last session"
        } else {
            ""
        };
        let (ticks, fence) = (backticks(path, 1), backticks(quote, 3));
        let text = self.text.trim();
        format!(
            "In {ticks}{path}{ticks}, {removed}{lines}{age}:\n{fence}diff\n{quote}\n{fence}\n{text}"
        )
    }
}

/// A run of backticks longer than any in `text`, so that it can enclose `text`.
fn backticks(text: &str, at_least: usize) -> String {
    let longest = text.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    "`".repeat(at_least.max(longest + 1))
}
