//! Commit messages and branch names for landing a change.

use crate::model::change::Change;
use crate::model::text::{clip, printable};

const MAX_SLUG_BYTES: usize = 40;

/// Builds a commit message with the title as its subject and the summary as its body.
pub fn of_task(title: &str, summary: &str, change: &Change) -> String {
    // The trailer gets its own paragraph, so that git takes no line of the summary for a trailer.
    let paragraphs = [title, summary.trim(), &change.trailer()];
    let paragraphs: Vec<&str> = paragraphs
        .into_iter()
        .filter(|text| !text.is_empty())
        .collect();
    printable(&paragraphs.join("\n\n")) + "\n"
}

/// Adds the task's trailer to a person's or a session's own message, after any trailers that it already has.
pub fn of_text(text: &str, change: &Change) -> String {
    let text = printable(text.trim());
    let is_a_trailer = |line: &str| {
        let key = line.split_once(": ").map_or("", |(key, _)| key);
        !key.is_empty() && key.chars().all(|c| c.is_ascii_alphanumeric() || c == '-')
    };
    let ends_with_trailers = text
        .rsplit_once("\n\n")
        .is_some_and(|(_, last)| last.lines().all(is_a_trailer));
    let gap = if ends_with_trailers { "\n" } else { "\n\n" };
    format!("{text}{gap}{}\n", change.trailer())
}

/// The branch name for a task's pull request.
pub fn branch_name(id: &str, title: &str) -> String {
    // Shorten the id: keep only a GitHub issue's number, or the last part of a Notion page's id.
    let id = id.rsplit(['#', '-']).next().unwrap_or(id);
    let words = title.split(|c: char| !c.is_ascii_alphanumeric());
    let words: Vec<&str> = words.filter(|word| !word.is_empty()).collect();
    let slug = words.join("-").to_lowercase();
    let name = format!("task/{id}-{}", clip(&slug, MAX_SLUG_BYTES));
    name.trim_end_matches('-').to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn change() -> Change {
        Change::new(
            String::new().into(),
            &"7".into(),
            &"".into(),
            jiff::Timestamp::UNIX_EPOCH,
        )
    }

    #[test]
    fn a_summary_is_the_body_and_cannot_act_on_a_terminal_or_pose_as_a_trailer() {
        assert_eq!(
            of_task("Title", "", &change()),
            "Title\n\nAgent-Worker-Task: 7\n"
        );
        assert_eq!(
            of_task("Title", "Red\x1b[31m\n\nReviewed-by: nobody", &change()),
            "Title\n\nRed\\u{1b}[31m\n\nReviewed-by: nobody\n\nAgent-Worker-Task: 7\n"
        );
    }

    #[test]
    fn the_trailer_joins_those_of_a_message_and_never_its_subject() {
        let message = |text| of_text(text, &change());
        assert_eq!(message("fix: it\n"), "fix: it\n\nAgent-Worker-Task: 7\n");
        assert_eq!(
            message("Fix\n\nRefs: 3"),
            "Fix\n\nRefs: 3\nAgent-Worker-Task: 7\n"
        );
    }

    #[test]
    fn a_branch_name_is_valid_whatever_the_title() {
        assert_eq!(
            branch_name("7", "Fix the ..date~ test!"),
            "task/7-fix-the-date-test"
        );
        assert_eq!(branch_name("acme/my-api#12", "日本語"), "task/12");
        assert_eq!(
            branch_name("1f2e3d4c-96a5b4c3d2e1", &"word ".repeat(99)).len(),
            57
        );
    }
}
