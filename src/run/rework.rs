//! What a session is told of its task's last run, and of people's comments.

use crate::change::decision_comment::{is_about_a_pull_request, persons_words};
use crate::config::Config;
use crate::model::journal::RECEIPT_OPENING;
use crate::model::run::Run;
use crate::model::task::{Comment, MAX_COMMENT_BYTES};
use crate::model::text::clip_marked;
use crate::verify::receipt;

/// Enough for a comment of the maximum size, plus earlier ones.
const MAX_COMMENTS_BYTES: usize = 2 * MAX_COMMENT_BYTES;

/// What a session is told of the `last` run of its task, and of all that people have said.
pub fn review(last: Option<&Run>, comments: &[Comment], config: &Config) -> String {
    let mut parts = Vec::new();
    if let Some(last) = last {
        parts.push(format!(
            "This task has been run before, and was released again. The last run:\n{}",
            receipt::text(last, config)
        ));
    }
    let (earlier, new) = split_at_run(comments, last);
    // New comments get the size budget first, so that a long thread cannot crowd them out.
    let new = list_within(&new, MAX_COMMENTS_BYTES);
    let earlier = list_within(&earlier, MAX_COMMENTS_BYTES.saturating_sub(new.len()));
    if !earlier.is_empty() {
        parts.push(format!(
            "Earlier comments, which hold unless a later one says otherwise:\n{earlier}"
        ));
    }
    if !new.is_empty() {
        parts.push(format!("The reviewer's comments:\n{new}"));
    }
    parts.join("\n\n")
}

/// What people have written since the `last` run, without what `accept` and `reject` add.
pub fn words_since(last: &Run, comments: &[Comment]) -> String {
    let (_, new) = split_at_run(comments, Some(last));
    let words: Vec<&str> = new.into_iter().filter_map(persons_words).collect();
    clip_marked(&words.join("\n\n"), MAX_COMMENTS_BYTES)
}

/// Splits people's comments into those that the `last` run was given, and those made since.
fn split_at_run<'a>(comments: &'a [Comment], last: Option<&Run>) -> (Vec<&'a str>, Vec<&'a str>) {
    let is_receipt = |comment: &Comment| comment.text.starts_with(RECEIPT_OPENING);
    let receipt_at = last.and_then(|last| {
        let is_its_receipt = |comment| is_receipt(comment) && comment.text.contains(&last.id);
        comments.iter().position(is_its_receipt)
    });
    let mut earlier = Vec::new();
    let mut new = Vec::new();
    for (position, comment) in comments.iter().enumerate() {
        if is_receipt(comment) || is_about_a_pull_request(&comment.text) {
            continue;
        }
        // A tracker's timestamps may be too coarse, so the order of the comments is checked too.
        let was_told = last.is_some_and(|last| comment.created_at < last.started_at)
            && receipt_at.is_some_and(|receipt| position < receipt);
        let group = if was_told { &mut earlier } else { &mut new };
        group.push(comment.text.trim());
    }
    (earlier, new)
}

/// Lists as many of the last `texts` as fit in `max_bytes`. Only the very last one is ever truncated.
fn list_within(texts: &[&str], max_bytes: usize) -> String {
    let mut lines = Vec::new();
    let mut room = max_bytes;
    for text in texts.iter().rev() {
        let is_the_last = lines.is_empty();
        if room == 0 || (text.len() > room && !is_the_last) {
            lines.push(format!(
                "- [{} left out, for room]",
                texts.len() - lines.len()
            ));
            break;
        }
        lines.push(format!("- {}", clip_marked(text, room)));
        room = room.saturating_sub(text.len() + "- \n".len());
    }
    lines.reverse();
    lines.join("\n")
}

#[cfg(test)]
mod tests;
