//! What a session is told again after the CLI has replaced its conversation with a summary.
//!
//! The CLI truncates each hook's output, so the text is sent in parts, one per hook. The hooks run
//! concurrently and finish in any order, so each part carries its number.

use std::fs;
use std::path::PathBuf;

use anyhow::Result;

use super::folder::RunFolder;
use super::hooks::{MAX_CONTEXT_LENGTH, context_length};
use crate::files::write_plain;

/// Much more would fill the context again, and bring on the next compaction.
const MAX_INSTRUCTION_PARTS: usize = 9;
/// The end of the instructions says how to journal. The last part may be short, so the last two are kept.
const KEPT_LAST_PARTS: usize = 2;
/// The instructions, and one part for the steers.
pub const MAX_PARTS: usize = MAX_INSTRUCTION_PARTS + 1;

impl RunFolder {
    pub(super) fn instructions(&self) -> PathBuf {
        self.path().join("instructions.md")
    }

    /// Saves what is to be sent again after each compaction.
    pub fn keep_instructions(&self, text: &str) -> Result<()> {
        write_plain(&self.instructions(), text)
    }

    /// Returns part `number` (counted from 1) with its heading, or `None` if there are fewer parts.
    pub(super) fn part_after_compaction(&self, number: usize) -> Option<String> {
        let path = self.instructions();
        let text = fs::read_to_string(&path).ok()?;
        let mut parts = without_the_middle(split(&text), &path.to_string_lossy());
        parts.extend(steers_part(&self.delivered_steers()));

        let part = parts.get(number.checked_sub(1)?)?;
        let count = parts.len();
        Some(format!(
            "The conversation was compacted, so here are your instructions again. They still hold; go on from where \
             you were. This is part {number} of {count}, and the parts may arrive in any order.\n\n{part}"
        ))
    }
}

/// Splits `text` into parts that each fit into one hook's output.
fn split(text: &str) -> Vec<String> {
    let mut parts = Vec::new();
    let mut rest = text;
    while !rest.is_empty() {
        let (part, after) = rest.split_at(end_of_first_part(rest));
        parts.push(part.to_owned());
        rest = after;
    }
    parts
}

/// Cuts at a line break, or else at a space, unless that would leave the part half empty.
fn end_of_first_part(text: &str) -> usize {
    let mut length = 0;
    let first_too_many = text.char_indices().find(|(_, character)| {
        length += character.len_utf16();
        length > MAX_CONTEXT_LENGTH
    });
    let Some((limit, _)) = first_too_many else {
        return text.len();
    };
    for separator in ['\n', ' '] {
        if let Some(index) = text[..limit].rfind(separator)
            && index > limit / 2
        {
            return index + 1;
        }
    }
    limit
}

/// If there are too many parts, replaces the middle ones with a note that points to the full text in `file`.
fn without_the_middle(mut parts: Vec<String>, file: &str) -> Vec<String> {
    if parts.len() > MAX_INSTRUCTION_PARTS {
        let kept_first = MAX_INSTRUCTION_PARTS - KEPT_LAST_PARTS - 1;
        let middle = kept_first..parts.len() - KEPT_LAST_PARTS;
        let note = format!("[A long stretch is left out here. The whole text is in {file}]");
        parts.splice(middle, [note]);
    }
    parts
}

/// The newest steers that were delivered to the session, as many as fit into one part.
fn steers_part(steers: &[String]) -> Option<String> {
    let mut length = 0;
    let fitting = steers.iter().rev().take_while(|steer| {
        length += context_length(steer) + 1;
        length <= MAX_CONTEXT_LENGTH
    });
    let newest = &steers[steers.len() - fitting.count()..];
    if newest.is_empty() {
        return None;
    }
    Some(format!(
        "What the operator has told you since you began:\n{}",
        newest.join("\n")
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_text_of_any_length_keeps_its_start_and_its_end_in_parts_that_the_cli_does_not_cut() {
        let temporary = tempfile::tempdir().unwrap();
        let folder = RunFolder::at(temporary.path().to_owned());
        for (filler, count) in [("", 0), ("🦀", 20_000), ("word ", 200_000), ("\n", 90_000)] {
            let text = format!("START {} END", filler.repeat(count));
            assert!(split(&text).concat() == text);

            folder.keep_instructions(&text).unwrap();
            let parts: Vec<String> = (1..=MAX_PARTS)
                .filter_map(|number| folder.part_after_compaction(number))
                .collect();
            assert!(parts.iter().all(|part| context_length(part) < 10_000));
            assert!(parts[0].contains("START") && parts[parts.len() - 1].ends_with("END"));
            assert_eq!(parts.concat().contains("left out here"), count > 20_000);
        }
    }
}
